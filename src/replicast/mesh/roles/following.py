"""Following a host, and electing the next one.

`election.py` has the rules by which the next host is chosen.

A host that hands over names a successor. The successor ranks first only while the previous host is
present, because only then is every peer sure to learn the name.
"""

from __future__ import annotations

from typing import Any, Final

from replicast.kernel.tables.entity import Entity
from replicast.link import Cause, CloseReason, Hello, Refusal
from replicast.mesh.links import protocol
from replicast.mesh.links.members import HEARS_NOBODY, Member
from replicast.mesh.links.protocol import HOST_IS_AT, WITH_KEY
from replicast.mesh.roles.base import (
    Disconnect,
    Rejoin,
    TakeOver,
    Transition,
)
from replicast.mesh.roles.dialling import FollowerLinks
from replicast.mesh.roles.election import candidate, concede, electorate, exclusion, prevailing_host
from replicast.mesh.roles.follower_sessions import FollowerSessions
from replicast.mesh.roles.nomination import likely_successors, make_nomination
from replicast.mesh.state.merge import held_objects, owners_stamp
from replicast.mesh.state.mesh import MeshState
from replicast.mesh.state.visibility_log import VisibilityLog
from replicast.nodes.shared.hello import ClientHello
from replicast.nodes.shared.manager import DESPAWN_REASONS
from replicast.objects import events
from replicast.objects.schema_comparison import SharedSchema
from replicast.replication.sender import QueuedNote
from replicast.replication.world_state import store_of

# These may still arrive after this peer has stopped being the host, and are then ignored.
FROM_ANYONE: Final = (
    *(protocol.HandoverReady, protocol.DepartedState, protocol.Linked),
    *(protocol.NominationWithdrawn, protocol.Relinked, protocol.FinalValues),
)

GAVE_UP: Final = CloseReason(Cause.TIMED_OUT, "the host went silent", False)


