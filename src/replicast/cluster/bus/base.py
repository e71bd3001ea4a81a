"""What the processes of a cluster share: messages that may be lost, and logs that are not.

A message goes to whoever subscribes to its subject at that moment. A log is a list of entries whose
numbers rise, and it is written only by compare-and-append. That one primitive gives leases, fencing
and durable records. Nothing here blocks: an answer from a log comes as a `Future`.
"""

from __future__ import annotations

import string
from collections.abc import Callable, Generator
from concurrent.futures import Future
from typing import Final, NamedTuple, Protocol, TypeAlias, TypeVar

from replicast.system import NetworkBackend, SimulatedNode

_T = TypeVar("_T")
_PLAIN: Final = frozenset((string.ascii_letters + string.digits + "-").encode())
RETRY: Final = 0.1  # seconds before a request that has failed is made again

Task: TypeAlias = Generator[None, None, _T]
"""Work that waits for the bus. Whoever has it calls `next` on it in each update."""


class ClusterError(RuntimeError):
    """A gateway or zone cannot run, for the reason given."""


class BusTimeout(Exception):
    """A request to a log had no answer. A write may still have been made."""


class LogEntry(NamedTuple):
    number: int
    data: bytes


class BusConnection(Protocol):
    """One process's connection to the bus."""

    @property
    def max_payload(self) -> int:
        """The most bytes in a message or an entry."""

    @property
    def time(self) -> float:
        """Seconds by a clock that the whole cluster roughly agrees on. It may jump."""

    def subscribe(self, subject: str) -> None: ...

    def unsubscribe(self, subject: str) -> None: ...

    def publish(self, subject: str, data: bytes) -> None: ...

    def receive(self) -> list[tuple[str, bytes]]: ...

    def append(self, log: str, data: bytes, after: int) -> Future[int | None]:
        """Write an entry if the last one is number `after`, or 0 for none. Else None."""

    def last(self, log: str) -> Future[LogEntry | None]:
        """Like `read`, it may be out of date. Only an append proves what the last entry is."""

    def read(self, log: str) -> Future[list[LogEntry]]: ...

    def trim(self, log: str, before: int) -> None:
        """Free the entries below a number, if the bus can be reached."""

    def flush(self) -> None:
        """Start on all that has been asked for."""

    def wait(self, seconds: float) -> None:
        """Let time pass, but return early if there is news."""

    def close(self) -> None: ...


class MessageBus(Protocol):
    """What joins gateways and workers: a `NatsBus`, a `LocalBus`, or a simulated one."""

    def _connect(self, owner: SimulatedNode, network: NetworkBackend) -> BusConnection: ...


def token(name: str) -> str:
    """A name as one word of a subject. No two names share one, and none is subject syntax."""
    data = name.encode("utf-8", "surrogatepass")
    return "".join(chr(byte) if byte in _PLAIN else f"_{byte:02x}" for byte in data) or "_"


def answer(future: Future[_T]) -> Task[_T]:
    while not future.done():
        yield
    return future.result()


def pause(network: NetworkBackend, seconds: float) -> Task[None]:
    until = network.now + seconds
    while network.now < until:
        yield


def insist(network: NetworkBackend, request: Callable[[], Future[_T]]) -> Task[_T]:
    """Repeat a request until it is answered."""
    while True:
        try:
            return (yield from answer(request()))
        except BusTimeout:
            yield from pause(network, RETRY)


def amend(
    line: BusConnection, network: NetworkBackend, log: str, change: Callable[[bytes | None], bytes]
) -> Task[bytes]:
    """Replace a value that many may write, and return the new one. `change` may run often."""
    while True:
        last = yield from insist(network, lambda: line.last(log))
        value = change(last.data if last else None)
        if last is not None and value == last.data:
            return value
        try:
            number = yield from answer(line.append(log, value, last.number if last else 0))
        except BusTimeout:
            number = None
        if number is not None:
            line.trim(log, number)
            return value
        yield from pause(network, RETRY * network.entropy(1)[0] / 256)  # out of step with rivals
