"""A bus inside one process, for a cluster with nothing to install. Its logs last as long as it."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Final, TypeVar

from replicast.cluster.bus.base import BusConnection, LogEntry
from replicast.system import NetworkBackend, SimulatedNode

_T = TypeVar("_T")
MAX_PAYLOAD: Final = 1 << 20  # as a NATS server's is by default
MAX_UNREAD: Final = 65_536  # messages that wait for one line; beyond it the oldest are dropped


class LocalBus:
    """Give the same one to each gateway and worker of a process."""

    def __init__(self) -> None:
        self._max_payload = MAX_PAYLOAD
        self._subscribers: dict[str, dict[LocalConnection, None]] = {}
        self._logs: dict[str, list[LogEntry]] = {}
        self._lines: dict[LocalConnection, None] = {}
        self._number = 0

    def _connect(self, owner: SimulatedNode, network: NetworkBackend) -> BusConnection:
        line = LocalConnection(self, owner, network)
        self._lines[line] = None
        return line

    # A simulated bus overrides these three.

    def _advance(self) -> None:
        """Do what has fallen due."""

    def _carry(
        self, sender: LocalConnection, receiver: LocalConnection, subject: str, data: bytes
    ) -> None:
        receiver.inbox.append((subject, data))

    def _request(self, line: LocalConnection, work: Callable[[], _T]) -> Future[_T]:
        future: Future[_T] = Future()
        future.set_result(work())
        return future

    def _append(self, log: str, data: bytes, after: int) -> int | None:
        entries = self._logs.setdefault(log, [])
        if (entries[-1].number if entries else 0) != after:
            return None
        self._number += 1
        entries.append(LogEntry(self._number, data))
        return self._number

    def _trim(self, log: str, before: int) -> None:
        self._logs[log] = [entry for entry in self._logs.get(log, ()) if entry.number >= before]


class LocalConnection:
    def __init__(self, bus: LocalBus, owner: SimulatedNode, network: NetworkBackend) -> None:
        self.owner = owner
        self.inbox: deque[tuple[str, bytes]] = deque(maxlen=MAX_UNREAD)
        self._bus = bus
        self._network = network
        self._subjects: set[str] = set()

    @property
    def max_payload(self) -> int:
        return self._bus._max_payload

    @property
    def time(self) -> float:
        return self._network.now

    def subscribe(self, subject: str) -> None:
        self._subjects.add(subject)
        self._bus._subscribers.setdefault(subject, {})[self] = None

    def unsubscribe(self, subject: str) -> None:
        if subject in self._subjects:
            self._subjects.remove(subject)
            subscribers = self._bus._subscribers
            del subscribers[subject][self]
            if not subscribers[subject]:
                del subscribers[subject]

    def publish(self, subject: str, data: bytes) -> None:
        self._check_size(data)
        for line in self._bus._subscribers.get(subject, ()):
            self._bus._carry(self, line, subject, data)

    def receive(self) -> list[tuple[str, bytes]]:
        self._bus._advance()
        messages = list(self.inbox)
        self.inbox.clear()
        return messages

    def append(self, log: str, data: bytes, after: int) -> Future[int | None]:
        self._check_size(data)
        return self._bus._request(self, lambda: self._bus._append(log, data, after))

    def last(self, log: str) -> Future[LogEntry | None]:
        return self._bus._request(self, lambda: next(reversed(self._bus._logs.get(log, [])), None))

    def read(self, log: str) -> Future[list[LogEntry]]:
        return self._bus._request(self, lambda: list(self._bus._logs.get(log, ())))

    def trim(self, log: str, before: int) -> None:
        self._bus._request(self, lambda: self._bus._trim(log, before))

    def flush(self) -> None:
        """Nothing waits."""

    def wait(self, seconds: float) -> None:
        self._network.sleep(0 if any(line.inbox for line in self._bus._lines) else seconds)

    def close(self) -> None:
        for subject in list(self._subjects):
            self.unsubscribe(subject)
        self._bus._lines.pop(self, None)

    def _check_size(self, data: bytes) -> None:
        if len(data) > self.max_payload:
            raise ValueError(f"{len(data):,} bytes are over the bus's limit, {self.max_payload:,}")
