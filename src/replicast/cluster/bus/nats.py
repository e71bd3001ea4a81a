"""The message bus on NATS, with core subjects for messages and a JetStream stream for the logs.

`nats-py` needs an event loop, so each connection has a thread that runs one. Once in each update,
the game's thread hands it the queued commands and takes what has arrived.
"""

from __future__ import annotations

import asyncio
import importlib.util
import logging
import os
import ssl
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Final, TypeVar

from replicast.cluster.bus.base import BusConnection, BusTimeout, ClusterError, LogEntry, token
from replicast.cluster.bus.jetstream import JetStreamLogs
from replicast.cluster.bus.local import MAX_UNREAD
from replicast.cluster.bus.nats_auth import credentials_in, parse_servers
from replicast.cluster.bus.nats_reconnect import CLOSE_TIMEOUT, NatsReconnector, describe
from replicast.system import NetworkBackend, SimulatedNode
from replicast.system.validation import setting

log = logging.getLogger(__name__)

_T = TypeVar("_T")
MAX_NAME: Final = 255  # of a stream
HEADROOM: Final = 256  # bytes of a payload that headers may take
MAX_PAYLOAD: Final = 256 << 10  # so that an entry is written, and read, well within the timeout
MAX_COMMANDS: Final = 65_536  # waiting for the thread; beyond it messages are dropped
MAX_UNSENT: Final = 64 << 20  # bytes waiting for the server; beyond it messages are dropped
MEANWHILE_INTERVAL: Final = 0.01  # seconds


class NatsBus:
    """A bus on NATS servers with JetStream. `url` is one URL, or several separated by commas.

    - A URL may hold `user:password@` or `token@`, and `credentials` is a `.creds` file.
    - A `tls://` URL, or an `ssl.SSLContext` as `tls`, refuses a server that has no TLS.
    - `cluster` names this cluster, so that several can share the servers.
    - `replicas` is how many servers keep the logs. It counts when the cluster is first started,
      and more than one needs `nats-server` 2.10.27 or later.
    """

    def __init__(
        self,
        url: str,
        *,
        cluster: str = "replicast",
        credentials: str | os.PathLike[str] | None = None,
        tls: ssl.SSLContext | None = None,
        replicas: int = 1,
    ) -> None:
        self._servers, self._options = parse_servers(url)
        if tls is not None or any(server.startswith("tls:") for server in self._servers):
            self._options["tls"] = tls or ssl.create_default_context()
        if credentials is not None:
            self._options |= credentials_in(Path(credentials).expanduser())
        self._name = token(cluster)
        if len(self._name) > MAX_NAME:
            raise ValueError(f"a cluster's name is at most {MAX_NAME} letters, or fewer symbols")
        self._replicas = setting("replicas", replicas, 1, 5)

    def _connect(self, owner: SimulatedNode, network: NetworkBackend) -> BusConnection:
        """Block until connected, and raise ClusterError if that fails."""
        if importlib.util.find_spec("nats") is None:
            raise ClusterError("a NATS bus needs nats-py: install replicast with the [nats] extra")
        return _NatsConnection(self._servers, self._options, self._name, self._replicas)

    def __repr__(self) -> str:
        return f"NatsBus({','.join(self._servers)!r})"


