"""Unions and recursive records, wherever a type can be."""

import enum
import io
import json
import math
from dataclasses import dataclass, make_dataclass
from typing import Annotated, Generic, Literal, NamedTuple, TypeVar

import pytest
from games import copy_of, join, record, serve, settle

import replicast as rc
from replicast.testing import Network
from replicast.tools import Playback, Recorder, export_json

T = TypeVar("T")


class Move(NamedTuple):
    x: int
    y: int


class Patrol(NamedTuple):  # equal to a Move with the same numbers
    x: int
    y: int


@dataclass(frozen=True)
class Attack:
    target: "Unit | None"


class Rest(enum.IntEnum):
    SIT = 1


@dataclass(frozen=True)
class Queue:
    first: "Move | Attack | float | Repeat"
    then: "Queue | None" = None


@dataclass(frozen=True)
class Repeat:
    steps: tuple[Queue, ...]


COMPLEX = rc.Codec(
    complex,
    write=lambda out, it: out.write_int(int(it.imag)),
    read=lambda source: source.read_int() * 1j,
    immutable=True,
)
Order = Move | Patrol | Attack | Rest | Queue
Plain = (
    Annotated[int, rc.field(min=0, max=9)]
    | float
    | bool
    | str
    | bytes
    | rc.Vec2
    | Literal[-1]
    | Annotated[complex, rc.field(codec=COMPLEX)]
)


class Unit(rc.Replica):
    order: Order | None = None
    plain: Plain = 0
    orders: list[Order] = rc.field(default_factory=list)
    marks: dict[Move | str, int | str] = rc.field(default_factory=dict)
    goal: "Unit | rc.Vec2 | None" = None
    wish: Queue | Move = rc.field(default=Move(0, 0), authority=rc.OWNER)

    @rc.call(by=rc.EVERYONE)
    def echo(self, order: Order) -> Order:
        return order


class Command(rc.Message):
    order: Order


def chain(depth):
    return Queue(Move(depth, 0), chain(depth - 1) if depth > 1 else None)


def typed(values):
    return [(type(value), value) for value in values]


@pytest.fixture
def quick():
    return Network(seed=1, step=1 / 30)


def test_each_member_arrives_as_its_own_type(net):
    server, schema = serve(net, Unit, Command, audit=0.2)
    orders = [Move(1, 2), Patrol(1, 2), Rest.SIT, Queue(Repeat((chain(2), Queue(0.5))))]
    plain = [1, 1.0, True, "1", b"1", rc.Vec2(1, 1), -1, 2j]
    unit, client = server.spawn(Unit()), join(net, schema)
    seen, commands, diverged = (
        copy_of(unit, client),
        record(server, Command),
        record(client, rc.Diverged),
    )
    for order, value in zip(orders * 2, plain, strict=True):
        unit.order, unit.plain = order, value
        unit.orders.append(order)
        client.send(Command(order=order))
        reply = seen.echo(order)
        net.run(2)
        assert typed([seen.plain, seen.order]) == typed([value, order])
        assert typed([reply.result()]) == typed([order])
    unit.marks |= {Move(1, 2): "a", "b": 3}
    settle(net, 1)
    assert typed(seen.orders) == typed(it.order for it in commands) == typed(orders * 2)
    assert seen.marks == {Move(1, 2): "a", "b": 3} and not diverged


def test_references_inside_follow_their_targets(quick):
    server, schema = serve(quick, Unit)
    prey = server.spawn(Unit())
    order = Queue(Move(0, 0), Queue(Repeat((Queue(Attack(prey)),))))
    unit, client = server.spawn(Unit(order=order, goal=prey)), join(quick, schema)
    seen = copy_of(unit, client)
    match seen.order:
        case Queue(Move(), Queue(Repeat([Queue(Attack(target))]))):
            assert target is seen.goal is copy_of(prey, client)
        case other:
            pytest.fail(repr(other))
    server.despawn(prey)
    settle(quick, 0.5)
    assert seen.goal is None and seen.order.then.first.steps[0].first.target is None


def test_a_value_is_converted_as_a_field_of_its_member_would():
    assert typed([Unit(plain=(1, 2)).plain, Unit(plain=bytearray(1)).plain]) == typed(
        [rc.Vec2(1, 2), b"\0"]
    )
    assert typed([Unit(order=Queue(3)).order.first]) == typed([3.0])


