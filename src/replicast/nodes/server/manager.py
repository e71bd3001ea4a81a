"""The host's authority over objects: spawning, despawning, ownership and the routing of calls."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

from replicast.kernel.tables.entity import Entity
from replicast.nodes.server.hosted_player import HostedPlayer, owner_of
from replicast.nodes.server.visibility_rules import VisibilityRules
from replicast.nodes.shared import spawn_info
from replicast.nodes.shared.authority import AuthorityManager
from replicast.nodes.shared.manager import NodeState, family
from replicast.nodes.shared.message_codec import pack_message
from replicast.nodes.shared.rpc import Invocation, Respond, destination
from replicast.objects.class_layout import layout_of
from replicast.objects.hierarchy import contents_of, hierarchy
from replicast.objects.message import Message
from replicast.objects.node import Node
from replicast.objects.player import Player
from replicast.objects.replica import Component, DespawnReason, Replica, SpawnReason
from replicast.objects.respawn import add_part
from replicast.objects.schema import Schema
from replicast.replication.containment.rules import EntryCheck
from replicast.replication.notes import Farewell, Forgotten, KeyDestroyed, Unseen, pack_note
from replicast.replication.sender import QueuedNote, Sender
from replicast.replication.weights import Quota, check_weight, check_weights, is_limited
from replicast.replication.world_state import (
    WorldState,
    container_fields,
    delegable,
    store_of,
    world_state_of,
)
from replicast.schema.kinds.base import Id
from replicast.schema.kinds.composites import SERIAL_BITS
from replicast.schema.roles import ALL_RIGHTS, EVERYONE, OWNER
from replicast.storage.account_records import AccountRecords
from replicast.storage.groups import pack_groups
from replicast.storage.saver import Saver
from replicast.storage.stored_fields import StoredFields
from replicast.system import NetworkBackend

FORMER_OWNERS = 16  # remembered for each object, so that late requests are not violations


class HostManager(AuthorityManager[HostedPlayer]):
    """The object manager of a node that has authority: a server, a mesh's host or a zone."""

    def __init__(
        self,
        node: Node,
        schema: Schema,
        network: NetworkBackend,
        node_state: NodeState | None = None,
    ) -> None:
        super().__init__(node, schema, network, node_state)
        self.hosted_players: dict[int, HostedPlayer] = {}  # by id; the roster keeps it up to date
        self.occupied_worlds: dict[WorldState, dict[HostedPlayer, None]] = {}  # likewise
        # The spawns whose makers do not yet know that they were accepted, and after which tick.
        self.accepted: dict[Entity, tuple[HostedPlayer, int]] = {}
        self.rules = VisibilityRules(
            schema._class_layouts,
            self.world_states,
            self.occupied_worlds,
            self.hosted_players,
            self.guard,
        )
        self.cause: Callable[[], bytes] | None = None  # names the spawns of the input being applied
        self.warned_of: set[object] = set()  # fields for which an ignored proposal was logged
        self.saver: Saver | None = None
        self.stored_fields = StoredFields(schema._class_layouts)
        self.account_records = AccountRecords()
        self._former_owners: dict[Entity, deque[int]] = {}
        self._makers: dict[Entity, Quota] = {}  # of the objects that count against a player

    def world_state_of(self, world: object) -> WorldState:
        """Return the state behind a `World`. Raises ValueError if it is not one of this node's."""
        world_state: WorldState | None = getattr(world, "_world_state", None)
        if world_state and world_state.world is world and world_state.is_held_by(self):
            return world_state
        raise ValueError(f"{world!r} is not one of this node's worlds")

    def remove_world_state(self, world_state: WorldState) -> None:
        """Remove an empty world from this node."""
        self.world_states.remove(world_state)
        world_state.removed = True

    def hosted_player_of(self, player: object) -> HostedPlayer:
        """Return the state behind a `Player`. Raises ValueError if it is not one of this node's."""
        hosted: HostedPlayer | None = getattr(player, "_hosted_player", None)
        if hosted is None or hosted.world_state.manager is not self:
            advice = "each node has its own Player objects, in its events and its players"
            raise ValueError(f"{player!r} is not a player of this node; {advice}")
        return hosted

    def hosted_players_in(self, world_state: WorldState) -> list[HostedPlayer]:
        """Return the players who are in a world, including those who have not joined yet."""
        return list(self.occupied_worlds.get(world_state, ()))

    def list_in_world(self, hosted: HostedPlayer) -> None:
        """List a player among those of the world that they have entered."""
        self.occupied_worlds.setdefault(hosted.world_state, {})[hosted] = None

    def unlist_from_world(self, hosted: HostedPlayer) -> None:
        """Take a player off the list of the world that they are about to leave."""
        players = self.occupied_worlds[hosted.world_state]
        del players[hosted]
        if not players:
            del self.occupied_worlds[hosted.world_state]

    def senders_in(self, world_state: WorldState) -> list[Sender]:
        """Return every sender that may have a view of a world."""
        return [hosted.session.sender for hosted in self.hosted_players_in(world_state)]

    def find(self, hosted: HostedPlayer, id: int) -> Entity | None:
        """Return the object that a client names, if the client has been sent it or has made it."""
        entity = hosted.world_state.entities.get(id)
        if entity is None or hosted.sees(entity):
            return entity
        if entity.player is hosted.player and not entity.is_concealed():
            return entity
        maker, _ = self.accepted.get(entity, (None, 0))  # it may be given away before a tick
        return entity if maker is hosted else None

    def resolve(self, hosted: HostedPlayer, target: Id, classes: tuple[type, ...]) -> Any:
        """Return the replica for a reference that a client sent, or None if it may not name it."""
        entity = self.find(hosted, target)
        return entity.body if entity is not None and isinstance(entity.body, classes) else None

    def check_groups(self, groups: frozenset[Hashable]) -> None:
        """Raise TypeError for a group that cannot be stored, if this node stores anything."""
        if self.saver is not None or self.schema._stores_orphans:
            pack_groups(groups)

    def note_priority(self, entity: Entity) -> None:
        """Have an object's new priority saved."""
        if self.saver is not None:
            self.saver.note(entity)

    def committed(self, now: float) -> None:
        """Do nothing. A zone overrides this to send each committed tick to its neighbours."""

    def move_to_zone(self, hosted: HostedPlayer, zone: str, respond: Respond) -> None:
        """Refuse a player's request to join a zone.

        A zone overrides this to hand the player off.
        """
        respond(None, "this server is not part of a cluster, and has no zones")

    # Spawning and despawning

    def spawn(
        self,
        obj: Replica,
        world_state: WorldState,
        owner: HostedPlayer | None,
        key: str | None = None,
    ) -> None:
        """Install and publish an object and its components. `key` makes it a level object."""
        former = obj.__entity__
        for each in (former, *former.parts) if former.parts else (former,):
            if each.groups:
                self.check_groups(each.groups)
        if former.parts or former.class_layout.containing:
            EntryCheck(self).spawning(former)
        entity = self.create(obj, world_state)
        if key is not None:
            entity.extra = spawn_info.with_key(key)
            world_state.keys[key] = entity
        elif self.cause is not None:
            entity.extra = self.cause()
        self.welcome(entity, owner)
        if entity.contents:
            self.fill(entity)
        if entity.parts:
            self.spawn_parts(entity)

    def spawn_content(self, obj: Any, container: Entity) -> None:
        """Spawn an object in the world of a container, with the same owner."""
        cause, self.cause = self.cause, None  # a client does not predict contents
        try:
            self.spawn(obj, container.world_state, owner_of(container))
        finally:
            self.cause = cause

    def attach(self, entity: Entity, component: Component) -> None:
        """Add a component to a spawned object, and publish it."""
        self.factory.index_of(type(component))
        check_weights(component.__entity__)
        if groups := component.__entity__.groups:
            self.check_groups(groups)
        if component.__entity__.class_layout.containing:
            EntryCheck(self).spawning(component.__entity__, entity)
        part = self.create(component, entity.world_state)
        part.extra = spawn_info.with_parent(entity.id)
        add_part(entity, part)
        self.welcome(part, owner_of(entity))
        if part.contents:
            self.fill(part)

    def welcome(self, entity: Entity, owner: HostedPlayer | None) -> None:
        """Give an installed object its owner, publish it, and dispatch its `Spawned` event."""
        self.assign(entity, owner)
        entity.world_state.publish(entity)
        if self.rules.registered:
            self.rules.reconsider(entity, None)
        self.dispatcher.spawned(entity, SpawnReason.CREATED)

    def despawn(
        self, entity: Entity, reason: DespawnReason, message: Message | None = None
    ) -> None:
        """Remove an object and its contents, and send `message` to the players who see it."""
        key = spawn_info.key_in(entity.extra) if entity.extra else None
        if key is not None:
            entity.world_state.keys[key] = None
        if key is not None or message is not None or store_of(entity).kept:
            for hosted in self.hosted_players_in(entity.world_state):
                self._tell_of_despawn(hosted, entity, key, message)
        if entity.player is not None and (owner := owner_of(entity)) is not None:
            owner.disown(entity)
        self._former_owners.pop(entity, None)
        self._tell_maker(entity, Forgotten)
        contents = contents_of(entity) if entity.contents or entity.parts else None
        self.retire(entity, reason, message)
        if contents:
            self.despawn_contents(contents, reason)

    def charge(self, entity: Entity, quota: Quota | None) -> None:
        """Count an object against a player's `max_owned`, or with None against nobody's."""
        if former := self._makers.pop(entity, None):
            former.objects -= 1
        if quota is not None:
            self._makers[entity] = quota
            quota.objects += 1

    def is_charged_to(self, entity: Entity, quota: Quota) -> bool:
        """Return whether an object counts against this player's `max_owned`."""
        return self._makers.get(entity) is quota

    def before_despawn(self, entity: Entity) -> None:
        """Evaluate the object's rules and per-viewer values before the game can change it again."""
        super().before_despawn(entity)
        if entity in self._makers:
            self.charge(entity, None)
        store = store_of(entity)
        if store.ruled:
            self.rules.evaluate_finally(entity)
        for sender in self.senders_in(entity.world_state) if store.personal else ():
            sender.take_final_values(entity)

    def _tell_of_despawn(
        self, hosted: HostedPlayer, entity: Entity, key: str | None, message: Message | None
    ) -> None:
        sender = hosted.session.sender
        sender.forget_ghost(entity)
        if key is not None and sender.view is not None:
            sender.post(KeyDestroyed(key))
        if message is not None and (packed := pack_message(message, hosted.agreement)):
            note = pack_note(Farewell(entity.id, packed[0]))
            sender.queued_notes.append(QueuedNote(note, "reliable", (entity, *packed[1]), entity))

    def _tell_maker(self, entity: Entity, note: type[Forgotten | Unseen]) -> None:
        """Tell a client that an object which it spawned may never enter its view."""
        maker = self.hosted_players.get(entity.id >> SERIAL_BITS)
        if maker is None:
            return
        sender = maker.session.sender
        delayed = note is Forgotten and sender.view is not None and sender.view.waiting.has(entity)
        if delayed:
            self.accepted.pop(entity, None)
        if delayed or not entity.born:
            sender.post(note(entity.id))

    # Owners

    def assign(self, entity: Entity, owner: HostedPlayer | None) -> None:
        """Set an object's owner and the rights to write it, without dispatching an event."""
        entity.player = owner and owner.player
        entity.owner = owner.player.id if owner else 0
        writes = owner is not None and owner.writes_in(entity.world_state)
        entity.world_state.delegate(entity, writes and not entity.is_concealed())
        if owner is not None and entity.parent is None:
            owner.owned[entity] = None

    def owner_of(self, entity: Entity) -> HostedPlayer | None:
        """Return the host's state for the player who owns an object, or None."""
        return owner_of(entity)

    def follow_container(self, entity: Entity) -> None:
        """Give an object its container's owner, who writes it only if sure to see it."""
        super().follow_container(entity)
        if (owner := owner_of(entity)) is not None:
            writes = owner.writes_in(entity.world_state)
            for each in hierarchy(entity):
                if each.delegated != delegable(each) * (writes and not each.is_concealed()):
                    self.assign(each, owner)
                    self.revoke(each)

    def give(self, entity: Entity, owner: HostedPlayer | None) -> None:
        """Change the owner of an object and its components, and dispatch `OwnerChanged`."""
        former: Player | None = entity.player
        if former is (owner and owner.player):
            return
        if former is not None and (former_owner := owner_of(entity)) is not None:
            former_owner.disown(entity)
            self._former_owners.setdefault(entity, deque(maxlen=FORMER_OWNERS)).append(former.id)
        self._tell_maker(entity, Unseen)
        super().give(entity, owner)

    def reassign(self, entity: Entity, owner: HostedPlayer | None) -> None:
        """Change one entity's owner, and send both owners the host's values."""
        self.mirrors.flush(entity)
        self.revoke(entity)
        self.assign(entity, owner)
        self.revoke(entity)
        entity.given = True
        world_state_of(entity).scene.touched.append(entity)

    def has_owned(self, entity: Entity, player: Player) -> bool:
        """Return whether the player owned the object recently.

        If so, a request that only an owner may make is late, and is not a violation.
        """
        return player.id in self._former_owners.get(entity.parent or entity, ())

    def revoke(self, entity: Entity) -> None:
        """Discard the owner's writes that are in flight, and send the owner the host's values."""
        entity.epoch += 1
        for table in store_of(entity).tables:  # or the owner writes back values that a rate delays
            table.hurry(entity.row)
        owner = owner_of(entity)
        view = None if owner is None else owner.session.sender.view
        if owner is not None and view is not None and owner.world_state is entity.world_state:
            view.refresh(entity)

    def correct(self, entity: Entity, values: Mapping[str, Any]) -> None:
        """Set fields whoever has authority over them. If any value is invalid, none is set."""
        layout = layout_of(entity)
        columns = layout.columns
        for name in values.keys() - columns.keys():
            raise AttributeError(f"{layout.name} has no replicated field {name!r}")
        checked = {name: columns[name].kind.check(value) for name, value in values.items()}
        for name, value in checked.items():
            if is_limited(layout, columns[name]):
                check_weight(columns[name], value)
            if rewound := store_of(entity).before_write:
                rewound(columns[name], entity.row)
        entries = EntryCheck(self)
        for field in container_fields(entity) if entity.contents else ():
            if field.name in checked:
                field.check_value(entity.row, checked[field.name], entries)
        rights, entity.rights = entity.rights, ALL_RIGHTS
        for name, value in checked.items():
            setattr(entity.body, name, value)
        entity.rights = rights
        self.mirrors.push(entity, checked)
        if entity.delegated:
            self.revoke(entity)

    def orphan(self, hosted: HostedPlayer, entities: Iterable[Entity]) -> None:
        """Apply each class's `orphans` policy to objects whose owner has left them."""
        for entity in list(entities):
            theirs = entity.alive and entity.player is hosted.player
            if theirs and not self.apply_orphan_policy(entity):
                self.redelegate(entity, hosted)

    def redelegate(self, entity: Entity, hosted: HostedPlayer) -> None:
        """Recompute an owner's rights to an object, after the owner has arrived or left."""
        for each in family(entity):
            self.assign(each, hosted)
            self.revoke(each)

    # Visibility

    def pin(self, entity: Entity, hosted: HostedPlayer, shown: bool | None) -> None:
        """Show an object to a player (True), hide it (False), or undo either (None)."""
        hosted.interest_settings.pin(entity, shown)

    def tie(self, entities: list[Entity]) -> None:
        """Merge the objects, and all that are already tied to them, into one tie."""
        if len({entity.world_state for entity in entities}) > 1 or any(e.parent for e in entities):
            raise ValueError("only objects of one world can be tied, and no components")
        former = {id(entity.tie or entity): entity.tie or [entity] for entity in entities}
        if len(former) < 2:
            return
        tie, *joining = sorted(former.values(), key=len, reverse=True)  # the largest stays as it is
        scene = world_state_of(tie[0]).scene
        scene.ties += 1 - sum(members[0].tie is not None for members in former.values())
        newcomers = [member for members in joining for member in members]
        tie += newcomers
        for member in (tie[0], *newcomers):
            member.tie = tie
        scene.touched.append(tie[0])

    # Calls

    def route(self, call: Invocation) -> None:
        """Run a call here, send it to the object's owner, or do both for every viewer."""
        world_state, to = world_state_of(call.entity), destination(call.entity, call.signature)
        if to is OWNER and (owner := owner_of(call.entity)) and owner.writes_in(world_state):
            self.calls.send([owner.session.sender], call)
            return
        if to is EVERYONE:
            self.send_to_players(call)
        self.calls.run(call)

    def send_to_players(self, call: Invocation) -> None:
        """Send a call to each of this node's players who sees its object."""
        players = self.hosted_players_in(call.entity.world_state)
        self.calls.send([hosted.session.sender for hosted in players], call)


def host_of(hosted: HostedPlayer) -> HostManager:
    """Return the manager of the node that hosts a player."""
    host = hosted.world_state.manager
    assert isinstance(host, HostManager)
    return host
