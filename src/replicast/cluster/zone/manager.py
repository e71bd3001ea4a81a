"""A zone's authority. Its world holds its own objects, and read-only *ghosts* of other zones'.

To the engine below, a ghost is an object like any other, to which this node has no rights: it is
seen, sent on and referred to. To the game it is not there, unless asked for: it is not among
`world.all`, and no hook runs for it. So code that was written for a server never meets one.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from replicast.cluster.zone.setup_objects import Founders
from replicast.kernel.tables.entity import Entity
from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.nodes.server.manager import HostManager
from replicast.nodes.shared import spawn_info
from replicast.nodes.shared.rpc import Respond, destination
from replicast.objects.message import Message
from replicast.objects.player import Player
from replicast.objects.replica import Component, DespawnReason, Replica
from replicast.objects.world import World
from replicast.replication.sender import Sender
from replicast.replication.world_state import WorldState
from replicast.schema.calls import Signature
from replicast.schema.errors import AuthorityError
from replicast.schema.roles import EVERYONE

if TYPE_CHECKING:
    from replicast.cluster.zone.zone import Zone

_R = TypeVar("_R", bound=Replica)


def is_ghost(entity: Entity) -> bool:
    """A host has some right to each of its own objects, or has lent it to the owner."""
    return not entity.rights and not entity.delegated


def not_ours(entity: Entity, what: str) -> AuthorityError:
    advice = "a call to it runs in the zone that has it"
    return AuthorityError(f"this {entity.class_layout.name} is another zone's, so {what}; {advice}")


class ZoneWorld(World):
    def all(self, cls: type[_R]) -> list[_R]:
        return [obj for obj in super().all(cls) if (e := obj.__entity__).rights or e.delegated]

    def _ghosts(self, cls: type[_R]) -> list[_R]:
        return [obj for obj in super().all(cls) if is_ghost(obj.__entity__)]

    def __len__(self) -> int:
        return len(self.all(Replica))

    def __contains__(self, obj: object) -> bool:
        return (
            isinstance(obj, Replica) and super().__contains__(obj) and not is_ghost(obj.__entity__)
        )


class ZoneWorldState(WorldState):
    world: ZoneWorld

    def refusal_to_write(self, entity: Entity, name: str) -> AuthorityError:
        if is_ghost(entity):
            return not_ours(entity, f"its {name} cannot be written here")
        return super().refusal_to_write(entity, name)


class ZoneManager(HostManager):
    def __init__(self, zone: Zone, world: str, tick_rate: float) -> None:
        super().__init__(zone, zone._atlas.schema, zone._network)
        self.zone = zone
        self.world_state = ZoneWorldState(self.schema, world, self, tick_rate)
        self.world_state.world = ZoneWorld(self.world_state)
        self.world_states.append(self.world_state)
        self.founders: Founders | None = None  # while `setup` runs
        self._key: str | None = None

    def own(self, entity: Entity, what: str) -> Entity:
        if is_ghost(entity):
            raise not_ours(entity, f"it cannot be {what} here")
        return entity

    # Each time that `setup` runs, the objects that it spawns get the ids that they first had.

    def spawn(
        self,
        obj: Replica,
        world_state: WorldState,
        owner: HostedPlayer | None,
        key: str | None = None,
    ) -> None:
        self._key = key
        super().spawn(obj, world_state, owner, key)

    def install(
        self, entity: Entity, world_state: WorldState, index: int, former_id: int = 0
    ) -> None:
        if self.founders is not None:
            key, self._key = self._key, None
            entity.id = self.founders.id_for(entity, world_state.class_layouts[index], key)
        super().install(entity, world_state, index, former_id)

    # What only an object's own zone may do

    def attach(self, entity: Entity, component: Component) -> None:
        super().attach(self.own(entity, "given a component"), component)

    def give(self, entity: Entity, owner: HostedPlayer | None) -> None:
        super().give(self.own(entity, "given away"), owner)

    def correct(self, entity: Entity, values: Mapping[str, Any]) -> None:
        super().correct(self.own(entity, "corrected"), values)

    def tie(self, entities: list[Entity]) -> None:
        super().tie([self.own(entity, "tied") for entity in entities])

    def despawn(
        self, entity: Entity, reason: DespawnReason, message: Message | None = None
    ) -> None:
        super().despawn(self.own(entity, "despawned"), reason, message)
        if message is not None:
            self.zone._neighbours.bid_farewell(entity, message)

    def revoke(self, entity: Entity) -> None:
        super().revoke(entity)
        self.zone._neighbours.resend(entity)  # with its new epoch

    def pin(self, entity: Entity, hosted_player: HostedPlayer, shown: bool | None) -> None:
        super().pin(entity, hosted_player, shown)
        self.zone._people.pin(self.zone._people.resident(hosted_player.player), entity.id, shown)

    # Ghosts

    def tie_ghosts(self, entities: list[Entity]) -> None:
        if not any(entity.parent for entity in entities):
            super().tie(entities)

    def lay(self, ghost: Entity, reason: DespawnReason, message: Message | None) -> list[Entity]:
        """Remove a ghost, with its components. Only its viewers are told."""
        key = spawn_info.key_in(ghost.extra)
        if key is not None and self.world_state.keys.get(key) is ghost:
            del self.world_state.keys[key]
        for hosted_player in (
            self.roster.hosted_players.values() if reason is not DespawnReason.OUT_OF_VIEW else ()
        ):
            self._tell_of_despawn(hosted_player, ghost, key, message)
        return self.remove(ghost, reason)

    def dispatch_changes(self) -> None:
        changes = self.report.changes
        for entity in [entity for entity in changes if is_ghost(entity)]:
            del changes[entity]
        super().dispatch_changes()

    # The rest of the cluster

    def senders_in(self, world_state: WorldState) -> list[Sender]:
        return [*super().senders_in(world_state), *self.zone._neighbours.senders()]

    def committed(self, now: float) -> None:
        self.zone._borders.survey()
        self.zone._neighbours.publish(now)

    def send_on(self, hosted_player: HostedPlayer, zone: str, respond: Respond) -> None:
        self.zone._handoffs.request(hosted_player, zone, respond, rejoin=True)

    def route(
        self,
        entity: Entity,
        signature: Signature,
        arguments: dict[str, Any],
        respond: Respond | None,
        caller: Player | None = None,
    ) -> None:
        if is_ghost(entity):
            self.zone._ghosts.source_of(entity).call(entity, signature, arguments, caller, respond)
            return
        if destination(entity, signature) is EVERYONE:
            self.zone._neighbours.echo(entity, signature, arguments, caller)
        super().route(entity, signature, arguments, respond, caller)
