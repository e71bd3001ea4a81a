"""Contents keep their place through a player's large batch, a seek, and a game's mistakes."""

import enum

import numpy as np
import pytest
from games import copy_of, join, player_of, record, serve, settle
from numpy.typing import NDArray

import replicast as rc
from replicast.nodes.server import frame_slicer
from replicast.testing import Network
from replicast.tools import Playback, Recorder


class Gem(rc.Replica, authority=rc.OWNER, owner_spawn=True):
    pass


class Bag(Gem):
    gems: list[Gem | None] = rc.field(default_factory=list, contains=True, visible=rc.OWNER)


class Pouch(Bag):
    pass


class Dial(rc.Replica, authority=rc.OWNER):
    turns: int = rc.field(default=0, delivery="reliable")


class Safe(rc.Replica):
    code: int = rc.field(default=0, visible=rc.HOST)
    gem: Gem | None = rc.field(default=None, contains=True, visible=rc.HOST)


PART = 4
FARTHEST = PART * (1 + frame_slicer.MOST_EXTRA_PARTS) - 2  # edits between the ends of a move


@pytest.fixture
def game(monkeypatch):
    monkeypatch.setattr(frame_slicer, "PART_STEPS", PART)
    net = Network(seed=1, step=1 / 20)
    server, schema = serve(net, Gem, Bag, Pouch, Dial, Safe, tick_rate=20)
    return net, server, join(net, schema, "ada"), join(net, schema, "bob")


@pytest.mark.parametrize("between", [PART, FARTHEST, FARTHEST + 1, 2 * FARTHEST])
@pytest.mark.parametrize("order", [1, -1], ids=["source first", "target first"])
def test_a_move_in_a_large_batch_is_whole_or_undone(game, order, between):
    net, server, ada, bob = game
    owner, gem = player_of(ada, server), Gem()
    source, target = Bag(gems=[gem]), Pouch()
    for obj in [source, *(Dial() for _ in range(between)), target][::order]:
        server.spawn(obj, owner)  # the edits of these classes are sent in this order
    settle(net, 0.4)
    shown, violations, places = record(bob, rc.Spawned), record(server, rc.Violation), set()
    server.on(rc.Changed)(lambda event: places.add(gem.net.container))

    copy_of(target, ada).gems.append(copy_of(source, ada).gems.pop())
    for dial in ada.world.all(Dial):
        dial.turns = 1
    settle(net, 0.6)

    end = target if between <= FARTHEST else source
    assert gem.net.container is end and [*source.gems, *target.gems] == [gem]
    assert None not in places and not shown and not violations
    assert all(dial.turns == 1 for dial in server.world.all(Dial))
    net.assert_converged()


def test_bags_that_a_player_spawns_in_a_large_batch_keep_their_contents(game):
    net, server, ada, _ = game
    for _ in range(10):
        ada.spawn(Bag(gems=[Gem(), Gem()]))
    settle(net, 0.6)
    assert [len(list(filter(None, bag.gems))) for bag in server.world.all(Bag)] == [2] * 10
    net.assert_converged()


def build_with(slots, **options):
    """A schema whose Rack keeps gems by these slots' names, or has no such field."""

    class Rack(rc.Replica):
        if slots:
            held: dict[enum.Enum("Slot", slots), Gem | None] = rc.field(
                default_factory=dict, contains=True, **options
            )

    return rc.Schema("racks", [Rack, Gem])


@pytest.mark.parametrize("order", [1, -1], ids=["older client", "older server"])
@pytest.mark.parametrize("visible", [rc.EVERYONE, rc.HOST])
@pytest.mark.parametrize("older", ["HAND", ""], ids=["lacks a member", "lacks the field"])
def test_a_build_that_would_not_know_where_an_item_is_cannot_join(older, visible, order):
    hosts, joins = (build_with(slots, visible=visible) for slots in ["HAND BELT", older][::order])
    net = Network(seed=1)
    rc.Server(hosts, "server:7777", network=net)
    client = rc.Client(joins, "server:7777", network=net)
    net.run_until(lambda: client.closed or client.ready)
    if visible is rc.HOST:  # so no player is sent the item
        assert client.ready
    else:
        assert "Rack.held" in client.reason and "in no container" in client.reason


def test_a_seek_back_keeps_the_fields_that_only_the_host_saw(game, tmp_path):
    net, server, *_ = game
    safe = server.spawn(Safe(code=42, gem=Gem()))
    with Recorder(server, tmp_path / "safe.rec"):
        net.run(0.4)
    with Playback(tmp_path / "safe.rec", rc.Schema("test", [Gem, Bag, Pouch, Dial, Safe])) as film:
        for tick in film.last_tick, film.first_tick, film.last_tick:
            film.seek(tick)
            played = copy_of(safe, film)
            assert played.code == 42 and played.gem.net.container is played


@pytest.mark.parametrize(
    ("hint", "options", "message"),
    [
        (Gem | None, {"default": Gem(), "contains": True}, "same object; use default_factory"),
        (Gem | None, {"contains": True, "rate": 2}, "leave out delivery and rate"),
        (Gem | None, {"contains": True, "per_viewer": max}, "per_viewer; use visible"),
        (NDArray[np.uint8] | int, {"shape": (2, 2)}, "in a union only with None"),
    ],
)
def test_a_bad_declaration_says_what_to_change(hint, options, message):
    with pytest.raises(rc.SchemaError, match=rf"Box\.held.*{message}"):

        class Box(rc.Replica):
            held: hint = rc.field(**options)

        rc.Schema("boxes", [Box, Gem])


def test_a_bad_item_is_named_as_the_game_wrote_it(game):
    bag = game[1].spawn(Bag())
    with pytest.raises(TypeError, match=r"Bag\.gems takes a Gem, not the class Gem"):
        bag.gems.append(Gem)
    with pytest.raises(ValueError, match=r"Bag\.gems cannot take the same Gem twice"):
        bag.gems += [Gem()] * 2
    assert bag.gems == []
