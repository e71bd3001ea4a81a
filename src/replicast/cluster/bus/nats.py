"""The bus on NATS: core subjects for messages, and one JetStream stream for the logs.

`nats-py` needs an event loop, so each line has a thread that runs one. The game's thread hands it a
list of orders once in each update, and takes what has arrived.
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
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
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
MAX_ORDERS: Final = 65_536  # waiting for the thread; beyond it messages are dropped
MAX_UNSENT: Final = 64 << 20  # bytes waiting for the server; the same


class NatsBus:
    """NATS servers with JetStream: one URL, or several with commas between.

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
        """Blocks until it is connected, and raises ClusterError if it cannot be."""
        if importlib.util.find_spec("nats") is None:
            raise ClusterError("a NATS bus needs nats-py: install replicast with the [nats] extra")
        return _NatsConnection(self)

    def __repr__(self) -> str:
        return f"NatsBus({','.join(self._servers)!r})"


class _NatsConnection:
    def __init__(self, bus: NatsBus) -> None:
        self.max_payload = MAX_PAYLOAD
        self._bus = bus
        self._reconnector = NatsReconnector(bus._servers, bus._options)
        self._stream = JetStreamLogs(self._reconnector, bus._name)
        self._messages = f"{bus._name}.to."
        self._inbox: deque[tuple[str, bytes]] = deque(maxlen=MAX_UNREAD)
        self._orders: deque[Callable[[], Awaitable[object]] | None] = deque()
        self._subjects: set[str] = set()
        self._subscriptions: dict[str, Any] = {}  # of the present connection
        self._requests: set[asyncio.Task[None]] = set()
        self._news = threading.Event()
        self._ordered = asyncio.Event()
        started: Future[asyncio.AbstractEventLoop] = Future()
        self._thread = threading.Thread(
            target=lambda: asyncio.run(self._run(started)), name="replicast bus", daemon=True
        )
        self._thread.start()
        self._loop = started.result()

    # On the game's thread

    @property
    def time(self) -> float:
        return time.time()

    def subscribe(self, subject: str) -> None:
        self._orders.append(partial(self._subscribe, subject))

    def unsubscribe(self, subject: str) -> None:
        self._orders.append(partial(self._unsubscribe, subject))

    def publish(self, subject: str, data: bytes) -> None:
        client = self._reconnector.client  # a message is never kept for the next: it would be stale
        room = len(self._orders) < MAX_ORDERS and client.pending_data_size < MAX_UNSENT
        if room and client.is_connected:
            self._orders.append(partial(client.publish, self._messages + subject, data))

    def receive(self) -> list[tuple[str, bytes]]:
        self._news.clear()
        return [self._inbox.popleft() for _ in range(len(self._inbox))]

    def append(self, log: str, data: bytes, after: int) -> Future[int | None]:
        return self._request(partial(self._stream.append, log, data, after))

    def last(self, log: str) -> Future[LogEntry | None]:
        return self._request(partial(self._stream.get, log))

    def read(self, log: str) -> Future[list[LogEntry]]:
        return self._request(partial(self._stream.read, log))

    def trim(self, log: str, before: int) -> None:
        self._request(partial(self._stream.trim, log, before))

    def flush(self) -> None:
        if self._orders and self._thread.is_alive():
            self._loop.call_soon_threadsafe(self._ordered.set)

    def wait(self, seconds: float) -> None:
        self._news.wait(seconds)

    def close(self) -> None:
        self._orders.append(None)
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
            self._news.set()

        async def start() -> None:
            self._requests.add(task := asyncio.create_task(settle()))
            task.add_done_callback(self._requests.discard)

        self._orders.append(start)
        return future

    # On the line's own

    async def _run(self, started: Future[asyncio.AbstractEventLoop]) -> None:
        keeper: asyncio.Task[None] | None = None
        failure: ClusterError | None = None
        try:
            await self._reconnector.connect()
            keeper = asyncio.create_task(self._reconnector.keep(self._resume))
            await self._stream.open(self._bus._replicas)
        except Exception as error:
            servers = ",".join(self._bus._servers)
            failure = ClusterError(f"cannot use the bus at {servers}: {describe(error)}")
        else:
            most = self._reconnector.client.max_payload * 3 // 4  # it is read back as base64
            self.max_payload = min(most - HEADROOM, MAX_PAYLOAD)
            started.set_result(asyncio.get_running_loop())
            await self._obey()
        if keeper is not None:
            keeper.cancel()
            await asyncio.wait([keeper], timeout=CLOSE_TIMEOUT)
        await self._reconnector.close()
        if failure is not None:
            started.set_exception(failure)

    async def _obey(self) -> None:
        """Until the line is closed."""
        while True:
            await self._ordered.wait()
            self._ordered.clear()
            while self._orders:
                if (order := self._orders.popleft()) is None:
                    return
                try:
                    await order()
                except Exception as error:
                    log.debug("a message to the bus was dropped: %r", error)

    async def _resume(self) -> None:
        self._subscriptions.clear()
        for subject in list(self._subjects):
            await self._subscribe(subject)

    async def _subscribe(self, subject: str) -> None:
        async def arrived(message: Any) -> None:
            self._inbox.append((subject, message.data))
            self._news.set()

        self._subjects.add(subject)
        if subject not in self._subscriptions:
            subscribe = self._reconnector.client.subscribe  # which does not yield
            self._subscriptions[subject] = await subscribe(self._messages + subject, cb=arrived)

    async def _unsubscribe(self, subject: str) -> None:
        self._subjects.discard(subject)
        if subject in self._subscriptions:
            await self._subscriptions.pop(subject).unsubscribe()
