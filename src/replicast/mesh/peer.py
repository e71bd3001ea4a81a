"""The public `Peer`, which is a player, and at times the host, in a game that has no server."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Final

from replicast.link import Channel, CloseReason
from replicast.link.channels import DEFAULT_LIMIT
from replicast.mesh.api import PeerApi
from replicast.mesh.links import multiplexing, protocol
from replicast.mesh.roles.following import FollowerRole
from replicast.mesh.roles.transitions import RoleMachine
from replicast.mesh.state.announcement import Announcement
from replicast.mesh.state.mesh import MeshExtension, MeshState, PeerHooks
from replicast.mesh.state.saving import MeshSaving
from replicast.nodes.server.admission import PEER_TICKET
from replicast.nodes.server.limits import HostLimits
from replicast.nodes.shared.hello import ClientHello, check_hello, pack_schema
from replicast.nodes.shared.lan_discovery import Beacon
from replicast.nodes.shared.manager import ObjectManager
from replicast.objects.player import Account, Player
from replicast.objects.schema import Schema
from replicast.rendezvous.network import parse_target
from replicast.rendezvous.wire import MemberRole
from replicast.storage.upgrades import Upgrades
from replicast.system import Conditions, NetworkBackend, format_address, parse_address
from replicast.system.invites import ANY_KEY, AnyKey
from replicast.system.stores import StoreLocation
from replicast.system.validation import setting

DEFAULT_ADDRESS: Final = "127.0.0.1:7777"


class Peer(PeerApi):
    """Listens on `address`, and starts a game as its host, or joins one through any peer of it.

    - Without an `address`, one that starts a game listens on 127.0.0.1:7777, and one that joins
      takes a free port from which it can reach the game.
    - `join` is a peer's `invite`, or its address alone.
    - `name` and `token` are shown to the host's `JoinRequested` handlers. A token needs an invite
      or a `join_key`, unless that peer is on loopback.
    - `join_key` is that peer's `public_key`, which an invite has in it. With it, nothing is told to
      anyone but that peer and those that it vouches for. `ANY_KEY` sends the token to any peer.
    - `tick_rate`, `max_players`, `max_weight`, `timeout` and `grace` are set by the peer that
      starts a game. After `timeout` seconds of silence a peer is away, and a host is replaced. It
      then has `grace` seconds to come back as the same player.
    - `message_rate`, `max_owned`, `load_timeout` and `max_rewind` are a `Server`'s,
      and apply while this peer is the host.
    - `store`, `autosave` and `upgrade` are a `Server`'s. A peer saves while it is the host.
    - `account` is that of the peer that starts a game, whom no `JoinRequested` is asked about.
    - `rendezvous` is the address of a `replicast rendezvous`. The game then has a `code`, which
      takes the place of the address in `join` and in an invite.
    - `lan` is a name under which the game is shown to each `LanBrowser` while this peer hosts.
    - `inspect` opens the inspector, on a free port or at an address.
    - `conditions` adds lag and loss to its socket, and `network` replaces the real one.

    While `is_host` is True, a peer can do whatever a server can.
    """

    def __init__(
        self,
        schema: Schema,
        address: str | None = None,
        join: str | None = None,
        name: str = "",
        *,
        token: str = "",
        join_key: str | AnyKey | None = None,
        tick_rate: float = 30,
        max_players: int = 16,
        timeout: float = 5.0,
        grace: float = 30.0,
        message_rate: float = 2000,
        max_owned: int = 10_000,
        max_weight: int = 1 << 18,
        load_timeout: float = 600.0,
        max_rewind: float = 0.5,
        store: StoreLocation | None = None,
        autosave: float = 1.0,
        upgrade: Upgrades | None = None,
        account: Account | None = None,
        rendezvous: str | None = None,
        lan: str | None = None,
        inspect: bool | str = False,
        conditions: Conditions | None = None,
        network: NetworkBackend | None = None,
    ) -> None:
        super().__init__(schema, network, conditions)
        settings = protocol.MeshSettings(
            float(setting("tick_rate", tick_rate, 1e-3, 1000)),
            float(setting("timeout", timeout, 0.5)),
            int(setting("max_players", max_players, 1, protocol.MAX_PEERS)),
            int(min(setting("max_weight", max_weight, 0), protocol.MAX_COUNT)),
            float(setting("grace", grace, 0, 1e9)),
        )
        limits = HostLimits(
            **settings._asdict(),
            max_per_address=protocol.MAX_PEERS,
            max_owned=max_owned,
            message_rate=message_rate,
            load_timeout=load_timeout,
            max_rewind=max_rewind,
            backlog=DEFAULT_LIMIT,
            audit=None,
        ).checked()
        lead = code = pin = None
        if join is not None:
            lead, code, pin = parse_target(join, rendezvous, token, "join_key", join_key)
        elif isinstance(join_key, str):
            raise ValueError("join_key needs join= to be one peer's address, or a room code")
        hello = ClientHello(name, token, False, True, PEER_TICKET, pack_schema(schema))
        check_hello(hello)
        if rendezvous is not None:
            self._use_room(
                rendezvous, MemberRole.PEER if join is None else MemberRole.JOINER, code, timeout
            )
        where = parse_address(DEFAULT_ADDRESS if address is None else address)
        self._beacon = None if lan is None else Beacon(self._network, schema, lan, where, mesh=True)
        socket = (
            self._network.open(lead) if lead and address is None else self._network.listen(where)
        )
        hooks = PeerHooks(
            self._start_ticking,
            self._use_manager,
            self._run_game,
            lambda: self._input,
            self._locate,
        )
        self._mesh = mesh = MeshState(self, hooks, schema, self._network, socket, settings, limits)
        self._name = name
        self._manager = self._client_manager = mesh.client_manager
        self._applier, self._rules = mesh.applier, mesh.host.rules
        self._address = format_address(socket.address)
        if self._room is not None:
            self._room.seek(pin)
        pinned = pin is not None or (bool(token) and join_key is not ANY_KEY)
        with self._opening_store(mesh.host, store, autosave, upgrade, socket.close):
            saving = self._saving = MeshSaving(mesh, self._saved_game, account, lead is not None)
            self._roles = RoleMachine(mesh, hello, self._room, self._disconnect, saving)
            self._roles.start() if lead is None else self._roles.join(lead, pin, pinned)
        self._begin(inspect)

    # The mesh

    @property
    def address(self) -> str:
        """The "host:port" of this peer's own socket."""
        return self._address

    @property
    def public_key(self) -> str:
        """The key that another peer gives as `join_key` to join through this one.

        Each `Peer` makes a new key when it is created.
        """
        return self._mesh.peers.endpoint.public_key.hex()

    @property
    def invite(self) -> str:
        """The string that another peer gives as `join` to join through this one.

        It is this peer's address or the room code, then "#", then `public_key`. It is valid while
        this peer is in the game. With a `rendezvous`, it is empty whenever there is no `code`.
        """
        peers = self._mesh.peers
        return self._invite_to(peers.router.address, peers.endpoint.public_key)

    @property
    def players(self) -> Sequence[Player]:
        """The players who have joined the game, including this peer's own."""
        if self._manager.hosting:
            return self._mesh.host.roster.players
        return super().players

    @property
    def host(self) -> Player:
        """The host's player. After a host is lost, it stays the same until `HostChanged`."""
        if self._mesh.peers.host_player is None:
            raise RuntimeError("the peer knows of no host yet; update it until it is ready")
        return self._mesh.peers.host_player

    @property
    def has_host(self) -> bool:
        """Whether the game has a host, as far as this peer knows.

        It is False until the peer has joined, while it hears nobody, and while a host is elected.
        """
        role, cut_off = self._roles.role, self.closed or self._mesh.peers.isolated
        return self.is_host or (isinstance(role, FollowerRole) and role.has_host and not cut_off)

    @property
    def is_host(self) -> bool:
        """Whether this peer is the host at present, and so can do what a server can."""
        return self._manager.hosting and not self._closed

    @property
    def joinable(self) -> bool:
        """Whether new peers are let in. The host sets it, and the next host keeps it."""
        return self._mesh.joinable

    @joinable.setter
    def joinable(self, joinable: bool) -> None:
        self._manager.require_host("open or close the game")
        self._mesh.joinable = bool(joinable)
        self._mesh.peers.broadcast(protocol.JoinableChanged(bool(joinable)))

    def hand_over(self, player: Player) -> None:
        """Make another player the host, with nothing lost. `HostChanged` follows.

        If this peer closes before then, the peer that joined first may take over instead.
        """
        self._require_open()
        hosted_player, role = self._host.hosted_player_of(player), self._host_role
        if hosted_player.gone or not hosted_player.joined:
            raise ValueError(f"{player!r} is not in the game, and cannot be its host")
        if player is not self.player:
            if player.id not in self._mesh.peers.members:
                raise ValueError(f"{player!r} has no peer until its account logs in again")
            role.successor = self._mesh.peers.members[player.id]

    def is_away(self, player: Player) -> bool:
        """Return whether a player is in a grace period: after `Interrupted`, before `Resumed`."""
        return player in self._mesh.interrupted

    def is_relayed(self, player: Player) -> bool:
        """Return whether traffic to `player` goes through a third peer or the rendezvous."""
        peers = self._mesh.peers
        if (member := peers.members.get(player.id)) is None:
            return False
        path = self.paths.get(peers.address_text(member))
        return peers.router.is_relayed(player.id) or bool(path and path.kind == "relayed")

    # For a `MeshExtension`

    def _attach(self, extension: MeshExtension) -> Announcement:
        self._require_open()
        if self._mesh.extension is not None:
            raise RuntimeError("this Peer already has a Match; close that one first")
        self._mesh.extension = extension
        return self._mesh.announcement

    def _detach(self) -> None:
        self._mesh.extension = None

    def _transmit(self, player: Player, data: bytes, reliable: bool) -> bool:
        """Send an extension's bytes to a player. Return False if there is no link to them."""
        member = self._mesh.peers.members.get(player.id)
        if member is None or not member.reachable:
            return False
        member.mux.post(
            multiplexing.EXTENSION, data, Channel.ORDERED if reliable else Channel.SEQUENCED
        )
        return True

    # Running

    def _start_ticking(self, tick_rate: float) -> None:
        self._dt = 1 / tick_rate
        self._due = self._network.now + self._dt

    def _use_manager(self, manager: ObjectManager) -> None:
        if not manager.hosting:
            self._saving.stop_hosting()
        self._manager = manager

    def _run_game(self, due: int) -> None:
        self._dispatch_ticks(due)
        self._mesh.dispatcher.drain()
        self._observers.lap("game")

    def _update(self, now: float) -> None:
        self._roles.receive(now)
        while self._early and self.ready:
            self.send(self._early.pop(0))
        self._manager.dispatcher.drain()
        self._observers.lap("receive")
        self._roles.send(now, self._ticks_due(now))
        self._advertise(now)

    def _advertise(self, now: float) -> None:
        """Accept joiners by room code on any peer, and show the game on the LAN on the host."""
        mesh, beacon, key = self._mesh, self._beacon, self._mesh.peers.endpoint.public_key
        if self._room is not None and self.ready:
            self._room.receive_newcomers(key)
        if beacon is not None and self.is_host and mesh.joinable:
            bound, most = mesh.peers.router.address, mesh.settings.max_players
            beacon.poll(now, bound, key, len(mesh.peers.members) + 1, most)
        elif beacon is not None:
            beacon.stop()

    def _room_changed(self, outcome: str | CloseReason) -> None:
        """Report the room's outcome. A failure during the join becomes `Disconnected` instead."""
        if self.ready or isinstance(outcome, str):
            super()._room_changed(outcome)

    def _shut_down(self, now: float) -> None:
        mesh = self._mesh
        self._warn_of_unsent()
        if self._beacon is not None:
            self._beacon.stop()
        try:
            if mesh.extension is not None:
                mesh.extension.close()
            mesh.messages.dispatch(self._roles.role.carry)
            self._roles.close(now)
        finally:
            mesh.peers.finish(now, "the player left")

    def _drain(self, now: float) -> bool:
        return self._mesh.peers.drain(now)

    def _close_socket(self, now: float) -> None:
        self._mesh.peers.endpoint.close(now)

    def __repr__(self) -> str:
        return f"<Peer {self._name!r} at {self.address}>"
