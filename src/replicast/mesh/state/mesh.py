"""The state that a peer keeps from one role and one term to the next."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple, Protocol

from replicast.kernel.bits import Malformed
from replicast.kernel.tables.entity import Entity
from replicast.link import Cause
from replicast.link.wire import KEY_BYTES
from replicast.mesh.links import protocol
from replicast.mesh.links.members import Member, PeerTable, as_seen_from_here
from replicast.mesh.state.announcement import Announcement
from replicast.mesh.state.applier import MeshFrameApplier
from replicast.mesh.state.backup_store import BackupStore
from replicast.mesh.state.direct_messages import Carry, DirectMessages
from replicast.mesh.state.direct_session import DirectSession
from replicast.mesh.state.managers import MeshClientManager, MeshHostManager, Tombstones
from replicast.mesh.state.merge import FieldVersions, owners_stamp
from replicast.mesh.state.saved_interest import DEFAULT_INTEREST
from replicast.mesh.state.visibility_log import VisibilityLog
from replicast.nodes.client.api import ClientApi
from replicast.nodes.server.limits import HostLimits
from replicast.nodes.shared.manager import ObjectManager
from replicast.nodes.shared.message_codec import copy_of, queued_note_for
from replicast.nodes.shared.negotiator import SchemaNegotiator
from replicast.objects import events
from replicast.objects.input import Input
from replicast.objects.message import Message
from replicast.objects.player import Player
from replicast.objects.schema import Schema
from replicast.objects.schema_comparison import Counterpart
from replicast.system import Address, NetworkBackend, Socket
from replicast.transport.addresses import AddressError


class PeerHooks(NamedTuple):
    """The callbacks through which the mesh reaches the update loop of its `Peer`."""

    start_ticking: Callable[[float], None]  # takes the tick rate
    use_manager: Callable[[ObjectManager], None]  # makes it the one that the game's calls reach
    run_game: Callable[[int], None]  # runs a follower's handlers, with that many `Tick` events
    latest_input: Callable[[], Input | None]  # what the game last passed to `set_input`
    locate: Callable[[Address], Address]  # the real address behind one from a rendezvous


class MeshExtension(Protocol):
    """Sends its own bytes over the links between peers. A lockstep match is one."""

    def receive(self, player: Player, data: bytes) -> None:
        """Handle bytes that the same extension on `player`'s peer has sent."""

    def update(self, now: float) -> None:
        """Do the extension's work. It is called in each update while the peer is ready."""

    def close(self) -> None:
        """Finish, because the peer is closing. Data that is transmitted now is sent once."""


