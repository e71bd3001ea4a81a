"""A write inside `rewind` or `columns` gives the right value, or raises."""

import pytest
from games import join, serve

import replicast as rc
from replicast.testing import Network


class Aim(rc.Input):
    fire: bool = False


class Duck(rc.Replica):
    x: float = rc.field(default=0.0, smooth=True)
    pos: rc.Vec2 = rc.field(default=rc.Vec2(), smooth=True)
    health: int = 10
    angry: bool = False


@pytest.fixture
def gallery():
    """Three ducks whose x rises, and whose pos stays."""
    net = Network(seed=1, latency=0.05)
    server, schema = serve(net, Aim, Duck)
    ducks = [server.spawn(Duck()) for _ in range(3)]

    @server.on(rc.Tick)
    def fly(tick):
        for duck in ducks:
            duck.x += 10

    join(net, schema).set_input(Aim())
    net.run(0.7)
    return server, server.rewind(server.players[0]), ducks


def test_a_write_that_starts_from_the_past_raises(gallery):
    _, rewind, (_, duck, _) = gallery
    now = duck.x
    with pytest.raises(RuntimeError, match=r"Duck\.x was read as it was in the past"), rewind:
        duck.x += 1
    assert duck.x == now
    duck.x += 1
    assert duck.x == now + 1


def test_so_does_one_through_columns(gallery):
    server, rewind, (duck, *_) = gallery
    now = duck.x
    with pytest.raises(RuntimeError, match="in the past"), rewind, server.world.columns(Duck) as c:
        c["x"] += 1
    assert duck.x == now


def test_other_writes_stand_even_if_they_equal_the_past(gallery):
    _, rewind, (first, second, third) = gallery
    now = first.x
    with rewind:
        second.x = past = first.x
        second.x += 0
        first.pos += (1, 2)
        first.health -= 1
        with pytest.raises(TypeError):
            third.x = "far"
    assert past < now
    assert (first.x, second.x, third.x, first.pos, first.health) == (now, past, now, (1, 2), 9)


@pytest.mark.parametrize(
    ("name", "bulk", "single"),
    [("health", 11, 5), ("x", -1, 0.5), ("pos", (1, 0), (0, 1)), ("angry", True, True)],
)
@pytest.mark.parametrize("which", [slice(None), 1], ids=["all", "one"])
def test_an_array_does_not_overwrite_an_assignment(gallery, name, bulk, single, which):
    server, _, ducks = gallery
    former = getattr(ducks[0], name)
    with pytest.raises(RuntimeError, match=f"Duck.{name} .* both"), server.world.columns(Duck) as c:
        c[name][which] = bulk
        setattr(ducks[1], name, single)
    assert [getattr(duck, name) for duck in ducks] == [former, single, former]


def test_nor_does_it_when_the_object_is_despawned(gallery):
    server, _, (duck, *_) = gallery
    with pytest.raises(RuntimeError, match="both"), server.world.columns(Duck) as ducks:
        ducks["health"] += 1
        duck.health -= 10
        server.despawn(duck)
    assert duck.health == 0


def test_a_refused_correction_changes_nothing(gallery):
    server, rewind, (duck, *_) = gallery
    with pytest.raises(RuntimeError, match="in the past"), rewind:
        server.correct(duck, health=1, x=duck.x + 1)
    assert duck.health == 10