@pytest.mark.parametrize(
    ("name", "value", "error", "words"),
    [
        (
            "order",
            (1, 2),
            TypeError,
            "Unit.order takes Attack, Move, Patrol, Queue or Rest, not tuple",
        ),
        ("order", Move(1, "2"), TypeError, "Unit.order.y takes an int"),
        ("order", Queue(Rest), TypeError, "Unit.order.first takes"),
        ("plain", 10, ValueError, "Unit.plain must be from 0 to 9"),
        ("plain", None, TypeError, "Unit.plain takes .* not NoneType"),
        ("orders", [Rest.SIT, 1], TypeError, "Unit.orders takes"),
    ],
)
def test_a_value_of_no_member_raises_and_changes_nothing(quick, name, value, error, words):
    unit = serve(quick, Unit)[0].spawn(Unit(order=Rest.SIT, orders=[Move(1, 1)]))
    with pytest.raises(error, match=words):
        setattr(unit, name, value)
    assert (unit.order, unit.plain, unit.orders) == (Rest.SIT, 0, [Move(1, 1)])


def test_records_nest_32_deep_and_an_owner_adds_no_nan(quick):
    server, schema = serve(quick, Unit)
    client = join(quick, schema)
    unit = server.spawn(Unit(), owner=server.players[0])
    quick.run(0.3)
    mine = copy_of(unit, client)
    mine.wish = chain(32)
    with pytest.raises(ValueError, match=r"Unit\.wish holds records at most 32 deep"):
        mine.wish = chain(33)
    with pytest.raises(ValueError, match="must be finite"):
        mine.wish = Queue(0.0, Queue(math.nan))
    settle(quick, 0.3)
    assert unit.wish == chain(32)


def test_a_host_refuses_records_that_are_nested_too_deeply(quick):
    server, schema = serve(quick, Unit, Command)
    client, commands, command = (
        join(quick, schema),
        record(server, Command),
        Command(order=Rest.SIT),
    )
    vars(command)["order"] = chain(33)
    client.send(command)
    violations = record(server, rc.Violation)
    quick.run(0.5)
    assert "32 deep" in violations[0].detail and not commands


@dataclass(frozen=True)
class Tree(Generic[T]):
    value: T
    branches: "tuple[Tree[T], ...]" = ()


@dataclass(frozen=True)
class Endless(Generic[T]):
    next: "Endless[tuple[T]] | None" = None


def holder(hint):
    return type(rc.Replica)("Holder", (rc.Replica,), {"__annotations__": {"it": hint}})


def test_a_recursive_record_may_be_generic_or_local():
    class Link(NamedTuple):
        next: "Link | None"

    value = Tree(1, (Tree(2),)), Link(Link(None))
    assert holder(tuple[Tree[int], Link])(it=value).it == value
    with pytest.raises(TypeError, match="takes an int"):
        holder(Tree[int])(it=Tree(1, (Tree("2"),)))


def test_a_recursive_type_has_at_most_64_classes():
    def ring(size):
        classes = [make_dataclass(f"R{n}", [("next", object)], frozen=True) for n in range(size)]
        for cls, following in zip(classes, classes[1:] + classes[:1], strict=True):
            cls.__annotations__["next"] = following | None
        return classes[0]

    assert holder(first := ring(64))(it=first(None)).it == first(None)
    for hint in (ring(65), Endless[int]):
        with pytest.raises(rc.SchemaError, match="at most 64 classes"):
            rc.Schema("test", [holder(hint)])


@pytest.mark.parametrize(
    ("hint", "words"),
    [
        (tuple[int, int] | tuple[str, ...], "cannot tell its two tuple members apart"),
        (int | list[int], "use a tuple or a frozenset"),
        (Unit | int, r"Unit \| None"),
    ],
)
def test_a_union_that_cannot_work_is_refused(hint, words):
    with pytest.raises(rc.SchemaError, match=f"Holder.it.*{words}"):
        rc.Schema("test", [Unit, holder(hint)])


def test_they_are_recorded_and_exported_without_the_games_code(quick, tmp_path):
    server, schema = serve(quick, Unit)
    with Recorder(server, path := tmp_path / "game.rec"):
        unit = server.spawn(Unit(order=chain(2), plain=3j))
        quick.run(0.2)
        unit.orders += [Patrol(1, 2), Attack(unit)]
        quick.run(0.2)
    with Playback(path, schema) as playback:
        playback.seek(playback.last_tick)
        (seen,) = playback.world.all(Unit)
        assert (seen.order, seen.plain, seen.orders) == (chain(2), 3j, [(1, 2), Attack(seen)])
    export_json(path, out := io.StringIO())
    _, spawned, changed = map(json.loads, out.getvalue().splitlines())
    assert spawned["fields"]["order"]["Queue"]["first"] == {"Move": {"x": 2, "y": 0}}
    assert changed["fields"]["orders"] == [
        {"Patrol": {"x": 1, "y": 2}},
        {"Attack": {"target": {"ref": unit.net.id}}},
    ]
