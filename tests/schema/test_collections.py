import copy
import enum
import heapq
import json
import math
import operator
import pickle
import random
from dataclasses import dataclass, field

import pytest
from games import copy_of, join, player_of, record, serve, settle
from hypothesis import given, settings
from hypothesis import strategies as st

import replicast as rc
from replicast.testing import Network


@dataclass(frozen=True, order=True)
class Job:
    due: int
    what: str = field(compare=False)


class Bag(rc.Replica):
    numbers: list[int] = rc.field(default_factory=list)
    scores: dict[str, int] = rc.field(default_factory=dict)
    tags: set[int] = rc.field(default_factory=set)
    grid: list[list[int]] = rc.field(default_factory=list)
    shelves: dict[str, list[int]] = rc.field(default_factory=dict)
    jobs: list[Job] = rc.field(default_factory=list)
    few: list[int] = rc.field(default_factory=list, max_length=3, min=0, max=9)
    marks: dict[float, int] | None = None


class OwnedBag(Bag, authority=rc.OWNER):
    pass


def game(net, **values):
    server, schema = serve(net, Bag, OwnedBag)
    bag = server.spawn(Bag(**values))
    return server, schema, bag, join(net, schema)


def cost(net, server, change):
    """The bytes that a change adds to a second of a game in which something else moves."""
    mover = server.spawn(Bag())

    def second():
        before = server.stats.bytes_sent
        for step in range(30):
            mover.few[:] = [step % 2]
            net.run(1 / 30)
        return server.stats.bytes_sent - before

    second()
    usual = second()
    change()
    return second() - usual


def method(name, *arguments):
    return st.tuples(st.just(name), st.tuples(*arguments))


numbers = st.integers(-3, 3) | st.just(1000)
indices = st.integers(-6, 6)
bounds = st.none() | indices
slices = st.builds(slice, bounds, bounds, st.sampled_from([None, 1, 2, -1]))
rows = st.lists(numbers, max_size=5)
keys = st.sampled_from("abcd")
sets = st.sets(numbers, max_size=4)


def list_edits(items):
    several = st.lists(items, max_size=4)
    return st.one_of(
        *(method(name) for name in ("pop", "clear", "sort", "reverse")),
        *(method(name, items) for name in ("append", "remove")),
        *(method(name, several) for name in ("extend", "__iadd__")),
        *(method(name, indices, items) for name in ("insert", "__setitem__")),
        method("pop", indices),
        method("__setitem__", slices, several),
        method("__delitem__", indices | slices),
    )


def dict_edits(items):
    several = st.dictionaries(keys, items, max_size=3)
    return st.one_of(
        *(method(name) for name in ("popitem", "clear")),
        *(method(name, keys) for name in ("pop", "__delitem__")),
        *(method(name, keys, items) for name in ("__setitem__", "setdefault", "pop")),
        *(method(name, several) for name in ("update", "__ior__")),
    )


SET_METHODS = "update difference_update intersection_update symmetric_difference_update"
set_edits = st.one_of(
    method("clear"),
    *(method(name, numbers) for name in ("add", "discard", "remove")),
    *(method(name, rows) for name in SET_METHODS.split()),
    *(method(name, sets) for name in ("__ior__", "__iand__", "__isub__", "__ixor__")),
)
heap_edits = method("heappush", numbers) | method("heappop") | method("heapreplace", numbers)
number_edits = list_edits(numbers) | heap_edits | method("__imul__", st.integers(-1, 2))
row_edits = list_edits(rows) | method("heappush", rows) | method("heappop") | method("heapify")
EDITS = {
    "numbers": st.tuples(st.none(), number_edits),
    "scores": st.tuples(st.none(), dict_edits(numbers)),
    "tags": st.tuples(st.none(), set_edits),
    "grid": st.tuples(st.none(), row_edits | method("swap", indices, indices))
    | st.tuples(st.integers(0, 2), number_edits),
    "shelves": st.tuples(st.none(), dict_edits(rows) | method("swap", keys, keys))
    | st.tuples(keys, number_edits),
}
START = {
    "numbers": list(range(12)),
    "scores": {"a": 1},
    "tags": {1, 2},
    "grid": [[2], [1], [0]],
    "shelves": {"a": [1], "b": []},
}


def outcome(collection, key, name, arguments):
    try:
        target = collection if key is None else collection[key]
        arguments = copy.deepcopy(arguments)
        if name == "swap":
            one, other = arguments
            target[one], target[other] = target[other], target[one]
            return None
        if name.startswith("heap"):
            return getattr(heapq, name)(target, *arguments)
        return getattr(target, name)(*arguments)
    except (LookupError, ValueError) as error:
        return type(error)


