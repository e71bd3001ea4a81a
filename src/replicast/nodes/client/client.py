"""The client: a player's copy of a server's world."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Final, TypeVar

from replicast.kernel.bits import Malformed
from replicast.link import Cause, Channels, CloseReason, Link
from replicast.nodes.client.api import ClientApi
from replicast.nodes.client.applier import FrameApplier
from replicast.nodes.client.gateway_connection import GatewayConnection
from replicast.nodes.client.host_session import HostSession, publish
from replicast.nodes.client.manager import ClientManager
from replicast.nodes.client.reconnect import Reconnector
from replicast.nodes.shared.hello import (
    ClientHello,
    Leg,
    ServerWelcome,
    check_hello,
    pack_schema,
    unpack_hello,
    unpack_schema,
)
from replicast.nodes.shared.message_codec import queued_note_for
from replicast.nodes.shared.ownership import GRANTED
from replicast.nodes.shared.session import Session
from replicast.objects import events
from replicast.objects.message import Message
from replicast.objects.player import Player
from replicast.objects.replica import Replica
from replicast.objects.requests import DEFER_TIMEOUT
from replicast.objects.schema import Schema
from replicast.objects.schema_comparison import SchemaMismatch, SharedSchema
from replicast.rendezvous.network import parse_target
from replicast.rendezvous.wire import MemberRole
from replicast.replication import notes
from replicast.replication.receiver import MOST_PLAYERS
from replicast.replication.sender import Sender
from replicast.schema.calls import Reply
from replicast.schema.errors import AuthorityError
from replicast.system import Conditions, NetworkBackend
from replicast.system.invites import AnyKey
from replicast.system.validation import setting

JOIN_TIMEOUT: Final = DEFER_TIMEOUT + 10.0
_R = TypeVar("_R", bound=Replica)


class Client(ClientApi):
    """A node that connects to a server and holds one player's copy of its world.

    It connects as it is updated, and then fires either `Ready` or `Disconnected`.

    - `address` is the server's `invite`, or its address alone.
    - `name` and `token` are passed to the server's `JoinRequested` handlers. A token needs an
      invite or a `server_key`, unless the server is on loopback.
    - `server_key` is the server's `public_key`, which an invite contains. With it, the client
      reveals nothing to any other server. `ANY_KEY` sends the token to whichever server answers.
    - `zone` is the zone to ask a cluster's gateway for, in place of the one where players start.
    - With `loading`, each world's download waits until the game calls `loaded()`.
    - With `replicate=False`, the client exchanges messages and is sent no objects.
    - `timeout` is how many seconds the client tries to connect, and how many seconds of silence it
      accepts once connected.
    - `inspect` serves the inspector, on any free port or at the given address, and logs its URL.
    - `rendezvous` is the address of a `replicast rendezvous`. With it, `address` has a room's code.
    - `conditions` adds simulated lag and loss to the socket, and `network` replaces the real
      network.
    """

    _manager: ClientManager

    def __init__(
        self,
        schema: Schema,
        address: str = "127.0.0.1:7777",
        *,
        name: str = "",
        token: str = "",
        server_key: str | AnyKey | None = None,
        zone: str = "",
        loading: bool = False,
        replicate: bool = True,
        timeout: float = 10.0,
        inspect: bool | str = False,
        rendezvous: str | None = None,
        conditions: Conditions | None = None,
        network: NetworkBackend | None = None,
    ) -> None:
        super().__init__(schema, network, conditions)
        self._prepare(
            schema, ClientHello(name, token, loading, replicate, b"", pack_schema(schema), zone)
        )
        check_hello(self._hello)
        setting("timeout", timeout, 0.5)
        server, code, pin = parse_target(address, rendezvous, token, "server_key", server_key)
        if rendezvous is not None:
            self._use_room(rendezvous, MemberRole.CLIENT, code, timeout)
        channels = self._session.channels
        self._reconnector = Reconnector(
            self._network, self._stats, server, self._hello, channels, pin, timeout
        )
        self._begin(inspect)

    def _prepare(self, schema: Schema, hello: ClientHello) -> None:
        self._manager = self._client_manager = ClientManager(self, schema, self._network)
        self._applier = FrameApplier(self._manager)
        self._host_session = HostSession(self._manager, self._applier, Channels())
        self._hello = hello
        self._welcome: ServerWelcome | None = None
        self._gateway_connection: GatewayConnection | None = None  # if it has reached a gateway
        self._leg: Leg | None = None
        self._frames = 0  # the client's own tick count, which orders what it sends

    @property
    def _session(self) -> Session:
        return self._host_session.session

    @property
    def progress(self) -> float:
        """How much of the world's first download has arrived, from 0 to 1."""
        return 1.0 if self._applier.downloaded else self._session.progress

    @property
    def address(self) -> str:
        """The local address of the client's socket, or "" until the socket is open."""
        return self._reconnector.address

    @property
    def zone(self) -> str | None:
        """The name of the zone that the player is in; None if the server is not in a cluster."""
        return self._leg and self._leg.zone

    def spawn(self, obj: _R, owner: Player | None = None) -> _R:
        """Spawn an object that this client's player owns, and return it.

        The object appears here at once. If the server refuses it, it is despawned again.
        """
        if not self._hello.replicate:
            raise RuntimeError("a client with replicate=False has no objects")
        return super().spawn(obj, owner)

    def send(self, message: Message, to: Player | Iterable[Player] | None = None) -> None:
        """Send a message to the server.

        A message sent before the client has connected waits. One sent after a disconnect is
        dropped.
        """
        if self._manager.predicting:
            return  # the server runs the same step, and sends it
        if self._reason is None:
            self._require_open()
        self._check_sendable(message)
        if to is not None:
            raise AuthorityError("a client sends only to the server, which can pass a message on")
        if self._reason is not None:
            return
        if self._welcome is None:
            self._hold(message)
        elif queued_note := queued_note_for(message, self._manager.agreement):
            self._manager.sender.queued_notes.append(queued_note)

    def loaded(self) -> None:
        """Tell the server that the level is loaded, so that it sends the world. See `loading`."""
        self._applier.has_loaded = True

    def join(self, zone: str) -> Reply[bool]:
        """Ask to move to another zone. If the move is refused, the reply fails with the reason."""
        if not isinstance(zone, str):
            raise TypeError(f"join takes a zone's name, not {zone!r}")
        self._require_open()
        if self._welcome is None:
            raise RuntimeError("the client is not connected yet; choose its first zone with zone=")
        reply: Reply[bool] = Reply()
        sender, label = self._manager.sender, f"the request to join {zone!r:.80}"
        if question := self._manager.calls.ask(sender, label, GRANTED, JOIN_TIMEOUT, reply._settle):
            sender.post(notes.Join(zone, question))
        return reply

    # Running

    def _update(self, now: float) -> None:
        self._receive(now)
        if self._observers:
            self._observers.lap("receive")
        due, dispatcher = self._ticks_due(now), self._manager.dispatcher
        if due:
            self._dispatch_ticks(due)
        if dispatcher.queue:
            dispatcher.drain()
        if self._observers:
            self._observers.lap("game")
        link = self._host_session.session.link
        if link is not None and self._reason is None:
            self._send(link, now, due > 0)
        if self._gateway_connection is not None:
            self._gateway_connection.send(now)

    def _receive(self, now: float) -> None:
        try:
            if self._gateway_connection is None:
                self._poll(now)
            else:
                self._poll_gateway(self._gateway_connection, now)
            if (link := self._host_session.session.link) is not None:
                self._apply_received(link, now)
        except (Malformed, SchemaMismatch) as error:
            detail = f"the protocol was broken: {error}"
            if (link := self._session.link) is not None:
                link.close(now, Cause.PROTOCOL, detail)
            self._disconnect(CloseReason(Cause.PROTOCOL, detail, remote=False))
        if self._gateway_connection is not None:
            if ending := self._gateway_connection.ending:
                self._disconnect(ending)
        elif link is not None and link.ending is not None:
            self._interrupted(link.ending)

    def _apply_received(self, link: Link, now: float) -> None:
        manager, presentation = self._manager, self._applier.presentation
        if link.inbox:
            self._stats.rtt, self._stats.loss = link.rtt, link.loss
        self._host_session.receive()
        if presentation is not None and link.ending is None:
            presentation.update(now, self._stats, self._smoothing, self.prediction)
            manager.mirrors.push_drawn()
        elif presentation is not None:
            presentation.catch_up()  # nothing that arrived is lost with the connection

    def _send(self, link: Link, now: float, due: bool, everything: bool = False) -> None:
        """Send state at the tick rate, and reliable data at once."""
        world_state, sender = self._manager.world_state, self._manager.sender
        if self._applier.has_loaded:
            self._applier.has_loaded, self._applier.loaded = False, True
            sender.post(notes.Loaded(world_state.name))
        self._host_session.stamp()
        view = sender.view
        urgent = (
            sender.queued_notes or world_state.scene.touched or (view is not None and view.touched)
        )
        if not urgent and not (
            due and view is not None and (view.feeds or sender.backlog.congested)
        ):
            for field in world_state._inspected if due else ():
                field.inspect()
            world_state.release()
            link.send(now)
            return
        self._frames += 1
        sessions = (self._host_session.session,)
        publish(self._manager, sessions, now, self._frames, self._dt, everything=everything)

    # Connecting

    def _poll(self, now: float) -> None:
        reconnector = self._reconnector
        if (dial := reconnector.poll(now)) is None:
            return
        if dial.connection is not None and not dial.welcome:
            self._gateway_connection = reconnector.to_gateway()
            self._session.channels = Channels()
        elif dial.connection is not None:
            self._connected(dial.connection, dial.welcome, now)
            assert self._welcome is not None
            reconnector.limit_timeout(self._welcome)
        elif (ending := reconnector.ending) is not None:
            room = self._room if self._welcome is None else None
            self._disconnect(ending if room is None else room.explain(ending))

    def _connected(self, link: Link, payload: bytes, now: float) -> None:
        self._session.attach(link)
        if self._welcome is None:
            self._welcomed(unpack_hello(ServerWelcome, payload), now)
        else:
            self._manager.dispatcher.dispatch(events.Resumed(self.player))

    def _poll_gateway(self, gateway_connection: GatewayConnection, now: float) -> None:
        """Follow the player from zone to zone, and from gateway to gateway."""
        dispatch, was_silent = self._manager.dispatcher.dispatch, gateway_connection.silent
        for leg in gateway_connection.poll(now):
            former, self._leg = self._leg, leg
            if former is None:
                self._welcomed(leg.welcome, now)
            elif leg.session != former.session:
                self._restart_session(leg.welcome)
                dispatch(events.Restored(leg.zone, leg.epoch))
            self._session.collect()
            self._session.attach(gateway_connection.open(leg, self._session.channels))
        gateway_connection.receive(now)
        if gateway_connection.silent != was_silent:
            dispatch(
                (events.Interrupted if gateway_connection.silent else events.Resumed)(self.player)
            )

    def _restart_session(self, welcome: ServerWelcome) -> None:
        """Replace a session that the zone has lost, keeping the objects and the player."""
        manager, former, tick = self._manager, self._session, self.tick
        if (presentation := self._applier.presentation) is not None:
            presentation.catch_up()
            self._input = presentation.log.current
        manager.calls.abandon(manager.sender)
        manager.sender = Sender(manager.prioritizer)
        self._host_session = HostSession(manager, self._applier, Channels())
        self._session.tap = former.tap
        self._open_session(welcome)
        receiver = manager.playout.lookahead if manager.playout else self._applier.receiver
        receiver.tick = tick

    def _welcomed(self, welcome: ServerWelcome, now: float) -> None:
        if not 0 < welcome.player < MOST_PLAYERS:
            raise Malformed(f"{welcome.player} is not a player's id")
        manager, world_state = self._manager, self._manager.world_state
        manager.player_id, manager.player = welcome.player, Player(welcome.player, self._hello.name)
        world_state.name = welcome.world
        world_state.set_tick_rate(welcome.tick_rate)
        self._dt, self._due = 1 / welcome.tick_rate, now
        self._open_session(welcome)
        for message in self._early:
            self.send(message)
        self._early.clear()

    def _open_session(self, welcome: ServerWelcome) -> None:
        theirs = unpack_schema(welcome.schema or self._hello.schema)
        agreement = SharedSchema(self._manager.schema, theirs)
        self._welcome = welcome
        self._host_session.open(agreement, welcome.tick_rate, self._input)

    def _interrupted(self, ending: CloseReason) -> None:
        welcome = self._welcome
        if ending.reason is not Cause.TIMED_OUT or welcome is None or not welcome.grace:
            self._disconnect(ending)
        elif self._reconnector.redial(welcome):
            self._manager.dispatcher.dispatch(events.Interrupted(self.player))

    def _room_changed(self, outcome: str | CloseReason) -> None:
        """Do nothing, since the server manages the room. If that fails, the connection ends."""

    # Closing

    def _shut_down(self, now: float) -> None:
        self._warn_of_unsent()
        link = self._session.link
        if link is not None and link.ending is None and self._welcome is not None:
            try:
                self._send(link, now, due=True, everything=True)
                self._session.publish_last(self._frames + 1)
            finally:
                link.finish(now)

    def _drain(self, now: float) -> bool:
        link = self._session.link
        if self._gateway_connection is not None:
            return self._gateway_connection.drain(now, self._leg)
        return link is None or link.ending is not None or self._reconnector.drain(now)

    def _close_socket(self, now: float) -> None:
        if self._gateway_connection is not None:
            self._gateway_connection.close(now)
        self._reconnector.close(now)

    def __repr__(self) -> str:
        return f"<Client {self._hello.name!r} at {self.address}>"
