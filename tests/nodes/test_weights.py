"""What a player sends is light enough to be read within a tick, and both sides weigh it alike."""

import heapq
from typing import NamedTuple

import pytest
from games import copy_of, join, record, serve

import replicast as rc
from replicast.schema.kinds.base import BYTES_PER_WEIGHT, COLLECTION_WEIGHT, MAX_WEIGHT
from replicast.testing import Network
from replicast.timeline.inputs import INPUT_WEIGHT


class Mark(NamedTuple):
    at: rc.Vec2
    label: str


class Pocket(rc.Component):
    numbers: list[int] = rc.field(default_factory=list)


class Bag(rc.Replica, authority=rc.OWNER, owner_spawn=True):
    numbers: list[int] = rc.field(default_factory=list)
    rows: dict[int, list[int]] = rc.field(default_factory=dict)
    seen: set[int] = rc.field(default_factory=set)
    marks: tuple[Mark, ...] = ()
    data: bytes = b""
    ledger: list[int] = rc.field(default_factory=list, authority=rc.HOST)

    @rc.call(to=rc.HOST)
    def count(self, numbers: list[int]) -> int:
        return len(numbers)

    @rc.call(to=rc.OWNER)
    def fetch(self, count: int) -> list[int]:
        return [0] * count


class Load(rc.Message):
    numbers: list[int] = rc.field(default_factory=list)


class Keys(rc.Input):
    held: tuple[int, ...] = ()


