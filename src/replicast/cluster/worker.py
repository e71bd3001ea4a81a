"""A process that runs zones, and stands by for those that it has room for."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Final

from replicast.cluster.atlas import Atlas
from replicast.cluster.bus import protocol
from replicast.cluster.bus.base import BusTimeout, ClusterError, MessageBus, Task, answer, pause
from replicast.cluster.persistence.config import (
    ClusterClock,
    ClusterConfig,
    IdAllocator,
    sign_charter,
)
from replicast.cluster.persistence.log import LeaseWatcher, ZoneLog
from replicast.cluster.persistence.recovery import recover
from replicast.cluster.shared.process import ClusterProcess
from replicast.cluster.shared.stats import ZoneStats
from replicast.cluster.zone.zone import Zone
from replicast.kernel.bits import Malformed
from replicast.nodes.shared.base import POLL_INTERVAL
from replicast.system import NetworkBackend
from replicast.system.validation import setting

log = logging.getLogger(__name__)

LOOK_INTERVAL: Final = 0.25  # seconds between a standby's looks at the leases, at most
QUARANTINE: Final = 30.0  # seconds before a zone that could not be restored is tried again


class Worker(ClusterProcess):
    """Takes the lease of each zone that nobody is running, and runs it.

    - `zones` are those that it may take: by default, all of the atlas.
    - `capacity` is how many it runs at once: by default, as many as it can take.
    - `network` replaces the real one.
    """

    _charter: ClusterConfig
    _metronome: ClusterClock

    def __init__(
        self,
        atlas: Atlas,
        *,
        bus: MessageBus,
        zones: Iterable[str] | None = None,
        capacity: int | None = None,
        network: NetworkBackend | None = None,
    ) -> None:
        if not isinstance(atlas, Atlas):
            raise TypeError(f"a Worker's first argument is an Atlas, not {type(atlas).__name__}")
        if isinstance(zones, str):
            raise TypeError(f"zones is a collection of names, as in [{zones!r}]")
        names = list(atlas.zones if zones is None else zones)
        for name in names:
            if name not in atlas.zones:
                some = ", ".join(map(repr, atlas.zones[:8])) + ", ..." * (len(atlas.zones) > 8)
                raise ValueError(f"there is no zone named {name!r}; the atlas has {some}")
        self._capacity = len(names) if capacity is None else setting("capacity", capacity, 1)
        super().__init__(bus, network)
        self._atlas = atlas
        self._watches = {name: LeaseWatcher(atlas._lease) for name in names}
        self._faults: dict[str, float] = {}  # the zones that it could not restore, and when
        self._zones: dict[str, Zone] = {}
        self._journals: dict[str, ZoneLog] = {}  # also of zones that are closing
        self._earlier = ZoneStats()  # of the zones that have closed
        self._ids = IdAllocator(self._line, self._network)
        self._tasks.append(self._stand_by())
        self._network.attach(self)

    @property
    def zones(self) -> Mapping[str, Zone]:
        """Those that it is running now."""
        return dict(self._zones)

    @property
    def stats(self) -> ZoneStats:
        """Totals over all the zones that it has run. A level is the highest of those running."""
        total, present = replace(self._earlier), [zone.stats for zone in list(self._zones.values())]
        for stats in present:
            total._add(stats, levels=True)
        return total

    @property
    def address(self) -> str:
        """It has no socket."""
        return ""

    # Standing by

    def _stand_by(self) -> Task[None]:
        atlas, limits = self._atlas, self._atlas._limits
        self._charter = yield from sign_charter(
            self._line,
            self._network,
            atlas.schema,
            tick_rate=limits.tick_rate,
            tiles=atlas.tiles,
            zones=atlas.zones,
            start=atlas._start,
            timeout=limits.timeout,
            grace=limits.grace,
        )
        self._metronome = ClusterClock(self._line, self._network, self._charter)
        self._tasks.append(self._ids.keep_stocked())
        log.info("a worker is standing by for any of %d zones", len(self._watches))
        while self._drain_by is None:
            wanted = [name for name in self._watches if self._may_take(name)]
            looks = {name: self._line.last(protocol.zone_subject(name)) for name in wanted}
            for name, look in looks.items():
                try:
                    last = yield from answer(look)
                    if self._may_take(name) and self._watches[name].is_free(
                        last, self._network.now
                    ):
                        yield from self._take(name, last.number if last else 0)
                except BusTimeout:
                    self._watches[name].lose_sight()
                except (ClusterError, Malformed) as error:
                    self._failed(name, ClusterError(f"cannot run the zone {name!r}: {error}"))
            yield from pause(self._network, min(LOOK_INTERVAL, self._atlas._lease / 8))

    def _may_take(self, name: str) -> bool:
        rested = name not in self._faults or self._network.now > self._faults[name] + QUARANTINE
        room = len(self._zones) < self._capacity and self._drain_by is None
        return room and rested and name not in self._journals

    def _take(self, name: str, head: int) -> Task[None]:
        """The log is read first, and the claim holds only if it is still as it was read."""
        subject = protocol.zone_subject(name)
        entries = yield from answer(self._line.read(subject))
        if (entries[-1].number if entries else 0) != head:
            return
        estate = recover(name, entries, self._atlas.schema)
        while not self._ids.free:
            if self._ids.exhausted:
                raise ClusterError("the cluster has used up its ids")
            yield
        block = self._ids.free.popleft()
        journal = ZoneLog(self._line, self._network, subject, self._atlas._lease, head)
        if (yield from journal.claim()):
            zone = Zone(self, name, journal, estate, block)
            zone._start(estate)
            self._zones[name], self._journals[name] = zone, journal
            self._faults.pop(name, None)
            how = "afresh" if not entries else "as it was left" if estate.intact else "from its log"
            log.info("running the zone %r %s, in epoch %d", name, how, journal.epoch)

    def _failed(self, name: str, error: ClusterError) -> None:
        """One zone's trouble stops the worker only if it has no other to run or stand by for."""
        self._faults[name] = self._network.now
        if self._faults.keys() == self._watches.keys():
            raise error from None
        log.error("%s", error)

    # Running

    def _update(self, now: float) -> None:
        errors = []
        for name, journal in list(self._journals.items()):
            journal.poll()
            if zone := self._zones.get(name):
                try:
                    self._run_zone(zone, journal)
                except Exception as error:  # the game's own, which must not stall other zones
                    errors.append(error)
                journal.poll()
            if journal.lost or journal.released:
                del self._journals[name]
        if errors:
            raise errors[0]

    def _run_zone(self, zone: Zone, journal: ZoneLog) -> None:
        name, stopping = zone.name, journal.lost or self._drain_by is not None
        try:
            if journal.lost:
                log.error("the zone %r has lost its lease to another worker, and stops here", name)
            zone.close() if stopping else zone.update()
        finally:
            if zone.closed:
                del self._zones[name]
                self._earlier._add(zone.stats, levels=False)
                if not stopping:  # the game has closed it, and would not want it straight back
                    self._watches.pop(name)

    def _idle_time(self) -> float:
        ticks = (
            self._metronome.until(zone.tick + 1) for zone in self._zones.values() if zone.ready
        )
        return min([*ticks, 3 * POLL_INTERVAL])  # news from the bus ends the wait

    def _drained(self) -> bool:
        return not self._journals

    def _shut_down(self, now: float) -> None:
        for name in self._journals:
            log.error("the zone %r could not be stored; its next holder starts from its log", name)

    def __repr__(self) -> str:
        return f"<Worker with {', '.join(map(repr, self._zones)) or 'no zone'}>"
