"""The server: the authority over its worlds, to which clients connect."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Final

from replicast.link import Cause, Deferral, Endpoint, Refusal
from replicast.nodes.client.client import Client
from replicast.nodes.server.admission import ServerAdmission
from replicast.nodes.server.api import HostApi
from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.nodes.server.limits import HostLimits
from replicast.nodes.server.local_client import LocalClient
from replicast.nodes.server.manager import HostManager
from replicast.nodes.server.roster import Roster
from replicast.nodes.server.tick_loop import TickLoop
from replicast.nodes.shared.lan_discovery import Beacon
from replicast.objects.player import Player
from replicast.objects.replica import Replica
from replicast.objects.schema import Schema
from replicast.objects.world import World
from replicast.rendezvous.wire import MemberRole
from replicast.system import (
    Conditions,
    NetworkBackend,
    format_address,
    load_or_create_key,
    parse_address,
)

MAIN_WORLD: Final = "main"
GOODBYE: Final = "the server was closed"


class Server(HostApi):
    """Listens on `address`: by default on loopback, and on "0.0.0.0:7777" for other machines.

    - `key_file` keeps its private key between runs, so that its `invite` stays good.
    - `max_per_address` is how many players may come from one IP address, or one IPv6 /64. By
      default it is half of `max_players`, and at least 32. Loopback has no such limit.
    - `timeout` is the seconds of silence that end a connection, and `grace` how long the player
      then has to come back. `load_timeout` is how long one may stay loading or held.
    - `message_rate` is how many messages, calls and spawns a second it takes from one player,
      `max_owned` how many objects one may own and still spawn more, `max_weight` how heavy all that
      one has written may be, and `backlog` how many reliable bytes may wait for one.
    - `max_rewind` is the most seconds that `rewind` goes back, whatever a client claims.
    - `audit` is the seconds between comparisons of checksums with each client.
    - `inspect` serves the inspector, on any free port or at that address, and logs its URL.
    - `rendezvous` is the address of a `replicast rendezvous`, which gives it a `code` to join by.
    - `lan` is a name under which it shows itself to each `LanBrowser` on the local network.
    - `conditions` lays lag and loss over its socket, and `network` replaces the real one.
    """

    _manager: HostManager

    def __init__(
        self,
        schema: Schema,
        address: str = "127.0.0.1:7777",
        *,
        tick_rate: float = 30,
        max_players: int = 256,
        max_per_address: int | None = None,
        key_file: str | os.PathLike[str] | None = None,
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
        if rendezvous is not None:
            self._use_room(rendezvous, MemberRole.SERVER, None, timeout)
        network, where = self._network, parse_address(address)
        self._beacon = None if lan is None else Beacon(network, schema, lan, where, mesh=False)
        self._manager = host = HostManager(self, schema, network)
        host.roster = self._roster = Roster(host, limits, "the server")
        host.tick_loop = self._tick_loop = TickLoop(host, tick_rate)
        host.add_world_state(MAIN_WORLD, tick_rate)
        self._rules = host.rules
        self._admission = ServerAdmission(host, self._locate)
        key = None if key_file is None else load_or_create_key(key_file, network)
        self._endpoint = Endpoint(
            network, network.listen(where), self._stats, key=key, timeout=timeout
        )
        self._endpoint.listen(self._admission.admit)
        self._address = format_address(self._endpoint.socket.address)
        self._knocking: dict[LocalClient, Deferral | None] = {}
        self._locals: list[HostedPlayer] = []
        self._dt = 1 / tick_rate
        self._due = network.now + self._dt
        self._begin(inspect)

    @property
    def _host(self) -> HostManager:
        return self._manager

    @property
    def tick(self) -> int:
        return self._tick_loop.tick

    @property
    def ready(self) -> bool:
        return not self.closed

    @property
    def address(self) -> str:
        return self._address

    @property
    def public_key(self) -> str:
        """What a client gives as `server_key`, to talk to this server and no other."""
        return self._endpoint.public_key.hex()

    @property
    def invite(self) -> str:
        """One string for a client to join by: the address or room code, "#", and `public_key`.

        With a `rendezvous` it is empty while there is no `code`.
        """
        return self._invite_to(self._endpoint.socket.address, self._endpoint.public_key)

    @property
    def players(self) -> Sequence[Player]:
        return self._roster.players

    def local_client(self, name: str = "", *, token: str = "", loading: bool = False) -> Client:
        """A player in this process: a client with no socket, to be updated like any other."""
        self._require_open()
        client = LocalClient(self._manager.schema, name, token, loading, self._network)
        self._knocking[client] = None
        return client

    # Worlds

    @property
    def worlds(self) -> Mapping[str, World]:
        return {world_state.name: world_state.world for world_state in self._manager.world_states}

    def add_world(self, name: str) -> World:
        """Another world on the same port. Players start in `world`, and move with `move_to`."""
        if not isinstance(name, str) or name in self.worlds:
            raise ValueError(f"a world needs a name of its own, not {name!r}")
        world_state = self._manager.add_world_state(name, self._roster.limits.tick_rate)
        self._manager.rules.cover(world_state)
        self._has_worlds = True
        return world_state.world

    def remove_world(self, world: World) -> None:
        """Despawn all that is in a world which its players have left, and free its name."""
        host = self._manager
        world_state = host.world_state_of(world)
        if world is self.world or host.hosted_players_in(world_state):
            raise ValueError(f"{world!r} is the first world, or still has players")
        self.despawn_many(world.all(Replica))
        host.world_states.remove(world_state)
        self._tick_loop.forget_world(world_state)
        self._roster.forget_world(world_state)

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
        for hosted_player in () if due else self._roster.hosted_players.values():
            hosted_player.link.send(now)

    def _receive(self, now: float) -> None:
        with_news = [link.owner for link in self._endpoint.receive(now)]
        for client in list(self._knocking):
            self._admit_local(client, now)
        if self._locals or self._roster.away:
            self._locals = [
                hosted_player
                for hosted_player in dict.fromkeys(self._locals)
                if not hosted_player.gone
            ]
            with_news += [*self._locals, *self._roster.away]
        self._tick_loop.receive(now, with_news)
        if self._beacon is not None:
            most = self._roster.limits.max_players
            bound, key = self._endpoint.socket.address, self._endpoint.public_key
            self._beacon.poll(now, bound, key, len(self._roster.hosted_players), most)

    def _admit_local(self, client: LocalClient, now: float) -> None:
        deferral = self._knocking.pop(client)
        if client.closed:
            if deferral is not None:
                deferral.cancel()
            return
        verdict = self._admission.admit(client._knock) if deferral is None else deferral.poll()
        if verdict is None:
            self._knocking[client] = deferral
        elif isinstance(verdict, Deferral):
            self._knocking[client] = verdict
        elif end := client._answer(verdict, now):
            self._locals.append(end.owner)

    def _shut_down(self, now: float) -> None:
        if self._beacon is not None:
            self._beacon.stop()
        for client, deferral in self._knocking.items():
            if deferral is not None:
                deferral.cancel()
            client._answer(Refusal(Cause.CLOSED, GOODBYE), now)
        try:
            if self._roster.hosted_players:
                self._tick_loop.finish(now)
            for hosted_player in self._roster.hosted_players.values():
                hosted_player.link.finish(now, detail=GOODBYE)
        finally:
            self._endpoint.finish(now, GOODBYE)

    def _drain(self, now: float) -> bool:
        return self._endpoint.drain(now)

    def _hang_up(self, now: float) -> None:
        self._endpoint.close(now)

    def _see_off(self) -> None:
        self._roster.disband(GOODBYE)

    def __repr__(self) -> str:
        return f"<Server at {self._address}>"
