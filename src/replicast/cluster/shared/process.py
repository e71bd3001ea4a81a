"""What gateways and workers have in common: a line to the bus, and a loop that can be drained."""

from __future__ import annotations

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Final, Self

from replicast.cluster.bus import protocol
from replicast.cluster.bus.base import MessageBus, Task
from replicast.kernel import warn_if_slow
from replicast.kernel.bits import Malformed
from replicast.nodes.shared.base import POLL_INTERVAL
from replicast.system import MonotonicNetwork, NetworkBackend, RealNetwork
from replicast.system.interrupts import stop_requests

log = logging.getLogger(__name__)

DRAIN_PATIENCE: Final = 5.0  # seconds
LEAST_WAIT: Final = 1e-4
ASYNC_POLL: Final = 0.003  # under asyncio, news from the bus cannot end a wait
Listener = Callable[[Any, protocol.Cargo, int], None]  # takes a message, its cargo and its size


class ClusterProcess(ABC):
    def __init__(self, bus: MessageBus, network: NetworkBackend | None) -> None:
        if not hasattr(bus, "_connect") or isinstance(bus, type):
            raise TypeError(f"bus takes a LocalBus() or a NatsBus(url), not {bus!r:.60}")
        warn_if_slow()
        self._network: NetworkBackend = (
            RealNetwork() if network is None else MonotonicNetwork(network)
        )
        self._line = bus._connect(self, self._network)
        self._listeners: dict[str, Listener] = {}
        self._tasks: list[Task[None]] = []
        self._drain_by: float | None = None
        self._updating = False
        self._closed = False

    @property
    @abstractmethod
    def address(self) -> str: ...

    @property
    def closed(self) -> bool:
        """Whether it has finished draining."""
        return self._closed

    def update(self) -> None:
        """Do all that is due. Never blocks."""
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
            self._line.flush()
        if self._drain_by is not None and (self._drained() or self._network.now > self._drain_by):
            self._stop()

    def run(self, *others: ClusterProcess) -> None:
        """Update it, with any others of this process, until it closes. Ctrl-C or SIGTERM drains."""
        everyone = self, *others
        try:
            with stop_requests() as requests:
                while not requests and not any(each.closed for each in everyone):
                    for each in everyone:
                        each.update()
                    self._line.wait(max(min(each._idle_time() for each in everyone), LEAST_WAIT))
        except KeyboardInterrupt:
            pass
        finally:
            for each in everyone:
                each.close()

    async def run_async(self) -> None:
        """`run` for asyncio. Cancelling it drains it."""
        try:
            await self._run_async()
        finally:
            self.drain()
            await self._run_async()

    async def _run_async(self) -> None:
        while not self._closed:
            self.update()
            await asyncio.sleep(min(self._idle_time(), ASYNC_POLL))

    def drain(self) -> None:
        """Begin to pass its work on. It closes when that is done, or after five seconds."""
        if self._drain_by is None:
            self._drain_by = self._network.now + DRAIN_PATIENCE

    def close(self) -> None:
        """`drain`, and update until it has closed. In a handler, only `drain`."""
        self.drain()
        try:
            while not self._closed and not self._updating:
                self.update()
                if not self._closed:
                    self._line.wait(POLL_INTERVAL)
        except BaseException:
            self._stop()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _listen(self, subject: str, listener: Listener) -> None:
        self._listeners[subject] = listener
        self._line.subscribe(subject)

    def _ignore(self, subject: str, listener: Listener) -> None:
        """Unless another of its zones has taken the subject meanwhile."""
        if self._listeners.get(subject) == listener:
            del self._listeners[subject]
            self._line.unsubscribe(subject)

    def _receive(self) -> None:
        for subject, data in self._line.receive():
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
                self._line.close()
                self._network.detach(self)

    @abstractmethod
    def _update(self, now: float) -> None: ...

    @abstractmethod
    def _idle_time(self) -> float: ...

    @abstractmethod
    def _drained(self) -> bool: ...

    @abstractmethod
    def _shut_down(self, now: float) -> None: ...
