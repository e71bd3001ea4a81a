from __future__ import annotations

import copy
import dataclasses
import enum
from abc import ABC, abstractmethod
from typing import Annotated, ClassVar, Generic, TypeVar

import pytest
from games import copy_of, join, serve, settle

import replicast as rc

T = TypeVar("T")


class Ship(rc.Replica):
    name: str
    health: int = rc.field(default=100, min=0, max=100)
    sprite: object = rc.local(default=None)
    fleet_size: ClassVar[int] = 3


@dataclasses.dataclass
class Mutable:
    count: int


def test_a_constructor_takes_its_fields_by_keyword_and_nothing_else():
    assert repr(Ship(name="a", sprite=1)) == "Ship(name='a', health=100)"
    with pytest.raises(TypeError, match=r"by name, as in Ship\(name=\.\.\.\)"):
        Ship("a")
    with pytest.raises(TypeError, match=r"Ship\.name has no default"):
        Ship()
    with pytest.raises(TypeError, match="no field 'fleet_size'"):
        Ship(name="a", fleet_size=1)


def test_replicas_compare_and_hash_by_identity():
    ship = Ship(name="a")
    assert len({ship, copy.copy(ship), Ship(name="a"), ship}) == 3


def test_assigning_an_undeclared_name_raises_even_with_a_plain_mixin():
    class Loud:
        volume: int = 11

        def shout(self):
            self._shouted = True
            self.health -= 1

    class Tug(Loud, Ship):
        pass

    tug = Tug(name="t")
    tug.shout()
    assert tug.health == 99
    for obj, name in [(Ship(name="a"), "helth"), (tug, "helth"), (tug, "volume")]:
        with pytest.raises(AttributeError, match=name):
            setattr(obj, name, 0)


def test_a_local_attribute_is_never_sent(net):
    server, schema = serve(net, Ship)
    ship = server.spawn(Ship(name="a", sprite="big"))
    assert copy_of(ship, join(net, schema)).sprite is None


def test_a_subclass_that_gives_a_new_default_keeps_the_range():
    class Dinghy(Ship):
        health = 5

    assert (Dinghy(name="d").health, Ship(name="s").health) == (5, 100)
    with pytest.raises(ValueError, match=r"Dinghy\.health"):
        Dinghy(name="d", health=101)


def test_fields_and_options_come_from_every_base_in_resolution_order(net):
    class Named(Ship):
        title: str = ""

    class Frail(Ship, authority=rc.OWNER):
        health = 1

    class Yacht(Named, Frail):
        pass

    server, schema = serve(net, Yacht)
    client = join(net, schema)
    yacht = server.spawn(Yacht(name="y"), owner=server.players[0])
    settle(net)
    copy_of(yacht, client).title = "Lady"
    settle(net)
    assert (yacht.health, yacht.title) == (1, "Lady")
    assert client.world.all(Ship) == [copy_of(yacht, client)]


def test_an_abstract_class_cannot_be_made():
    class Weapon(rc.Replica, ABC):
        @abstractmethod
        def fire(self): ...

    class Gun(Weapon):
        def fire(self):
            return "bang"

    assert Gun().fire() == "bang"
    with pytest.raises(TypeError, match=r"abstract.*fire"):
        Weapon()


def test_a_generic_base_takes_its_field_types_from_the_subclass(net):
    class Box(rc.Replica, Generic[T]):
        items: list[T]

    class Crate(Box[int]):
        beside: Box[int] | None = None

    server, schema = serve(net, Crate)
    crate = server.spawn(Crate(items=[1]))
    crate.beside = crate
    assert copy_of(crate, join(net, schema)).beside.items == [1]
    with pytest.raises(TypeError, match=r"Crate\.items takes an int"):
        crate.items.append("a")


def test_classes_in_a_function_may_name_each_other_and_its_aliases(net):
    Percent = Annotated[int, rc.field(min=0, max=100)]

    class Dog(rc.Replica):
        class Mood(enum.Enum):
            GLAD = 1

        mood: Mood = Mood.GLAD
        hunger: Percent = 0
        walker: Walker | None = None

    class Walker(rc.Replica):
        dog: Dog | None = None

    server, schema = serve(net, Dog, Walker)
    walker = server.spawn(Walker(dog=server.spawn(Dog(hunger=7))))
    assert copy_of(walker, join(net, schema)).dog.hunger == 7


