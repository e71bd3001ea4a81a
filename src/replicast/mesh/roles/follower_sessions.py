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
        self.uplink: HostSession | None = None  # between hosts, there is none
        self.ceased = False
        self._mesh = mesh
        self._liege: Member | None = None
        self._asked = 0  # the last question that has really been sent

    def open(self, liege: Member, lane: Sublink) -> None:
        mesh, visitor = self._mesh, self._mesh.visitor
        self._liege, self._lane, self.ceased = liege, lane, False
        self.uplink = HostSession(visitor, mesh.follower, lane.channels)
        self.uplink.session.attach(lane)
        self.uplink.open(liege.agreement, mesh.constitution.tick_rate, mesh.node._input)
        mesh.follower.term_downloaded = False

    def shut(self, liege: Member) -> None:
        """Apply all that the host has said. What was yet to be asked of it is for the next."""
        mesh, visitor = self._mesh, self._mesh.visitor
        assert self.uplink is not None
        self._restore()
        with mesh.blaming(liege):
            self.uplink.receive()
            if visitor.cinema is not None:
                visitor.cinema.close()
        mesh.heard = mesh.node.tick
        if mesh.follower.term_downloaded:
            mesh.ledger.close_term(mesh.follower.receiver, liege.id)
        proposed = (id for id, entity in mesh.home.entities.items() if entity.proposed)
        visitor.offered = max(proposed, default=0)
        liege.trunk.shut(self._lane)
        self._liege = self.uplink = visitor.cinema = None
        former, visitor.sender = visitor.sender, Sender(visitor.docket)
        visitor.sender.letters += [
            x for x in former.letters if notes.type_of(x.note) in FOR_ANY_HOST
        ]
        visitor.calls.redirect(former, visitor.sender, self._asked)
        visitor.calls.abandon(former)
        visitor.announcer.drain()

    def close(self, now: float) -> None:
        """Send the last writes, with those that a rate or a congested line holds back."""
        self.publish(now, 1, everything=True)
        if self.uplink is not None and not self.ceased:
            self.uplink.session.publish_last(self._mesh.tick + 1)

    def cease(self, now: float) -> None:
        self._restore()
        self.publish(now, 1)
        self.ceased = True

    # Receiving

    def receive(self, now: float) -> None:
        mesh, node, cinema = self._mesh, self._mesh.node, self._mesh.visitor.cinema
        self._restore()
        lines = [(mesh.circle.members[id], line) for id, line in mesh.sidelines.items()]
        for member, line in lines:
            with mesh.blaming(member):
                line.receive()
                line.screen.advance(now, member.link.rtt, member.link.loss, node.smoothing)
                line.screen.present(line.screen.due)
        if (liege := self._liege) is not None and self.uplink is not None:
            node.stats.rtt, node.stats.loss = liege.link.rtt, liege.link.loss
            with mesh.blaming(liege):
                self.uplink.receive()
                if cinema is not None:
                    cinema.update(now, node.stats, node.smoothing, node.prediction)
        for line in mesh.sidelines.values():
            line.screen.draw(node.smoothing)
        if cinema is not None or mesh.schema._has_motion:
            mesh.visitor.mirrors.push_drawn()

    def _restore(self) -> None:
        for line in self._mesh.sidelines.values():
            line.screen.restore()

    # Sending

    def send(self, now: float, due: int) -> None:
        """Objects go at the tick rate, which is what lets others draw them smoothly."""
        mesh = self._mesh
        if mesh.host_player is not mesh.me:  # else it has handed over, and its game has yet to hear
            mesh.node._announce_ticks(due)
        mesh.visitor.announcer.drain()
        mesh.node._lap("game")
        view, uplink = mesh.visitor.sender.view, None if self.ceased else self.uplink
        if due:
            self.publish(now, due)
        elif uplink and view is not None and not (view.touched or mesh.home.scene.touched):
            if view.waiting.since.size:
                return  # a letter may name one of those, and must go in a tick
            uplink.stamp()
            self._send_letters(uplink)

    def publish(self, now: float, ticks: int, everything: bool = False) -> None:
        mesh, uplink = self._mesh, None if self.ceased else self.uplink
        sessions = [line.session for line in mesh.sidelines.values()]
        if uplink is not None:
            sessions.append(uplink.session)
            uplink.stamp()
        mesh.tick += ticks
        publish(
            mesh.visitor,
            sessions,
            now,
            mesh.tick,
            mesh.node._dt,
            everything=everything or ticks > 1,
        )
        if uplink is not None:
            self._send_letters(uplink)

    def _send_letters(self, uplink: HostSession) -> None:
        uplink.session.send_letters(self._mesh.tick)
        self._asked = self._mesh.visitor.calls.last_question