@pytest.mark.parametrize("name", EDITS)
@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(data=st.data())
def test_every_method_does_what_the_built_in_does_on_every_node(name, data):
    ticks = data.draw(
        st.lists(st.lists(EDITS[name], min_size=3, max_size=8), min_size=2, max_size=4)
    )
    net = Network(seed=1)
    server, schema = serve(net, Bag, OwnedBag)
    owner, watcher = join(net, schema), join(net, schema, "bob")
    bag = server.spawn(OwnedBag(**START), owner=player_of(owner, server))
    net.run(0.2)
    model = copy.deepcopy(START[name])
    for edits in ticks:
        held = getattr(copy_of(bag, owner), name)
        for key, (call, arguments) in edits:
            assert outcome(held, key, call, arguments) == outcome(model, key, call, arguments)
            assert held == model
        net.run(0.2)
        assert getattr(bag, name) == getattr(copy_of(bag, watcher), name) == model
    net.assert_converged()


def test_a_late_joiner_gets_the_edited_whole_and_then_further_edits(net):
    server, schema, bag, _ = game(net, **START)
    server.on(rc.Tick)(lambda event: event.tick < 60 and bag.grid[1].append(event.tick))
    net.run(0.3)
    late = join(net, schema, "late")
    settle(net)
    assert copy_of(bag, late).grid == bag.grid
    assert bag.grid[1][-1] == 59


def test_an_owners_edits_reach_the_others_in_order(net):
    server, schema, _, watcher = game(net)
    owner = join(net, schema, "owner")
    bag = server.spawn(OwnedBag(), owner=player_of(owner, server))
    net.run_until(lambda: copy_of(bag, owner))
    for number in range(20):
        copy_of(bag, owner).shelves.setdefault(str(number % 3), []).append(number)
        net.run(0.03)
    settle(net)
    assert copy_of(bag, watcher).shelves == {str(n): list(range(n, 20, 3)) for n in range(3)}


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda v: pickle.loads(pickle.dumps(v))]
)
def test_copies_are_the_built_in_types(clone):
    bag = Bag(**START)
    for name, value in START.items():
        assert clone(getattr(bag, name)) == value
        assert type(clone(getattr(bag, name))) is type(value)


def test_collections_print_serialize_and_construct_like_the_built_in_types():
    bag = Bag(**START)
    assert json.loads(json.dumps([bag.grid, bag.shelves])) == [START["grid"], START["shelves"]]
    for name, value in START.items():
        assert repr(getattr(bag, name)) == repr(value)
        assert type(type(getattr(bag, name))(value)) is type(value)
    assert bag.scores.fromkeys("ab", 0) == {"a": 0, "b": 0}


@pytest.mark.parametrize("reach", [lambda bag: bag.numbers, lambda bag: bag.shelves["a"]])
def test_heapq_is_noticed_through_an_alias_held_across_ticks(net, reach):
    _, _, bag, client = game(net, numbers=[1], shelves={"a": [1]})
    heap = reach(bag)
    net.run(0.5)
    heapq.heappush(heap, 0)
    settle(net)
    assert reach(copy_of(bag, client)) == [0, 1]


def test_heapq_is_noticed_through_an_alias_taken_before_the_spawn(net):
    server, _, _, client = game(net)
    bag = Bag()
    heap = bag.numbers
    server.spawn(bag)
    net.run(0.5)
    heapq.heappush(heap, 4)
    net.run(3)
    assert copy_of(bag, client).numbers == [4]


def test_heapq_just_before_the_object_is_given_away_counts(net):
    server, _, _, client = game(net)
    bag = server.spawn(OwnedBag())
    settle(net)
    heapq.heappush(bag.numbers, 4)
    server.give(bag, player_of(client, server))
    settle(net)
    assert copy_of(bag, client).numbers == [4]


def test_heapq_replacing_an_item_with_an_equal_one_is_noticed(net):
    _, _, bag, client = game(net, jobs=[Job(1, "dig")])
    heapq.heapreplace(bag.jobs, Job(1, "fill"))
    settle(net)
    assert copy_of(bag, client).jobs[0].what == "fill"


def test_a_list_that_the_game_has_let_go_is_no_longer_compared():
    net = Network(seed=1)
    _, _, bag, client = game(net, grid=[[1], [2]])
    bag.grid[0].append(3)
    net.run(0.2)
    assert not any(field.changes.lent for field in bag.net.world._world_state.fields[0])
    assert copy_of(bag, client).grid == [[1, 3], [2]]


def test_a_bad_item_pushed_by_heapq_is_undone_and_reported():
    net = Network(seed=1)
    _, _, bag, _ = game(net)
    heapq.heappush(bag.few, 77)
    with pytest.raises(ValueError, match=r"Bag\.few"):
        net.run(0.2)
    assert bag.few == []


