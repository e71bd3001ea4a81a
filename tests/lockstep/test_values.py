"""Numbers that a player may not send, and collections that are changed past their methods."""

import math
from typing import NamedTuple

import pytest
from lockstep.arena import Table, heard

import replicast as rc
from replicast.lockstep import Replay, Started
from replicast.lockstep.simulation.commands import Commands
from replicast.testing import Network


class Store(rc.Replica):
    cooldown: float = 0.0
    stock: dict[int, float] = rc.field(default_factory=dict)
    rooms: list[set[int]] = rc.field(default_factory=lambda: [set()])


class Bid(rc.Message):
    x: float


class Stick(rc.Input):
    x: float = 0.0


SCHEMA = rc.Schema("market", [Store, Bid, Stick])


def rules(game):
    game.on(Started)(lambda event: game.spawn(Store(cooldown=math.inf)))

    @game.on(Bid)
    def bid(command):
        (store,) = game.world.all(Store)
        dict.setdefault(store.stock, len(store.stock), command.x)
        set.add(store.rooms[0], len(store.rooms[0]))

    return game


def table_for(**options):
    net = Network(seed=7, latency=0.1, jitter=0.02, step=1 / 30)
    return Table(net, 1, game=rules, schema=SCHEMA, **options)


def state(game):
    (store,) = game.world.all(Store)
    return store.cooldown, store.stock, store.rooms


def unchecked(monkeypatch, match, command):
    """Issue a command as a modified peer would."""
    with monkeypatch.context() as patch:
        patch.setattr("replicast.lockstep.simulation.commands.check_finite", lambda *_: None)
        match._adapter.outbox._waiting.append(Commands(SCHEMA).pack(command))


class Step(NamedTuple):
    to: int | str
    then: "Step | None" = None


class Route(rc.Replica):
    last: Step | int = 0
    stops: set[int | str] = rc.field(default_factory=set)
    order: str = ""


class Go(rc.Message):
    step: Step | int


def test_unions_are_commands_and_state_that_peers_agree_on():
    def routing(game):
        game.on(Started)(lambda event: game.spawn(Route(stops={3, "a", 1})))

        @game.on(Go)
        def go(command):
            (route,) = game.world.all(Route)
            route.last, route.order = command.step, "".join(map(str, route.stops))

    table = Table(
        Network(seed=7, step=1 / 30), 2, game=routing, schema=rc.Schema("go", [Route, Go])
    )
    matches = table.start()
    matches[1].issue(Go(step=Step("b", Step(2))))
    table.play(12)
    table.assert_agreed()
    routes = [match.world.all(Route)[0] for match in matches]
    assert [(it.last, it.order) for it in routes] == [(Step("b", Step(2)), "a13")] * 2


def test_a_command_or_input_that_is_not_finite_raises():
    (match,) = table_for().start()
    with pytest.raises(ValueError, match=r"Bid\.x must be finite"):
        match.issue(Bid(x=math.nan))
    with pytest.raises(ValueError, match=r"Stick\.x must be finite"):
        match.set_input(Stick(x=math.inf))


def test_every_peer_and_the_replay_leave_out_one_from_a_modified_peer(monkeypatch, tmp_path):
    table = table_for(record=tmp_path / "match")
    table.add(record=None)
    host, cheat = table.start()
    bids = heard(host, Bid, lambda bid: bid.x)
    unchecked(monkeypatch, cheat, Bid(x=math.nan))
    cheat.issue(Bid(x=1.5))
    table.play(12)
    table.assert_agreed()
    assert [x for _, x in bids] == [1.5]
    assert [name for name, detail in table.violations if "must be finite" in detail] == ["p2"] * 2
    host.close()
    replay = rules(Replay(tmp_path / "match", SCHEMA))
    replay.run()
    assert (state(replay), replay.damage) == ((math.inf, {0: 1.5}, [{0}]), None)


def test_a_match_that_was_played_with_one_still_replays(monkeypatch, tmp_path):
    with monkeypatch.context() as patch:  # as the first release did
        patch.setattr("replicast.lockstep.simulation.commands.check_finite", lambda *_: None)
        table = table_for(record=tmp_path / "match")
        (match,) = table.start()
        match.issue(Bid(x=math.inf))
        table.play(12)
        match.close()
    replay = rules(Replay(tmp_path / "match", SCHEMA))
    replay.run()
    assert state(replay)[1] == {0: math.inf}


@pytest.mark.parametrize("options", [{"rollback": 6}, {"sync_test": True}], ids=str)
def test_a_change_past_the_subclass_survives_rollbacks_and_reaches_a_late_joiner(options):
    table = table_for(late_join=True, **options)
    table.add()
    for match in table.start() * 3:
        match.issue(Bid(x=2))
        table.play(1)
    table.play(8)
    late = table.add()
    table.net.run_until(lambda: table.checksums[late], 30)
    table.play(4)
    table.assert_agreed()
    for match in table.matches:
        assert state(match)[1:] == (dict.fromkeys(range(6), 2), [set(range(6))])


def test_one_that_is_made_outside_the_simulation_is_undone_and_raises():
    table = table_for()
    table.add()
    (store,) = table.start()[0].world.all(Store)
    stock = store.stock
    table.play(2)
    dict.update(stock, {1: 1.0})
    with pytest.raises(rc.AuthorityError, match="outside the simulation"):
        table.play(2)
    table.play(8)
    table.assert_agreed()
    assert stock == {}
