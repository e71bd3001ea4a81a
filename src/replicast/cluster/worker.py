"""The `Worker`, which runs zones, and stands by to take over others while it has the capacity."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Final

from replicast.cluster.atlas import Atlas
from replicast.cluster.bus import protocol
from replicast.cluster.bus.base import BusTimeout, ClusterError, MessageBus, Task, answer, pause
from replicast.cluster.persistence.config import (
    ClusterClock,
    IdAllocator,
    join_cluster,
)
from replicast.cluster.persistence.log import LeaseWatcher, ZoneLog
from replicast.cluster.persistence.recovery import recover
from replicast.cluster.shared.process import ClusterProcess
from replicast.cluster.shared.stats import ZoneStats
from replicast.cluster.zone.services import ZoneServices, ZoneSettings
from replicast.cluster.zone.zone import Zone
from replicast.kernel.bits import Malformed
from replicast.nodes.shared.base import POLL_INTERVAL
from replicast.system import NetworkBackend
from replicast.system.validation import setting

log = logging.getLogger(__name__)

LOOK_INTERVAL: Final = 0.25  # seconds between a standby's looks at the leases, at most
QUARANTINE: Final = 30.0  # seconds before a zone that could not be restored is tried again
START_PATIENCE: Final = 600.0  # seconds for which leases are renewed while a zone is starting


class Worker(ClusterProcess):
    """A process that runs zones. It takes the lease of each zone that no other worker is running.

    - `zones` names the zones that it may take. By default it may take any in the atlas.
    - `capacity` is the most zones that it runs at once. By default there is no limit.
    - `network` replaces the real network, as with a simulated one in a test.
    """

    _services: ZoneServices  # set once the cluster's configuration has been read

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
        self._atlas, self._lease = atlas, atlas._lease
        self._settings = ZoneSettings(
            atlas.schema, atlas.tiles, atlas._limits, atlas._checkpoint, atlas._lease, atlas.zones
        )
        self._watchers = {name: LeaseWatcher(self._lease) for name in names}
        self._faults: dict[str, float] = {}  # the zones that it could not restore, and when
        self._zones: dict[str, Zone] = {}
        self._logs: dict[str, ZoneLog] = {}  # also of zones that are closing
        self._starting: set[Zone] = set()  # those whose first tick, a long one, is still to come
        self._closed_stats = ZoneStats()  # the totals of the zones that have closed
        self._ids = IdAllocator(self._connection, self._network)
        self._tasks.append(self._stand_by())
        self._network.attach(self)

    @property
    def zones(self) -> Mapping[str, Zone]:
        """The zones that this worker is running now, by name."""
        return dict(self._zones)

    @property
    def stats(self) -> ZoneStats:
        """Totals over all the zones that it has run. A gauge is the highest in a running zone."""
        total, present = (
            replace(self._closed_stats),
            [zone.stats for zone in list(self._zones.values())],
        )
        for stats in present:
            total._add(stats, levels=True)
        return total

    @property
    def address(self) -> str:
        """An empty string, because a worker has no socket."""
        return ""

    # Standing by

    def _stand_by(self) -> Task[None]:
        atlas, limits = self._atlas, self._settings.limits
        config = yield from join_cluster(
            self._connection,
            self._network,
            atlas.schema,
            tick_rate=limits.tick_rate,
            tiles=atlas.tiles,
            zones=atlas.zones,
            start=atlas._start,
            timeout=limits.timeout,
            grace=limits.grace,
        )
        clock = ClusterClock(self._connection, self._network, config)
        self._services = ZoneServices(
            config.zones,
            self._ids,
            clock,
            self._network,
            self._connection,
            self._listen,
            self._ignore,
        )
        self._tasks.append(self._ids.keep_stocked())
        log.info("a worker is standing by for any of %d zones", len(self._watchers))
        while self._drain_by is None:
            wanted = [name for name in self._watchers if self._may_take(name)]
            looks = {name: self._connection.last(protocol.zone_subject(name)) for name in wanted}
            for name, look in looks.items():
                try:
                    last = yield from answer(look)
                    if self._may_take(name) and self._watchers[name].is_free(
                        last, self._network.now
                    ):
                        yield from self._take(name, last.number if last else 0)
                except BusTimeout:
                    self._watchers[name].lose_sight()
                except (ClusterError, Malformed) as error:
                    self._failed(name, ClusterError(f"cannot run the zone {name!r}: {error}"))
            yield from pause(self._network, min(LOOK_INTERVAL, self._lease / 8))

    def _may_take(self, name: str) -> bool:
        rested = name not in self._faults or self._network.now > self._faults[name] + QUARANTINE
        has_capacity = len(self._zones) < self._capacity and self._drain_by is None
        return has_capacity and rested and name not in self._logs

    def _take(self, name: str, head: int) -> Task[None]:
        """Read a zone's log, claim its lease if the log is unchanged, and start the zone."""
        subject = protocol.zone_subject(name)
        entries = yield from answer(self._connection.read(subject))
        if (entries[-1].number if entries else 0) != head:
            return
        with self._renewing():
            recovered = recover(name, entries, self._atlas.schema)
        while not self._ids.free:
            if self._ids.exhausted:
                raise ClusterError("the cluster has used up its ids")
            yield
        block = self._ids.free.popleft()
        zone_log = ZoneLog(self._connection, self._network, subject, self._lease, head)
        if (yield from zone_log.claim()):
            restored = "as it was left" if recovered.intact else "from its log"
            with self._renewing(zone_log):
                zone = Zone(name, self._settings, self._services, zone_log, recovered, block)
                zone._start(self._atlas._setup, recovered)
                del recovered  # freeing it takes time too
            self._zones[name], self._logs[name] = zone, zone_log
            self._starting.add(zone)
            self._faults.pop(name, None)
            how = restored if entries else "afresh"
            log.info("running the zone %r %s, in epoch %d", name, how, zone_log.epoch)

    def _renewing(self, *claimed: ZoneLog) -> AbstractContextManager[None]:
        """Return a context that keeps every lease, for work that is long if a zone is large."""
        logs, until = [*self._logs.values(), *claimed], self._network.now + START_PATIENCE

        def renew() -> None:
            for zone_log in logs if self._network.now < until else ():
                zone_log.advance()

        return self._connection.meanwhile(renew)

    def _failed(self, name: str, error: ClusterError) -> None:
        """Put off a zone that cannot be run. Raise the error if every zone has failed."""
        self._faults[name] = self._network.now
        if self._faults.keys() == self._watchers.keys():
            raise error from None
        log.error("%s", error)

    # Running

    def _update(self, now: float) -> None:
        errors = []
        for name, zone_log in list(self._logs.items()):
            zone_log.poll()
            if zone := self._zones.get(name):
                try:
                    with self._renewing() if zone in self._starting else nullcontext():
                        self._run_zone(zone, zone_log)
                except Exception as error:  # the game's own, which must not stall other zones
                    errors.append(error)
                zone_log.poll()
            if zone_log.lost or zone_log.released:
                del self._logs[name]
        if errors:
            raise errors[0]

    def _run_zone(self, zone: Zone, zone_log: ZoneLog) -> None:
        name, stopping = zone.name, zone_log.lost or self._drain_by is not None
        try:
            if zone_log.lost:
                log.error("the zone %r has lost its lease to another worker, and stops here", name)
            zone.close() if stopping else zone.update()
        finally:
            if zone in self._starting and (zone.closed or zone._has_ticked):
                self._starting.remove(zone)
            if zone.closed:
                del self._zones[name]
                self._closed_stats._add(zone.stats, levels=False)
                if not stopping:  # the game has closed it, and would not want it straight back
                    self._watchers.pop(name)

    def _idle_time(self) -> float:
        ticks = (
            self._services.clock.until(zone.tick + 1) for zone in self._zones.values() if zone.ready
        )
        return min([*ticks, 3 * POLL_INTERVAL])  # news from the bus ends the wait

    def _drained(self) -> bool:
        return not self._logs

    def _shut_down(self, now: float) -> None:
        for name in self._logs:
            log.error("the zone %r could not be stored; its next holder starts from its log", name)

    def __repr__(self) -> str:
        return f"<Worker with {', '.join(map(repr, self._zones)) or 'no zone'}>"
