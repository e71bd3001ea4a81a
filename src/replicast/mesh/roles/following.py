"""A peer that is not the host: following one through its term, and agreeing on the next.

There is no vote. Each peer takes for the next host the longest-standing one that it can still hear,
and sends it a pledge. A peer takes over when all that it can hear have pledged, and a `Founding` is
believed only by those who did. So nobody can make itself another's host, and no two take over.

A host that hands over names an heir, who comes first for as long as the former host can be heard:
only then is everybody sure to learn the name.
"""

from __future__ import annotations

from typing import Any, Final

from replicast.kernel.tables.entity import Entity
from replicast.link import Cause, CloseReason, Hello, Refusal
from replicast.mesh.links import multiplexing, protocol
from replicast.mesh.links.members import Member
from replicast.mesh.roles.follower_sessions import FollowerSessions
from replicast.mesh.state.merge import draw_up, owners_stamp
from replicast.mesh.state.mesh import HOST_IS_AT, WITH_KEY, MeshState
from replicast.nodes.shared.hello import ClientHello
from replicast.nodes.shared.manager import FATES
from replicast.objects import events
from replicast.objects.negotiation import SharedSchema
from replicast.replication.sender import QueuedNote
from replicast.replication.world_state import store_of
from replicast.schema.kinds.composites import LAST_SERIAL, SERIAL_BITS

FROM_ANYONE: Final = (
    protocol.HandoverReady,
    protocol.DepartedState,
    protocol.Linked,
)  # meant for us as a former host


