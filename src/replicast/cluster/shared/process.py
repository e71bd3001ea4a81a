"""The base class of gateways and workers, with their bus connection and their update loop."""

from __future__ import annotations

import logging
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Final

from replicast.cluster.bus import protocol
from replicast.cluster.bus.base import MessageBus, Task
from replicast.kernel import warn_if_slow
from replicast.kernel.bits import Malformed
from replicast.nodes.shared.base import POLL_INTERVAL
from replicast.system import MonotonicNetwork, NetworkBackend, RealNetwork, run_loop
from replicast.system.closable import Closable

log = logging.getLogger(__name__)

DRAIN_PATIENCE: Final = 5.0  # seconds
LEAST_WAIT: Final = 1e-4
ASYNC_POLL: Final = 0.003  # seconds; under asyncio, a message from the bus cannot end a wait
Listener = Callable[[Any, protocol.Datagrams, int], None]  # takes a message, its cargo and its size


class ClusterProcess(Closable):
    """A gateway or a worker. It works when it is updated, and drains before it closes."""

    def __init__(self, bus: MessageBus, network: NetworkBackend | None) -> None:
        if not hasattr(bus, "_connect") or isinstance(bus, type):
            raise TypeError(f"bus takes a LocalBus() or a NatsBus(url), not {bus!r:.60}")
        warn_if_slow()
        self._network: NetworkBackend = (
            RealNetwork() if network is None else MonotonicNetwork(network)
        )
        self._connection = bus._connect(self, self._network)
        self._listeners: dict[str, Listener] = {}
        self._tasks: list[Task[None]] = []
        self._drain_by: float | None = None
        self._updating = False
        self._closed = False

    @property
    @abstractmethod
    def address(self) -> str:
        """The "host:port" of its socket, or "" if it has none."""

    @property
    def closed(self) -> bool:
        """Whether it has finished draining and has stopped."""
        return self._closed

    def update(self) -> None:
        """Read the bus and do all the work that is due. This never blocks."""
        if self._updating:
            raise RuntimeError("a hook or handler cannot update the worker that is running it")
        if self._closed:
            return
        self._updating = True
        try:
            self._receive()
            for task in list(self._tasks):
                self._advance(task)
            self._update(self._network.now)
        finally:
            self._updating = False
            self._connection.flush()
        if self._drain_by is not None and (self._drained() or self._network.now > self._drain_by):
            self._stop()

    def run(self, *others: ClusterProcess) -> None:
        """Update it and any `others` until one of them closes, and then close them all.

        Ctrl-C or SIGTERM drains and closes them too.
        """
        everyone = self, *others

        def update() -> None:
            for each in everyone:
                each.update()

        def wait() -> None:
            self._connection.wait(max(min(each._idle_time() for each in everyone), LEAST_WAIT))

        def close() -> None:
            for each in everyone:
                each.close()

        run_loop.run(update, wait, lambda: any(each.closed for each in everyone), close)

    async def run_async(self) -> None:
        """Update it in an asyncio task until it closes. Cancelling the task drains it."""
        try:
            await self._run_async()
        finally:
            await self._run_async()  # the first loop ended by starting the drain; this finishes it

    async def _run_async(self) -> None:
        await run_loop.run_async(
            self.update,
            lambda: min(self._idle_time(), ASYNC_POLL),
            lambda: self._closed,
            self.drain,
        )

    def drain(self) -> None:
        """Start handing its work to other processes. It closes when done, or after five seconds."""
        if self._drain_by is None:
            self._drain_by = self._network.now + DRAIN_PATIENCE

    def close(self) -> None:
        """Drain it, and block until it has closed. In a handler, this only starts the drain."""
        self.drain()
        try:
            while not self._closed and not self._updating:
                self.update()
                if not self._closed:
                    self._connection.wait(POLL_INTERVAL)
        except BaseException:
            self._stop()
            raise

    def _listen(self, subject: str, listener: Listener) -> None:
        self._listeners[subject] = listener
        self._connection.subscribe(subject)

    def _ignore(self, subject: str, listener: Listener) -> None:
        """Unsubscribe a listener, unless another one has taken over the subject meanwhile."""
        if self._listeners.get(subject) == listener:
            del self._listeners[subject]
            self._connection.unsubscribe(subject)

    def _receive(self) -> None:
        for subject, data in self._connection.receive():
            if listener := self._listeners.get(subject):
                try:
                    listener(*protocol.decode(data), len(data))
                except Malformed as error:
                    log.warning("a message on %s was dropped: %s", subject, error)

    def _advance(self, task: Task[None]) -> None:
        try:
            next(task)
        except StopIteration:
            self._tasks.remove(task)

    def _stop(self) -> None:
        if not self._closed:
            self._closed = True
            try:
                self._shut_down(self._network.now)
            finally:
                self._connection.close()
                self._network.detach(self)

    @abstractmethod
    def _update(self, now: float) -> None: ...

    @abstractmethod
    def _idle_time(self) -> float: ...

    @abstractmethod
    def _drained(self) -> bool: ...

    @abstractmethod
    def _shut_down(self, now: float) -> None: ...
