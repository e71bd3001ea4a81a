"""The values that a whole cluster shares: its configuration, clock, key and next free id.

The configuration (in the log named "charter"), the key and the id counter are each one versioned
value in a log of their own.
"""

from __future__ import annotations

import struct
from collections import deque
from collections.abc import Callable, Iterator
from typing import Final, NamedTuple, TypeVar

from replicast.cluster.bus.base import BusConnection, ClusterError, Task, amend, insist
from replicast.cluster.persistence.versioning import stamped, unstamped
from replicast.cluster.shared.tiles import SavedTiles, Tiles
from replicast.kernel.bits import Malformed
from replicast.link.wire import KEY_BYTES
from replicast.nodes.shared.hello import pack_schema, unpack_schema
from replicast.objects.schema import Schema
from replicast.objects.schema_comparison import Counterpart, SchemaMismatch, SharedSchema
from replicast.schema.kinds.composites import MOST_BLOCKS
from replicast.schema.records import pack, unpack
from replicast.system import NetworkBackend

KEY: Final = struct.Struct(f"{KEY_BYTES}s")
COUNT: Final = struct.Struct("<Q")
FIRST_ID: Final = 1
BATCH: Final = 32  # ids that a worker takes at once
SLEW: Final = 0.01  # the share by which ticks slow down while they are ahead of the shared clock
RANGES: Final = {
    "tick_rate": (1e-3, 1000),
    "origin": (-1e12, 1e12),
    "timeout": (0.5, 1e18),
    "grace": (0, 1e9),
}

_T = TypeVar("_T")


class ClusterConfig(NamedTuple):
    """The settings that all of a cluster's workers and gateways read from the bus."""

    schema: bytes  # of the worker that started last
    tick_rate: float
    tiles: SavedTiles | None
    origin: float  # the time of tick 0
    zones: tuple[str, ...]
    start: str
    timeout: float
    grace: float

    @staticmethod
    def unpack(data: bytes) -> ClusterConfig:
        """Decode a stored configuration, or raise Malformed if a value is out of range."""
        config = unpack(ClusterConfig, data)
        for name, (least, most) in RANGES.items():
            if not least <= getattr(config, name) <= most:
                raise Malformed(f"its {name} is out of range")
        return config


def _read(what: str, data: bytes, parse: Callable[[bytes], _T]) -> _T:
    try:
        return parse(unstamped(data, f"the cluster's {what}"))
    except (Malformed, struct.error) as error:
        raise ClusterError(f"the cluster's {what} is damaged: {error}") from None


def _read_config(data: bytes) -> ClusterConfig:
    return _read("charter", data, ClusterConfig.unpack)


def _count(data: bytes) -> int:
    return int(_read("count of ids", data, COUNT.unpack)[0])


def agree(
    schema: Schema, packed: bytes, where: str, counterpart: Counterpart = Counterpart.STORED
) -> SharedSchema:
    """Return what `schema` shares with another build's packed schema.

    Raises ClusterError with the first difference. `where` names the other build in that message.
    """
    try:
        return SharedSchema(schema, unpack_schema(packed), counterpart=counterpart)
    except (SchemaMismatch, Malformed) as error:
        detail = error.between("here", where) if isinstance(error, SchemaMismatch) else error
        raise ClusterError(f"the schemas differ: {detail}") from None


def join_cluster(
    bus: BusConnection,
    network: NetworkBackend,
    schema: Schema,
    *,
    tick_rate: float,
    tiles: Tiles | None,
    zones: tuple[str, ...],
    start: str,
    timeout: float,
    grace: float,
) -> Task[ClusterConfig]:
    """Store a new cluster's configuration, or merge this worker's into the existing one.

    Returns the result. Raises ClusterError if the schema, the tick rate or the tiles conflict.
    """
    ours = ClusterConfig(
        schema=pack_schema(schema),
        tick_rate=float(tick_rate),
        tiles=None if tiles is None else tiles._plan(),
        origin=bus.time,
        zones=zones,
        start=start,
        timeout=float(timeout),
        grace=float(grace),
    )

    def change(data: bytes | None) -> bytes:
        theirs = ours if data is None else _read_config(data)
        agree(schema, theirs.schema, "in the cluster")
        for name in ("tick_rate", "tiles"):
            if (here := getattr(ours, name)) != (there := getattr(theirs, name)):
                raise ClusterError(f"{name} is {here} here, but {there} in the cluster")
        merged = tuple(dict.fromkeys(theirs.zones + zones))
        stored = stamped(pack(ours._replace(origin=theirs.origin, zones=merged)))
        if len(stored) > bus.max_payload:
            raise ClusterError(f"the bus's limit of {bus.max_payload:,} bytes is too small")
        return stored

    return _read_config((yield from amend(bus, network, "charter", change)))


