"""The interface of the message bus, which gives a cluster lossy messages and durable logs.

A message goes to whoever subscribes to its subject at that moment. A log is a list of entries whose
numbers rise, and it is written only by compare-and-append. That one primitive gives leases, fencing
and durable records. Nothing here blocks: an answer from a log comes as a `Future`.
"""

from __future__ import annotations

import string
from collections.abc import Callable, Generator
from concurrent.futures import Future
from contextlib import AbstractContextManager
from typing import Final, NamedTuple, Protocol, TypeAlias, TypeVar

from replicast.system import NetworkBackend, SimulatedNode

_T = TypeVar("_T")
_PLAIN: Final = frozenset((string.ascii_letters + string.digits + "-").encode())
RETRY: Final = 0.1  # seconds before a request that has failed is made again

Task: TypeAlias = Generator[None, None, _T]
"""A generator that waits for the bus. Its owner calls `next` on it in each update."""


class ClusterError(RuntimeError):
    """Raised when a gateway or zone cannot run. The message gives the reason."""


class BusTimeout(Exception):
    """Raised when a request to a log gets no answer. A write may still have been made."""


class LogEntry(NamedTuple):
    """One entry of a log. Later entries have higher numbers, which need not be consecutive."""

    number: int
    data: bytes


class BusStats(Protocol):
    """The counters of sent traffic that both a gateway's and a zone's statistics have."""

    bus_messages_sent: int
    bus_bytes_sent: int


class BusConnection(Protocol):
    """One process's connection to the bus."""

    @property
    def max_payload(self) -> int:
        """The most bytes in a message or an entry."""

    @property
    def time(self) -> float:
        """The time in seconds, on a clock that the cluster roughly shares. It may jump."""

    def subscribe(self, subject: str) -> None:
        """Start receiving the messages that are published to `subject`."""

    def unsubscribe(self, subject: str) -> None:
        """Stop receiving the messages that are published to `subject`."""

    def publish(self, subject: str, data: bytes) -> None:
        """Send a message to the current subscribers of `subject`. It may be lost."""

    def receive(self) -> list[tuple[str, bytes]]:
        """Return the subject and data of each message that has arrived since the last call."""

    def append(self, log: str, data: bytes, after: int) -> Future[int | None]:
        """Append an entry if the log's last entry has the number `after`, which is 0 for none.

        The result is the new entry's number, or None if the last entry was another.
        """

    def last(self, log: str) -> Future[LogEntry | None]:
        """Fetch a log's last entry, or None if the log is empty.

        Like `read`, it may be out of date. Only an append proves what the last entry is.
        """

    def read(self, log: str) -> Future[list[LogEntry]]:
        """Fetch all of a log's entries, oldest first."""

    def trim(self, log: str, before: int) -> None:
        """Delete a log's entries with numbers below `before`, if the bus can be reached."""

    def flush(self) -> None:
        """Start sending the messages and requests that have been queued."""

    def wait(self, seconds: float) -> None:
        """Block for `seconds`, or until a message or an answer arrives."""

    def meanwhile(self, work: Callable[[], None]) -> AbstractContextManager[None]:
        """Return a context in which `work` is called often, however long the block takes.

        `work` may make requests. It runs on another thread, and never outside the block.
        """

    def close(self) -> None:
        """Disconnect this process from the bus."""


class MessageBus(Protocol):
    """A bus joins gateways and workers. It is a `NatsBus`, a `LocalBus`, or a simulated one."""

    def _connect(self, owner: SimulatedNode, network: NetworkBackend) -> BusConnection: ...


def token(name: str) -> str:
    """Escape a name for use as one word of a subject. Different names give different words."""
    data = name.encode("utf-8", "surrogatepass")
    return "".join(chr(byte) if byte in _PLAIN else f"_{byte:02x}" for byte in data) or "_"


def answer(future: Future[_T]) -> Task[_T]:
    """Wait, as a task, until a future is done, and return its result."""
    while not future.done():
        yield
    return future.result()


def pause(network: NetworkBackend, seconds: float) -> Task[None]:
    """Wait, as a task, until `seconds` have passed."""
    until = network.now + seconds
    while network.now < until:
        yield


def insist(network: NetworkBackend, request: Callable[[], Future[_T]]) -> Task[_T]:
    """Repeat a request until it does not time out, and return its result."""
    while True:
        try:
            return (yield from answer(request()))
        except BusTimeout:
            yield from pause(network, RETRY)


def amend(
    bus: BusConnection, network: NetworkBackend, log: str, change: Callable[[bytes | None], bytes]
) -> Task[bytes]:
    """Update a shared value by compare-and-append, and return the new value.

    `change` maps the old value, or None, to the new one. It runs again after each conflict.
    """
    while True:
        last = yield from insist(network, lambda: bus.last(log))
        value = change(last.data if last else None)
        if last is not None and value == last.data:
            return value
        try:
            number = yield from answer(bus.append(log, value, last.number if last else 0))
        except BusTimeout:
            number = None
        if number is not None:
            bus.trim(log, number)
            return value
        # Random, so writers take turns.
        yield from pause(network, RETRY * network.entropy(1)[0] / 256)