def test_a_constructor_of_its_own_runs_only_where_the_game_calls_it(net):
    class Barge(Ship):
        def __init__(self, number):
            super().__init__(name=f"barge {number}")

    server, schema = serve(net, Barge)
    assert copy_of(server.spawn(Barge(2)), join(net, schema)).name == "barge 2"


CODEC = rc.Codec(Mutable, write=lambda out, value: None, read=lambda source: Mutable(0))


@pytest.mark.parametrize(
    ("annotation", "default", "complaint"),
    [
        ("object", None, "cannot be replicated"),
        ("rc.Player | None", None, "send its id"),
        ("list", [], "say what the collection holds"),
        ("int | list[str]", 0, "use a tuple or a frozenset"),
        ("Ship", None, r"Ship \| None"),
        ("list[Ship]", [], r"Ship \| None"),
        ("Ship | None", None, "not listed"),
        ("Nowhere | None", None, "Nowhere"),
        ("Mutable", None, "frozen=True"),
        ("tuple[list[int], int]", None, "cannot hold a collection"),
        ("dict[list[int], int]", {}, "cannot be a key"),
        ("int", "0", "bad default"),
        ("int", dataclasses.field(default=0), r"rc\.field"),
        ("int", rc.field(precision=0.1), "always exact"),
        ("int", rc.field(min=2, max=1), "above max"),
        ("int", rc.field(default=0, default_factory=int), "keep one"),
        ("int", rc.field(default_factory=0), "must be a function"),
        ("int", rc.field(visible=rc.OWNER), "needs a default"),
        ("int", rc.field(smooth=True), "smooth"),
        ("str", rc.field(max=3), "max does not apply"),
        ("str", rc.field(max_length=2.5), "must be an int"),
        ("float", rc.field(precision=0), "positive"),
        ("float", rc.field(wrap=1, min=0), "wrap sets the range"),
        ("list[int]", rc.field(delivery="latest"), "must be reliable"),
        ("Annotated[int, rc.field(default=0, visible=rc.OWNER)]", 0, "out of Annotated"),
        ("Mutable", rc.field(default=Mutable(0), codec=CODEC), "default_factory"),
        ("list", rc.local(default=[]), "default_factory"),
    ],
)
def test_a_bad_field_is_refused_by_name_with_advice(annotation, default, complaint):
    body = {"__annotations__": {"it": annotation}, "it": default, "__module__": __name__}
    with pytest.raises(rc.SchemaError, match=rf"Bad\.it.*{complaint}"):
        rc.Schema("test", [type(rc.Replica)("Bad", (rc.Replica,), body)])


async def wait(self, old): ...


@pytest.mark.parametrize(
    ("body", "options", "complaint"),
    [
        ({"__annotations__": {"net": int}}, {}, "own attribute"),
        ({"__annotations__": {"on_spawn": int}}, {}, "is a hook"),
        ({"it": rc.field(default=0)}, {}, "needs a type annotation"),
        ({}, {"postion": "pos"}, "no option 'postion'"),
        ({}, {"position": "pos"}, "position names"),
        ({}, {"authority": "owner"}, r"one of rc\.HOST, rc\.OWNER, not"),
        ({"on_spawn": lambda self: None}, {}, r"on_spawn must take \(self, reason\)"),
        ({"on_change": wait}, {}, "cannot be async"),
    ],
)
def test_a_bad_class_is_refused_by_name(body, options, complaint):
    with pytest.raises(rc.SchemaError, match=f"Bad.*{complaint}"):
        rc.Schema("test", [type(rc.Replica)("Bad", (rc.Replica,), body, **options)])


def test_a_field_on_a_plain_mixin_is_refused():
    class Armed:
        ammo: int = rc.field(default=0)

    with pytest.raises(rc.SchemaError, match=r"Armed\.ammo"):

        class Gunboat(Armed, Ship):
            pass


def test_misplaced_arguments_are_pointed_out():
    with pytest.raises(rc.SchemaError, match=r"@rc\.call\(to=rc\.OWNER\)"):
        rc.call(rc.OWNER)
    with pytest.raises(rc.SchemaError, match="list of classes"):
        rc.Schema("test", Ship)


def test_a_dataclass_decorator_is_refused():
    @dataclasses.dataclass
    class Raft(rc.Replica):
        logs: int = 0

    with pytest.raises(rc.SchemaError, match="remove @dataclass"):
        rc.Schema("test", [Raft])
