"""The part of a node that objects talk to, and what hosts and clients do alike."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from replicast.kernel.delta.decoder import ReceivedChanges
from replicast.kernel.delta.priority import SendPrioritizer
from replicast.kernel.delta.teleports import flush_writes
from replicast.kernel.tables.column import Column
from replicast.kernel.tables.entity import Entity
from replicast.link import MAX_STATE
from replicast.nodes.shared.dispatcher import EventDispatcher
from replicast.nodes.shared.factory import ObjectFactory
from replicast.nodes.shared.mirrors import Mirrors
from replicast.nodes.shared.rpc import Respond, RpcDispatcher
from replicast.objects.class_layout import ClassLayout
from replicast.objects.events import Changed
from replicast.objects.message import Message
from replicast.objects.replica import Component, DespawnReason, Replica
from replicast.objects.respawn import renew
from replicast.objects.schema import Schema
from replicast.replication.weights import check_weights
from replicast.replication.world_state import WorldState, store_of
from replicast.schema.calls import Reply, Signature
from replicast.schema.errors import AuthorityError
from replicast.schema.kinds.composites import LAST_SERIAL, SERIAL_BITS
from replicast.system import NetworkBackend

if TYPE_CHECKING:
    from replicast.nodes.shared.base import Node
    from replicast.objects.player import Player

FATES = tuple(DespawnReason)  # in the order of their numbers on the wire


def ids_in(blocks: Iterable[int]) -> Iterator[int]:
    """A player has one block of ids. A server or zone takes another whenever its own is full."""
    for block in blocks:
        start = block << SERIAL_BITS
        yield from range(start + 1, start + LAST_SERIAL + 1)


class NodeState:
    """What a node keeps when it changes stewards, as a peer does on becoming the host."""

    def __init__(self, schema: Schema, network: NetworkBackend, settle: Callable[[], None]) -> None:
        self.world_states: list[WorldState] = []
        self.report = ReceivedChanges()
        self.dispatcher = EventDispatcher(settle)
        self.factory = ObjectFactory(schema)
        self.calls = RpcDispatcher(self.dispatcher, network)
        self.mirrors = Mirrors(self.dispatcher)
        self.serials = ids_in([0])  # from the start of its player's block


class ObjectManager(ABC):
    hosting: bool
    replicates = True  # if not, no player sends its values, and their weight has no limit

    def __init__(
        self,
        node: Node,
        schema: Schema,
        network: NetworkBackend,
        node_state: NodeState | None = None,
    ) -> None:
        self.node = node
        self.schema = schema
        self.network = network
        self.player_id = 0
        self.node_state = node_state = node_state or NodeState(schema, network, self.settle)
        self.world_states = node_state.world_states
        self.report = node_state.report
        self.dispatcher = node_state.dispatcher
        self.factory = node_state.factory
        self.calls = node_state.calls
        self.mirrors = node_state.mirrors
        self.guard = self.dispatcher.guard
        self.prioritizer = SendPrioritizer(MAX_STATE)

    @property
    def caller(self) -> Player | None:
        return self.calls.caller

    # The timeline. A client that predicts overrides these.

    @property
    def predicting(self) -> bool:
        return False

    @property
    def replaying(self) -> bool:
        return False

    def write_without_right(self, entity: Entity, column: Column, value: object) -> None:
        raise entity.world_state.refusal_to_write(entity, column.name)

    def teleport(self, entity: Entity) -> None:
        rows = [(each, t) for each in family(entity) for t in store_of(each).tables if t.timed]
        writable = [(each, t) for each, t in rows if self.hosting or each.rights & t.right]
        if rows and not writable:
            raise AuthorityError(f"this node has no authority to move a {entity.class_layout.name}")
        for each, table in writable:
            table.jump(each.row)
        if writable:
            flush_writes(entity)

    def newest(self, entity: Entity, name: str) -> Any:
        """A value that has arrived and is not yet shown, if there may be one."""
        return None

    # Worlds

    def add_world_state(self, name: str, tick_rate: float) -> WorldState:
        self.world_states.append(world_state := WorldState(self.schema, name, self, tick_rate))
        self.watch_changes()
        return world_state

    def watch_changes(self) -> None:
        """Have former values noted for the classes that some `Changed` handler may be about."""
        for only, _ in self.dispatcher.handlers(Changed):
            for world_state in self.world_states:
                for class_layout, store in zip(
                    world_state.class_layouts, world_state.stores, strict=True
                ):
                    listed = only in self.schema.classes
                    store.watched |= (
                        only is None or not listed or issubclass(class_layout.cls, only)
                    )

    def require_host(self, what: str) -> None:
        if not self.hosting:
            raise AuthorityError(f"only the server, or a mesh's host, may {what}")

    def is_mine(self, entity: Entity) -> bool:
        return (
            entity.owner == self.player_id if entity.owner else self.hosting and entity.rights > 0
        )

    def owner_spawns(self, class_layout: ClassLayout) -> bool:
        return class_layout.options.owner_spawn

    def owner_despawns(self, class_layout: ClassLayout) -> bool:
        return class_layout.options.owner_despawn

    def entity_of(self, obj: object) -> Entity:
        if not isinstance(obj, Replica):
            raise TypeError(f"expected a replica, not {type(obj).__name__}")
        entity = obj.__entity__
        if not entity.alive:
            state = "has been despawned; net.alive tells" if entity.id else "is not spawned yet"
            raise ValueError(f"this {entity.class_layout.name} {state}")
        if entity.world_state.manager is not self:
            advice = "find this node's copy with world.get(obj.net.id)"
            raise ValueError(f"this {entity.class_layout.name} is another node's; {advice}")
        return entity

    # Lives

    def check_spawnable(self, obj: object) -> int:
        """The index of its class."""
        if isinstance(obj, type):
            raise TypeError(f"spawn takes an object, as in spawn({obj.__name__}())")
        index = self.factory.index_of(type(obj))
        assert isinstance(obj, Replica)
        if isinstance(obj, Component):
            raise TypeError(f"{type(obj).__name__} is a component; add it with obj.net.add()")
        if obj.net.alive:
            raise ValueError(f"this {type(obj).__name__} is already spawned")
        for part in obj.__entity__.parts or ():
            self.factory.index_of(type(part.body))
        for each in (obj.__entity__, *(obj.__entity__.parts or ())) if self.replicates else ():
            check_weights(each)
        return index

    def create(self, obj: Replica, world_state: WorldState) -> Entity:
        """Give an object a new id and a place in `world_state`."""
        if (serial := next(self.node_state.serials, None)) is None:
            raise RuntimeError(
                f"a player spawns {LAST_SERIAL:,} objects, and must then join afresh"
            )
        former_id = obj.__entity__.id
        entity = renew(obj)
        entity.id = self.player_id << SERIAL_BITS | serial
        self.install(entity, world_state, self.factory.index_of(type(obj)), former_id)
        return entity

    def install(
        self, entity: Entity, world_state: WorldState, index: int, former_id: int = 0
    ) -> None:
        world_state.install(entity, index, former_id)
        if type(entity.body).on_change is not Replica.on_change:
            store_of(entity).watched = True

    def make(self, index: int) -> Entity:
        """If the game's factory fails, the object is still made, of the schema's class."""
        with self.guard():
            return self.factory.make(index)
        entity: Entity = self.factory.make_plain(index).__entity__
        return entity

    def retire(
        self,
        entity: Entity,
        reason: DespawnReason,
        message: Message | None = None,
        detail: str = "",
    ) -> None:
        """Despawn an object on this node, with its components."""
        for each in self.remove(entity, reason):
            self.dispatcher.despawned(each, reason, message if each is entity else None, detail)

    def remove(self, entity: Entity, reason: DespawnReason) -> list[Entity]:
        leaving = list(family(entity))[::-1]
        for each in leaving:
            self.before_despawn(each)
        for each in leaving:
            each.fate_shared = each is not entity
            each.world_state.references.retire(
                each, destroyed=reason is not DespawnReason.OUT_OF_VIEW
            )
            each.world_state.retire(each, FATES.index(reason))
            if self.hosting or each.rights:
                each.world_state.scene.touched.append(each)
        return leaving

    def before_despawn(self, entity: Entity) -> None:
        """Collect an object's final values from wherever else they are kept or computed."""
        if self.mirrors.all:
            self.mirrors.finish(entity)
        for listener in entity.world_state.despawn_listeners:
            listener(entity)

    # Announcing

    def dispatch_changes(self) -> None:
        changes, self.report.changes = self.report.changes, {}
        for entity, old in changes.items():
            if old and self.mirrors.all:
                with self.guard():
                    self.mirrors.push(entity, old)
            if old:
                self.dispatcher.changed(entity, old)

    def settle(self) -> None:
        for world_state in self.world_states:
            world_state.settle()
        if self.report.changes:
            self.dispatch_changes()

    # Calls

    def call(self, entity: Entity, signature: Signature, arguments: dict[str, Any]) -> Reply[Any]:
        reply: Reply[Any] = Reply()
        self.route(entity, signature, arguments, reply._settle if signature.result else None)
        if signature.result is None:
            reply._settle(None)
        return reply

    @abstractmethod
    def route(
        self,
        entity: Entity,
        signature: Signature,
        arguments: dict[str, Any],
        respond: Respond | None,
    ) -> None:
        """Take a call that the game made on this node to where it runs."""

    @abstractmethod
    def attach(self, entity: Entity, component: Component) -> None: ...


def family(entity: Entity) -> Iterator[Entity]:
    """An object, then its components."""
    yield entity
    yield from (part for part in entity.parts or () if part.alive)