class FollowerRole:
    """The role of a peer that is in the game and is not the host, including between hosts."""

    def __init__(self, mesh: MeshState, successor: int = 0) -> None:
        """`successor` is the id of the player that this peer has just handed over to, or 0."""
        self._mesh = mesh
        self.traffic = FollowerSessions(mesh)
        self._host: Member | None = None
        self._successor = successor  # the player id that the previous host named, or 0
        self._previous_host: Member | None = None  # None if that was this peer
        self._nominated: Member | None = None
        self._links = FollowerLinks(mesh)

    @property
    def has_host(self) -> bool:
        """Whether this peer is following a host. It is False during an election."""
        return self._host is not None

    def admit(self, hello: Hello, greeting: ClientHello, agreement: SharedSchema) -> Refusal:
        """Refuse a joiner, and tell it the host's address and key if there is a host."""
        if self._host is None:
            return Refusal(Cause.NOT_HOST, "the game is between hosts")
        where, key = self._mesh.peers.address_text(self._host), self._host.key.hex()
        return Refusal(Cause.NOT_HOST, HOST_IS_AT + where + WITH_KEY + key)

    def carry(self, member: Member, queued_note: QueuedNote) -> bool:
        """Send a message to the host in a frame, or to another peer directly.

        Return False if it has to wait, as messages to the host do during a handover.
        """
        if member is not self._host:
            return self._mesh.messages.post(member, queued_note)
        if not self.traffic.stopped:
            self._mesh.client_manager.sender.queued_notes.append(queued_note)
        return not self.traffic.stopped

    # Control messages

    def hear(self, member: Member, message: Any) -> Transition | None:
        """Handle a control message from the host, or a `NewTerm` from a nominated candidate."""
        if isinstance(message, protocol.NewTerm) and member in (self._host, self._nominated):
            if member is self._host and (ended := self._end_term(member, GAVE_UP)):
                return ended
            self.follow(member, message)
        elif member is self._host:
            return self._hear_host(member, message)
        elif isinstance(message, protocol.HandoverCommit) and self._has_given_up_on(member):
            self._successor, self._previous_host = message.successor, member
        elif not (isinstance(message, FROM_ANYONE) or member.claims_to_host or member.link.ending):
            self._mesh.refuse(member, f"only the host sends {type(message).__name__}")
        return None

    def _has_given_up_on(self, member: Member) -> bool:
        return self._host is None and member.player is self._mesh.peers.host_player

    def _hear_host(self, host: Member, message: Any) -> Transition | None:
        mesh = self._mesh
        match message:
            case protocol.Introduction(info):
                mesh.add_member(info, host)
            case protocol.PeerLeft(id, wants_state):
                self._peer_left(host, id, wants_state)
            case protocol.PeersAway(away, absent):
                self._note_absences(away, absent)
            case protocol.DirectGrant(viewer) if viewer in mesh.peers.members:
                if direct := mesh.direct_session(mesh.peers.members[viewer]):
                    direct.apply_grant(message)
            case protocol.PlayerInterest():
                mesh.interest = message
            case protocol.VisibilityChanged(records):
                mesh.visibility.add(records)
            case protocol.GroupsRevoked(id, tick) if id in mesh.peers.members:
                mesh.visibility.revoke(id, tick)
            case protocol.BackupPiece():
                mesh.backup.add(message, mesh.client_manager.agreement.our_names)
            case protocol.BackupRestart():
                mesh.backup.restart()
            case protocol.BackupKeys():
                mesh.backup.take_keys(message, mesh.me.id, mesh.peers.members)
            case protocol.JoinableChanged(joinable):
                mesh.joinable = joinable
            case protocol.Announced(value):
                mesh.announcement.value = value
            case protocol.StableTick(tick):
                mesh.tombstones.prune(tick, mesh.client_manager.withdrawn)
                mesh.versions.prune()
                mesh.visibility.prune(min(tick, mesh.node.tick), mesh.world_state.entities)
            case protocol.HandoverRequest():
                self.traffic.stop(mesh.network.now)
                host.tell(protocol.HandoverReady())
            case protocol.HandoverCommit(successor):
                self._successor, self._previous_host = successor, host
                ending = CloseReason(Cause.CLOSED, "the host handed over", True)
                return self._end_term(host, ending)
        return None

    def _note_absences(self, away: tuple[int, ...], absent: tuple[int, ...]) -> None:
        mesh = self._mesh
        mesh.peers.away = frozenset(away)
        for member in mesh.peers.members.values():
            was_absent, member.absent = member.absent, member.id in absent
            if was_absent and not member.absent and (direct := mesh.direct_sessions.get(member.id)):
                direct.stop_sending()  # it may have been a host meanwhile, and dropped its rows

    def _peer_left(self, host: Member, id: int, wants_state: bool) -> None:
        mesh = self._mesh
        if direct := mesh.direct_sessions.get(id):
            direct.catch_up()
        if wants_state:
            theirs = [entity for entity in mesh.world_state.entities.values() if entity.owner == id]
            host.tell(protocol.DepartedState(id, held_objects(theirs, mesh.from_owner)))
        if (gone := mesh.peers.members.get(id)) not in (None, host):
            assert gone is not None
            mesh.drop(gone, Cause.CLOSED, "the host has dropped this peer")

    # Terms

    def follow(self, host: Member, new_term: protocol.NewTerm) -> None:
        """Start a term under `host`: adopt its members and tombstones, and open a session."""
        mesh, former = self._mesh, self._mesh.peers.host_player
        for member in list(mesh.peers.members.values()):
            if member.id not in new_term.members and member is not host:
                cause = Cause.EXPIRED if new_term.infos else Cause.CLOSED
                mesh.drop(member, cause, "the host has dropped this peer")
        mesh.applier.outdated, host.absent = bool(new_term.infos), False
        host.followed = True
        if new_term.infos:
            self._return_to(host, new_term)
        for member in mesh.peers.members.values():
            member.account_proof, member.has_replaced_us = b"", False
        if direct := mesh.direct_sessions.get(host.id):
            direct.suspend()
        self._nominated = None
        self._host, self._successor, self._previous_host = host, 0, None
        mesh.nominations.clear()
        mesh.term, mesh.peers.host_player = new_term.term, host.player
        mesh.tick = mesh.tick or new_term.tick
        for id, reason_code in new_term.tombstones:
            mesh.tombstones.add(id, reason_code, new_term.tick)
            if id in mesh.tombstones and (entity := mesh.world_state.entities.get(id)):
                mesh.client_manager.retire(entity, DESPAWN_REASONS[reason_code])
                mesh.tombstones.add(id, reason_code, new_term.tick)
        mesh.applier.level.revive(new_term.revived_keys)
        for final in mesh.tombstones.own.among(mesh.client_manager.withdrawn):
            host.tell(final)
        self.traffic.open(host, host.mux.open(new_term.tag))
        if mesh.applier.downloaded and former is not host.player:
            mesh.dispatcher.dispatch(events.HostChanged(host.player, new_term.intact))

    def _return_to(self, host: Member, new_term: protocol.NewTerm) -> None:
        """Forget what was decided away from the game, and learn who has come and gone since."""
        mesh, infos = self._mesh, {info.id: info for info in new_term.infos}
        mesh.report_absences()
        mesh.tombstones.clear()
        mesh.backup.discard()
        mesh.client_manager.withdrawn.clear()
        mesh.visibility = VisibilityLog()
        for direct in mesh.direct_sessions.values():
            direct.stop_sending()
        for id in sorted(infos.keys() - {mesh.me.id, host.id}):
            if (member := mesh.peers.members.get(id)) and member.key != infos[id].key:
                mesh.drop(member, Cause.EXPIRED, "the host has dropped this peer")
            if id not in mesh.peers.members:
                mesh.add_member(infos[id], host)
        staying = {host.id, *new_term.members, *new_term.changing_peer}
        for id in sorted(mesh.player_list.players.keys() - staying):
            mesh.dispatcher.later(mesh.player_list.depart, id, Cause.TIMED_OUT)

    def _nominate(self, member: Member | None) -> None:
        if member is not self._nominated:
            if self._nominated is not None:
                self._nominated.tell(protocol.NominationWithdrawn())
            if member is not None:
                keys = self._mesh.backup.keys_for(member.id)
                nomination = self._nomination()._replace(backup_keys=keys)
                if self._mesh.applier.outdated:  # its objects would be ignored, and may be secret
                    nothing = held_objects((), self._stamp)
                    nomination = nomination._replace(
                        held=nothing, visibility=(), proofs=(), despawned=(), backup_keys=()
                    )
                member.tell(nomination)
                self._mesh.peers.router.expedite(member.id)
            self._nominated = member

    def _end_term(self, host: Member, ending: CloseReason) -> Transition | None:
        mesh = self._mesh
        self.traffic.shut(host)
        self._host = None
        mesh.messages.host_lost()
        if not mesh.applier.downloaded:
            leads = [mesh.peers.real_address(member) for member in mesh.peers.members.values()]
            return Rejoin(ending, leads)
        return None if outlives(ending) else Disconnect(ending)

    def receive(self, now: float) -> Transition | None:
        """Apply incoming state, notice a lost host, and run the election if there is none."""
        host = self._host
        self.traffic.receive(now)
        if host is None:
            return self._elect(now)
        peers = self._mesh.peers
        peers.check_timeout(host, now)
        if host.link.ending is not None:
            return self._end_term(host, host.link.ending) or self._elect(now)
        if not host.claims_to_host or not (peers.isolated or peers.is_present(host, now)):
            host.tell(protocol.NominationWithdrawn())
            ended = self._end_term(host, GAVE_UP)
            if host.standing.outdated:  # its term has been left behind, and so has this peer
                concede(self._mesh)
            return ended or self._elect(now)
        self._links.update(host)
        self._notice_severed()
        return None

    def _notice_severed(self) -> None:
        """Mark each follower whose link to this one has broken, so that it is `Interrupted`.

        Both peers play on, but they receive nothing from each other.
        """
        for member in self._mesh.peers:
            if (ending := member.link.ending) and not outlives(ending):
                self._mesh.severed.add(member)

    def _elect(self, now: float) -> Transition | None:
        mesh, peers = self._mesh, self._mesh.peers
        ending = self._nominated.link.ending if self._nominated else None
        if ending is not None and not outlives(ending):
            return Disconnect(ending)
        if not mesh.applier.outdated and prevailing_host(mesh, now):
            concede(mesh)
        if mesh.applier.outdated and (ending := exclusion(peers)):
            return Disconnect(ending)
        peers.declare(mesh.term, live=False, outdated=mesh.applier.outdated)
        if self._previous_host is not None:
            peers.check_timeout(self._previous_host, now)
            self._successor *= peers.is_present(self._previous_host, now)
        if self._nominated is not None:
            peers.check_timeout(self._nominated, now)
        if peers.isolated:
            peers.check_timeouts(now)
            return None
        self._nominate(candidate(mesh, self._successor, now))
        if self._nominated is not None:
            return None
        peers.check_timeouts(now)
        waking = peers.is_excused(now) and any(member.reachable for member in peers)
        # One who is absent has not heard of a handover, and would never nominate its successor.
        awaited = (member for member in electorate(mesh, now) if not member.absent)
        if not waking and all(member in mesh.nominations for member in awaited):
            return TakeOver(self._nomination())
        return None

    def _nomination(self) -> protocol.Nomination:
        for direct in list(self._mesh.direct_sessions.values()):
            direct.catch_up()
        return make_nomination(self._mesh, self._mesh.versions.frame_tick, self._stamp)

    def _stamp(self, entity: Entity, group: int) -> int:
        mesh = self._mesh
        if entity.rights & store_of(entity).tables[group].right:
            return owners_stamp(mesh.tick + 1) - 1  # after its last state, and before its next
        return max(mesh.from_owner(entity, group), mesh.versions.stamp(entity, group))

    # Sending

    def send(self, now: float, due: int) -> None:
        """Run the game's handlers for `due` ticks, and send this peer's state."""
        self.traffic.send(now, due)

    def close(self, now: float) -> None:
        """Send this peer's last writes before it leaves.

        If it is halfway through a handover, the peer that joined first may be elected in place of
        the named successor. That peer is then sent the whole world too.
        """
        self.traffic.close(now)
        peers = self._mesh.peers
        if peers.host_player is self._mesh.me and not self._mesh.applier.outdated:
            for member in likely_successors(peers, list(peers)):
                if member is not self._nominated:
                    member.tell(self._nomination())


def outlives(ending: CloseReason) -> bool:
    """Return whether a link ended because the other peer went, and not because it expelled us."""
    if ending.reason is Cause.TIMED_OUT:
        return not ending.remote or ending.detail == HEARS_NOBODY
    return ending.reason is Cause.CLOSED
