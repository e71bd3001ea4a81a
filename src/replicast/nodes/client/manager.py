"""The client's object manager, which decides what a client may spawn, give, claim and call."""

from __future__ import annotations

from typing import Any

from replicast.kernel.tables.column import Column
from replicast.kernel.tables.entity import Entity
from replicast.nodes.shared.manager import NodeState, ObjectManager, family
from replicast.nodes.shared.message_codec import check_light, pack_message
from replicast.nodes.shared.ownership import GRANTED, may_give, missing_default
from replicast.nodes.shared.rpc import Invocation, RpcDispatcher, destination, may_call
from replicast.objects.class_layout import layout_of
from replicast.objects.hierarchy import contents_of, hierarchy, require_outside
from replicast.objects.message import Message
from replicast.objects.node import Node
from replicast.objects.player import Player
from replicast.objects.replica import Component, DespawnReason, Replica, SpawnReason
from replicast.objects.schema import Schema
from replicast.objects.schema_comparison import SharedSchema
from replicast.replication import notes
from replicast.replication.containment.rules import EntryCheck
from replicast.replication.sender import QueuedNote, Sender
from replicast.replication.weights import check_weights
from replicast.replication.world_state import container_fields, store_of
from replicast.schema.calls import Reply
from replicast.schema.errors import AuthorityError
from replicast.schema.finite import require_finite_or_default
from replicast.schema.roles import OWNER
from replicast.system import NetworkBackend
from replicast.timeline.movement import MovementRunner
from replicast.timeline.playout import Playout

CLAIM_TIMEOUT = 10.0


