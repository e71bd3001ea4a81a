"""The host's records of the players in a mesh, including its own player."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

from replicast.kernel.inputs.codec import SUBTICKS
from replicast.kernel.tables.entity import Entity
from replicast.link import Channels, Link, Pipe
from replicast.mesh.roles.direct_grants import changed_directly
from replicast.mesh.state.managers import MeshHostManager
from replicast.mesh.state.saved_interest import MeshInterestSettings
from replicast.nodes.client.manager import ask_to_own
from replicast.nodes.server.client_handler import ClientHandler
from replicast.nodes.server.hosted_player import HostedPlayer, Identity
from replicast.nodes.server.limits import LOCAL
from replicast.nodes.server.requests import RequestHandler
from replicast.nodes.shared.hello import ClientHello
from replicast.nodes.shared.manager import family
from replicast.nodes.shared.message_codec import as_read
from replicast.objects.input import Input
from replicast.objects.player import Account, Player
from replicast.objects.replica import Replica
from replicast.objects.schema_comparison import SharedSchema
from replicast.replication import notes
from replicast.replication.sender import QueuedNote, Sender
from replicast.replication.world_state import WorldState
from replicast.schema.calls import Reply
from replicast.timeline.inputs import InputLog


class MeshRequestHandler(RequestHandler):
    """Handles a follower's requests, allowing for state that goes from peer to peer directly."""

    _host: MeshHostManager

    def _despawn(self, note: notes.Despawn) -> None:
        """Despawn an object, and repeat its owner's last state to the viewers.

        The owner's direct copy of that state might reach a viewer only after the despawn. If the
        owner has sent no change in this term, the viewers' copies may be newer than ours.
        """
        entity = self._find(note.target)
        members, since = family(entity) if entity else (), self._host.first_tick
        straight = [each for each in members if changed_directly(each, since)]
        super()._despawn(note)
        for each in straight if entity and not entity.alive else ():
            each.epoch += 1
            for hosted_player in self._host.hosted_players.values():
                if hosted_player is not self._hosted and (
                    view := hosted_player.session.sender.view
                ):
                    view.refresh(each)

    def _housekeeping(self, note: Any) -> None:
        if not isinstance(note, notes.Barrier):
            super()._housekeeping(note)
            return
        named = list(filter(None, map(self._hosted.world_state.entities.get, note.targets)))
        echo = notes.pack_note(notes.Barrier(note.number, ()))
        self._hosted.session.sender.queued_notes.append(QueuedNote(echo, "reliable", named))


def hello_of(player: Player, token: str) -> ClientHello:
    """Return the hello that a client would have sent for this player."""
    return ClientHello(player.name, token, False, True, b"", b"")


class MeshPlayer(HostedPlayer):
    """The host's record of one peer's player, whose session runs on a sublink."""

    interest_settings: MeshInterestSettings
    regrouped = False  # whether the game has set the player's groups in this term
    joined_at = 0  # the tick of `Joined`, if that was in this term
    is_join_backed_up: Callable[[MeshPlayer], bool] | None = None  # the first download awaits it

    def __init__(
        self,
        host: MeshHostManager,
        player: Player,
        token: str,
        agreement: SharedSchema,
        identity: Identity,
        link: Link | None,
    ) -> None:
        """`link` is None for the host's own player, and for a player who has already left."""
        hello = hello_of(player, token)
        super().__init__(
            host.roster.services,
            player,
            hello,
            agreement,
            identity,
            link.channels if link else None,
        )
        if link is None:
            self.link = Pipe(Channels())
        else:
            self.attach(link)

    def enter(self, world_state: WorldState) -> None:
        """Put the player in the world, with fresh interest settings for a mesh."""
        super().enter(world_state)
        sender = self.session.sender
        self.interest_settings = MeshInterestSettings(world_state, sender, self.player.id)

    @property
    def groups(self) -> frozenset[Hashable]:
        """The visibility groups that the player is in."""
        return super().groups

    @groups.setter
    def groups(self, groups: frozenset[Hashable]) -> None:
        """Replace the player's visibility groups."""
        self.world_state.manager.check_groups(groups)
        self.interest_settings.set_groups(groups)
        self.regrouped = True

    @property
    def awaits_backup(self) -> bool:
        """Whether the player has joined, and is to be sent the world once that is backed up."""
        return self.joined and self.is_join_backed_up is not None and not self.gone

    @property
    def may_download(self) -> bool:
        """Whether the player may be sent the world now, which also takes a link."""
        if self.joined and self.is_join_backed_up is not None:
            if not self.is_join_backed_up(self):
                return False
            self.is_join_backed_up = None
        return super().may_download and self.session.link is not None


class HostOwnPlayer(MeshPlayer):
    """The host's own player. It is sent nothing, and the host writes its objects directly."""

    handler: ClientHandler

    def __init__(
        self, host: MeshHostManager, agreement: SharedSchema, account: Account | None
    ) -> None:
        super().__init__(host, host.me, "", agreement, Identity(LOCAL, account), None)
        self.host = host
        self.shown = 0.0  # the tick that the player was last looking at
        self._log = InputLog(self.limits.tick_rate)

    def writes_in(self, world_state: WorldState) -> bool:
        """Return False, because write rights are never delegated to the host's own player."""
        return False

    def sees(self, entity: Entity) -> bool:
        """Return whether the object is alive, since the host's player sees every object."""
        return entity.alive

    @property
    def ready(self) -> bool:
        """Always True, because the host's player needs no download."""
        return True

    def look_at(self, tick: float) -> None:
        """Record the tick that the player now sees, which `rewind` goes back to."""
        self.shown = tick
        self.handler.inputs.viewing(notes.Viewing(round(tick * SUBTICKS)))

    def sample(self, input: Input) -> None:
        """Record the player's input, rounded as on the wire so that hosting changes nothing."""
        read = as_read(input, self.agreement, partial(self.host.resolve, self), self.player)
        assert read is not None
        self._log.sample(read, self.shown)

    def press(self, tick: int) -> None:
        """Queue the player's recorded input for `tick`, as if it had come over the network."""
        for command in self._log.take(tick, self.shown):
            self.handler.inputs.queue.put(command)

    def claim(self, obj: Replica) -> Reply[bool]:
        """Ask to own an object, through the same checks as a remote player's claim."""
        sender = self.session.sender
        reply = ask_to_own(self.host.calls, sender, self.host.entity_of(obj))
        if not reply.done:
            self.handler.requests.queue(notes.unpack_note(sender.queued_notes.pop().note))
        return reply

    def handle_pending(self, former: Sender) -> None:
        """Handle the requests that this peer had queued for a host before it became one."""
        sender, dispatcher = self.session.sender, self.host.dispatcher
        self.host.calls.redirect(former, sender, 0)
        queued_notes, former.queued_notes = former.queued_notes, []
        for queued_note in queued_notes:
            self.handler.requests.queue(notes.unpack_note(queued_note.note))
        dispatcher.drain()

    def collect(self) -> None:
        """Deliver the answers to this player's calls, and discard its other queued notes."""
        sender = self.session.sender
        queued_notes, sender.queued_notes = sender.queued_notes, []
        for queued_note in queued_notes:
            if notes.type_of(queued_note.note) is notes.Answer:
                answer = notes.unpack_note(queued_note.note)
                self.host.calls.answered(
                    sender, answer, self.agreement, partial(self.host.resolve, self)
                )