class MeshState:
    """Holds what all of a peer's roles share: its links, world, managers and current term."""

    def __init__(
        self,
        node: ClientApi,
        hooks: PeerHooks,
        schema: Schema,
        network: NetworkBackend,
        socket: Socket,
        settings: protocol.MeshSettings,
        limits: HostLimits,
    ) -> None:
        self.node = node
        self.hooks = hooks
        self.schema = schema
        self.network = network
        self.negotiator = SchemaNegotiator(schema, Counterpart.PEER)
        self.peers = PeerTable(network, socket, node.stats)
        self.tombstones = Tombstones()
        self.versions = FieldVersions()
        self.client_manager = manager = MeshClientManager(node, schema, network, self.tombstones)
        manager.agreement = self.negotiator.agreement(b"")  # until there is a host to follow
        self.host = MeshHostManager(node, schema, network, manager.node_state, self.tombstones)
        self.dispatcher = manager.dispatcher
        self.world_state = manager.world_state
        self.world_state.name = "main"
        self.direct_sessions = manager.direct_sessions
        self.messages = DirectMessages(manager, self.peers, self.is_playing, self.refuse)
        self.applier = MeshFrameApplier(
            manager, self.peers, self.messages, self.versions, self.from_owner
        )
        self.player_list = self.applier.player_list
        self.extension: MeshExtension | None = None
        self.settings = settings
        self.limits = limits  # for when it hosts
        self.term = 0
        self.tick = 0  # this peer's own tick, which stamps its state; the game's while it hosts
        self.previous_tick = 0  # the last tick of a former term
        self.last_player = 0
        self.joinable = True
        self.announcement = Announcement(self.peers)
        self.account_proof = b""
        self.interest = DEFAULT_INTEREST
        self.visibility = VisibilityLog()
        self.backup = BackupStore()
        self.nominations: dict[Member, protocol.Nomination] = {}  # for this peer
        self.interrupted: set[Player] = set()  # as the game has been told
        self.severed: set[Member] = set()  # those still playing whose link to this peer has broken
        self.peers.set_timeout(settings.timeout, settings.grace)

    @property
    def me(self) -> Player:
        """This peer's own player. It exists once `become` has been called."""
        assert self.client_manager.player is not None
        return self.client_manager.player

    def become(self, player: Player, settings: protocol.MeshSettings) -> None:
        """Take this peer's player and the game's settings, and start ticking."""
        self.client_manager.player = self.host.me = player
        self.client_manager.player_id = self.host.player_id = self.peers.router.me = player.id
        self.last_player = max(self.last_player, player.id)
        self.settings = settings
        self.limits = replace(self.limits, **settings._asdict())
        self.peers.set_timeout(settings.timeout, settings.grace)
        self.world_state.set_tick_rate(settings.tick_rate)
        self.hooks.start_ticking(settings.tick_rate)

    def use_manager(self, manager: ObjectManager) -> None:
        """Switch the peer and its world to the manager for hosting, or for following."""
        self.hooks.use_manager(manager)
        self.world_state.set_manager(manager)

    # Members

    def add_member(self, info: protocol.PeerInfo, host: Member) -> Member:
        """Add a peer that the host has introduced. Raise `Malformed` if its record is invalid."""
        members = self.peers.members
        if info.id in (0, self.me.id, *members) or len(members) >= protocol.MAX_PEERS:
            raise Malformed("a peer is introduced twice, or is one too many")
        if len(info.key) != KEY_BYTES:
            raise Malformed("a peer is introduced with no proper key")
        try:
            address = as_seen_from_here(info.address, self.peers.real_address(host))
        except AddressError as error:
            raise Malformed(str(error)) from None
        self.last_player = max(self.last_player, info.id)
        member = self.peers.add(self.player_list.named(info.id, info.name), info.key, address)
        member.account_hash = info.account_hash
        member.agreement = self.negotiator.agreement(b"")  # presumed, for messages that must wait
        return member

    def direct_session(self, member: Member) -> DirectSession | None:
        """Return the direct session with a member, opening one if the member is reachable."""
        if member.id not in self.direct_sessions and member.reachable and member in self.peers:
            self.direct_sessions[member.id] = DirectSession(
                self.client_manager,
                member,
                self.versions,
                self.settings,
                self.refuse,
                self.blaming,
            )
        return self.direct_sessions.get(member.id)

    def from_owner(self, entity: Entity, group: int) -> int:
        """Return a row's stamp if this peer's copy came directly from the owner, or else 0."""
        direct = self.direct_sessions.get(entity.owner)
        tick = direct.tick_of(entity, group) if direct else 0
        return owners_stamp(tick) or self.versions.closed_stamp(entity, group)

    def is_playing(self, member: Member) -> bool:
        """Return whether this peer is ready, and its game knows the member as a player."""
        return self.node.ready and member.player in self.node.players

    def report_absences(self) -> None:
        """Dispatch `Interrupted` or `Resumed` for each player who has gone away or come back."""
        peers, former = self.peers, self.interrupted
        waking = self.me in former and peers.is_excused(self.network.now)
        unheard = peers.isolated and not self.world_state.manager.hosting
        cut_off = unheard or self.applier.outdated or waking
        away = peers.away | {self.me.id} if cut_off else peers.away
        if away or former or self.severed:
            away |= {each.id for each in self.severed}
            # One whom the host has dropped is no longer away, but is about to be `Left`.
            away |= {each.id for each in former - {self.me} if each.id not in peers.members}
            self.interrupted = {player for player in self.node.players if player.id in away}
            for player in self.node.players:
                if (player in former) != (player.id in away):
                    kind = events.Resumed if player in former else events.Interrupted
                    self.dispatcher.dispatch(kind(player))

    def drop(self, member: Member, cause: Cause, detail: str = "") -> None:
        """Remove a member, after applying the state that it has sent directly."""
        if direct := self.direct_sessions.get(member.id):
            direct.suspend()
            del self.direct_sessions[member.id]
        self.nominations.pop(member, None)
        self.severed.discard(member)
        self.peers.drop(member, cause, detail)

    def refuse(self, member: Member, detail: str) -> None:
        """Log and count something invalid that a member sent, and dispatch a `Violation`."""
        self.client_manager.report_violation(member.player, detail)

    @contextmanager
    def blaming(self, member: Member) -> Iterator[None]:
        """Return a block in which `Malformed` counts as the member's fault, and ends its link."""
        try:
            yield
        except Malformed as error:
            if member.link.ending is None or member.link.ending.reason is not Cause.PROTOCOL:
                self.refuse(member, str(error))
            member.link.close(self.network.now, Cause.PROTOCOL, f"the protocol was broken: {error}")
            if direct := self.direct_sessions.pop(member.id, None):
                direct.abandon()

    # The game's messages

    def distribute(
        self, message: Message, to: Player | Iterable[Player] | None, carry: Carry
    ) -> None:
        """Send one of the game's messages to the players in `to`, or to all the others."""
        for player in self._recipients(to):
            member = self.peers.members.get(player.id)
            if player is self.client_manager.player:
                self.dispatcher.dispatch(copy_of(message, player))
            elif member and (note := queued_note_for(message, member.agreement)):
                self.messages.send(member, note, carry)

    def _recipients(self, to: Player | Iterable[Player] | None) -> list[Player]:
        if to is None:
            return [each for each in self.node.players if each is not self.client_manager.player]
        players = [to] if isinstance(to, Player) else list(dict.fromkeys(to))
        for player in players:
            if not isinstance(player, Player) or self.player_list.player(player.id) is not player:
                advice = "take players from its own events, or from its players"
                raise ValueError(f"{player!r} is not a player of this peer; {advice}")
        return players
