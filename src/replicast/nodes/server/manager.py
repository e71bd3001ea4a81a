"""The host's authority over objects: spawning, despawning, owning, and routing calls."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from replicast.kernel.tables.entity import Entity
from replicast.nodes.server.visibility_rules import VisibilityRules
from replicast.nodes.shared import spawn_info
from replicast.nodes.shared.manager import NodeState, ObjectManager, family
from replicast.nodes.shared.message_codec import pack_message
from replicast.nodes.shared.rpc import Respond, destination
from replicast.objects.events import OwnerChanged
from replicast.objects.message import Message
from replicast.objects.node import Node
from replicast.objects.replica import Component, DespawnReason, Replica, SpawnReason
from replicast.objects.schema import Schema
from replicast.replication.notes import Farewell, Forgotten, KeyDestroyed, Unseen, pack_note
from replicast.replication.sender import QueuedNote, Sender
from replicast.replication.weights import Quota, check_weight, check_weights, is_limited
from replicast.replication.world_state import WorldState, store_of
from replicast.schema.calls import Signature
from replicast.schema.kinds.composites import SERIAL_BITS
from replicast.schema.roles import ALL_RIGHTS, EVERYONE, OWNER
from replicast.system import NetworkBackend

if TYPE_CHECKING:
    from replicast.nodes.server.hosted_player import HostedPlayer
    from replicast.nodes.server.roster import Roster
    from replicast.nodes.server.tick_loop import TickLoop
    from replicast.objects.player import Player

FORMER_OWNERS = 16  # of one object, whose late requests are not held against them


class HostManager(ObjectManager):
    hosting = True
    roster: Roster
    tick_loop: TickLoop

    def __init__(
        self,
        node: Node,
        schema: Schema,
        network: NetworkBackend,
        node_state: NodeState | None = None,
    ) -> None:
        super().__init__(node, schema, network, node_state)
        self.rules = VisibilityRules(self)
        self.cause: Callable[[], bytes] | None = None  # names the spawns of the input being applied
        self.warned_of: set[object] = set()  # the fields whose proposed values went unread
        self._former_owners: dict[Entity, deque[int]] = {}
        self._makers: dict[Entity, Quota] = {}  # of the objects that count against a player

    def world_state_of(self, world: object) -> WorldState:
        for world_state in self.world_states:
            if world_state.world is world:
                return world_state
        raise ValueError(f"{world!r} is not one of this node's worlds")

    def hosted_player_of(self, player: object) -> HostedPlayer:
        hosted_player: HostedPlayer | None = getattr(player, "_hosted_player", None)
        if hosted_player is None or hosted_player.host is not self:
            advice = "each node has its own Player objects, in its events and its players"
            raise ValueError(f"{player!r} is not a player of this node; {advice}")
        return hosted_player

    def hosted_players_in(self, world_state: WorldState) -> list[HostedPlayer]:
        return [
            hosted_player
            for hosted_player in self.roster.hosted_players.values()
            if hosted_player.world_state is world_state
        ]

    def senders_in(self, world_state: WorldState) -> list[Sender]:
        """All that may have a view of a world."""
        return [
            hosted_player.session.sender for hosted_player in self.hosted_players_in(world_state)
        ]

    def committed(self, now: float) -> None:
        """The tick's writes are in the tables, for any sender that is not a guest's to take."""

    def send_on(self, hosted_player: HostedPlayer, zone: str, respond: Respond) -> None:
        """A player has asked to join a zone."""
        respond(None, "this server is not part of a cluster, and has no zones")

    # Lives

    def spawn(
        self,
        obj: Replica,
        world_state: WorldState,
        owner: HostedPlayer | None,
        key: str | None = None,
    ) -> None:
        entity = self.create(obj, world_state)
        if key is not None:
            entity.extra = spawn_info.with_key(key)
            world_state.keys[key] = entity
        elif self.cause is not None:
            entity.extra = self.cause()
        parts, entity.parts = entity.parts, None
        self.welcome(entity, owner)
        for part in parts or ():
            self.attach(entity, part.body)

    def attach(self, entity: Entity, component: Component) -> None:
        self.factory.index_of(type(component))
        check_weights(component.__entity__)
        part = self.create(component, entity.world_state)
        part.parent, part.extra = entity, spawn_info.with_parent(entity.id)
        entity.parts = [*(entity.parts or ()), part]
        self.welcome(part, entity.player and entity.player._hosted_player)

    def welcome(self, entity: Entity, owner: HostedPlayer | None) -> None:
        """Publish and announce an object that has just been installed."""
        self.assign(entity, owner)
        entity.world_state.publish(entity)
        self.rules.reconsider(entity, None)
        self.dispatcher.spawned(entity, SpawnReason.CREATED)

    def despawn(
        self, entity: Entity, reason: DespawnReason, message: Message | None = None
    ) -> None:
        key = spawn_info.key_in(entity.extra)
        if key is not None:
            entity.world_state.keys[key] = None
        if key is not None or message is not None or store_of(entity).kept:
            for hosted_player in self.hosted_players_in(entity.world_state):
                self._tell_of_despawn(hosted_player, entity, key, message)
        if entity.player is not None:
            entity.player._hosted_player.disown(entity)
        self._former_owners.pop(entity, None)
        self._tell_maker(entity, Forgotten)
        self.retire(entity, reason, message)

    def charge(self, entity: Entity, quota: Quota | None) -> None:
        """Count an object against its maker's `max_owned`, or with None against nobody's."""
        if former := self._makers.pop(entity, None):
            former.objects -= 1
        if quota is not None:
            self._makers[entity] = quota
            quota.objects += 1

    def before_despawn(self, entity: Entity) -> None:
        """Ask the game's rules and functions now, before it can change the object again."""
        super().before_despawn(entity)
        self.charge(entity, None)
        store = store_of(entity)
        if store.ruled:
            self.rules.judge_finally(entity)
        for sender in self.senders_in(entity.world_state) if store.personal else ():
            sender.take_final_values(entity)

    def _tell_of_despawn(
        self, hosted_player: HostedPlayer, entity: Entity, key: str | None, message: Message | None
    ) -> None:
        sender = hosted_player.session.sender
        sender.forget_ghost(entity)
        if key is not None and sender.view is not None:
            sender.post(KeyDestroyed(key))
        if message is not None and (packed := pack_message(message, hosted_player.agreement)):
            note = pack_note(Farewell(entity.id, packed[0]))
            sender.queued_notes.append(QueuedNote(note, "reliable", (entity, *packed[1]), entity))

    def _tell_maker(self, entity: Entity, note: type[Forgotten | Unseen]) -> None:
        """A client's object may be gone, or out of its sight, before it is ever sent back."""
        maker = self.roster.hosted_players.get(entity.id >> SERIAL_BITS)
        if maker is None:
            return
        sender = maker.session.sender
        put_off = note is Forgotten and sender.view is not None and sender.view.waiting.has(entity)
        if put_off:
            self.roster.accepted.pop(entity, None)
        if put_off or not entity.born:
            sender.post(note(entity.id))

    # Owners

    def assign(self, entity: Entity, owner: HostedPlayer | None) -> None:
        entity.player = owner and owner.player
        entity.owner = owner.player.id if owner else 0
        entity.world_state.delegate(entity, bool(owner and owner.writes_in(entity.world_state)))
        if owner is not None and entity.parent is None:
            owner.owned[entity] = None

    def give(self, entity: Entity, owner: HostedPlayer | None) -> None:
        former: Player | None = entity.player
        if former is (owner and owner.player):
            return
        if former is not None and former._hosted_player is not None:
            former._hosted_player.disown(entity)
            self._former_owners.setdefault(entity, deque(maxlen=FORMER_OWNERS)).append(former.id)
        self._tell_maker(entity, Unseen)
        for each in family(entity):
            self.mirrors.flush(each)
            self.revoke(each)
            self.assign(each, owner)
            self.revoke(each)
            each.given = True
            each.world_state.scene.touched.append(each)
            self.dispatcher.dispatch(OwnerChanged(each.body, former))

    def has_owned(self, entity: Entity, player: Player) -> bool:
        """If so, what only an owner may ask for may have been asked in good faith."""
        return player.id in self._former_owners.get(entity.parent or entity, ())

    def revoke(self, entity: Entity) -> None:
        """Void the owner's writes that are in flight, and send it the object as it is here."""
        entity.epoch += 1
        for table in store_of(entity).tables:  # or it would write back what a rate still holds up
            table.hurry(entity.row)
        view = entity.player and entity.player._hosted_player.session.sender.view
        if view is not None and entity.player._world_state is entity.world_state:
            view.refresh(entity)

    def correct(self, entity: Entity, values: Mapping[str, Any]) -> None:
        columns = entity.class_layout.columns
        for name in values.keys() - columns.keys():
            raise AttributeError(f"{entity.class_layout.name} has no replicated field {name!r}")
        checked = {name: columns[name].kind.check(value) for name, value in values.items()}
        for name, value in checked.items():
            if is_limited(entity.class_layout, columns[name]):
                check_weight(columns[name], value)
            if rewound := store_of(entity).before_write:
                rewound(columns[name], entity.row)
        rights, entity.rights = entity.rights, ALL_RIGHTS
        for name, value in checked.items():
            setattr(entity.body, name, value)
        entity.rights = rights
        self.mirrors.push(entity, checked)
        if entity.delegated:
            self.revoke(entity)

    def orphan(self, hosted_player: HostedPlayer, entities: Iterable[Entity]) -> None:
        """Their owner has left them. Each goes as its class says; a level object stays."""
        for entity in list(entities):
            if not entity.alive or entity.player is not hosted_player.player:
                continue
            policy = entity.class_layout.options.orphans
            if policy == "stay":
                self.redelegate(entity, hosted_player)
            elif policy == "host" or spawn_info.key_in(entity.extra) is not None:
                self.give(entity, None)
            else:
                self.despawn(entity, DespawnReason.OWNER_LEFT)

    def redelegate(self, entity: Entity, hosted_player: HostedPlayer) -> None:
        for each in family(entity):
            self.assign(each, hosted_player)
            self.revoke(each)

    # Visibility

    def pin(self, entity: Entity, hosted_player: HostedPlayer, shown: bool | None) -> None:
        hosted_player.interest_settings.pin(entity, shown)

    def tie(self, entities: list[Entity]) -> None:
        if len({entity.world_state for entity in entities}) > 1 or any(e.parent for e in entities):
            raise ValueError("only objects of one world can be tied, and no components")
        former = {id(entity.tie or entity): entity.tie or [entity] for entity in entities}
        tie = [member for members in former.values() for member in members]
        if len(tie) < 2:
            return
        scene = tie[0].world_state.scene
        scene.ties += 1 - len({id(member.tie) for member in tie if member.tie is not None})
        for member in tie:
            member.tie = tie
        scene.touched.append(tie[0])

    # Calls

    def route(
        self,
        entity: Entity,
        signature: Signature,
        arguments: dict[str, Any],
        respond: Respond | None,
        caller: Player | None = None,
    ) -> None:
        to = destination(entity, signature)
        if to is OWNER and entity.player._hosted_player.writes_in(entity.world_state):
            owner = [entity.player._hosted_player.session.sender]
            self.calls.send(owner, entity, signature, arguments, caller, respond)
            return
        if to is EVERYONE:
            viewers = [
                hosted_player.session.sender
                for hosted_player in self.hosted_players_in(entity.world_state)
            ]
            self.calls.send(viewers, entity, signature, arguments, caller, None)
        self.calls.run(entity, signature, arguments, caller, respond)
