"""Runs a following peer's session with the host, and its direct sessions with the other peers."""

from __future__ import annotations

from typing import Final

from replicast.mesh.links.members import Member
from replicast.mesh.links.multiplexing import Sublink
from replicast.mesh.state.mesh import MeshState
from replicast.nodes.client.host_session import HostSession, publish
from replicast.replication import notes
from replicast.replication.sender import Sender

FOR_ANY_HOST: Final = (notes.Invoke, notes.Despawn, notes.Give, notes.Claim)


class FollowerSessions:
    """Receives, presents and sends a follower's object state, on all of its sessions."""

    def __init__(self, mesh: MeshState) -> None:
        self.host_session: HostSession | None = None  # between hosts, there is none
        self.stopped = False
        self._mesh = mesh
        self._host: Member | None = None
        self._asked = 0  # the number of the last call that was sent and expects a reply

    def open(self, host: Member, sublink: Sublink) -> None:
        """Start a session with a new host, on the sublink of its term."""
        mesh, client_manager = self._mesh, self._mesh.client_manager
        self._host, self._sublink, self.stopped = host, sublink, False
        self.host_session = HostSession(client_manager, mesh.applier, sublink.channels)
        self.host_session.session.attach(sublink)
        self.host_session.open(host.agreement, mesh.settings.tick_rate, mesh.hooks.latest_input())
        mesh.applier.term_downloaded = False

    def shut(self, host: Member) -> None:
        """End the session with the host, after applying all that the host has sent.

        Calls, despawns, gifts and claims that were not yet sent are kept for the next host.
        """
        mesh, client_manager = self._mesh, self._mesh.client_manager
        assert self.host_session is not None
        self._restore()
        with mesh.blaming(host):
            self.host_session.receive()
            if mesh.applier.presentation is not None:
                mesh.applier.presentation.close()
        mesh.previous_tick = mesh.node.tick
        if mesh.applier.term_downloaded:
            mesh.versions.close_term(mesh.applier.receiver, host.id)
        proposed = (id for id, entity in mesh.world_state.entities.items() if entity.proposed)
        client_manager.offered = max(proposed, default=0)
        host.mux.shut(self._sublink)
        self._host = self.host_session = None
        mesh.applier.drop_presentation()
        former, client_manager.sender = client_manager.sender, Sender(client_manager.prioritizer)
        client_manager.sender.queued_notes += [
            x for x in former.queued_notes if notes.type_of(x.note) in FOR_ANY_HOST
        ]
        client_manager.calls.redirect(former, client_manager.sender, self._asked)
        client_manager.calls.abandon(former)
        client_manager.dispatcher.drain()

    @property
    def _upstream(self) -> HostSession | None:
        """The session to send on. An outdated peer does not know what it owns until a download."""
        return None if self.stopped or self._mesh.applier.outdated else self.host_session

    def close(self, now: float) -> None:
        """Send the last writes, including those held back by a rate or by congestion."""
        self.publish(now, 1, everything=True)
        if self._upstream is not None:
            self._upstream.session.publish_last(self._mesh.tick + 1)

    def stop(self, now: float) -> None:
        """Send one last frame to a host that is handing over, and nothing after it."""
        self._restore()
        self.publish(now, 1)
        self.stopped = True

    # Receiving

    def receive(self, now: float) -> None:
        """Apply the state that is due from the other peers and the host, and interpolate it."""
        mesh, node = self._mesh, self._mesh.node
        presentation = mesh.applier.presentation
        self._restore()
        directs = [(mesh.peers.members[id], direct) for id, direct in mesh.direct_sessions.items()]
        for member, direct in directs:
            with mesh.blaming(member):
                direct.receive()
                direct.interpolation.advance(now, member.link.rtt, member.link.loss, node.smoothing)
                direct.interpolation.present(direct.interpolation.due)
        if (host := self._host) is not None and self.host_session is not None:
            node.stats.rtt, node.stats.loss = host.link.rtt, host.link.loss
            with mesh.blaming(host):
                self.host_session.receive()
                if presentation is not None:
                    presentation.update(now, node.stats, node.smoothing, node.prediction)
        for direct in mesh.direct_sessions.values():
            direct.interpolation.draw(node.smoothing)
        if presentation is not None or mesh.schema._has_motion:
            mesh.client_manager.mirrors.push_drawn()

    def _restore(self) -> None:
        for direct in self._mesh.direct_sessions.values():
            direct.interpolation.restore()

    # Sending

    def send(self, now: float, due: int) -> None:
        """Run the game's handlers, then send state if a tick is due, or else only notes.

        State goes at the tick rate, which is what lets the other peers interpolate it smoothly.
        """
        mesh = self._mesh
        handed_over = mesh.peers.host_player is mesh.me  # and the game has not been told yet
        mesh.hooks.run_game(0 if handed_over else due)
        view, session = mesh.client_manager.sender.view, self._upstream
        if due:
            self.publish(now, due)
        elif session and view is not None and not (view.touched or mesh.world_state.scene.touched):
            if view.waiting.since.size:
                return  # a note may refer to one of those objects, so it waits for a tick
            session.stamp()
            self._send_queued_notes(session)

    def publish(self, now: float, ticks: int, everything: bool = False) -> None:
        """Advance this peer's own tick by `ticks`, and send its changes on every session."""
        mesh, host_session = self._mesh, self._upstream
        if mesh.applier.outdated and self.host_session is not None:
            return  # its changes stay pending, since the host's session must not miss a spawn
        sessions = [direct.session for direct in mesh.direct_sessions.values()]
        if host_session is not None:
            sessions.append(host_session.session)
            host_session.stamp()
        mesh.tick += ticks
        dt, everything = 1 / mesh.settings.tick_rate, everything or ticks > 1
        publish(mesh.client_manager, sessions, now, mesh.tick, dt, everything=everything)
        if host_session is not None:
            self._send_queued_notes(host_session)

    def _send_queued_notes(self, host_session: HostSession) -> None:
        host_session.session.send_queued_notes(self._mesh.tick)
        self._asked = self._mesh.client_manager.calls.last_question
