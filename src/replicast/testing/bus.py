"""A cluster's bus in simulated time, with the faults that NATS has."""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable
from concurrent.futures import Future
from random import Random
from typing import Final, Literal, TypeVar

from replicast.cluster.bus.base import BusTimeout
from replicast.cluster.bus.local import MAX_PAYLOAD, LocalBus, LocalConnection
from replicast.system import SimulatedNode
from replicast.system.validation import setting
from replicast.testing.simulator import EPSILON, NetworkSimulator

_T = TypeVar("_T")
LEAST_PAYLOAD: Final = 4096
TIMEOUT: Final = 0.1  # seconds after which a request that was lost is known to have failed


class Bus(LocalBus):
    """A simulated message bus for a cluster, which can delay and lose messages.

    Give it to gateways and workers as `bus=`, with its network as `network=`.

    - `latency` is the seconds that a message takes from one process to another.
    - `loss` is the share of messages, log requests and log answers that are dropped. It and
      `latency` can be changed during a run.
    - `max_payload` is the most bytes in one message or log entry.
    """

    def __init__(
        self,
        network: NetworkSimulator,
        *,
        latency: float = 0.001,
        loss: float = 0.0,
        max_payload: int = MAX_PAYLOAD,
    ) -> None:
        super().__init__()
        self.latency: float = setting("latency", latency, 0, 60)
        self.loss: float = setting("loss", loss, 0, 1)
        self._max_payload = setting("max_payload", max_payload, LEAST_PAYLOAD)
        self._network = network
        self._random = Random(f"bus {network.seed}")
        self._serials = itertools.count()
        self._due: list[tuple[float, int, Callable[[], object]]] = []
        self._cut: set[tuple[int, str]] = set()  # each process's id(), with a direction
        self._outage = (-1.0, -1.0)

    def restart(self, seconds: float = 0.0) -> None:
        """Take the bus down for `seconds`. Messages in transit are lost, and the logs are kept."""
        self._advance()
        self._outage = self._network.now, self._network.now + seconds

    def cut(self, process: SimulatedNode, only: Literal["up", "down"] | None = None) -> None:
        """Drop everything that a gateway or worker sends or is sent, until `heal`.

        With `only="up"` it drops only what the process sends, and with "down" only what it is sent.
        """
        if only not in (None, "up", "down"):
            raise ValueError(f'only is "up", "down" or None, not {only!r}')
        self._advance()
        self._cut |= {(id(process), way) for way in ("up", "down") if only in (None, way)}

    def heal(self) -> None:
        """Reconnect every process that `cut` has disconnected."""
        self._advance()
        self._cut.clear()

    def _advance(self) -> None:
        while self._due and self._due[0][0] <= self._network.now + EPSILON:
            heapq.heappop(self._due)[2]()

    def _after(self, seconds: float, action: Callable[[], object]) -> None:
        heapq.heappush(self._due, (self._network.now + seconds, next(self._serials), action))

    def _lost(self, since: float, connection: LocalConnection, way: str) -> bool:
        """Return whether an outage or a cut has lost a message that was sent at `since`."""
        return since <= self._outage[1] or (id(connection.owner), way) in self._cut

    def _unlucky(self) -> bool:
        return self.loss > 0 and self._random.random() < self.loss

    def _carry(
        self, sender: LocalConnection, receiver: LocalConnection, subject: str, data: bytes
    ) -> None:
        sent = self._network.now

        def arrive() -> None:
            if not self._lost(sent, receiver, "down"):
                receiver.inbox.append((subject, data))

        if not self._lost(sent, sender, "up") and not self._unlucky():
            self._after(self.latency, arrive)

    def _request(self, connection: LocalConnection, work: Callable[[], _T]) -> Future[_T]:
        future: Future[_T] = Future()
        sent = self._network.now

        def fail() -> None:
            self._after(TIMEOUT, lambda: future.set_exception(BusTimeout("it timed out")))

        def reply(result: _T) -> None:
            lost = self._lost(sent, connection, "down") or self._unlucky()
            fail() if lost else future.set_result(result)

        def arrive() -> None:
            if self._lost(sent, connection, "up") or self._unlucky():
                fail()
            else:
                result = work()
                self._after(self.latency / 2, lambda: reply(result))

        self._after(self.latency / 2, arrive)
        return future