VALUES = {  # each makes a value of the given weight
    "numbers": lambda weight: [0] * weight,
    "rows": lambda weight: {0: [0] * (weight - 4 - COLLECTION_WEIGHT)},
    "seen": lambda weight: set(range(-(-weight // 4))),
    "marks": lambda weight: (Mark((0, 0), "é" * (weight - 7) * (BYTES_PER_WEIGHT // 2)),),
    "data": lambda weight: bytes(weight * BYTES_PER_WEIGHT),
}
TOO_HEAVY = rf"would weigh {MAX_WEIGHT + 1:,}, .* at most {MAX_WEIGHT:,}"


class Game:
    def __init__(self):
        self.net = Network(seed=1, step=1 / 30)
        self.server, schema = serve(self.net, Pocket, Bag, Load, Keys)
        self.client = join(self.net, schema)
        self.violations = record(self.server, rc.Violation)
        self.bag = self.client.spawn(Bag())
        self.net.run(0.2)
        self.hosts = copy_of(self.bag, self.server)

    def refused(self):
        self.net.run_until(lambda: self.violations)
        return "heavier than a player may send" in self.violations[0].detail


@pytest.fixture
def game():
    return Game()


@pytest.fixture
def modified(monkeypatch):
    """Does something as a client that has had its own checks taken out."""

    def do(act):
        with monkeypatch.context() as patch:
            for module in (
                "nodes.shared.message_codec",
                "replication.blob_values",
                "replication.weights",
            ):
                patch.setattr(f"replicast.{module}.require_light", lambda *_: None)
            act()

    return do


@pytest.mark.parametrize("name", VALUES)
def test_a_field_goes_up_to_the_limit_and_no_further(game, name):
    with pytest.raises(ValueError, match=f"Bag.{name} would weigh .* at most {MAX_WEIGHT:,}"):
        setattr(game.bag, name, VALUES[name](MAX_WEIGHT + 1))
    assert not getattr(game.bag, name)
    setattr(game.bag, name, value := VALUES[name](MAX_WEIGHT))
    game.net.run_until(lambda: getattr(game.hosts, name))
    assert getattr(game.hosts, name) == value and not game.violations


@pytest.mark.parametrize("name", ["numbers", "rows", "data"])
def test_a_heavier_field_is_refused_unread(game, modified, name):
    modified(lambda: setattr(game.bag, name, VALUES[name](MAX_WEIGHT + 1)))
    assert game.refused() and not getattr(game.hosts, name)


def test_edits_count_what_they_add_and_what_they_remove(game, modified):
    rows = game.bag.rows
    rows[0], rows[1] = [0] * (MAX_WEIGHT - 50), [1] * 10
    for grow in (lambda: rows[1].append(1), lambda: rows.update({1: [1] * 11})):
        with pytest.raises(ValueError, match=TOO_HEAVY):
            grow()
    with pytest.raises(ValueError, match="would weigh"):
        rows.update({1: [], 2: []})
    assert rows[1] == [1] * 10 and 2 not in rows
    del rows[1]
    rows[0][:1] = [2] * 31
    game.net.run(0.3)
    assert game.hosts.rows == rows and not game.violations
    modified(lambda: rows[0].append(3))
    game.net.run_until(lambda: game.violations)
    assert "would weigh" in game.violations[0].detail and game.hosts.rows[0][-1] == 0


@pytest.mark.parametrize("change", [heapq.heappop, lambda heap: heapq.heappush(heap, 0)])
@pytest.mark.parametrize(
    "drop", [lambda rows: rows.pop(0), lambda rows: rows.clear(), lambda rows: rows.update({0: []})]
)
def test_a_heap_that_is_changed_and_dropped_in_one_tick_leaves_no_weight(game, change, drop):
    rows = game.bag.rows
    rows[0] = [1, 2, 3]
    change(rows[0])
    drop(rows)
    rows.clear()
    with pytest.raises(ValueError, match=TOO_HEAVY):
        rows.update(VALUES["rows"](MAX_WEIGHT + 1))


def test_what_heapq_adds_before_the_first_count_is_counted_once(game):
    game.bag.rows = {0: []}
    for _ in range(MAX_WEIGHT // 2 + 1):
        heapq.heappush(game.bag.rows[0], 0)
    game.bag.rows[1] = []
    game.net.run_until(lambda: game.hosts.rows)
    assert len(game.hosts.rows[0]) == MAX_WEIGHT // 2 + 1


def test_more_edits_than_a_host_would_replay_go_as_the_whole(game):
    game.bag.numbers = [1 << 60] * 3000  # whose bytes outnumber those of the edits
    game.net.run(0.3)
    for at in range(2500):
        game.bag.numbers[at] = 1
    game.net.run(0.3)
    assert game.hosts.numbers == game.bag.numbers and not game.violations


def test_the_host_keeps_to_it_in_what_it_may_give_away_and_not_in_its_own_fields(game):
    heavy, server = VALUES["numbers"](MAX_WEIGHT + 1), game.server
    for act in (
        lambda: server.spawn(Bag(numbers=heavy)),
        lambda: server.correct(game.hosts, numbers=heavy),
        lambda: game.hosts.net.add(Pocket(numbers=heavy)),
        lambda: game.client.spawn(Bag(ledger=heavy)),
    ):
        with pytest.raises(ValueError, match=f"{TOO_HEAVY}.* authority=rc.HOST"):
            act()
    bag = server.spawn(Bag(ledger=heavy), owner=server.players[0])
    game.net.run(0.5)
    assert copy_of(bag, game.client).ledger == heavy and len(server.world) == 2
    assert not game.violations


def test_a_maker_cannot_put_more_in_the_hosts_fields(game, modified):
    modified(lambda: game.client.spawn(Bag(ledger=[0] * (MAX_WEIGHT + 1))))
    assert game.refused() and len(game.server.world) == 1


def test_messages_calls_and_answers_go_up_to_the_limit_and_no_further(game):
    loads, most = record(game.server, Load), [0] * MAX_WEIGHT
    with pytest.raises(ValueError, match=f"this Load {TOO_HEAVY}"):
        game.client.send(Load(numbers=[*most, 0]))
    with pytest.raises(ValueError, match=f"a call of Bag.count {TOO_HEAVY}"):
        game.bag.count([*most, 0])
    game.client.send(Load(numbers=most))
    replies = game.bag.count(most), game.hosts.fetch(MAX_WEIGHT)
    game.net.run(0.5)
    assert [loads[0].numbers, *(reply.result() for reply in replies)] == [most, MAX_WEIGHT, most]

    reply = game.hosts.fetch(MAX_WEIGHT + 1)
    with pytest.raises(ValueError, match=TOO_HEAVY):
        game.net.run(0.5)
    game.net.run(0.5)
    with pytest.raises(rc.CallError, match="raised ValueError"):
        reply.result()


@pytest.mark.parametrize("way", ["message", "call", "answer"])
def test_a_heavier_one_is_refused_unread(game, modified, way):
    heavy = [0] * (MAX_WEIGHT + 1)
    acts = {
        "message": lambda: game.client.send(Load(numbers=heavy)),
        "call": lambda: game.bag.count(heavy),
        "answer": lambda: (game.hosts.fetch(len(heavy)), game.net.run(0.2)),
    }
    modified(acts[way])
    assert game.refused()


def test_an_input_is_lighter_still_since_a_packet_repeats_many(game, modified):
    heard = record(game.server, Keys)
    with pytest.raises(ValueError, match=f"at most {INPUT_WEIGHT:,}"):
        game.client.set_input(Keys(held=[0] * (INPUT_WEIGHT + 1)))
    game.client.set_input(Keys(held=[0] * INPUT_WEIGHT))
    game.net.run_until(lambda: heard)
    assert len(heard[0].held) == INPUT_WEIGHT and not game.violations
    modified(lambda: game.client.set_input(Keys(held=[0] * (INPUT_WEIGHT + 1))))
    assert game.refused()