class ClientManager(ObjectManager):
    """Checks the game's operations on objects against a player's rights, and sends them on."""

    hosting = False
    agreement: SharedSchema

    def __init__(
        self,
        node: Node,
        schema: Schema,
        network: NetworkBackend,
        node_state: NodeState | None = None,
    ) -> None:
        super().__init__(node, schema, network, node_state)
        self.player_id = -1
        self.player: Player | None = None
        self.world_state = self.add_world_state("", 30)
        self.sender = Sender(self.prioritizer)
        self.withdrawn: set[int] = set()  # despawned here, which the server has yet to confirm
        self.offered = 0  # the id of the last spawn that a former host may have heard of
        # These two are set while the client has a `Presentation`.
        self.movement: MovementRunner | None = None
        self.playout: Playout | None = None

    @property
    def predicting(self) -> bool:
        """Whether a movement method is running on this client right now."""
        return self.movement is not None and self.movement.running

    @property
    def replaying(self) -> bool:
        """Whether the running movement step is a replay or a preview, and not its one real run."""
        return self.movement is not None and self.movement.replaying

    def write_without_right(self, entity: Entity, column: Column, value: object) -> None:
        """Accept a write from a predicted step. Any other write without authority raises."""
        if self.movement is not None and self.predicting:
            self.movement.write(entity, column, value)
        else:
            super().write_without_right(entity, column, value)

    def teleport(self, entity: Entity) -> None:
        """Mark an object and its components as having jumped, so that they are not smoothed."""
        if self.movement is None or not self.predicting:
            super().teleport(entity)
            return
        for each in family(entity):
            if predicted := self.movement.objects.get(each):
                predicted.jumped = True

    def newest(self, entity: Entity, name: str) -> Any:
        """Return a field's newest received value, which may not be shown yet, or None."""
        column = entity.class_layout.columns[name]
        if self.playout is None or entity.rights & store_of(entity).tables[column.group].right:
            return None
        return self.playout.newest(entity, column)

    def set_rights(self, entity: Entity, mine: bool) -> None:
        """Grant or revoke this client's right to write an object's owner fields."""
        had_rights = entity.rights
        self.world_state.delegate(entity, mine)
        if entity.rights:
            self.world_state.publish(entity, entity.rights)
        if entity.rights or had_rights:
            self.resend(entity)

    def resend(self, entity: Entity) -> None:
        """Send an object again in full, because this node's rights to write it have changed."""
        if self.sender.view is not None:
            self.sender.view.refresh(entity)

    def _check_proposal(self, obj: Replica) -> None:
        """Raise if a player may not spawn `obj`."""
        index = self.check_spawnable(obj)
        class_layout = self.world_state.class_layouts[index]
        if not self.owner_spawns(class_layout):
            raise AuthorityError(
                f"only the host spawns a {class_layout.name}, without owner_spawn=True"
            )
        if fault := missing_default(class_layout):
            raise AuthorityError(fault)
        if obj.net.components:
            self.require_host("spawn an object with components")
        if not self.node.ready:
            raise RuntimeError(
                f"a {class_layout.name} cannot be spawned here while the node is not ready"
            )
        if index not in self.agreement.by_index:
            raise RuntimeError(f"the host's build of the game has no {class_layout.name}")
        check_weights(obj.__entity__, every_field=True)
        for name, typed in class_layout.fields.items():
            require_finite_or_default(typed, getattr(obj, name))

    def check_content(self, entity: Entity, label: str) -> None:
        """Raise unless this player owns the object, or may spawn it."""
        super().check_content(entity, label)
        if not entity.alive:
            self._check_proposal(entity.body)
        elif entity.owner != self.player_id or entity.kept:
            name = layout_of(entity).name
            raise AuthorityError(f"{label} cannot take a {name} that is not this player's own")

    def spawn_content(self, obj: Any, container: Entity) -> None:
        """Spawn an object that has been put in one of this player's containers."""
        self.spawn(obj)

    def spawn(self, obj: Replica) -> None:
        """Spawn an object here and propose it to the host. Raises if a player may not spawn it."""
        self._check_proposal(obj)
        if obj.__entity__.class_layout.containing:
            EntryCheck(self).spawning(obj.__entity__)
        entity = self.create(obj, self.world_state)
        entity.proposed = True
        entity.player, entity.owner = self.player, self.player_id
        self.world_state.delegate(entity, True)
        self.world_state.publish(entity)
        self.dispatcher.spawned(entity, SpawnReason.CREATED)
        for field in container_fields(entity) if entity.contents else ():
            if entity.rights & field.table.right:
                field.fill(entity.row)

    def despawn(self, entity: Entity, message: Message | None) -> None:
        """Despawn an object that this player owns and tell the host, or drop a kept object."""
        if entity.kept:
            self.retire(entity, DespawnReason.OUT_OF_VIEW)
            return
        if entity.owner != self.player_id or not self.owner_despawns(layout_of(entity)):
            needs = "a player despawns only what they own, of a class with owner_despawn=True"
            raise AuthorityError(f"this {layout_of(entity).name} cannot be despawned here: {needs}")
        for each in contents_of(entity) if entity.contents else ():
            if each.proposed and self.owner_despawns(layout_of(each)):
                self.despawn(each, None)  # the host may never learn that it was in there
        packed = None if message is None else pack_message(message, self.agreement)
        known = not entity.proposed or entity.id <= self.offered
        if self.sender.withdraw(entity, known or packed is not None) or known:
            note = notes.pack_note(notes.Despawn(entity.id, packed and packed[0]))
            self.sender.queued_notes.append(
                QueuedNote(note, named=(entity, *(packed[1] if packed else ())))
            )
            self.withdrawn.add(entity.id)
        self.retire(entity, DespawnReason.DESTROYED, message)

    def give(self, entity: Entity, player: Player | None) -> None:
        """Ask the host to give an object to `player`, or with None to take it itself."""
        if entity.owner != self.player_id or not may_give(entity):
            needs = (
                "a player gives only what they own, of a class with authority=rc.OWNER or claimable"
            )
            raise AuthorityError(f"this {layout_of(entity).name} cannot be given here: {needs}")
        require_outside(entity, "given")
        for each in hierarchy(entity):  # the last writes travel with the request
            self.mirrors.flush(each)
            self.world_state.catch_up(each)
            for table in store_of(each).tables:
                table.hurry(each.row)
            if self.sender.view is not None:
                self.sender.view.refresh(each)
        note = notes.pack_note(notes.Give(entity.id, player.id if player else 0))
        self.sender.queued_notes.append(QueuedNote(note, named=(entity,)))

    def claim(self, entity: Entity) -> Reply[bool]:
        """Ask the host for ownership of an object. The reply says whether it was granted."""
        return ask_to_own(self.calls, self.sender, entity)

    def attach(self, entity: Entity, component: Component) -> None:
        """Refuse to add a component, which only the host may do. A predicted step is ignored."""
        if not self.predicting:
            self.require_host("add a component to a spawned object")

    def route(self, call: Invocation) -> None:
        """Run a call here if it is addressed to this player, or else send it to the host."""
        entity, signature, respond = call.entity, call.signature, call.respond
        if self.predicting:  # the server runs the same step, and makes the call
            if respond is not None:
                respond(None, f"{signature.label} is not called from a predicted step")
            return
        if not may_call(entity, signature, self.player_id):
            who = "its owner and the host" if signature.call.by is OWNER else "the host"
            raise AuthorityError(f"only {who} may call {signature.label}")
        check_light(f"a call of {signature.label}", signature.parameters, call.arguments)
        if destination(entity, signature) is OWNER and entity.owner == self.player_id:
            call.caller = self.player
            self.calls.run(call)
        elif not self.node.closed:
            self.calls.send([self.sender], call)
        elif respond is not None:
            respond(None, f"{signature.label} lost its connection")


def ask_to_own(calls: RpcDispatcher, sender: Sender, entity: Entity) -> Reply[bool]:
    """Send a claim for an object to the host, and return the reply that will hold its answer."""
    if not layout_of(entity).options.claimable:
        raise AuthorityError(f"{layout_of(entity).name} cannot be claimed, without claimable=True")
    reply: Reply[bool] = Reply()
    label = f"the claim to a {layout_of(entity).name}"
    if question := calls.ask(sender, label, GRANTED, CLAIM_TIMEOUT, reply._settle):
        sender.post(notes.Claim(entity.id, question))
    return reply
