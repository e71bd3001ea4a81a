import pytest
from lockstep.arena import Table, Unit, heard

import replicast as rc
from replicast.lockstep import Desync, Difference
from replicast.testing import Network


def plant(match, turn, fault):
    steps = 3
    match.on(rc.Tick)(lambda it: it.tick == turn * steps + 2 and fault(match))


def wound(match):
    match.world.all(Unit)[1].health = 7


def reports(table):
    table.net.run_until(lambda: all(match.desync for match in table.live), 30)
    return [match.desync for match in table.live]


def names(players):
    return [player.name for player in players]


@pytest.mark.parametrize("rollback", [0, 6])
def test_everyone_stops_at_one_turn_with_one_report(net, rollback):
    table = Table(net, 3, rollback=rollback)
    table.add(spectator=True)
    plant(table.matches[0], 12, wound)
    events = [heard(match, Desync) for match in table.matches]
    table.start(players=3)
    first, *others = reports(table)
    assert (first.turn, names(first.minority)) == (12, ["p1"])
    assert first.differences == (Difference("Unit#3", "health", "10", "7"),)
    assert {str(report) for report in others} == {
        f"Desync in turn 12; stopped before turn {first.stopped_at}.\n"
        "In the minority: 'p1' (player 1).\n"
        "  Unit#3.health is 7, not 10"
    }
    net.run(1)
    assert [[turn for turn, _ in each] for each in events] == [[first.stopped_at]] * 4
    assert {(match.turn, match.tick) for match in table.matches} == {
        (first.stopped_at, 3 * first.stopped_at)
    }
    assert rollback or first.stopped_at == 14


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        (lambda game: game.random.uint32(), "match.random is at"),
        (lambda game: game.spawn(Unit()), "Unit#5.net.alive is a Unit, not absent"),
        (lambda game: game.give(game.world.get(2), None), "Unit#2.net.owner is None, not #1"),
        (lambda game: game.world.get(2).seen.add("\x1b"), r"Unit#2.seen is {'\x1b'}, not set()"),
        (lambda game: setattr(game.world.get(4), "target", game.world.get(2)), "is #2, not None"),
        (lambda game: game.fog.append(1), r"match.fog is b'\x01', not b''"),
    ],
)
def test_any_part_of_the_state_is_named(fault, words):
    table = Table(Network(latency=0.01, step=1 / 30))
    for match in table.matches:
        match.fog = fog = bytearray()
        match.track("fog", save=fog.copy, restore=lambda data: None)
    plant(table.matches[2], 3, fault)
    table.start()
    report = reports(table)[0]
    assert (report.turn, names(report.minority)) == (3, ["p3"])
    assert any(words in str(difference) for difference in report.differences)


def test_of_two_players_the_junior_is_the_minority(net):
    table = Table(net, 2)
    plant(table.matches[0], 5, wound)
    table.start()
    for report in reports(table):
        assert (names(report.minority), report.differences[0].found) == (["p2"], "10")


def test_a_spectator_who_differs_stops_alone(net):
    table = Table(net, 2)
    spectator = table.add(spectator=True)
    plant(spectator, 15, wound)
    players = table.start(players=2)[:2]
    net.run_until(lambda: spectator.desync)
    assert (spectator.desync.turn, names(spectator.desync.minority)) == (15, ["p3"])
    assert spectator.desync.differences == (Difference("Unit#3", "health", "10", "7"),)
    table.play(10, matches=players)


def test_a_report_comes_even_if_the_odd_one_out_has_gone():
    table = Table(net := Network(latency=0.05))
    odd = table.matches[2]
    plant(odd, 5, wound)
    table.start()
    net.run_until(lambda: odd.turn == 6)
    table.crash(odd)
    for report in reports(table):
        assert (report.turn, names(report.minority), report.differences) == (5, ["p3"], ())
