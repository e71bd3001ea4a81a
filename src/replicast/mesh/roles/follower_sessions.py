"""A following peer's traffic: its session with the host, and its sidelines with the others."""

from __future__ import annotations

from typing import TYPE_CHECKING, Final

from replicast.mesh.links.members import Member
from replicast.mesh.links.multiplexing import Sublink
from replicast.nodes.client.host_session import HostSession, publish
from replicast.replication import notes
from replicast.replication.sender import Sender

if TYPE_CHECKING:
    from replicast.mesh.state.mesh import MeshState

FOR_ANY_HOST: Final = (notes.Invoke, notes.Despawn, notes.Give, notes.Claim)


class FollowerSessions:
    def __init__(self, mesh: MeshState) -> None:
        self.host_session: HostSession | None = None  # between hosts, there is none
        self.ceased = False
        self._mesh = mesh
        self._liege: Member | None = None
        self._asked = 0  # the last question that has really been sent

    def open(self, liege: Member, lane: Sublink) -> None:
        mesh, client_manager = self._mesh, self._mesh.client_manager
        self._liege, self._lane, self.ceased = liege, lane, False
        self.host_session = HostSession(client_manager, mesh.follower, lane.channels)
        self.host_session.session.attach(lane)
        self.host_session.open(liege.agreement, mesh.constitution.tick_rate, mesh.node._input)
        mesh.follower.term_downloaded = False

    def shut(self, liege: Member) -> None:
        """Apply all that the host has said. What was yet to be asked of it is for the next."""
        mesh, client_manager = self._mesh, self._mesh.client_manager
        assert self.host_session is not None
        self._restore()
        with mesh.blaming(liege):
            self.host_session.receive()
            if mesh.follower.presentation is not None:
                mesh.follower.presentation.close()
        mesh.heard = mesh.node.tick
        if mesh.follower.term_downloaded:
            mesh.ledger.close_term(mesh.follower.receiver, liege.id)
        proposed = (id for id, entity in mesh.world_state.entities.items() if entity.proposed)
        client_manager.offered = max(proposed, default=0)
        liege.trunk.shut(self._lane)
        self._liege = self.host_session = None
        mesh.follower.drop_presentation()
        former, client_manager.sender = client_manager.sender, Sender(client_manager.prioritizer)
        client_manager.sender.queued_notes += [
            x for x in former.queued_notes if notes.type_of(x.note) in FOR_ANY_HOST
        ]
        client_manager.calls.redirect(former, client_manager.sender, self._asked)
        client_manager.calls.abandon(former)
        client_manager.dispatcher.drain()

    def close(self, now: float) -> None:
        """Send the last writes, with those that a rate or a congested line holds back."""
        self.publish(now, 1, everything=True)
        if self.host_session is not None and not self.ceased:
            self.host_session.session.publish_last(self._mesh.tick + 1)

    def cease(self, now: float) -> None:
        self._restore()
        self.publish(now, 1)
        self.ceased = True

    # Receiving

    def receive(self, now: float) -> None:
        mesh, node, presentation = (
            self._mesh,
            self._mesh.node,
            self._mesh.follower.presentation,
        )
        self._restore()
        lines = [(mesh.circle.members[id], line) for id, line in mesh.sidelines.items()]
        for member, line in lines:
            with mesh.blaming(member):
                line.receive()
                line.screen.advance(now, member.link.rtt, member.link.loss, node.smoothing)
                line.screen.present(line.screen.due)
        if (liege := self._liege) is not None and self.host_session is not None:
            node.stats.rtt, node.stats.loss = liege.link.rtt, liege.link.loss
            with mesh.blaming(liege):
                self.host_session.receive()
                if presentation is not None:
                    presentation.update(now, node.stats, node.smoothing, node.prediction)
        for line in mesh.sidelines.values():
            line.screen.draw(node.smoothing)
        if presentation is not None or mesh.schema._has_motion:
            mesh.client_manager.mirrors.push_drawn()

    def _restore(self) -> None:
        for line in self._mesh.sidelines.values():
            line.screen.restore()

    # Sending

    def send(self, now: float, due: int) -> None:
        """Objects go at the tick rate, which is what lets others draw them smoothly."""
        mesh = self._mesh
        if mesh.host_player is not mesh.me:  # else it has handed over, and its game has yet to hear
            mesh.node._dispatch_ticks(due)
        mesh.client_manager.dispatcher.drain()
        mesh.node._lap("game")
        view, host_session = (
            mesh.client_manager.sender.view,
            None if self.ceased else self.host_session,
        )
        if due:
            self.publish(now, due)
        elif (
            host_session
            and view is not None
            and not (view.touched or mesh.world_state.scene.touched)
        ):
            if view.waiting.since.size:
                return  # a letter may name one of those, and must go in a tick
            host_session.stamp()
            self._send_queued_notes(host_session)

    def publish(self, now: float, ticks: int, everything: bool = False) -> None:
        mesh, host_session = self._mesh, None if self.ceased else self.host_session
        sessions = [line.session for line in mesh.sidelines.values()]
        if host_session is not None:
            sessions.append(host_session.session)
            host_session.stamp()
        mesh.tick += ticks
        publish(
            mesh.client_manager,
            sessions,
            now,
            mesh.tick,
            mesh.node._dt,
            everything=everything or ticks > 1,
        )
        if host_session is not None:
            self._send_queued_notes(host_session)

    def _send_queued_notes(self, host_session: HostSession) -> None:
        host_session.session.send_queued_notes(self._mesh.tick)
        self._asked = self._mesh.client_manager.calls.last_question
