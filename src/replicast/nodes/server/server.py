"""The server, which has authority over its worlds and to which clients connect."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Final

from replicast.link import Cause, Deferral, Endpoint, Refusal
from replicast.nodes.client.client import Client
from replicast.nodes.server.admission import ServerAdmission
from replicast.nodes.server.builder import build_host
from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.nodes.server.limits import HostLimits
from replicast.nodes.server.local_client import LocalClient
from replicast.nodes.server.manager import HostManager
from replicast.nodes.server.roster import Roster
from replicast.nodes.server.saves.api import SavingHost
from replicast.nodes.server.tick_loop import TickLoop
from replicast.nodes.shared.lan_discovery import Beacon
from replicast.objects.player import Player
from replicast.objects.replica import Replica
from replicast.objects.schema import Schema
from replicast.objects.world import World
from replicast.rendezvous.wire import MemberRole
from replicast.storage.upgrades import Upgrades
from replicast.system import (
    Conditions,
    NetworkBackend,
    format_address,
    load_or_create_key,
    parse_address,
)
from replicast.system.stores import StoreLocation

MAIN_WORLD: Final = "main"
GOODBYE: Final = "the server was closed"


class Server(SavingHost):
    """Hosts a game, and has the authority over its objects. Clients connect to it.

    It listens on `address`. The default is reachable only from this machine; use "0.0.0.0:7777" to
    let other machines connect.

    - `tick_rate`: how many ticks it runs in a second.
    - `max_players`: how many players it admits.
    - `max_per_address`: how many players may come from one IP address, or one IPv6 /64. By default
      it is half of `max_players`, and at least 32. Loopback has no such limit.
    - `key_file`: a file that keeps its private key between runs, so that its `invite` stays valid.
    - `store`: a file that keeps the game between runs. The node starts with what it holds.
    - `autosave`: the most seconds of play that a crash loses, with a `store`.
    - `upgrade`: by "Class.field", a function for the saved values whose type has since changed.
    - `timeout`: the seconds of silence that end a connection.
    - `grace`: the seconds that a player then has to reconnect.
    - `load_timeout`: the seconds that a player may stay loading or held.
    - `message_rate`: how many messages, calls and spawns it takes from one player in a second.
    - `max_owned`: a player who owns this many objects cannot spawn more.
    - `max_weight`: the limit on the total weight (decoding cost) of the values that one player has
      written.
    - `backlog`: the most unacknowledged reliable bytes per player. Beyond it, the player is
      disconnected with `Cause.OVERFLOW`.
    - `max_rewind`: the most seconds that `rewind` goes back, whatever a client claims.
    - `audit`: the seconds between comparisons of checksums with each client.
    - `inspect`: serves the inspector, on any free port or at the given address, and logs its URL.
    - `rendezvous`: the address of a `replicast rendezvous`, which gives it a `code` to join by.
    - `lan`: a name under which each `LanBrowser` on the local network lists it.
    - `conditions`: simulated lag and loss to add to its socket.
    - `network`: a network to use in place of the real one, such as a simulated one.
    """

    _manager: HostManager
    _place = "the server"  # the name by which a refusal says what is full

    def __init__(
        self,
        schema: Schema,
        address: str = "127.0.0.1:7777",
        *,
        tick_rate: float = 30,
        max_players: int = 256,
        max_per_address: int | None = None,
        key_file: str | os.PathLike[str] | None = None,
        store: StoreLocation | None = None,
        autosave: float = 1.0,
        upgrade: Upgrades | None = None,
        timeout: float = 10.0,
        grace: float = 30.0,
        load_timeout: float = 600.0,
        message_rate: float = 2000,
        max_owned: int = 10_000,
        max_weight: int = 1 << 18,
        backlog: int = 64 << 20,
        max_rewind: float = 0.5,
        audit: float | None = None,
        inspect: bool | str = False,
        rendezvous: str | None = None,
        lan: str | None = None,
        conditions: Conditions | None = None,
        network: NetworkBackend | None = None,
    ) -> None:
        super().__init__(schema, network, conditions)
        limits = HostLimits(
            tick_rate=tick_rate,
            max_players=max_players,
            max_per_address=max_per_address,
            max_owned=max_owned,
            max_weight=max_weight,
            message_rate=message_rate,
            backlog=backlog,
            timeout=timeout,
            load_timeout=load_timeout,
            max_rewind=max_rewind,
            grace=grace,
            audit=audit,
        ).checked()
        self._dt = 1 / tick_rate
        self._manager = host = self._create_manager(schema, tick_rate)
        self._roster, self._tick_loop = build_host(host, limits, self._place, TickLoop)
        self._rules = host.rules
        with self._opening_store(host, store, autosave, upgrade):
            self._open(address, key_file, rendezvous, lan, inspect)

    def _create_manager(self, schema: Schema, tick_rate: float) -> HostManager:
        """Return the object manager, with the first world. A zone overrides this."""
        host = HostManager(self, schema, self._network)
        host.add_world_state(MAIN_WORLD, tick_rate)
        return host

    def _open(
        self,
        address: str,
        key_file: str | os.PathLike[str] | None,
        rendezvous: str | None,
        lan: str | None,
        inspect: bool | str,
    ) -> None:
        """Open the socket and start to admit clients. A zone has no socket, and overrides this."""
        schema, timeout = self._manager.schema, self._roster.limits.timeout
        if rendezvous is not None:
            self._use_room(rendezvous, MemberRole.SERVER, None, timeout)
        network, where = self._network, parse_address(address)
        self._beacon = None if lan is None else Beacon(network, schema, lan, where, mesh=False)
        game = self._saved_game
        self._admission = admission = ServerAdmission(
            self._manager, self._roster, self._locate, game.first_block if game else None
        )
        key = None if key_file is None else load_or_create_key(key_file, network)
        if game is not None:
            key, self._tick_loop.tick = key or game.key(), game.tick
            game.load(self._roster, lambda: admission.last_block)
            self._has_worlds = len(self._manager.world_states) > 1
        self._endpoint = Endpoint(
            network, network.listen(where), self._stats, key=key, timeout=timeout
        )
        self._endpoint.listen(self._admission.admit)
        self._address = format_address(self._endpoint.socket.address)
        self._pending_locals: dict[LocalClient, Deferral | None] = {}
        self._locals: list[HostedPlayer] = []
        self._due = network.now + self._dt
        self._begin(inspect)

    @property
    def _host(self) -> HostManager:
        return self._manager

    @property
    def _host_loop(self) -> TickLoop:
        return self._tick_loop

    @property
    def _host_roster(self) -> Roster:
        return self._roster

    @property
    def tick(self) -> int:
        """The number of the latest tick that the server has run."""
        return self._tick_loop.tick

    @property
    def ready(self) -> bool:
        """True until the server is closed, because a server has nothing to download."""
        return not self.closed

    @property
    def address(self) -> str:
        """The "host:port" that the server's socket is bound to."""
        return self._address

    @property
    def public_key(self) -> str:
        """The server's key in hex.

        A client that gives it as `server_key` talks to no other server.
        """
        return self._endpoint.public_key.hex()

    @property
    def invite(self) -> str:
        """A string that a client can join by: the address or room code, "#", and `public_key`.

        With a `rendezvous`, it is empty while there is no `code`.
        """
        return self._invite_to(self._endpoint.socket.address, self._endpoint.public_key)

    @property
    def players(self) -> Sequence[Player]:
        """The players who have joined, in the order in which they did."""
        return self._roster.players

    def local_client(self, name: str = "", *, token: str = "", loading: bool = False) -> Client:
        """Return a client for a player in this process.

        It has no socket, and is updated as usual.
        """
        self._require_open()
        client = LocalClient(self._manager.schema, name, token, loading, self._network)
        self._pending_locals[client] = None
        return client

    # Worlds

    @property
    def worlds(self) -> Mapping[str, World]:
        """The server's worlds by name. The first is called "main"."""
        return {world_state.name: world_state.world for world_state in self._manager.world_states}

    def add_world(self, name: str) -> World:
        """Add another world on the same port, and return it.

        Players start in `world`, and `Player.move_to` moves them. If the store has restored a
        world with this name, the first call returns that.
        """
        game = self._saved_game
        if game and game.objects and (restored := game.objects.claim_world(name)):
            return restored.world
        if not isinstance(name, str) or name in self.worlds:
            raise ValueError(f"a world needs a name of its own, not {name!r}")
        world_state = self._manager.add_world_state(name, self._roster.limits.tick_rate)
        self._manager.rules.cover(world_state)
        if game is not None:
            game.autosave.worlds.add(world_state)
        self._has_worlds = True
        return world_state.world

    def remove_world(self, world: World) -> None:
        """Despawn everything in a world and free its name.

        Raises ValueError if it is the first world or still has players.
        """
        host = self._manager
        world_state = host.world_state_of(world)
        if world is self.world or host.hosted_players_in(world_state):
            raise ValueError(f"{world!r} is the first world, or still has players")
        self.despawn_many(world.all(Replica))
        host.remove_world_state(world_state)
        self._tick_loop.forget_world(world_state)
        self._roster.forget_world(world_state)
        if self._saved_game is not None:
            self._saved_game.autosave.worlds.remove(world_state)

    # Running

    def step(self) -> None:
        """Receive, run exactly one tick and send, whatever the clock says."""
        self._work(self._step)

    def _step(self, now: float) -> None:
        self._receive(now)
        self._due = now + self._dt
        self._run_tick(now)

    def _run_tick(self, now: float) -> None:
        with self._endpoint.port.batching():
            self._tick_loop.run(now)

    def _update(self, now: float) -> None:
        self._receive(now)
        due = self._ticks_due(now)
        receiving = self._network.now - now if due > 1 else 0.0  # seconds of it, in this update
        for overdue in range(due):
            if overdue and receiving <= self._dt / 2:  # a tick took a while, and more has arrived
                self._receive(began := self._network.now)
                receiving += self._network.now - began
            if not self._closing:
                self._run_tick(self._network.now)
        for hosted in () if due else self._roster.hosted_players.values():
            hosted.link.send(now)

    def _receive(self, now: float) -> None:
        with_news = [link.owner for link in self._endpoint.receive(now)]
        for client in list(self._pending_locals):
            self._admit_local(client, now)
        if self._locals or self._roster.away:
            self._locals = [hosted for hosted in dict.fromkeys(self._locals) if not hosted.gone]
            with_news += [*self._locals, *self._roster.away]
        self._tick_loop.receive(now, with_news)
        if self._beacon is not None:
            most = self._roster.limits.max_players
            bound, key = self._endpoint.socket.address, self._endpoint.public_key
            self._beacon.poll(now, bound, key, len(self._roster.hosted_players), most)

    def _admit_local(self, client: LocalClient, now: float) -> None:
        deferral = self._pending_locals.pop(client)
        if client.closed:
            if deferral is not None:
                deferral.cancel()
            return
        verdict = (
            self._admission.admit(client._local_hello) if deferral is None else deferral.poll()
        )
        if verdict is None:
            self._pending_locals[client] = deferral
        elif isinstance(verdict, Deferral):
            self._pending_locals[client] = verdict
        elif end := client._answer(verdict, now):
            self._locals.append(end.owner)

    def _shut_down(self, now: float) -> None:
        if self._beacon is not None:
            self._beacon.stop()
        for client, deferral in self._pending_locals.items():
            if deferral is not None:
                deferral.cancel()
            client._answer(Refusal(Cause.CLOSED, GOODBYE), now)
        try:
            if self._roster.hosted_players:
                self._tick_loop.finish(now)
            for hosted in self._roster.hosted_players.values():
                hosted.link.finish(now, detail=GOODBYE)
        finally:
            self._endpoint.finish(now, GOODBYE)

    def _drain(self, now: float) -> bool:
        return self._endpoint.drain(now)

    def _close_socket(self, now: float) -> None:
        self._endpoint.close(now)

    def _dispatch_departures(self) -> None:
        self._roster.disband(GOODBYE)

    def __repr__(self) -> str:
        return f"<Server at {self._address}>"
