"""The object manager: the spawning, despawning and calls that hosts and clients do alike."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import partial
from typing import Any

from replicast.kernel.delta.decoder import ReceivedChanges
from replicast.kernel.delta.priority import SendPrioritizer
from replicast.kernel.delta.teleports import flush_writes
from replicast.kernel.tables.column import Column
from replicast.kernel.tables.entity import Entity
from replicast.link import MAX_STATE
from replicast.nodes.shared.dispatcher import EventDispatcher, Handler
from replicast.nodes.shared.factory import ObjectFactory
from replicast.nodes.shared.mirrors import Mirrors
from replicast.nodes.shared.observers import Observers
from replicast.nodes.shared.rpc import Invocation, RpcDispatcher
from replicast.objects.class_layout import ClassLayout, layout_of
from replicast.objects.events import Changed, Violation
from replicast.objects.message import Message
from replicast.objects.node import Node
from replicast.objects.player import Player
from replicast.objects.replica import Component, DespawnReason, Replica
from replicast.objects.respawn import add_part, renew
from replicast.objects.schema import Schema
from replicast.replication.weights import check_weights
from replicast.replication.world_state import WorldState, container_fields, store_of, world_state_of
from replicast.schema.calls import Reply, Signature
from replicast.schema.errors import AuthorityError
from replicast.schema.kinds.composites import LAST_SERIAL, SERIAL_BITS
from replicast.system import NetworkBackend

log = logging.getLogger(__name__)

DESPAWN_REASONS = tuple(DespawnReason)  # in the order of their numbers on the wire


def ids_in(blocks: Iterable[int]) -> Iterator[int]:
    """Yield the object ids of each block in turn.

    A player has one block. A server or zone takes another whenever its own is full.
    """
    for block in blocks:
        start = block << SERIAL_BITS
        yield from range(start + 1, start + LAST_SERIAL + 1)


class NodeState:
    """Holds what a node keeps when it changes managers, as a peer does on becoming the host."""

    def __init__(self, schema: Schema, network: NetworkBackend, settle: Callable[[], None]) -> None:
        self.world_states: list[WorldState] = []
        self.changed_worlds: dict[WorldState, None] = {}  # with a spawn or despawn to commit
        self.unsettled_worlds: dict[WorldState, None] = {}  # with references to relink
        self.report = ReceivedChanges()
        self.dispatcher = EventDispatcher(settle)
        self.factory = ObjectFactory(schema)
        self.observers = Observers()
        self.calls = RpcDispatcher(self.dispatcher, self.observers, network)
        self.mirrors = Mirrors(self.dispatcher)
        self.serials = ids_in([0])  # from the start of its player's block
        self.closed = False  # unlike `Node.closed`, not set until the node has shut down


class ObjectManager(ABC):
    """Creates and removes a node's objects, and serves `obj.net`.

    A subclass adds the rules of one role, such as host or client.
    """

    hosting: bool
    will_return = False  # whether references keep the ids of the objects that are being despawned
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
        self.changed_worlds = node_state.changed_worlds
        self._unsettled_worlds = node_state.unsettled_worlds
        self.report = node_state.report
        self.dispatcher = node_state.dispatcher
        self.factory = node_state.factory
        self.observers = node_state.observers
        self.calls = node_state.calls
        self.mirrors = node_state.mirrors
        self.guard = self.dispatcher.guard
        self.prioritizer = SendPrioritizer(MAX_STATE)

    @property
    def caller(self) -> Player | None:
        """The player whose call is running now, if any."""
        return self.calls.caller

    # Handlers

    @property
    def classes(self) -> tuple[type, ...]:
        """The classes that the game's schema lists."""
        return self.schema.classes

    def add_handler(self, kind: type, only: type | None, handler: Handler) -> None:
        """Register a handler for events of `kind`, and with `only` for that class's objects."""
        self.dispatcher.add(kind, only, handler)
        self.watch_changes()

    def remove_handler(self, handler: Handler) -> None:
        """Remove every registration of a handler. Raise ValueError if it has none."""
        self.dispatcher.remove(handler)

    def report_violation(self, player: Player, detail: str) -> None:
        """Log and count something that a player had no right to send, and dispatch `Violation`."""
        log.debug("refused from %r: %s", player, detail)
        self.node.stats.refused += 1
        self.dispatcher.dispatch(Violation(player, detail))

    # Prediction. A client that predicts overrides these.

    @property
    def predicting(self) -> bool:
        """Whether a movement method is running ahead of the host."""
        return False

    @property
    def replaying(self) -> bool:
        """Whether a step that has run before is running again."""
        return False

    def write_without_right(self, entity: Entity, column: Column, value: object) -> None:
        """Handle the game's write to a field that this node has no authority over, by raising."""
        raise world_state_of(entity).refusal_to_write(entity, column.name)

    def teleport(self, entity: Entity) -> None:
        """Mark this tick's change to an object's and its components' smooth fields as a jump."""
        rows = [(each, t) for each in family(entity) for t in store_of(each).tables if t.timed]
        writable = [(each, t) for each, t in rows if self.hosting or each.rights & t.right]
        if rows and not writable:
            raise AuthorityError(f"this node has no authority to move a {layout_of(entity).name}")
        for each, table in writable:
            table.jump(each.row)
        if writable:
            flush_writes(entity)

    def newest(self, entity: Entity, name: str) -> Any:
        """Return a field's value that has arrived and is not shown yet, or None."""
        return None

    # Worlds

    def add_world_state(self, name: str, tick_rate: float) -> WorldState:
        """Create an empty world on this node, and return its state."""
        self.world_states.append(world_state := WorldState(self.schema, name, self, tick_rate))
        world_state.references.on_stale = partial(self._unsettled_worlds.setdefault, world_state)
        self.watch_changes()
        return world_state

    def watch_changes(self) -> None:
        """Have former values recorded for each class that a `Changed` handler may ask about."""
        for only, _ in self.dispatcher.handlers(Changed):
            for world_state in self.world_states:
                for layout, store in zip(
                    world_state.class_layouts, world_state.stores, strict=True
                ):
                    listed = only in self.schema.classes
                    store.watched |= only is None or not listed or issubclass(layout.cls, only)

    def require_host(self, what: str) -> None:
        """Raise AuthorityError, naming the action `what`, unless this node is the host."""
        if not self.hosting:
            raise AuthorityError(f"only the server, or a mesh's host, may {what}")

    def check_groups(self, groups: frozenset[Hashable]) -> None:  # noqa: B027
        """Accept any groups. A node that passes them to others refuses those that it cannot."""

    def note_priority(self, entity: Entity) -> None:  # noqa: B027
        """Do nothing. A node that stores its objects overrides this."""

    def is_mine(self, entity: Entity) -> bool:
        """Return whether this node's player owns the object, or the host holds it unowned."""
        return (
            entity.owner == self.player_id if entity.owner else self.hosting and entity.rights > 0
        )

    def owner_spawns(self, layout: ClassLayout) -> bool:
        """Return whether a player who is not the host may spawn objects of this class."""
        return layout.options.owner_spawn

    def owner_despawns(self, layout: ClassLayout) -> bool:
        """Return whether an owner who is not the host may despawn objects of this class."""
        return layout.options.owner_despawn

    def entity_of(self, obj: object) -> Entity:
        """Return the entity of a replica that is spawned on this node, or raise a clear error."""
        if not isinstance(obj, Replica):
            raise TypeError(f"expected a replica, not {type(obj).__name__}")
        entity = obj.__entity__
        if not entity.alive:
            state = "has been despawned; net.alive tells" if entity.id else "is not spawned yet"
            raise ValueError(f"this {layout_of(entity).name} {state}")
        if world_state_of(entity).manager is not self:
            advice = "find this node's copy with world.get(obj.net.id)"
            raise ValueError(f"this {layout_of(entity).name} is another node's; {advice}")
        return entity

    # Spawning and despawning

    def check_spawnable(self, obj: object) -> int:
        """Raise if the game may not spawn `obj`. Return the index of its class in the schema."""
        if isinstance(obj, type):
            raise TypeError(f"spawn takes an object, as in spawn({obj.__name__}())")
        index = self.factory.index_of(type(obj))
        assert isinstance(obj, Replica)
        if isinstance(obj, Component):
            raise TypeError(f"{type(obj).__name__} is a component; add it with obj.net.add()")
        if obj.__entity__.alive:
            raise ValueError(f"this {type(obj).__name__} is already spawned")
        for part in obj.__entity__.parts or ():
            self.factory.index_of(type(part.body))
        for each in (obj.__entity__, *(obj.__entity__.parts or ())) if self.replicates else ():
            check_weights(each)
        return index

    def create(self, obj: Replica, world_state: WorldState) -> Entity:
        """Give an object a new id, and install it in `world_state`."""
        if (serial := next(self.node_state.serials, None)) is None:
            raise RuntimeError(
                f"a player spawns {LAST_SERIAL:,} objects, and must then join afresh"
            )
        former_id = obj.__entity__.id
        entity = renew(obj)
        entity.id = self.player_id << SERIAL_BITS | serial
        self.install(entity, world_state, self.factory.index_of(type(obj)), former_id)
        return entity

    def adopt(
        self,
        entity: Entity,
        world_state: WorldState,
        index: int,
        id: int,
        extra: bytes = b"",
        parent: Entity | None = None,
    ) -> Entity:
        """Install an object that another node made, and return it. `parent` is for a component."""
        entity.id, entity.extra, entity.parent = id, extra, parent
        self.install(entity, world_state, index)
        if parent is not None:
            add_part(parent, entity)
        return entity

    def install(
        self, entity: Entity, world_state: WorldState, index: int, former_id: int = 0
    ) -> None:
        """Add an entity that has its id to a world, as an object of the class at `index`."""
        world_state.install(entity, index, former_id)
        self.changed_worlds[world_state] = self._unsettled_worlds[world_state] = None
        if type(entity.body).on_change is not Replica.on_change:
            store_of(entity).watched = True

    def make(self, index: int) -> Entity:
        """Create an entity for a received object.

        If the game's factory fails, the object is created from the schema's own class.
        """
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
        """Despawn an object and its components on this node, and queue their hooks and events."""
        for each in self.remove(entity, reason):
            self.dispatcher.despawned(each, reason, message if each is entity else None, detail)

    def remove(self, entity: Entity, reason: DespawnReason) -> list[Entity]:
        """Take an object and its components out of their world, with no events. Return them."""
        leaving = list(family(entity))[::-1] if entity.parts else [entity]
        for each in leaving:
            self.before_despawn(each)
        for each in leaving:
            each.reason_shared = each is not entity
            world_state: WorldState = each.world_state
            destroyed = reason is not DespawnReason.OUT_OF_VIEW and not self.will_return
            world_state.references.retire(each, destroyed)
            world_state.retire(each, DESPAWN_REASONS.index(reason))
            if self.hosting or each.rights:
                world_state.scene.touched.append(each)
        self.changed_worlds[entity.world_state] = self._unsettled_worlds[entity.world_state] = None
        return leaving

    def before_despawn(self, entity: Entity) -> None:
        """Collect an object's final values from wherever else they are kept or computed."""
        if self.mirrors.all:
            self.mirrors.finish(entity)
        world_state: WorldState = entity.world_state
        for listener in world_state.despawn_listeners:
            listener(entity)

    # Containers

    def check_content(self, entity: Entity, label: str) -> None:
        """Raise if this node may not put the object in the field `label`, or spawn it there."""
        if not entity.alive:
            self.check_spawnable(entity.body)
        elif world_state_of(entity).manager is not self:
            raise ValueError(f"{label} cannot take another node's {layout_of(entity).name}")

    def fill(self, entity: Entity) -> None:
        """Take in, and if need be spawn, the contents of an object that has just been spawned."""
        for field in container_fields(entity):
            field.fill(entity.row)

    @abstractmethod
    def spawn_content(self, obj: Any, container: Entity) -> None:
        """Spawn an object in the world of a container, with the same owner."""

    def withdraw_content(self, entity: Entity) -> None:
        """Raise, because only a host has another world that an object could come from."""
        raise NotImplementedError

    def follow_container(self, entity: Entity) -> None:  # noqa: B027
        """Do nothing. A node that decides who owns each object overrides this."""

    def revoke(self, entity: Entity) -> None:  # noqa: B027
        """Do nothing. A host overrides this to discard the owner's writes that are in flight."""

    # Dispatching changes

    def dispatch_changes(self) -> None:
        """Copy the received changes to mirrors, and queue their hooks and events."""
        changes, self.report.changes = self.report.changes, {}
        for entity, old in changes.items():
            if old and self.mirrors.all:
                with self.guard():
                    self.mirrors.push(entity, old)
            if old:
                self.dispatcher.changed(entity, old)

    def settle(self) -> None:
        """Finish the despawns whose hooks have run, and dispatch any changes that are waiting."""
        first = self.world_states[0]
        first.settle()
        if self._unsettled_worlds:
            others = [each for each in self._unsettled_worlds if each is not first]
            self._unsettled_worlds.clear()
            for world_state in others:
                world_state.settle()
        if self.report.changes:
            self.dispatch_changes()

    # Calls

    def call(self, entity: Entity, signature: Signature, arguments: dict[str, Any]) -> Reply[Any]:
        """Start a call that the game made on an object, and return the reply to wait on."""
        reply: Reply[Any] = Reply()
        respond = reply._settle if signature.result else None
        self.route(Invocation(entity, signature, arguments, respond))
        if signature.result is None:
            reply._settle(None)
        return reply

    @abstractmethod
    def route(self, call: Invocation) -> None:
        """Deliver a call that the game made on this node to the nodes where it runs."""

    @abstractmethod
    def attach(self, entity: Entity, component: Component) -> None:
        """Spawn a component as part of a spawned object."""


def family(entity: Entity) -> Iterator[Entity]:
    """Yield an object's entity, and then those of its spawned components."""
    yield entity
    yield from (part for part in entity.parts or () if part.alive)
