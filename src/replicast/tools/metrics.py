"""Exports any `stats` dataclass to Prometheus. The values are read at each scrape."""

from __future__ import annotations

import dataclasses
import logging
import os
import re
import socket
import socketserver
import sys
import threading
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Final, Protocol
from weakref import WeakKeyDictionary

from replicast.introspection import manager_of
from replicast.objects.node import Node
from replicast.system import Address, format_address, parse_address
from replicast.tools.attachment import Attachment, require_extra
from replicast.transport.udp import EXCLUSIVE, binding, resolve

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry, Metric

log = logging.getLogger(__name__)

TICK_BUCKETS: Final = (0.0005, 0.001, 0.002, 0.004, 0.008, 0.016, 0.033, 0.066, 0.125, 0.25, 1.0)
IN_SECONDS: Final = ("rtt", "_time")  # a field whose name ends like this is in seconds


class Measured(Protocol):
    """Anything whose statistics can be exported, such as a node or a gateway."""

    @property
    def stats(self) -> Any:
        """A dataclass whose numeric fields are the statistics."""


class Metrics(Attachment):
    """Exports the `stats` of a node, a gateway or a rendezvous server as Prometheus metrics.

    With `address`, it serves the metrics there over HTTP. With `registry`, it adds them to that
    registry, and with neither to prometheus-client's default. `labels` tells apart the sources in
    one registry. It needs the `metrics` extra.
    """

    def __init__(
        self,
        source: Measured,
        /,
        address: str | None = None,
        *,
        registry: CollectorRegistry | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> None:
        if not dataclasses.is_dataclass(getattr(source, "stats", None)):
            raise TypeError(
                f"Metrics takes something with stats, such as a node, not {source!r:.80}"
            )
        require_extra("prometheus_client", "metrics")
        import prometheus_client as prometheus

        if registry is None:
            registry = prometheus.REGISTRY if address is None else _own_registry()
        self._source = source
        self._prefix = _prefix_for(source)
        self._labels = dict(labels or {})
        self._ticks = prometheus.Histogram(
            "replicast_tick_duration_seconds",
            "The time that the host's ticks took, the game's handlers included.",
            list(self._labels),
            buckets=TICK_BUCKETS,
            registry=None,
        )
        self._tick_times = self._ticks.labels(**self._labels) if self._labels else self._ticks
        self._timed = False  # whether a tick's time is still to be noted
        self._counts: dict[str, float] = {}
        self._server: Any = None
        self._collector = _collector_in(registry)
        self._key = self._prefix, frozenset(self._labels.items())
        if self._key in self._collector.members:
            advice = 'tell them apart, as in labels={"zone": "north"}'
            raise ValueError(f"this registry already has such metrics; {advice}")
        if address is not None:
            with binding(where := parse_address(address)):
                handler = prometheus.MetricsHandler.factory(registry)
                self._server = _HttpServer(resolve(where)[0], handler)
        self._collector.members[self._key] = self._collect
        if isinstance(source, Node):
            self._attach(source)
            self._updated()

    @property
    def address(self) -> str | None:
        """The address of the HTTP server, with its real port, or None if there is no server."""
        return self._server and format_address(self._server.server_address[:2])

    def close(self) -> None:
        """Remove the metrics from the registry, and stop serving them."""
        if self._collector.members.get(self._key) == self._collect:
            del self._collector.members[self._key]
            if isinstance(self._source, Node):
                self._detach()
            if self._server is not None:
                self._server.shutdown()
                self._server.server_close()

    def _committed(self) -> None:
        self._note_tick()  # that of the tick before, if an update runs several
        self._timed = True

    def _note_tick(self) -> None:
        if self._timed:
            self._timed = False
            self._tick_times.observe(self._node.stats.tick_time)

    def _updated(self) -> None:
        """Take the counts that are safe to read only on the node's own thread."""
        node = self._node
        self._note_tick()
        self._counts = {
            "players": len(node.players),
            "tick": node.tick,
        }

    def _collect(self) -> Iterator[Metric]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        stats = self._source.stats
        readings = [(name, value, True) for name, value in self._counts.items()]
        if self._counts:  # counted here, so that no tick visits the worlds at rest
            world_states = list(manager_of(self._node).world_states)
            readings.append(("objects", sum(len(each.entities) for each in world_states), True))
        for field in dataclasses.fields(stats):
            if isinstance(value := getattr(stats, field.name), int | float):
                is_gauge = field.metadata.get("gauge", field.type not in (int, "int"))
                readings.append((field.name, value, is_gauge))
        for name, value, is_gauge in readings:
            family = (GaugeMetricFamily if is_gauge else CounterMetricFamily)(
                self._prefix + name + "_seconds" * name.endswith(IN_SECONDS),
                f"{name.replace('_', ' ').capitalize()}, {'at present' if is_gauge else 'so far'}.",
                labels=list(self._labels),
            )
            family.add_metric(list(self._labels.values()), value)
            yield family
        yield from self._ticks.collect() if self._counts else ()


def _prefix_for(source: Measured) -> str:
    """Return the metric names' prefix: one for all nodes, or else from the stats class's name."""
    words = re.findall(r"[A-Z][a-z0-9]*", type(source.stats).__name__.removesuffix("Stats"))
    return "_".join(["replicast", *([] if isinstance(source, Node) else words), ""]).lower()


class _HttpServer(socketserver.ThreadingTCPServer):
    """Answers scrapes on a thread, at a port that no other process can share.

    prometheus-client's own server always sets SO_REUSEADDR, which on Windows allows that.
    """

    allow_reuse_address = os.name == "posix"  # where it only lets a restart have the port at once
    daemon_threads = True

    def __init__(self, address: Address, handler: type[socketserver.BaseRequestHandler]) -> None:
        self.address_family = socket.AF_INET6 if ":" in address[0] else socket.AF_INET
        super().__init__(address, handler)
        threading.Thread(target=self.serve_forever, name="replicast metrics", daemon=True).start()

    def server_bind(self) -> None:
        """Claim the port for this socket alone, and bind it."""
        for option in EXCLUSIVE:
            self.socket.setsockopt(socket.SOL_SOCKET, option, 1)
        super().server_bind()

    def handle_error(self, request: object, client_address: object) -> None:
        """Report a failed scrape, unless the scraper only hung up."""
        if not isinstance(sys.exception(), ConnectionError):
            log.exception("a scrape failed")


class _Collector:
    """Merges all the sources in one registry, since a name may appear only once in a scrape."""

    def __init__(self) -> None:
        self.members: dict[Hashable, Callable[[], Iterator[Metric]]] = {}  # by prefix and labels

    def collect(self) -> Iterator[Metric]:
        """Return the current metrics of all the sources. Prometheus calls this at each scrape."""
        merged: dict[str, Metric] = {}
        for collect in self.members.copy().values():  # a copy, since a scrape has its own thread
            for family in collect():
                if merged.setdefault(family.name, family) is not family:
                    merged[family.name].samples += family.samples
        return iter(merged.values())


_collectors: WeakKeyDictionary[CollectorRegistry, _Collector] = WeakKeyDictionary()


def _collector_in(registry: CollectorRegistry) -> _Collector:
    if registry not in _collectors:
        registry.register(_collectors.setdefault(registry, _Collector()))
    return _collectors[registry]


def _own_registry() -> CollectorRegistry:
    import prometheus_client as prometheus

    registry = prometheus.CollectorRegistry()
    prometheus.ProcessCollector(registry=registry)
    return registry
