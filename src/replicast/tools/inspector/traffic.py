"""Measures what a node's bytes are spent on, from the frames and packets that it really exchanges.

Light traffic is dissected whole. Heavier traffic is sampled at random byte positions, and each
sample is weighted by the inverse of its chance of being picked. The gaps between samples are
exponential, and so have no memory: their mean can follow the load without biasing the result.
"""

from __future__ import annotations

import math
from collections import Counter, deque
from random import Random
from typing import Final, NamedTuple

from replicast.introspection import Tappable, manager_of
from replicast.nodes.shared.observers import Tap
from replicast.objects.node import Node
from replicast.objects.schema_comparison import AgreedClass, SharedSchema
from replicast.replication.world_state import store_of
from replicast.tools.inspector.dissector import PROTOCOL, Dissector, Item

BUDGET: Final = 8000  # bytes that are dissected between two readings, about
SAMPLES: Final = 10  # between two readings, when that is not all
WINDOW: Final = 20  # readings that the rates are averaged over
LINK: Final = (PROTOCOL, "(packets, acks)")


class _Period(NamedTuple):
    """The traffic that was counted and sampled between two readings."""

    seconds: float
    passed: int  # bytes of frames, state and asides
    on_the_wire: int
    estimates: dict[Item, float]


class Flow:
    """Estimates the bytes per class and field in one direction, either sent or received."""

    def __init__(self) -> None:
        self._random = Random(0)
        self._spacing = 0.0  # the mean number of bytes between samples; 0 takes everything
        self._skip = 0.0
        self._passed = 0
        self._allowance = BUDGET
        self._bytes: dict[Item, float] = {}
        self._window: deque[_Period] = deque(maxlen=WINDOW)

    def offer(self, dissector: Dissector, form: str, data: bytes) -> None:
        """Count a frame, packet or note, and dissect it if it is picked as a sample."""
        size = len(data)
        self._passed += size
        self._skip -= size
        if self._skip >= 0 or not size:
            return
        stands_for = size / -math.expm1(-size / self._spacing) if self._spacing else size
        try:
            bits = dissector.dissect(form, data)
        except (ValueError, LookupError):  # the node will refuse it too
            bits = Counter({(PROTOCOL, "(malformed)"): 1})
        share = stands_for / bits.total()
        for item, count in bits.items():
            self._bytes[item] = self._bytes.get(item, 0) + count * share
        self._allowance -= size
        if self._allowance < 0:  # a burst
            self._allowance, self._spacing = BUDGET // 2, max(4 * self._spacing, BUDGET)
        self._skip = self._random.expovariate(1) * self._spacing

    def read(self, seconds: float, on_the_wire: int) -> None:
        """End a period of `seconds`, in which the node's socket moved `on_the_wire` bytes."""
        self._window.append(_Period(seconds, self._passed, on_the_wire, self._bytes))
        self._spacing = self._passed / SAMPLES if self._passed > BUDGET else 0.0
        self._skip = self._random.expovariate(1) * self._spacing
        self._bytes, self._passed, self._allowance = {}, 0, BUDGET

    def rates(self) -> dict[Item, float]:
        """Return each item's bytes a second. The total is exact, and samples give the shares."""
        totals: dict[Item, float] = {}
        for period in self._window:
            for item, size in period.estimates.items():
                totals[item] = totals.get(item, 0) + size
        passed, estimated = sum(period.passed for period in self._window), sum(totals.values())
        totals = {item: size * passed / estimated for item, size in totals.items()}
        totals[LINK] = sum(period.on_the_wire for period in self._window) - passed
        seconds = sum(period.seconds for period in self._window)
        return {item: size / seconds for item, size in totals.items() if size > 0}


class Traffic:
    """Taps a node's streams, and feeds what passes through them to one flow per direction."""

    def __init__(self, node: Node) -> None:
        self.sent = Flow()
        self.received = Flow()
        self._node = node
        self._tapped: list[Tappable] = []
        self._taps: dict[SharedSchema, Tap] = {}

    def listen_to(self, streams: list[tuple[Tappable, SharedSchema]]) -> None:
        """Tap these streams, and stop tapping any others."""
        for stream in self._tapped:
            stream.tap = None
        agreements = {agreement for _, agreement in streams}
        self._taps = {it: self._taps.get(it) or self._make_tap(it) for it in agreements}
        self._tapped = [stream for stream, _ in streams]
        for stream, agreement in streams:
            stream.tap = self._taps[agreement]

    def _make_tap(self, agreement: SharedSchema) -> Tap:
        def class_of(id: int) -> AgreedClass | None:
            found = (each.entities.get(id) for each in manager_of(self._node).world_states)
            entity = next(filter(None, found), None)
            return agreement.by_index.get(store_of(entity).index) if entity else None

        dissectors = [Dissector(agreement, class_of, sent) for sent in (False, True)]
        flows = self.received, self.sent
        return lambda sending, form, data: flows[sending].offer(dissectors[sending], form, data)
