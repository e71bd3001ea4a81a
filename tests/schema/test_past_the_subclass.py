"""A collection that is changed by the built-in type's own methods converges, or `update` raises."""

import copy
import random

import pytest
from cluster import realm
from games import copy_of, join, player_of, record, serve, settle
from mesh_game import gather

import replicast as rc
from replicast.schema.tracked import sweep
from replicast.testing import Network


class Town(rc.Replica):
    stock: dict[str, int] = rc.field(default_factory=lambda: {"a": 1, "b": 2, "c": 3}, max=99)
    tags: set[int] = rc.field(default_factory=lambda: {1, 2})
    log: list[int] = rc.field(default_factory=lambda: [1])
    rooms: list[dict[str, set[int]]] = rc.field(default_factory=lambda: [{"a": {1}, "b": {2}}])
    shelves: dict[str, list[int]] = rc.field(default_factory=lambda: {"a": [1], "b": [2]})
    allies: "dict[str, Town | None]" = rc.field(default_factory=dict)


class Camp(Town, authority=rc.OWNER):
    pass


def swap(pairs):
    dict.update(pairs, a=pairs["b"], b=pairs["a"])


CHANGES = {
    "add": lambda town: dict.update(town.stock, ore=3),
    "replace": lambda town: dict.__setitem__(town.stock, "b", 7),
    "delete": lambda town: dict.pop(town.stock, "a"),
    "reorder": lambda town: dict.setdefault(town.stock, "a", dict.pop(town.stock, "a")),
    "clear": lambda town: dict.clear(town.stock),
    "initialize": lambda town: town.stock.__init__(ore=1),
    "member": lambda town: set.add(town.tags, 9),
    "exchange": lambda town: set.symmetric_difference_update(town.tags, {1, 3}),
    "list": lambda town: list.append(town.log, 2),
    "in a list": lambda town: dict.update(town.rooms[0], c={3}),
    "innermost": lambda town: set.clear(town.rooms[0]["a"]),
    "swap sets": lambda town: swap(town.rooms[0]),
    "swap lists": lambda town: swap(town.shelves),
}
NAMES = ("stock", "tags", "log", "rooms", "shelves")


@pytest.fixture
def net():
    return Network(seed=1, latency=0.02, step=1 / 30)


def contents(town):
    return copy.deepcopy([list(town.stock), *(getattr(town, name) for name in NAMES)])


def changed(change):
    change(town := Town())
    return contents(town)


def game(net, **options):
    """The host's town, and a camp that a client owns."""
    server, schema = serve(net, Town, Camp, **options)
    owner, viewer = join(net, schema), join(net, schema, "bob")
    town, camp = server.spawn(Town()), server.spawn(Camp(), player_of(owner, server))
    net.run(0.3)
    return server, owner, viewer, town, camp


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_by_the_host_or_an_owner_is_sent(net, change):
    _, owner, viewer, town, camp = game(net, audit=0.1)
    diverged = record(viewer, rc.Diverged)
    change(town)
    change(copy_of(camp, owner))
    settle(net, 1)
    assert contents(copy_of(town, viewer)) == contents(copy_of(camp, viewer)) == changed(change)
    assert not diverged


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_without_authority_is_undone_and_raises(net, change):
    _, _, viewer, town, camp = game(net)
    for obj in (copy_of(town, viewer), camp):
        change(obj)
        with pytest.raises(rc.AuthorityError, match=r"(Town|Camp)\."):
            net.run(1)
        assert contents(obj) == contents(Town())


def test_edits_that_arrive_meanwhile_do_not_hide_a_change_without_authority(net):
    _, _, viewer, town, _ = game(net)
    dict.clear(copy_of(town, viewer).rooms[0])
    town.rooms[0]["a"].add(5)
    with pytest.raises(rc.AuthorityError):
        net.run(1)
    settle(net, 0.5)
    assert copy_of(town, viewer).rooms == [{"a": {1, 5}, "b": {2}}]


@pytest.mark.parametrize(
    "change",
    [
        lambda town: dict.update(town.stock, a=5, ore=100),
        lambda town: dict.update(town.stock, {3: 3}),
        lambda town: set.add(town.tags, "three"),
        lambda town: dict.update(town.rooms[0], a=None),
    ],
)
def test_a_bad_item_is_never_sent_and_is_undone_and_raises(net, change):
    _, _, viewer, town, _ = game(net, audit=0.03)
    change(town)
    viewer.refresh()
    with pytest.raises((TypeError, ValueError), match=r"Town\."):
        net.run(1)
    settle(net, 0.3)
    assert contents(town) == contents(Town())


