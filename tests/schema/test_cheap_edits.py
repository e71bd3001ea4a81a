"""An edit costs no pass: `old` is copied when it is read, and only lent lists are compared."""

import copy
import heapq
import pickle
import random

import pytest
from games import copy_of, join, player_of, serve, settle

import replicast as rc
from replicast.schema.tracked.lists import TrackedList
from replicast.testing import Network


class Depot(rc.Replica):
    numbers: list[int] = rc.field(default_factory=list)
    tags: set[int] = rc.field(default_factory=set)
    grid: list[list[int]] = rc.field(default_factory=list)
    shelves: dict[int, list[int]] = rc.field(default_factory=dict)
    deep: dict[int, dict[int, list[int]]] = rc.field(default_factory=dict)


class OwnedDepot(Depot, authority=rc.OWNER):
    pass


NAMES = ["numbers", "tags", "grid", "shelves", "deep"]


def game(cls=Depot, **values):
    net = Network(seed=1)
    server, schema = serve(net, Depot, OwnedDepot)
    depot, client = server.spawn(cls(**values)), join(net, schema)
    net.run(0.2)
    return net, server, depot, client


def contents(value):
    """In a form that compares the order of dictionaries too."""
    return sorted(value) if isinstance(value, set) else repr(value)


def edit(depot, chance):
    n, name = chance.randrange(6), chance.choice(NAMES)
    held = getattr(depot, name)
    if name == "deep" and held and chance.random() < 0.7:
        name, held = "shelves", chance.choice(list(held.values()))
    if name in ("grid", "shelves") and held and chance.random() < 0.5:
        inner = held if name == "grid" else list(held.values())
        name, held = "numbers", chance.choice(inner)
    item = {"grid": [n], "shelves": [n], "deep": {n: [n]}}.get(name, n)
    if chance.random() < 0.05:
        held.clear()
    elif isinstance(held, set):
        held ^= {n}
    elif isinstance(held, dict):
        held.pop(n) if n in held and chance.random() < 0.6 else held.update({n: item})
    elif chance.random() < 0.2:
        held.reverse()
    else:
        held[n : n + chance.randrange(3)] = [item]


@pytest.mark.parametrize("at_once", [True, False])
@pytest.mark.parametrize("writer", ["server", "owner"])
def test_old_is_the_former_contents_whenever_it_is_read(at_once, writer):
    net, server, depot, client = game(OwnedDepot)
    reader, seen = client, copy_of(depot, client)
    if writer == "owner":
        server.give(depot, player_of(client, server))
        net.run(0.5)
        reader, seen, depot = server, depot, seen
    chance, heard = random.Random(2), []
    known = {name: contents(getattr(seen, name)) for name in NAMES}

    @reader.on(rc.Changed)
    def changed(event):
        heard.append((dict(event.old) if at_once else event.old, dict(known)))
        known.update({name: contents(getattr(seen, name)) for name in NAMES})

    for tick in range(100):
        for _ in range(chance.randrange(12)):
            edit(depot, chance)
        if tick % 17 == 16:
            depot.shelves = {9: [tick]}
        net.run(1 / 30)
    server.despawn(server.world.get(seen.net.id))
    net.run(0.2)
    seen.numbers.append(1)
    assert len(heard) > 60
    for old, before in heard:
        assert {name: contents(old[name]) for name in old} == {name: before[name] for name in old}


def test_old_is_a_mapping_that_the_games_own_edits_do_not_reach():
    net, server, depot, client = game(OwnedDepot, grid=[[1], [2]])
    server.give(depot, player_of(client, server))
    net.run(0.5)
    heard = []
    server.on(rc.Changed)(lambda event: heard.append(event.old))
    copy_of(depot, client).grid[0].append(3)
    net.run(0.5)
    server.give(depot, None)
    depot.grid[1].append(4)
    (old,) = heard
    expected = {"grid": [[1], [2]]}
    assert old == expected == pickle.loads(pickle.dumps(old)) == copy.deepcopy(old)
    assert (repr(old), old.get("tags"), "grid" in old) == (repr(expected), None, True)


TAKERS = {
    "index": lambda depot: depot.grid[1],
    "slice": lambda depot: depot.grid[1:][0],
    "loop": lambda depot: [*depot.grid][1],
    "reversed": lambda depot: next(reversed(depot.grid)),
    "list copy": lambda depot: depot.grid.copy()[1],
    "sum": lambda depot: ([] + depot.grid)[1],  # noqa: RUF005
    "product": lambda depot: (depot.grid * 2)[1],
    "key": lambda depot: depot.shelves[1],
    "get": lambda depot: depot.shelves.get(1),
    "setdefault": lambda depot: depot.shelves.setdefault(1, []),
    "values": lambda depot: [*depot.shelves.values()][1],
    "items": lambda depot: [*depot.shelves.items()][1][1],
    "dict": lambda depot: dict(depot.shelves)[1],
    "dict copy": lambda depot: depot.shelves.copy()[1],
    "union": lambda depot: ({} | depot.shelves)[1],
    "deep": lambda depot: depot.deep[0][1],
    "moved": lambda depot: depot.grid.insert(0, row := depot.grid.pop()) or row,
}


def stocked():
    shelves = {0: [1], 1: [2]}
    return game(grid=[[1], [2]], shelves=shelves, deep={0: shelves})


def agree(depot, client):
    return all(getattr(depot, name) == getattr(copy_of(depot, client), name) for name in NAMES)


@pytest.mark.parametrize("taker", TAKERS)
def test_heapq_on_an_inner_list_is_sent_in_the_same_tick_however_it_was_taken(taker, monkeypatch):
    monkeypatch.setattr("replicast.schema.tracked.sweep.SHORTEST_ROUND", 10**9)
    net, _, depot, client = stocked()
    heap = TAKERS[taker](depot)
    for number in (5, 6):
        heapq.heapreplace(heap, number)
        net.run(0.1)
        assert heap == [number] and agree(depot, client)


def test_a_view_that_the_game_keeps_goes_on_lending(monkeypatch):
    monkeypatch.setattr("replicast.schema.tracked.sweep.SHORTEST_ROUND", 10**9)
    net, _, depot, client = stocked()
    shelves = depot.shelves.values()
    net.run(0.2)
    heapq.heappush(next(iter(shelves)), 0)
    net.run(0.1)
    assert copy_of(depot, client).shelves[0] == [0, 1]


def test_an_inner_list_that_was_taken_past_the_methods_is_found_in_turn():
    net, _, depot, client = stocked()
    heapq.heappush(list.__getitem__(depot.grid, 0), 0)
    heapq.heappush(dict.get(depot.shelves, 0), 0)
    settle(net, 1)
    assert copy_of(depot, client).grid[0] == copy_of(depot, client).shelves[0] == [0, 1]


def test_one_edit_neither_compares_nor_copies_the_other_lists(monkeypatch):
    net, _, depot, client = game(shelves={key: [key] for key in range(300)})
    client.on(rc.Changed)(lambda event: "shelves" in event.old and event.obj.shelves[0])
    assert sum(map(len, depot.shelves.values())) == 300
    net.run(0.5)
    visits, compare, fill = [], TrackedList._reconcile_own, TrackedList.__become__
    monkeypatch.setattr(TrackedList, "_reconcile_own", lambda it: visits.append(compare(it)))
    monkeypatch.setattr(TrackedList, "__become__", lambda *it: visits.append(fill(*it)))
    for key in range(30):
        depot.shelves[key].append(1)
        net.run(1 / 30)
    net.run(0.1)
    assert 30 <= len(visits) < 300
    assert agree(depot, client)
