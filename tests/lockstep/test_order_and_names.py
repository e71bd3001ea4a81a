"""Sets have one order on every peer, and a command names one object whatever becomes of its id."""

import pytest

import replicast as rc
from replicast.lockstep import Match, Replay, Started
from replicast.lockstep.simulation import match_file
from replicast.testing import Network

FRAME = 1 / 60


class Unit(rc.Replica):
    tag: str = ""
    rank: int = 0


class Army(rc.Replica):
    units: set[Unit] = rc.field(default_factory=set)
    cells: dict[str, set[tuple[str, int]]] = rc.field(default_factory=dict)
    numbers: set[int] = rc.field(default_factory=set)
    log: list[str] = rc.field(default_factory=list)


class Build(rc.Message):
    tag: str


class Hit(rc.Message):
    units: set[Unit]


class Pad(rc.Input):
    fire: bool = False


SCHEMA = rc.Schema("war", [Unit, Army, Build, Hit, Pad])


def join(net, rules, name, **options):
    peer = rc.Peer(SCHEMA, f"{name}:1", join=None if name == "ada" else "ada:1", network=net)
    return rules(Match(peer, turn_length=FRAME, steps=1, delay=1, rollback=8, **options))


def duel(rules, **options):
    net = Network(seed=1, latency=0.06, step=FRAME)
    ada, bob = join(net, rules, "ada", **options), join(net, rules, "bob")
    net.run_until(lambda: len(ada.players) == 2)
    ada.start()
    net.run(1)
    return net, ada, bob


def building(game):
    game.on(Build)(lambda build: game.spawn(Unit(tag=build.tag), owner=build.net.sender))

    @game.on(Pad)
    def fire(pad):
        if pad.fire:
            game.spawn(Unit(tag="shot"))

    @game.on(Hit)
    def hit(command):
        for rank, unit in enumerate(command.units, 1):
            unit.rank = rank

    return game


def ranks(game):
    return {unit.tag: unit.rank for unit in game.world.all(Unit)}


def test_sets_are_gone_through_and_popped_in_one_order():
    def rules(game):
        @game.on(Started)
        def muster(event):
            units = {game.spawn(Unit(tag=str(n))) for n in range(8)}
            cells = {"a": {(letter, 1) for letter in "qwertyuiop"}}
            army = game.spawn(Army(units=units, cells=cells, numbers={64, 8, -1, 1}))
            army.log += [army.units.pop().tag, *(unit.tag for unit in army.units)]
            army.log += [*map(str, army.numbers), "".join(name for name, _ in army.cells["a"])]

        return game

    _, ada, bob = duel(rules, sync_test=True)
    for game in ada, bob:
        assert game.desync is None
        assert game.world.all(Army)[0].log[:-1] == [*"01234567", "-1", "1", "8", "64"]
        assert game.world.all(Army)[0].log[-1] == "pqrteuwiyo"  # match files depend on it


def test_a_match_of_the_first_format_replays_with_its_sets_as_they_were(tmp_path, monkeypatch):
    def rules(game):
        @game.on(Started)
        def muster(event):
            army = game.spawn(Army(numbers={8, 1}))
            army.log += map(str, army.numbers)

        return game

    net = Network(seed=1)
    with monkeypatch.context() as patch:
        patch.setattr(match_file, "VERSION", 1)
        match = join(net, rules, "ada", record=tmp_path / "old")
    match._manager.sorts_sets = False
    match.start()
    net.run(0.2)
    match.close()
    replay = rules(Replay(tmp_path / "old", SCHEMA))
    replay.run()
    assert replay.world.all(Army)[0].log == ["8", "1"]


@pytest.mark.parametrize("wait", [0, 0.5], ids=["at once", "after the rollback"])
def test_a_command_names_the_object_whose_id_a_rollback_shifts(tmp_path, wait):
    net, ada, bob = duel(building, record=tmp_path / "match")
    ada.issue(Build(tag="ada"))
    net.run(FRAME)
    bob.issue(Build(tag="bob"))
    net.run_until(lambda: bob.world.all(Unit))
    (aim,) = bob.world.all(Unit)
    assert (aim.tag, aim.net.id) == ("bob", 1)
    net.run(wait)
    bob.issue(Hit(units={aim}))
    net.run(1)
    ada.close()
    replay = building(Replay(tmp_path / "match", SCHEMA, sync_test=True))
    replay.run()
    assert ranks(bob) == ranks(replay) == {"ada": 0, "bob": 1}


def test_a_command_does_not_name_what_took_the_id_of_a_wrong_guess():
    net, ada, bob = duel(building)
    ada.set_input(Pad(fire=True))
    net.run(FRAME)
    ada.set_input(Pad())
    ada.issue(Build(tag="tower"))
    net.run_until(lambda: ada.world.all(Unit))
    ada.set_input(Pad(fire=True))
    net.run(0.3)
    ada.set_input(Pad())
    ada.issue(Build(tag="wall"))
    net.run_until(lambda: "wall" in ranks(ada))
    wall = ada.world.all(Unit)[-1].net.id
    net.run_until(lambda: bob.world.get(wall))
    guessed = bob.world.get(wall)
    assert guessed.tag == "shot"
    bob.issue(Hit(units={guessed}))
    net.run(1)
    assert bob.desync is None and not any(unit.rank for unit in ada.world.all(Unit))


def test_a_latecomer_knows_what_a_command_names():
    net, ada, bob = duel(building)
    ada.issue(Build(tag="ada"))
    net.run(FRAME)
    bob.issue(Build(tag="bob"))
    net.run_until(lambda: bob.world.all(Unit))
    (aim,) = bob.world.all(Unit)
    net.run(0.5)
    cy = join(net, building, "cy", spectator=True)
    net.run_until(lambda: cy.started)
    bob.issue(Hit(units={aim}))
    net.run(1.5)
    assert cy.desync is None and ranks(cy) == {"ada": 0, "bob": 1}