@pytest.mark.parametrize("seed", range(2))
def test_ordinary_edits_mix_with_it(net, seed):
    _, owner, viewer, _, camp = game(net)
    dice, mine, stock, tags = random.Random(seed), copy_of(camp, owner), {}, set()
    mine.stock, mine.tags = stock, tags
    for _ in range(300):
        key, number = dice.choice("abcde"), dice.randrange(5)
        edits = [("__setitem__", key, number), ("pop", key, 0), ("update", {key: 0, "e": number})]
        edits += [("popitem",)] * bool(stock) + [("clear",)] * (dice.random() < 0.2)
        toggle = dice.choice([("add", number), ("discard", number), ("__ixor__", {number, 0})])
        pairs = (stock, mine.stock, dice.choice(edits)), (tags, mine.tags, toggle)
        for model, held, (name, *arguments) in pairs:
            getattr(model, name)(*arguments)
            getattr(type(dice.choice([model, held])), name)(held, *arguments)
        if dice.random() < 0.2:
            net.run(1 / 30)
    settle(net, 1)
    seen = copy_of(camp, viewer)
    assert (list(seen.stock.items()), seen.tags) == (list(stock.items()), tags)


def test_a_reference_that_was_put_in_that_way_follows_its_target(net):
    server, _, viewer, town, camp = game(net)
    dict.update(town.allies, north=camp)
    settle(net, 1)
    assert copy_of(town, viewer).allies == {"north": copy_of(camp, viewer)}
    server.despawn(camp)
    settle(net, 0.3)
    assert town.allies == copy_of(town, viewer).allies == {"north": None}


def test_it_counts_at_a_spawn_a_gift_and_a_despawn(net):
    server, owner, viewer, town, camp = game(net)
    spawned = []
    viewer.on(rc.Spawned)(lambda event: spawned.append(dict(event.obj.stock)))
    new, last = Town(), copy_of(town, viewer)
    for obj in (new, copy_of(camp, owner), town):
        dict.clear(obj.stock)
    server.spawn(new)
    owner.give(copy_of(camp, owner), None)
    server.despawn(town)
    settle(net, 0.5)
    assert spawned == [{}] and camp.stock == last.stock == {}


@pytest.mark.parametrize(
    "change",
    [
        lambda town: dict.update(town.stock, {"50": 1}),
        lambda town: dict.update(town.stock, {"7": dict.pop(town.stock, "7")}),
        lambda town: set.symmetric_difference_update(town.tags, {50, -1}),
    ],
)
def test_it_is_found_in_a_large_collection_that_is_edited_in_every_tick(net, monkeypatch, change):
    monkeypatch.setattr(sweep, "BUDGET", 16)
    server, _, viewer, town, _ = game(net)
    town.stock, town.tags = dict.fromkeys(map(str, range(100)), 0), set(range(100))

    @server.on(rc.Tick)
    def grow(event):
        town.stock[f"new {event.tick}"] = 1
        town.tags.add(1000 + event.tick)

    net.run(0.5)
    change(town)
    expected = list(town.stock.items()), set(town.tags)
    net.run(2)
    seen = copy_of(town, viewer)
    assert list(seen.stock.items())[: len(expected[0])] == expected[0]
    assert {tag for tag in seen.tags if tag < 1000} == {tag for tag in expected[1] if tag < 1000}


def test_many_collections_are_compared_a_few_in_each_tick(net):
    server, schema = serve(net, realm.Pack)
    packs = [server.spawn(realm.Pack()) for _ in range(200)]
    client = join(net, schema)
    changes, counts = record(client, rc.Changed), [0]
    for pack in packs:
        dict.update(pack.items, ore=1)
    for _ in range(30):
        net.run(1 / 30)
        counts.append(len(changes) - sum(counts))
    assert sum(counts) == 200 and max(counts) <= 32


def test_a_peers_change_is_sent(net):
    host, owner, viewer = gather(net, 3, rc.Schema("test", [Town, Camp]))
    town, camp = host.spawn(Town()), owner.spawn(Camp())
    net.run(0.5)
    for obj in (town, camp):
        CHANGES["add"](obj)
    settle(net, 1)
    assert copy_of(town, viewer).stock["ore"] == copy_of(camp, viewer).stock["ore"] == 3
    CHANGES["member"](copy_of(camp, viewer))
    with pytest.raises(rc.AuthorityError):
        net.run(1)


def test_a_zones_change_is_sent_and_goes_with_a_handoff():
    rig = realm.Rig()
    client, zone = rig.join(), rig["0,0"]
    kept, moved = zone.spawn(realm.Pack()), zone.spawn(realm.Pack())
    rig.net.run(0.3)
    for pack in (kept, moved):
        dict.update(pack.items, ore=3)
    zone.hand_off(moved, "cave")
    rig.settle(1)
    assert copy_of(kept, client).items == rig.find(moved.net.id).items == {"ore": 3}