class FollowerRole:
    def __init__(self, mesh: MeshState, heir: int = 0) -> None:
        """With an `heir`, this peer has just handed over."""
        self._mesh = mesh
        self.traffic = FollowerSessions(mesh)
        self._liege: Member | None = None
        self._heir = heir  # named by the last host
        self._testator: Member | None = None  # that host, unless it was this peer
        self._pledged_to: list[Member] = []
        self._severed: set[Member] = set()

    @property
    def has_host(self) -> bool:
        return self._liege is not None

    def admit(self, hello: Hello, greeting: ClientHello, agreement: SharedSchema) -> Refusal:
        if self._liege is None:
            return Refusal(Cause.NOT_HOST, "the game is between hosts")
        where, key = self._mesh.circle.whereabouts(self._liege), self._liege.key.hex()
        return Refusal(Cause.NOT_HOST, HOST_IS_AT + where + WITH_KEY + key)

    def carry(self, member: Member, queued_note: QueuedNote) -> bool:
        if member is not self._liege:
            return self._mesh.mail.post(member, queued_note)
        if not self.traffic.ceased:
            self._mesh.client_manager.sender.queued_notes.append(queued_note)
        return not self.traffic.ceased

    # Words

    def hear(self, member: Member, word: Any) -> None:
        if member is self._liege:
            self._obey(member, word)
        elif member in self._pledged_to and isinstance(word, protocol.NewTerm):
            self.follow(member, word)
        elif not isinstance(word, FROM_ANYONE) and member.link.ending is None:
            self._mesh.refuse(member, f"only the host sends {type(word).__name__}")

    def _obey(self, liege: Member, word: Any) -> None:
        mesh = self._mesh
        match word:
            case protocol.Introduction(card):
                mesh.meet(card, liege)
            case protocol.PeerLeft(id, recall):
                self._see_off(liege, id, recall)
            case protocol.DirectGrant(viewer) if viewer in mesh.circle.members:
                if line := mesh.sideline(mesh.circle.members[viewer]):
                    line.permit(word)
            case protocol.PlayerInterest():
                mesh.prospect = word
            case protocol.JoinableChanged(joinable):
                mesh.joinable = joinable
            case protocol.StableTick(tick):
                mesh.graves.settle(tick, mesh.client_manager.withdrawn)
                mesh.ledger.tidy()
            case protocol.HandoverRequest():
                self.traffic.cease(mesh.network.now)
                liege.tell(protocol.HandoverReady())
            case protocol.HandoverCommit(heir):
                self._heir, self._testator = heir, liege
                self._end_term(liege, CloseReason(Cause.CLOSED, "the host handed over", True))

    def _see_off(self, liege: Member, id: int, recall: bool) -> None:
        mesh = self._mesh
        if line := mesh.sidelines.get(id):
            line.catch_up()
        if recall:
            theirs = [entity for entity in mesh.world_state.entities.values() if entity.owner == id]
            liege.tell(protocol.DepartedState(id, draw_up(theirs, mesh.from_owner)))
        if (gone := mesh.circle.members.get(id)) not in (None, liege):
            assert gone is not None
            self._severed.discard(gone)
            mesh.drop(gone, Cause.CLOSED, "the host has dropped this peer")

    # Terms

    def follow(self, liege: Member, founding: protocol.NewTerm) -> None:
        mesh, former = self._mesh, self._mesh.host_player
        for member in list(mesh.circle.members.values()):
            if member.id not in founding.members and member is not liege:
                mesh.drop(member, Cause.CLOSED, "the host has dropped this peer")
        if line := mesh.sidelines.get(liege.id):
            line.suspend()
        self._retract(but=liege)
        self._liege, self._heir, self._testator = liege, 0, None
        mesh.pledges.clear()
        mesh.term, mesh.host_player = founding.term, liege.player
        mesh.tick = mesh.tick or founding.tick
        for id, fate in founding.graves:
            mesh.graves.bury(id, fate, founding.tick)
            if id in mesh.graves and (entity := mesh.world_state.entities.get(id)):
                mesh.client_manager.retire(entity, FATES[fate])
                mesh.graves.bury(id, fate, founding.tick)
        self.traffic.open(liege, liege.trunk.open(multiplexing.term_lane(founding.term)))
        if mesh.follower.downloaded and former is not liege.player:
            mesh.client_manager.dispatcher.dispatch(events.HostChanged(liege.player))

    def _retract(self, but: Member | None) -> None:
        while self._pledged_to:
            if (member := self._pledged_to.pop()) is not but:
                member.tell(protocol.NominationWithdrawn())

    def _end_term(self, liege: Member, ending: CloseReason) -> None:
        mesh = self._mesh
        self.traffic.shut(liege)
        self._liege = None
        mesh.mail.host_lost()
        if not mesh.follower.downloaded:
            leads = [mesh.circle.real_address(member) for member in mesh.circle.members.values()]
            mesh.career.rejoin(ending, leads)
        elif not outlives(ending):
            mesh.disconnect(ending)

    def receive(self, now: float) -> None:
        mesh, liege = self._mesh, self._liege
        self.traffic.receive(now)
        if liege is not None:
            mesh.circle.judge(liege, now)
            if liege.link.ending is not None:
                self._end_term(liege, liege.link.ending)
        if self._liege is None and mesh.role is self and mesh.reason is None:
            self._elect(now)
        self._notice_severed()

    def _notice_severed(self) -> None:
        """Two peers whose link has broken both play on, but hear nothing from each other."""
        for member in self._mesh.circle if self._liege is not None else ():
            ending = member.link.ending
            if ending and not outlives(ending) and member not in self._severed:
                self._severed.add(member)
                self._mesh.client_manager.dispatcher.dispatch(events.Interrupted(member.player))

    def _elect(self, now: float) -> None:
        mesh, circle = self._mesh, self._mesh.circle
        for member in self._pledged_to:
            if member.link.ending is not None and not outlives(member.link.ending):
                mesh.disconnect(member.link.ending)
                return
        if self._testator is not None:
            circle.judge(self._testator, now)
            self._heir *= self._testator.reachable
        for member in sorted(circle, key=lambda each: self._standing(each.id)):
            if self._standing(member.id) > self._standing(mesh.me.id):
                break
            circle.judge(member, now)
            if member.reachable:
                if member not in self._pledged_to:
                    self._pledged_to.append(member)
                    member.tell(self._pledge())
                return
        for member in circle:
            circle.judge(member, now)
        if all(member in mesh.pledges for member in circle if member.reachable):
            self._retract(but=None)
            mesh.career.take_over(self._pledge())

    def _standing(self, id: int) -> int:
        """Ids rise with each join."""
        return 0 if id == self._heir else id

    def _pledge(self) -> protocol.Nomination:
        mesh, world_state = self._mesh, self._mesh.world_state
        for line in list(mesh.sidelines.values()):
            line.catch_up()
        entities = list(world_state.entities.values())
        return protocol.Nomination(
            term=mesh.term,
            tick=max(mesh.tick, mesh.node.tick) + 1,
            frame_tick=mesh.ledger.frame_tick,
            last_player=mesh.last_player,
            players=tuple((player.id, player.name) for player in mesh.player_list.players.values()),
            joinable=mesh.joinable,
            prospect=mesh.prospect,
            last_made=mesh.me.id << SERIAL_BITS
            | next(mesh.client_manager.node_state.serials, LAST_SERIAL),
            proposed=tuple(entity.id for entity in entities if entity.proposed),
            graves=mesh.graves.all(),
            destroyed_keys=tuple(key for key, placed in world_state.keys.items() if placed is None),
            estate=draw_up((entity for entity in entities if not entity.proposed), self._stamp),
            account_proof=mesh.account_proof,
        )

    def _stamp(self, entity: Entity, group: int) -> int:
        mesh = self._mesh
        if entity.rights & store_of(entity).tables[group].right:
            return owners_stamp(mesh.tick + 1) - 1  # after its last state, and before its next
        return max(mesh.from_owner(entity, group), mesh.ledger.stamp(entity, group))

    # Sending

    def send(self, now: float, due: int) -> None:
        self.traffic.send(now, due)

    def close(self, now: float) -> None:
        self.traffic.close(now)


def outlives(ending: CloseReason) -> bool:
    """Whether the link ended because the other peer has gone, and not because it put us out."""
    return ending.reason is Cause.CLOSED or (ending.reason is Cause.TIMED_OUT and not ending.remote)
