"""Random games, recorded on every node, their traffic dissected and their interest explained."""

from random import Random
from types import SimpleNamespace

import pytest
from simulation import script
from simulation.classes import everything
from simulation.game import Game, _errors_logged_to

from replicast.nodes.shared.observers import Observer
from replicast.schema.tracked.base import recorded
from replicast.tools import Playback, Recorder
from replicast.tools.inspector.dissector import MOST_STEPS, Dissector
from replicast.tools.inspector.visibility import SEEN, _obstacle, _visibility

NO_MACHINE = SimpleNamespace(
    hosting=False, game=SimpleNamespace(observe=lambda *_: None)
)  # for replayed calls


def picture(node, hosted):
    """All that the wire would keep. A host records a slow or one-time field as it is sent."""
    objects = everything(node.world)
    held = {obj.net.id for obj in objects}

    def identify(target):
        return target.net.id if target.net.alive and target.net.id in held else None

    def fields(entity):
        for name, column in entity.class_layout.columns.items():
            options = entity.class_layout.groups[column.group].group_options
            if not hosted or not (options.rate or options.delivery == "once"):
                value = column.load(entity.store.tables[column.group], entity.row)
                yield name, column.kind.plain(recorded(value), identify)

    # A predicted spawn is recorded as a new object when it gets its real id, and so moves up.
    entities = [obj.__entity__ for obj in objects]
    entities.sort(key=lambda e: e.id if e.class_layout.name == "Flare" else 0)
    return {
        "players": [(player.id, player.name) for player in node.players],
        **{e.id: (e.class_layout.name, e.owner, dict(fields(e))) for e in entities},
    }


class Witness(Observer):
    def __init__(self, machine, folder):
        self.machine, self.node = machine, machine.node
        self.path = folder / f"{machine.name}.rec"
        self.pictures = {}
        self.recorder = Recorder(self.node, self.path)
        self.node._observers += (self,)

    def _committed(self):
        self.pictures[self.node.tick] = picture(self.node, hosted=True)

    def _updated(self):
        if not self.machine.hosting and (self.pictures or self.node.ready):
            self.pictures[self.node.tick] = picture(self.node, hosted=False)


class WatchedGame(Game):
    def __init__(self, seed, folder):
        super().__init__(seed, None, None, {})
        self.folder = folder
        self.witnesses = [Witness(self.host, folder)]
        self.dissected = self.explained = 0
        self.server._observers += (checker := Observer(),)
        checker._committed = self.check_reasons

    def add_client(self, dice, login):
        self.witnesses.append(Witness(machine := super().add_client(dice, login), self.folder))
        return machine

    def check_reasons(self):
        due = self.server.tick % 8 == 0
        for hosted in self.server._roster.hosted_players.values():
            hosted.session.tap = hosted.session.tap or self.tap_for(hosted.agreement)
            for entity in (
                hosted.world_state.entities.values() if due and hosted.session.sender.view else ()
            ):
                level, why = _obstacle(entity, hosted) or _visibility(entity, hosted)
                if (entity.parent or entity).store.index in hosted.agreement.by_index:
                    assert (level >= SEEN) == hosted.interest_settings.interest.wants(entity), why
                    self.explained += 1

    def tap_for(self, agreement):
        dissector = Dissector(agreement, lambda id: None, sent=True)

        def tap(sending, form, data):
            if sending and data:
                bits = dissector.dissect(form, data).total()
                assert bits == 8 * len(data) or (form == "frame" and len(data) > MOST_STEPS)
                self.dissected += 1

        return tap


@pytest.mark.parametrize("seed", [0])
def test_every_node_of_a_random_game_replays_as_it_was_at_every_tick(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(script, "ACTS", 1)
    game = WatchedGame(seed, tmp_path)
    try:
        with _errors_logged_to(game):
            game.play(script.write(seed))
    finally:
        for witness in game.witnesses:
            witness.recorder.close()

    assert game.dissected and game.explained
    for witness in filter(lambda witness: witness.pictures, game.witnesses):
        hosted, pictures = witness.machine.hosting, witness.pictures
        with Playback(witness.path, witness.machine.build.schema) as playback:
            playback.machine = NO_MACHINE
            while not playback.ended:
                playback.step()
                if playback.tick in pictures:
                    assert picture(playback, hosted) == pictures[playback.tick], playback
            assert (playback.first_tick, playback.tick) == (min(pictures), max(pictures))
            for tick in Random(seed).choices(list(pictures), k=5):
                playback.seek(tick)
                assert list(picture(playback, hosted).items()) == list(pictures[tick].items())
            assert playback.stats.refused == 0
        with Playback(witness.path) as stand_in:
            stand_in.seek(stand_in.last_tick)
            assert len(everything(stand_in.world)) == len(pictures[stand_in.tick]) - 1
            assert stand_in.stats.refused == 0
