"""A message bus inside one process, which needs no server and keeps its logs in memory."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext
from typing import Final, Protocol, TypeVar

from replicast.cluster.bus.base import BusConnection, LogEntry
from replicast.system import NetworkBackend, SimulatedNode

_T = TypeVar("_T")
MAX_PAYLOAD: Final = 1 << 20  # as a NATS server's is by default
# Messages that wait for one connection; beyond it the oldest are dropped.
MAX_UNREAD: Final = 65_536


class LocalLogs(dict[str, list[LogEntry]]):
    """Holds the entries of a local bus's logs, by the name of the log."""

    last_number = 0  # of the newest entry in any log

    def append(self, log: str, data: bytes, after: int) -> int | None:
        """Append an entry and return its number, or None if the last entry is not `after`."""
        entries = self.setdefault(log, [])
        if (entries[-1].number if entries else 0) != after:
            return None
        self.last_number += 1
        entries.append(LogEntry(self.last_number, data))
        return self.last_number

    def trim(self, log: str, before: int) -> None:
        """Delete a log's entries with numbers below `before`."""
        self[log] = [entry for entry in self.get(log, ()) if entry.number >= before]


class _Requester(Protocol):
    """Runs a connection's request to the logs, and returns its future result."""

    def __call__(self, connection: LocalConnection, work: Callable[[], _T], /) -> Future[_T]: ...


class LocalBus:
    """A bus that joins the gateways and workers of one process. Give each the same one.

    It needs no server. Its logs are kept in memory, so they are lost when the process ends.
    """

    def __init__(self) -> None:
        self._max_payload = MAX_PAYLOAD
        self._subscribers: dict[str, dict[LocalConnection, None]] = {}
        self._logs = LocalLogs()
        self._connections: dict[LocalConnection, None] = {}

    def _connect(self, owner: SimulatedNode, network: NetworkBackend) -> BusConnection:
        connection = LocalConnection(
            owner,
            network,
            self._max_payload,
            self._logs,
            self._subscribers,
            self._connections,
            advance=self._advance,
            carry=self._carry,
            request=self._request,
        )
        self._connections[connection] = None
        return connection

    # A simulated bus overrides these three.

    def _advance(self) -> None:
        """Deliver the delayed messages and answers that are due. Here none is ever delayed."""

    def _carry(
        self, sender: LocalConnection, receiver: LocalConnection, subject: str, data: bytes
    ) -> None:
        receiver.inbox.append((subject, data))

    def _request(self, connection: LocalConnection, work: Callable[[], _T]) -> Future[_T]:
        future: Future[_T] = Future()
        future.set_result(work())
        return future


class LocalConnection:
    """One gateway's or worker's connection to a `LocalBus`.

    All connections share the logs and the tables. Traffic goes through `advance`, `carry` and
    `request`, so that a simulated bus can delay or lose it.
    """

    def __init__(
        self,
        owner: SimulatedNode,
        network: NetworkBackend,
        max_payload: int,
        logs: LocalLogs,
        subscribers: dict[str, dict[LocalConnection, None]],
        connections: dict[LocalConnection, None],
        *,
        advance: Callable[[], None],
        carry: Callable[[LocalConnection, LocalConnection, str, bytes], None],
        request: _Requester,
    ) -> None:
        self.owner = owner
        self.inbox: deque[tuple[str, bytes]] = deque(maxlen=MAX_UNREAD)
        self.max_payload = max_payload
        self._logs = logs
        self._subscribers = subscribers
        self._connections = connections
        self._advance, self._carry, self._request = advance, carry, request
        self._network = network
        self._subjects: set[str] = set()
        self._woken_by: dict[LocalConnection, object] = {}  # each one's newest unread message

    @property
    def time(self) -> float:
        """The network's time in seconds, which every process on this bus shares."""
        return self._network.now

    def subscribe(self, subject: str) -> None:
        """Start receiving the messages that are published to `subject`."""
        self._subjects.add(subject)
        self._subscribers.setdefault(subject, {})[self] = None

    def unsubscribe(self, subject: str) -> None:
        """Stop receiving the messages that are published to `subject`."""
        if subject in self._subjects:
            self._subjects.remove(subject)
            subscribers = self._subscribers
            del subscribers[subject][self]
            if not subscribers[subject]:
                del subscribers[subject]

    def publish(self, subject: str, data: bytes) -> None:
        """Send a message to each subscriber, or raise ValueError if it is too large."""
        self._check_size(data)
        for connection in self._subscribers.get(subject, ()):
            self._carry(self, connection, subject, data)

    def receive(self) -> list[tuple[str, bytes]]:
        """Return and clear the messages that have arrived, each with its subject."""
        self._advance()
        messages = list(self.inbox)
        self.inbox.clear()
        return messages

    def append(self, log: str, data: bytes, after: int) -> Future[int | None]:
        """Request an append that succeeds only if the log's last entry is number `after`."""
        self._check_size(data)
        return self._request(self, lambda: self._logs.append(log, data, after))

    def last(self, log: str) -> Future[LogEntry | None]:
        """Request a log's last entry, which is None if the log is empty."""
        return self._request(self, lambda: next(reversed(self._logs.get(log, [])), None))

    def read(self, log: str) -> Future[list[LogEntry]]:
        """Request all of a log's entries, oldest first."""
        return self._request(self, lambda: list(self._logs.get(log, ())))

    def trim(self, log: str, before: int) -> None:
        """Request the deletion of a log's entries with numbers below `before`."""
        self._request(self, lambda: self._logs.trim(log, before))

    def flush(self) -> None:
        """Do nothing, because this connection does not queue what it sends."""

    def wait(self, seconds: float) -> None:
        """Sleep for `seconds`, unless any connection to the bus has a new unread message.

        A message ends only one wait, as its process may have crashed, or may not be updated now.
        """
        before = self._woken_by
        self._woken_by = {each: each.inbox[-1] for each in self._connections if each.inbox}
        news = any(before.get(each) is not message for each, message in self._woken_by.items())
        self._network.sleep(0 if news else seconds)

    def meanwhile(self, work: Callable[[], None]) -> AbstractContextManager[None]:
        """Never call `work`, because the block holds up every other process on this bus too."""
        return nullcontext()

    def close(self) -> None:
        """Cancel every subscription, and leave the bus."""
        for subject in list(self._subjects):
            self.unsubscribe(subject)
        self._connections.pop(self, None)

    def _check_size(self, data: bytes) -> None:
        if len(data) > self.max_payload:
            raise ValueError(f"{len(data):,} bytes are over the bus's limit, {self.max_payload:,}")
