"""From Python 3.14, an annotation needs no quotes to name what is defined later, or never."""

import dataclasses
import sys
import typing
from typing import ClassVar, NamedTuple

import pytest
from games import join

import replicast as rc
from replicast.testing import Network

if typing.TYPE_CHECKING:
    from decimal import Decimal as Sprite

    import typing_extensions

# ruff: noqa: F821
pytestmark = pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are not deferred")


def play(*classes):
    net, schema = Network(seed=1), rc.Schema("deferred", classes)
    server = rc.Server(schema, "server:7777", network=net)
    return net, server, join(net, schema)


def test_fields_and_records_name_their_own_class_and_later_ones():
    class Berth(NamedTuple):
        dock: Dock | None

    @dataclasses.dataclass(frozen=True)
    class Order:
        berth: Berth
        ship: Ship | None

    class Ship(rc.Replica):
        target: Ship | None = None
        visited: list[Dock | None] = rc.field(default_factory=list)
        order: Order | None = None
        cargo: Cargo | None = None

    class Cargo(NamedTuple):
        tons: int

    class Dock(rc.Replica):
        pass

    net, server, client = play(Ship, Dock)
    dock, ship = server.spawn(Dock()), server.spawn(Ship(cargo=Cargo(3)))
    ship.target, ship.visited, ship.order = ship, [dock], Order(Berth(dock), ship)
    net.run(1)
    [dock], [ship] = client.world.all(Dock), client.world.all(Ship)
    assert (ship.target, ship.visited, ship.cargo) == (ship, [dock], (3,))
    assert ship.order == Order(Berth(dock), ship)


def test_what_is_not_replicated_may_name_what_only_a_type_checker_imports():
    heard = []

    class Keys(rc.Input):
        push: int = 0

    class Ship(rc.Replica):
        fleet: ClassVar[list[Ship]] = []
        skin: typing_extensions.ClassVar[Sprite | None] = None
        sprite: Sprite | None = rc.local(default=None)
        x: int = rc.field(default=0, predicted=True)

        def on_spawn(self, reason: Sprite) -> None:
            heard.append("hook")

        @rc.predict
        def fly(self, keys: Keys, dt: Sprite) -> None:
            heard.append("predict")

    net, server, client = play(Keys, Ship)

    @server.on(rc.Tick)
    def tick(event: Sprite) -> None:
        heard.append("handler")

    server.spawn(Ship(), owner=server.players[0])
    client.set_input(Keys(push=1))
    net.run(1)
    assert set(heard) == {"hook", "predict", "handler"}
    assert (Ship.fleet, Ship.skin) == ([], None)


def test_a_call_names_its_own_class():
    class Ship(rc.Replica):
        @rc.call(to=rc.HOST, by=rc.EVERYONE)
        def ram(self, other: Ship | None) -> Ship | None:
            return other

    net, server, client = play(Ship)
    server.spawn(Ship())
    net.run(1)
    [ship] = client.world.all(Ship)
    reply = ship.ram(ship)
    net.run(1)
    assert reply.result() is ship


def test_a_field_whose_type_is_never_defined_is_named():
    class Ship(rc.Replica):
        skin: Sprite | None = None

    with pytest.raises(rc.SchemaError, match=r"Ship\.skin: name 'Sprite' is not defined"):
        rc.Schema("deferred", [Ship])