@pytest.mark.parametrize("arriving", [[], [2]])
def test_heapq_without_authority_is_undone_and_reported(arriving):
    net = Network(seed=1)
    _, _, bag, client = game(net, numbers=[1])
    heapq.heappush(copy_of(bag, client).numbers, 0)
    bag.numbers += arriving
    with pytest.raises(rc.AuthorityError):
        net.run(0.5)
    settle(net, 0.5)


def test_nested_collections_stay_live_when_they_are_moved(net):
    _, _, bag, client = game(net, grid=[[n] for n in range(8)], shelves={"a": [], "b": []})
    rows, a, b = list(bag.grid), bag.shelves["a"], bag.shelves["b"]
    random.Random(1).shuffle(bag.grid)
    bag.grid.insert(0, bag.grid.pop())
    bag.shelves["a"], bag.shelves["b"] = b, a
    bag.shelves["c"] = bag.shelves.pop("a")
    for row in (*rows, a, b, b):
        row.append(9)
    settle(net)
    assert sorted(copy_of(bag, client).grid) == [[n, 9] for n in range(8)]
    assert copy_of(bag, client).shelves == {"b": [9], "c": [9, 9]}


def test_a_collection_put_in_a_second_place_is_copied():
    bag = Bag(grid=[[0]] * 2)
    bag.grid.append(bag.grid[0])
    bag.grid[0].append(1)
    assert bag.grid == [[0, 1], [0], [0]]


def test_a_receivers_collection_is_updated_in_place_and_old_is_a_snapshot(net):
    _, _, bag, client = game(net, numbers=[1])
    held, changes = copy_of(bag, client).numbers, record(client, rc.Changed)
    bag.numbers.append(2)
    settle(net)
    bag.numbers = [3]
    settle(net)
    assert held == [3]
    assert [change.old for change in changes] == [{"numbers": [1]}, {"numbers": [1, 2]}]


@pytest.mark.parametrize(
    "edit",
    [
        lambda bag: bag.numbers.append(1),
        lambda bag: bag.numbers.reverse(),
        lambda bag: bag.grid[0].clear(),
        lambda bag: bag.scores.popitem(),
        lambda bag: bag.shelves.update(z=[]),
        lambda bag: bag.tags.pop(),
        lambda bag: operator.ixor(bag.tags, {1}),
    ],
)
def test_an_edit_without_authority_raises_and_changes_nothing(edit):
    net = Network(seed=1)
    _, _, bag, client = game(net, **START)
    with pytest.raises(rc.AuthorityError, match=r"Bag\."):
        edit(copy_of(bag, client))
    net.assert_converged()


@pytest.mark.parametrize("items", [[2, "3"], [2, 10], [2, 3, 4]])
def test_a_bad_edit_names_the_field_and_changes_nothing(items):
    bag = Bag(few=[1])
    with pytest.raises((TypeError, ValueError), match=r"Bag\.few"):
        bag.few.extend(items)
    assert bag.few == [1]


def test_nan_cannot_be_a_key_since_no_edit_could_find_it():
    with pytest.raises(ValueError, match=r"Bag\.marks"):
        Bag(marks={}).marks[math.nan] = 1


def test_an_optional_collection_comes_and_goes(net):
    _, _, bag, client = game(net)
    bag.marks = {1: 1, 2: 2}
    settle(net)
    del bag.marks[1]
    settle(net)
    assert copy_of(bag, client).marks == {2.0: 2}
    bag.marks = None
    settle(net)


def test_many_items_that_take_no_bits_arrive(net):
    class Coin(enum.Enum):
        GOLD = 1

    class Purse(rc.Replica):
        coins: list[Coin]

    server, schema = serve(net, Purse)
    purse = server.spawn(Purse(coins=[Coin.GOLD] * 300))
    assert len(copy_of(purse, join(net, schema)).coins) == 300


def test_appending_to_a_long_list_costs_under_30_bytes_beyond_the_item():
    net = Network(seed=1, latency=0.01)
    server, _, bag, _ = game(net, numbers=list(range(1000)))
    assert 0 < cost(net, server, lambda: bag.numbers.append(7)) < 30


def test_a_push_onto_a_long_heap_sends_only_the_items_that_moved():
    net = Network(seed=1, latency=0.01)
    server, _, bag, _ = game(net, numbers=list(range(1000)))
    assert 0 < cost(net, server, lambda: heapq.heappush(bag.numbers, -1)) < 120
    settle(net, 0.2)


def test_more_edits_than_the_whole_is_worth_are_sent_as_the_whole():
    net = Network(seed=1, latency=0.01)
    server, _, bag, client = game(net)

    def churn():
        for number in range(5000):
            bag.scores["a"] = number

    assert cost(net, server, churn) < 30
    assert copy_of(bag, client).scores == {"a": 4999}
