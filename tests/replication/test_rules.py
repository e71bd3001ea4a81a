"""A rule's answer follows the fields that it read, and nothing overrules a refusal by accident."""

import heapq
from types import SimpleNamespace

import pytest
from games import copy_of, join, serve
from topologies import Board, Hosted, every_kind

import replicast as rc
from replicast.testing import Network


class Unit(rc.Replica):
    x: float = 0.0
    cloaked: bool = False
    slow: int = rc.field(default=0, rate=1)
    pos: rc.Vec2 = rc.field(default=rc.Vec2(), precision=10)
    order: str = ""
    heap: list[int] = rc.field(default_factory=list)
    tags: set[str] = rc.field(default_factory=set)
    owned: bool = rc.field(default=False, authority=rc.OWNER)


def game(*classes):
    net = Network(seed=1, latency=0.02, step=1 / 30)
    server, schema = serve(net, Unit, *classes)
    return net, server, join(net, schema), schema


def visible(unit, player):
    return not (unit.cloaked or unit.slow or unit.pos.y or unit.order or unit.heap or unit.tags)


def in_bulk(unit):
    with unit.net.node.world.columns(Unit) as units:
        units["cloaked"] = True


def mirrored(unit):
    unit.net.node.mirror(unit, sprite := SimpleNamespace(cloaked=False))
    sprite.cloaked = True


@pytest.mark.parametrize(
    "write",
    [
        lambda unit: setattr(unit, "cloaked", True),
        lambda unit: setattr(unit, "slow", 1),
        lambda unit: setattr(unit, "pos", (0, 0.1)),
        lambda unit: setattr(unit, "order", "hide"),
        lambda unit: unit.tags.add("hidden"),
        lambda unit: heapq.heappush(unit.heap, 1),
        lambda unit: (setattr(unit, "cloaked", True), unit.net.node.despawn(unit)),
        in_bulk,
        mirrored,
    ],
)
def test_a_write_to_what_the_rule_read_hides_in_the_same_tick(write):
    net, server, client, _ = game()
    server.rule(Unit)(visible)
    unit = server.spawn(Unit())
    net.run(0.3)
    copy = copy_of(unit, client)
    unit.x = 7
    write(unit)
    net.run(0.3)
    assert (copy.net.alive, copy.x) == (False, 0)


def test_a_change_that_is_found_late_is_judged_then():
    net, server, client, _ = game()
    server.rule(Unit)(visible)
    unit = server.spawn(Unit())
    net.run(0.3)
    set.add(unit.tags, "hidden")
    net.run(1)
    assert copy_of(unit, client) is None


def test_an_owners_write_counts_too():
    net, server, ada, schema = game()
    bob = join(net, schema, "bob")
    server.rule(Unit)(lambda unit, player: not unit.owned)
    unit = server.spawn(Unit(), server.players[0])
    for hidden in False, True, False:
        net.run(0.2)
        copy_of(unit, ada).owned = hidden
        net.run(0.3)
        assert (copy_of(unit, bob) is None) == hidden


def test_asking_for_a_player_who_is_kicked_does_not_hide_a_write_from_the_rest():
    net, server, ada, schema = game()
    join(net, schema, "bob")
    server.rule(Unit)(visible)
    unit = server.spawn(Unit())
    net.run(0.3)
    unit.cloaked = True
    server.players[1].kick()
    net.run(0.3)
    assert copy_of(unit, ada) is None


@every_kind
def test_under_every_kind_of_host(kind):
    hosted = Hosted(kind)
    hosted.host.rule(Board)(lambda board, player: not board.password)
    board, node = hosted.host.spawn(Board()), hosted.join()
    for password in "", "secret", "":
        board.password = password
        hosted.net.run(0.3)
        assert (copy_of(board, node) is None) == bool(password)


def test_only_what_the_rule_read_of_that_object_costs_a_call():
    net, server, _, _ = game()
    plain, cloaked, asked = server.spawn(Unit()), server.spawn(Unit(cloaked=True)), []

    @server.rule(Unit)
    def rule(unit, player):
        asked.append(unit)
        return unit.order or not unit.cloaked or unit.x + plain.x > 0

    net.run(0.2)
    asked.clear()
    for step in range(1, 4):
        plain.x = cloaked.x = step
        plain.cloaked = False
        net.run(0.1)
    plain.order = "march"
    net.run(0.3)
    assert asked == [cloaked] * 3 + [plain]


async def coroutine():
    return False


def generator():
    yield False


@pytest.mark.parametrize("unfinished", [coroutine, generator])
@pytest.mark.parametrize("where", ["rule", "visible", "per_viewer"])
def test_a_function_that_never_ran_reveals_nothing(unfinished, where):
    def wrapper(obj, player):
        return len(errors) < 3 and unfinished()

    class Safe(rc.Replica):
        code: bool = rc.field(default=False, **({} if where == "rule" else {where: wrapper}))

    net, server, client, _ = game(Safe)
    if where == "rule":
        server.rule(Safe)(wrapper)
    server.spawn(Safe(code=True))
    errors, seen = [], []
    client.on(rc.Spawned)(lambda event: seen.append(event.obj.code))
    for _ in range(10):
        try:
            net.run(1 / 30)
        except TypeError as error:
            errors.append(str(error))
    assert errors and all("was called but never run" in error for error in errors)
    assert seen == ([] if where == "rule" else [False])


@pytest.mark.parametrize("how", ["hide", "groups", "rule"])
def test_a_tie_to_a_players_own_object_reveals_nothing_forbidden(how):
    net, server, client, _ = game()
    (player,) = server.players
    horse, saddle, spy = server.spawn(Unit(), player), server.spawn(Unit()), server.spawn(Unit())
    server.rule(Unit)(visible)
    server.tie(horse, saddle, spy)
    for forbidden in True, False, True:
        if how == "hide":
            (server.hide if forbidden else server.reset_visibility)(spy, player)
        spy.net.groups = {"spies"} if forbidden and how == "groups" else set()
        spy.cloaked = forbidden and how == "rule"
        horse.x = spy.x = horse.x + 1
        net.run(0.3)
        net.assert_converged()
        held = [copy_of(unit, client) is not None for unit in (horse, saddle, spy)]
        assert held == [True, True, not forbidden]