def read_config(bus: BusConnection, network: NetworkBackend) -> Task[ClusterConfig | None]:
    """Fetch the cluster's configuration, or None if no worker has stored it yet."""
    last = yield from insist(network, lambda: bus.last("charter"))
    return last and _read_config(last.data)


def shared_key(bus: BusConnection, network: NetworkBackend) -> Task[bytes]:
    """Fetch the private key that the gateways share, creating it if this is the first."""
    made = stamped(network.entropy(KEY_BYTES))
    stored = yield from amend(bus, network, "key", lambda data: data or made)
    return bytes(_read("key", stored, KEY.unpack)[0])


class IdAllocator:
    """Reserves numbers that are unique in the cluster, for player ids and blocks of ids."""

    def __init__(self, bus: BusConnection, network: NetworkBackend) -> None:
        self.free: deque[int] = deque()
        self.exhausted = False
        self._bus = bus
        self._network = network

    def keep_stocked(self) -> Task[None]:
        """Reserve another batch whenever `free` runs low, until the cluster has none left."""
        while not self.exhausted:
            while len(self.free) > BATCH // 2:
                yield
            end = _count((yield from amend(self._bus, self._network, "ids", self._take_batch)))
            self.free += range(end - BATCH, min(end, MOST_BLOCKS))
            self.exhausted = end >= MOST_BLOCKS

    @staticmethod
    def _take_batch(data: bytes | None) -> bytes:
        start = FIRST_ID if data is None else _count(data)
        return stamped(COUNT.pack(min(start, MOST_BLOCKS) + BATCH))


class IdBlocks:
    """Supplies a zone's blocks of ids. It keeps one spare, as a spawn cannot wait for the bus."""

    def __init__(self, ids: IdAllocator, first: int) -> None:
        self._ids = ids
        self._held = [first]

    def top_up(self) -> None:
        """Take a new spare block from the allocator if the last one has been used."""
        if not self._held and self._ids.free:
            self._held.append(self._ids.free.popleft())

    def __iter__(self) -> Iterator[int]:
        while self._held:
            yield self._held.pop()


class ClusterClock:
    """Derives the cluster's tick from the shared clock, and never lets it go back.

    Every zone ticks at the same moments, so a client's time continues from one zone to the next,
    and a gateway knows when a batch is needed. Clocks that differ only make motion less smooth.
    """

    def __init__(self, bus: BusConnection, network: NetworkBackend, config: ClusterConfig) -> None:
        self._bus = bus
        self._network = network
        self._origin = config.origin
        self._rate = config.tick_rate
        self._ticks = 0.0
        self._read_at = network.now

    def read(self) -> float:
        """Return the current time in ticks, with its fraction."""
        now = self._network.now
        slowest = self._ticks + (now - self._read_at) * self._rate * (1 - SLEW)
        self._ticks = max(slowest, (self._bus.time - self._origin) * self._rate)
        self._read_at = now
        return self._ticks + 1e-6  # so that rounding never puts a tick off

    def reach(self, tick: int) -> None:
        """Jump forward to `tick` if the clock is behind it, because another zone has reached it."""
        self.read()
        self._ticks = max(self._ticks, tick)

    def until(self, tick: float) -> float:
        """Return the seconds until `tick`, or 0 if it has passed."""
        return max(0.0, (tick - self.read()) / self._rate)
