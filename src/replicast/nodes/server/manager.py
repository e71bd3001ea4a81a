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
from replicast.objects.replica import Component, DespawnReason, Replica, SpawnReason
from replicast.objects.schema import Schema
from replicast.objects.world import World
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
    from replicast.nodes.shared.base import Node
    from replicast.objects.player import Player

FORMER_OWNERS = 16  # of one object, whose late requests are not held against them


class HostManager(ObjectManager):
    hosting = True
    roster: Roster
    rounds: TickLoop

    def __init__(
        self, node: Node, schema: Schema, network: NetworkBackend, premises: NodeState | None = None
    ) -> None:
        super().__init__(node, schema, network, premises)
        self.rules = VisibilityRules(self)
        self.cause: Callable[[], bytes] | None = None  # names the spawns of the input being applied
        self.warned_of: set[object] = set()  # the fields whose proposed values went unread
        self._former_owners: dict[Entity, deque[int]] = {}
        self._makers: dict[Entity, Quota] = {}  # of the objects that count against a player

    def home_of(self, world: object) -> WorldState:
        if not isinstance(world, World) or world._home not in self.homes:
            raise ValueError(f"{world!r} is not one of this node's worlds")
        return world._home

    def guest_of(self, player: object) -> HostedPlayer:
        guest: HostedPlayer | None = getattr(player, "_guest", None)
        if guest is None or guest.host is not self:
            advice = "each node has its own Player objects, in its events and its players"
            raise ValueError(f"{player!r} is not a player of this node; {advice}")
        return guest

    def guests_in(self, home: WorldState) -> list[HostedPlayer]:
        return [guest for guest in self.roster.guests.values() if guest.home is home]

    def senders_in(self, home: WorldState) -> list[Sender]:
        """All that may have a view of a world."""
        return [guest.session.sender for guest in self.guests_in(home)]

    def committed(self, now: float) -> None:
        """The tick's writes are in the tables, for any sender that is not a guest's to take."""

    def send_on(self, guest: HostedPlayer, zone: str, respond: Respond) -> None:
        """A player has asked to join a zone."""
        respond(None, "this server is not part of a cluster, and has no zones")

    # Lives

    def spawn(
        self, obj: Replica, home: WorldState, owner: HostedPlayer | None, key: str | None = None
    ) -> None:
        entity = self.create(obj, home)
        if key is not None:
            entity.extra = spawn_info.with_key(key)
            home.keys[key] = entity
        elif self.cause is not None:
            entity.extra = self.cause()
        parts, entity.parts = entity.parts, None
        self.welcome(entity, owner)
        for part in parts or ():
            self.attach(entity, part.body)

    def attach(self, entity: Entity, component: Component) -> None:
        self.catalog.index_of(type(component))
        check_weights(component.__entity__)
        part = self.create(component, entity.home)
        part.parent, part.extra = entity, spawn_info.with_parent(entity.id)
        entity.parts = [*(entity.parts or ()), part]
        self.welcome(part, entity.player and entity.player._guest)

    def welcome(self, entity: Entity, owner: HostedPlayer | None) -> None:
        """Publish and announce an object that has just been installed."""
        self.assign(entity, owner)
        entity.home.publish(entity)
        self.rules.reconsider(entity, None)
        self.announcer.spawned(entity, SpawnReason.CREATED)

    def despawn(
        self, entity: Entity, reason: DespawnReason, message: Message | None = None
    ) -> None:
        key = spawn_info.key_in(entity.extra)
        if key is not None:
            entity.home.keys[key] = None
        if key is not None or message is not None or store_of(entity).kept:
            for guest in self.guests_in(entity.home):
                self._tell_of_despawn(guest, entity, key, message)
        if entity.player is not None:
            entity.player._guest.disown(entity)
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
        for sender in self.senders_in(entity.home) if store.personal else ():
            sender.take_final_values(entity)

    def _tell_of_despawn(
        self, guest: HostedPlayer, entity: Entity, key: str | None, message: Message | None
    ) -> None:
        sender = guest.session.sender
        sender.forget_ghost(entity)
        if key is not None and sender.view is not None:
            sender.post(KeyDestroyed(key))
        if message is not None and (packed := pack_message(message, guest.agreement)):
            note = pack_note(Farewell(entity.id, packed[0]))
            sender.letters.append(QueuedNote(note, "reliable", (entity, *packed[1]), entity))

    def _tell_maker(self, entity: Entity, note: type[Forgotten | Unseen]) -> None:
        """A client's object may be gone, or out of its sight, before it is ever sent back."""
        maker = self.roster.guests.get(entity.id >> SERIAL_BITS)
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
        entity.home.delegate(entity, bool(owner and owner.writes_in(entity.home)))
        if owner is not None and entity.parent is None:
            owner.owned[entity] = None

    def give(self, entity: Entity, owner: HostedPlayer | None) -> None:
        former: Player | None = entity.player
        if former is (owner and owner.player):
            return
        if former is not None and former._guest is not None:
            former._guest.disown(entity)
            self._former_owners.setdefault(entity, deque(maxlen=FORMER_OWNERS)).append(former.id)
        self._tell_maker(entity, Unseen)
        for each in family(entity):
            self.mirrors.flush(each)
            self.revoke(each)
            self.assign(each, owner)
            self.revoke(each)
            each.given = True
            each.home.scene.touched.append(each)
            self.announcer.announce(OwnerChanged(each.body, former))

    def has_owned(self, entity: Entity, player: Player) -> bool:
        """If so, what only an owner may ask for may have been asked in good faith."""
        return player.id in self._former_owners.get(entity.parent or entity, ())

    def revoke(self, entity: Entity) -> None:
        """Void the owner's writes that are in flight, and send it the object as it is here."""
        entity.epoch += 1
        for table in store_of(entity).tables:  # or it would write back what a rate still holds up
            table.hurry(entity.row)
        view = entity.player and entity.player._guest.session.sender.view
        if view is not None and entity.player._home is entity.home:
            view.refresh(entity)

    def correct(self, entity: Entity, values: Mapping[str, Any]) -> None:
        columns = entity.shape.columns
        for name in values.keys() - columns.keys():
            raise AttributeError(f"{entity.shape.name} has no replicated field {name!r}")
        checked = {name: columns[name].kind.check(value) for name, value in values.items()}
        for name, value in checked.items():
            if is_limited(entity.shape, columns[name]):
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

    def orphan(self, guest: HostedPlayer, entities: Iterable[Entity]) -> None:
        """Their owner has left them. Each goes as its class says; a level object stays."""
        for entity in list(entities):
            if not entity.alive or entity.player is not guest.player:
                continue
            policy = entity.shape.options.orphans
            if policy == "stay":
                self.redelegate(entity, guest)
            elif policy == "host" or spawn_info.key_in(entity.extra) is not None:
                self.give(entity, None)
            else:
                self.despawn(entity, DespawnReason.OWNER_LEFT)

    def redelegate(self, entity: Entity, guest: HostedPlayer) -> None:
        for each in family(entity):
            self.assign(each, guest)
            self.revoke(each)

    # Visibility

    def pin(self, entity: Entity, guest: HostedPlayer, shown: bool | None) -> None:
        guest.outlook.pin(entity, shown)

    def tie(self, entities: list[Entity]) -> None:
        if len({entity.home for entity in entities}) > 1 or any(e.parent for e in entities):
            raise ValueError("only objects of one world can be tied, and no components")
        former = {id(entity.tie or entity): entity.tie or [entity] for entity in entities}
        tie = [member for members in former.values() for member in members]
        if len(tie) < 2:
            return
        scene = tie[0].home.scene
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
        if to is OWNER and entity.player._guest.writes_in(entity.home):
            owner = [entity.player._guest.session.sender]
            self.calls.send(owner, entity, signature, arguments, caller, respond)
            return
        if to is EVERYONE:
            viewers = [guest.session.sender for guest in self.guests_in(entity.home)]
            self.calls.send(viewers, entity, signature, arguments, caller, None)
        self.calls.run(entity, signature, arguments, caller, respond)
