"""Any `stats` dataclass, for Prometheus. Values are read when they are asked for."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Final, Protocol
from weakref import WeakKeyDictionary

from replicast.nodes.shared.base import Node
from replicast.system import format_address, parse_address
from replicast.tools.attachment import Attachment, require_extra
from replicast.transport.udp import binding

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry, Metric

TICK_BUCKETS: Final = (0.0005, 0.001, 0.002, 0.004, 0.008, 0.016, 0.033, 0.066, 0.125, 0.25, 1.0)
IN_SECONDS: Final = ("rtt", "_time")  # endings


class Measured(Protocol):
    @property
    def stats(self) -> Any: ...


class Metrics(Attachment):
    """Exports `source.stats`: a node's, a gateway's or a rendezvous server's.

    With `address` it serves them there over HTTP. With `registry` it adds them to that one, and
    with neither to prometheus-client's default. `labels` tells apart the sources of one registry.
    It needs the `metrics` extra.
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
        self._census: dict[str, float] = {}
        self._server: Any = None
        self._exhibit = _exhibit_in(registry)
        self._exhibit.check(self)
        if address is not None:
            with binding(where := parse_address(address)):
                self._server, _ = prometheus.start_http_server(where[1], where[0], registry)
        self._exhibit.members += (self,)
        if isinstance(source, Node):
            self._attach(source)
            self._updated()

    @property
    def address(self) -> str | None:
        """Where it serves them, with the real port after binding port 0."""
        return self._server and format_address(self._server.server_address[:2])

    def close(self) -> None:
        """Take them out of the registry, and stop serving them."""
        if self in self._exhibit.members:
            self._exhibit.members = tuple(it for it in self._exhibit.members if it is not self)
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
        """What only the node's own thread may count."""
        node = self._node
        self._note_tick()
        self._census = {
            "players": len(node.players),
            "objects": sum(len(world_state.entities) for world_state in node._manager.world_states),
            "tick": node.tick,
        }

    def _collect(self) -> Iterator[Metric]:
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

        stats = self._source.stats
        readings = [(name, value, True) for name, value in self._census.items()]
        for field in dataclasses.fields(stats):
            if isinstance(value := getattr(stats, field.name), int | float):
                falls = field.metadata.get("gauge", field.type not in (int, "int"))
                readings.append((field.name, value, falls))
        for name, value, falls in readings:
            family = (GaugeMetricFamily if falls else CounterMetricFamily)(
                self._prefix + name + "_seconds" * name.endswith(IN_SECONDS),
                f"{name.replace('_', ' ').capitalize()}, {'at present' if falls else 'so far'}.",
                labels=list(self._labels),
            )
            family.add_metric(list(self._labels.values()), value)
            yield family
        yield from self._ticks.collect() if self._census else ()


def _prefix_for(source: Measured) -> str:
    """All nodes share their names. Anything else is named for the class of its stats."""
    words = re.findall(r"[A-Z][a-z0-9]*", type(source.stats).__name__.removesuffix("Stats"))
    return "_".join(["replicast", *([] if isinstance(source, Node) else words), ""]).lower()


class _Collector:
    """The one collector in a registry, since each name may come up only once in a scrape."""

    def __init__(self) -> None:
        self.members: tuple[Metrics, ...] = ()

    def check(self, newcomer: Metrics) -> None:
        for other in self.members:
            if (other._prefix, other._labels) == (newcomer._prefix, newcomer._labels):
                advice = 'tell them apart, as in labels={"zone": "north"}'
                raise ValueError(f"this registry already has such metrics; {advice}")

    def collect(self) -> Iterator[Metric]:
        merged: dict[str, Metric] = {}
        for member in self.members:
            for family in member._collect():
                if merged.setdefault(family.name, family) is not family:
                    merged[family.name].samples += family.samples
        return iter(merged.values())


_exhibits: WeakKeyDictionary[CollectorRegistry, _Collector] = WeakKeyDictionary()


def _exhibit_in(registry: CollectorRegistry) -> _Collector:
    if registry not in _exhibits:
        registry.register(_exhibits.setdefault(registry, _Collector()))
    return _exhibits[registry]


def _own_registry() -> CollectorRegistry:
    import prometheus_client as prometheus

    registry = prometheus.CollectorRegistry()
    prometheus.ProcessCollector(registry=registry)
    return registry
