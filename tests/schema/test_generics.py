"""Each type variable stands for the type that was given to the base which declared it."""

from dataclasses import dataclass
from typing import Annotated, Generic, NamedTuple, TypeVar

import pytest
from games import copy_of, join, record, serve, settle

import replicast as rc
from replicast.testing import Network

T = TypeVar("T")
U = TypeVar("U")


class Box(rc.Replica, Generic[T]):
    content: T


class Scale(rc.Replica, Generic[T]):
    weight: T


@dataclass(frozen=True)
class Span(Generic[T]):
    low: T


@dataclass(frozen=True)
class Tagged(Span[tuple[T, ...]]):
    tag: T


class Pair(NamedTuple, Generic[T, U]):
    first: T
    second: U


@pytest.fixture
def net():
    return Network(seed=1, step=1 / 30)


def arrived(net, obj, *others):
    server, schema = serve(net, type(obj), *others)
    return copy_of(server.spawn(obj), join(net, schema))


def test_two_bases_that_share_a_type_variable_each_keep_their_argument(net):
    class Crate(Box[int], Scale[float]):
        pass

    seen = arrived(net, Crate(content=3, weight=2))
    assert repr((seen.content, seen.weight)) == "(3, 2.0)"


def test_a_base_can_be_given_a_list_of_the_same_type_variable(net):
    class Shelf(Box[list[T]]):
        label: T

    class Numbers(Shelf[int]):
        pass

    seen = arrived(net, Numbers(content=[1, 2], label=3))
    assert (seen.content, seen.label) == ([1, 2], 3)


def test_variables_may_change_places_and_a_new_default_keeps_the_type(net):
    class Entry(rc.Replica, Generic[T, U]):
        key: T
        value: "U | None"

    class Swapped(Entry[U, T], Generic[T, U]):
        value = None

    class Price(Swapped[float, str]):
        value = 1

    seen = arrived(net, Price(key="ore"))
    assert repr((seen.key, seen.value)) == "('ore', 1.0)"


def test_a_base_that_is_inherited_twice_takes_the_argument_that_it_was_given(net):
    class Lockable(Box):
        pass

    class Safe(Lockable, Box[str]):
        pass

    assert arrived(net, Safe(content="gold")).content == "gold"


def test_an_argument_may_be_quoted_or_have_options(net):
    class Link(Box["Link | None"], Scale[Annotated[int, rc.field(max=9)]]):
        pass

    link = Link(content=None, weight=1)
    link.content = link
    seen = arrived(net, link)
    assert seen.content is seen
    with pytest.raises(ValueError, match=r"Link\.weight"):
        link.weight = 10


def test_a_calls_parameters_and_result_are_those_of_the_base_that_declared_it(net):
    class Slot(Box[T]):
        @rc.call(by=rc.EVERYONE)
        def swap(self, content: T) -> list[T]:
            former, self.content = self.content, content
            return [former, content]

    class Job(rc.Replica, Generic[T]):
        @rc.call(by=rc.EVERYONE)
        def run(self) -> T: ...

    class Counter(Slot[int], Scale[str], Job[None]):
        def swap(self, content):
            return super().swap(content + 1)

    seen = arrived(net, Counter(content=0, weight=""))
    reply = seen.swap(6)
    settle(net, 0.5)
    assert (reply.result(), seen.content, seen.run().result()) == ([0, 7], 7, None)
    with pytest.raises(TypeError, match=r"Counter\.swap\(content\) takes an int"):
        seen.swap("seven")


def test_records_resolve_their_own_variables_and_those_of_their_bases(net):
    class Ledger(Box[Tagged[T]]):
        pair: Pair[Span[str], T]

    class Accounts(Ledger[float]):
        pass

    seen = arrived(net, Accounts(content=Tagged((1, 2), 3), pair=Pair(Span("a"), 4)))
    assert repr(seen.content) == "Tagged(low=(1.0, 2.0), tag=3.0)"
    assert repr(seen.pair) == "Pair(first=Span(low='a'), second=4.0)"


def test_messages_inputs_components_and_predicted_methods_may_be_generic(net):
    class Asking(rc.Message, Generic[T]):
        question: T

    class Bidding(rc.Message, Generic[T]):
        bids: list[T]

    class Offer(Asking[str], Bidding[int]):
        pass

    class Axis(rc.Input, Generic[T]):
        push: T = 0

    class Button(rc.Input, Generic[T]):
        held: T = False

    class Pad(Axis[int], Button[bool]):
        pass

    class Pocket(rc.Component, Generic[T]):
        item: T

    class Wallet(Pocket[tuple[T, T]]):
        pass

    class Purse(Wallet[int]):
        pass

    class Vehicle(rc.Replica, Generic[T]):
        x: int = rc.field(default=0, predicted=True)

        @rc.predict
        def drive(self, pad: T, dt: float) -> None:
            self.x = pad.push * pad.held

    class Car(Vehicle[Pad]):
        pass

    server, schema = serve(net, Offer, Pad, Purse, Car)
    client, offers = join(net, schema), record(server, Offer)
    car = server.spawn(Car(), server.players[0])
    car.net.add(Purse(item=(1, 2)))
    client.send(Offer(question="ore?", bids=[5]))
    client.set_input(Pad(push=3, held=True))
    net.run(1)
    assert offers == [Offer(question="ore?", bids=[5])]
    assert (car.x, copy_of(car, client).net.get(Purse).item) == (3, (1, 2))


def test_a_variable_with_no_argument_does_not_take_that_of_another_class():
    class Crate(Box, Scale[float]):
        pass

    class Range(Scale[int]):
        span: Span

    for cls, label in (Crate, "Crate.content"), (Range, "Range.span.low"), (Box, "Box.content"):
        with pytest.raises(rc.SchemaError, match=f"{label}: the type variable T has no type"):
            rc.Schema("test", [cls])