class _NatsConnection:
    """Implements `BusConnection` with a NATS client that runs on a thread of its own."""

    def __init__(
        self, servers: list[str], options: dict[str, Any], name: str, replicas: int
    ) -> None:
        self.max_payload = MAX_PAYLOAD
        self._servers = servers
        self._replicas = replicas
        self._reconnector = NatsReconnector(servers, options)
        self._logs = JetStreamLogs(self._reconnector, name)
        self._messages = f"{name}.to."
        self._inbox: deque[tuple[str, bytes]] = deque(maxlen=MAX_UNREAD)
        self._commands: deque[Callable[[], Awaitable[object]] | None] = deque()
        self._subjects: set[str] = set()
        self._subscriptions: dict[str, Any] = {}  # of the present connection
        self._requests: set[asyncio.Task[None]] = set()
        self._arrived = threading.Event()
        self._has_commands = asyncio.Event()
        started: Future[asyncio.AbstractEventLoop] = Future()
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._run(started)), name="replicast bus", daemon=True
        )
        self._thread.start()
        self._loop = started.result()

    # On the game's thread

    @property
    def time(self) -> float:
        """The wall-clock time in seconds, which the cluster's machines roughly share."""
        return time.time()

    def subscribe(self, subject: str) -> None:
        """Queue a subscription to `subject`, which is renewed after each reconnection."""
        self._commands.append(partial(self._subscribe, subject))

    def unsubscribe(self, subject: str) -> None:
        """Queue the end of the subscription to `subject`."""
        self._commands.append(partial(self._unsubscribe, subject))

    def publish(self, subject: str, data: bytes) -> None:
        """Queue a message, or drop it if the bus is disconnected or too far behind."""
        client = self._reconnector.client  # never queue for a later client: it would be stale
        has_space = len(self._commands) < MAX_COMMANDS and client.pending_data_size < MAX_UNSENT
        if has_space and client.is_connected:
            self._commands.append(partial(client.publish, self._messages + subject, data))

    def receive(self) -> list[tuple[str, bytes]]:
        """Return and clear the messages that have arrived, each with its subject."""
        self._arrived.clear()
        return [self._inbox.popleft() for _ in range(len(self._inbox))]

    def append(self, log: str, data: bytes, after: int) -> Future[int | None]:
        """Queue an append that succeeds only if the log's last entry is number `after`."""
        return self._request(partial(self._logs.append, log, data, after))

    def last(self, log: str) -> Future[LogEntry | None]:
        """Queue a request for a log's last entry."""
        return self._request(partial(self._logs.get, log))

    def read(self, log: str) -> Future[list[LogEntry]]:
        """Queue a request for all of a log's entries."""
        return self._request(partial(self._logs.read, log))

    def trim(self, log: str, before: int) -> None:
        """Queue the deletion of a log's entries with numbers below `before`."""
        self._request(partial(self._logs.trim, log, before))

    def flush(self) -> None:
        """Wake the connection's thread, so that it runs the queued commands."""
        if self._commands and self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._has_commands.set)

    def wait(self, seconds: float) -> None:
        """Block for `seconds`, or until a message or an answer arrives."""
        self._arrived.wait(seconds)

    @contextmanager
    def meanwhile(self, work: Callable[[], None]) -> Iterator[None]:
        """Have the connection's thread call `work` again and again until the block ends."""
        working, ended = threading.Lock(), threading.Event()

        def repeat() -> None:
            with working:
                if not ended.is_set():
                    self._loop.call_later(MEANWHILE_INTERVAL, repeat)
                    work()
                    self._has_commands.set()

        self._loop.call_soon_threadsafe(repeat)
        try:
            yield
        finally:
            with working:
                ended.set()

    def close(self) -> None:
        """Run the queued commands and disconnect, waiting a short time for the thread to end."""
        self._commands.append(None)
        self.flush()
        self._thread.join(2 * CLOSE_TIMEOUT)

    def _request(self, work: Callable[[], Awaitable[_T]]) -> Future[_T]:
        future: Future[_T] = Future()

        async def settle() -> None:
            try:
                if not self._reconnector.client.is_connected:
                    raise ConnectionError("the bus is not connected")
                future.set_result(await work())
            except Exception as error:
                log.debug("a request to the bus failed: %r", error)
                future.set_exception(BusTimeout(str(error)))
            self._arrived.set()

        async def start() -> None:
            self._requests.add(task := asyncio.create_task(settle()))
            task.add_done_callback(self._requests.discard)

        self._commands.append(start)
        return future

    # On the connection's own thread

    async def _run(self, started: Future[asyncio.AbstractEventLoop]) -> None:
        reconnecting: asyncio.Task[None] | None = None
        failure: ClusterError | None = None
        try:
            await self._reconnector.connect()
            reconnecting = asyncio.create_task(self._reconnector.keep(self._resume))
            await self._logs.open(self._replicas)
        except Exception as error:
            servers = ",".join(self._servers)
            failure = ClusterError(f"cannot use the bus at {servers}: {describe(error)}")
        else:
            most = self._reconnector.client.max_payload * 3 // 4  # it is read back as base64
            self.max_payload = min(most - HEADROOM, MAX_PAYLOAD)
            started.set_result(asyncio.get_running_loop())
            await self._run_commands()
        if reconnecting is not None:
            reconnecting.cancel()
            await asyncio.wait([reconnecting], timeout=CLOSE_TIMEOUT)
        await self._reconnector.close()
        if failure is not None:
            started.set_exception(failure)

    async def _run_commands(self) -> None:
        """Run the commands that the game's thread queues, until the connection is closed."""
        while True:
            await self._has_commands.wait()
            self._has_commands.clear()
            while self._commands:
                if (command := self._commands.popleft()) is None:
                    return
                try:
                    await command()
                except Exception as error:
                    log.debug("a message to the bus was dropped: %r", error)

    async def _resume(self) -> None:
        self._subscriptions.clear()
        for subject in list(self._subjects):
            await self._subscribe(subject)

    async def _subscribe(self, subject: str) -> None:
        async def arrived(message: Any) -> None:
            self._inbox.append((subject, message.data))
            self._arrived.set()

        self._subjects.add(subject)
        if subject not in self._subscriptions:
            subscribe = self._reconnector.client.subscribe  # which does not yield
            self._subscriptions[subject] = await subscribe(self._messages + subject, cb=arrived)

    async def _unsubscribe(self, subject: str) -> None:
        self._subjects.discard(subject)
        if subject in self._subscriptions:
            await self._subscriptions.pop(subject).unsubscribe()
