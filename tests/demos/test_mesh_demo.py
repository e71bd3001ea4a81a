"""The mesh demo's rules and checks, on the simulated network."""

import copy

import pytest

import replicast as rc
from replicast.demos.arena.check import SCHEMA
from replicast.demos.arena.client import Cockpit
from replicast.demos.arena.game import Line, match_in
from replicast.demos.arena.loop import Autopilot
from replicast.demos.mesh import check
from replicast.demos.mesh.bot_process import Order, handle_order
from replicast.demos.mesh.peer import Hosting
from replicast.testing import Network


class Game:
    def __init__(self):
        self.net = Network(seed=3, latency=0.03, jitter=0.01, loss=0.05, step=1 / 30)
        self.peers = {}
        for name in "ada", "bo", "cy":
            join = "ada:1" if self.peers else None
            peer = rc.Peer(SCHEMA, f"{name}:1", join, name, timeout=1, grace=0, network=self.net)
            Hosting(peer, crowd=3)
            self.net.run_until(lambda peer=peer: peer.ready)
            self.peers[name] = peer

    def play(self, seconds):
        for _ in range(round(seconds * 30)):
            for peer in self.peers.values():
                Autopilot(peer).steer()
            self.net.run(1 / 30)
        return self.survey()

    def survey(self, order=Order.REPORT):
        return {name: handle_order(peer, order) for name, peer in self.peers.items()}


@pytest.fixture(scope="module")
def reports():
    """From before a crash, during the silence, after it, later, and with the match paused."""
    game = Game()
    before = game.play(1)
    game.net.crash(game.peers.pop("ada"))
    found = [before, game.play(0.5), game.play(1.5), game.play(1)]
    game.survey(Order.PAUSE)
    return [*found, game.play(1.5)]


def test_a_game_that_outlives_its_host_passes_every_check(reports):
    before, _, after, later, paused = reports
    assert [*check.disputes(before), *check.shipless(before), *check.disputes(after)] == []
    assert [*check.stalls(after, later, [2, 3]), *check.losses(before, later)] == []
    assert {name: it.faults for name, it in check.verdicts(paused).items()} == {"cy": []}


def test_a_game_with_no_host_two_hosts_or_no_play_fails(reports):
    _, silence, after, _, _ = reports
    assert list(check.disputes(silence)) == ["there is no host"]
    split = {name: report._replace(is_host=True) for name, report in after.items()}
    assert list(check.disputes(split)) == ["bo and cy each claim to host"]
    behind = after | {"cy": after["cy"]._replace(host=1, players=[1, 2, 3])}
    assert len(list(check.disputes(behind))) == 2
    stalls = list(check.stalls(after, after, [3]))
    assert {"the clock stands still for cy", "bo does not see player 3 steer"} <= set(stalls)


def test_a_lost_object_or_a_different_value_fails(reports):
    before, *_, paused = copy.deepcopy(reports)
    world = paused["cy"].world
    ship = next(label for label, it in world.items() if "hue" in it and it["net.owner"] == 2)
    world[ship]["score"] += 1
    [fault] = check.verdicts(paused)["cy"].faults
    assert fault.startswith(f"{ship}.score is") and "on the host" in fault
    del world[ship]
    assert list(check.losses(before, paused)) == [f"cy has lost {ship} of player 2"]


def test_the_rules_move_with_the_host_and_the_window_draws_throughout(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    game = Game()
    ada, bo, _ = game.peers.values()
    cockpit = Cockpit(bo, None)
    for host, successor in (ada, bo), (bo, ada):
        host.hand_over(next(it for it in host.players if it.id == successor.player.id))
        for _ in range(5):
            game.play(0.2)
            cockpit.draw()
        assert (successor.player.name, " is the host now") in [
            (line.who, line.text) for line in host.world.all(Line)
        ]
        start = match_in(successor.world).clock
        game.play(0.5)
        assert match_in(successor.world).clock - start == 15
    cockpit.close()
