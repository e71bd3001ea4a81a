"""What a whole cluster agrees on: its game, its zones, its clock, its key and its next free id.

Each is one stamped value in a log of its own.
"""

from __future__ import annotations

import struct
from collections import deque
from collections.abc import Callable, Iterator
from typing import Final, NamedTuple, TypeVar

from replicast.cluster.atlas import Atlas
from replicast.cluster.bus.base import BusConnection, ClusterError, Task, amend, insist
from replicast.cluster.persistence.versioning import stamped, unstamped
from replicast.cluster.shared.tiles import SavedTiles
from replicast.kernel.bits import Malformed
from replicast.link.wire import KEY_BYTES
from replicast.nodes.shared.hello import pack_schema, unpack_schema
from replicast.objects.negotiation import SchemaMismatch, SharedSchema
from replicast.objects.schema import Schema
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
        charter = unpack(ClusterConfig, data)
        for name, (least, most) in RANGES.items():
            if not least <= getattr(charter, name) <= most:
                raise Malformed(f"its {name} is out of range")
        return charter


def _read(what: str, data: bytes, parse: Callable[[bytes], _T]) -> _T:
    try:
        return parse(unstamped(data, f"the cluster's {what}"))
    except (Malformed, struct.error) as error:
        raise ClusterError(f"the cluster's {what} is damaged: {error}") from None


def _charter(data: bytes) -> ClusterConfig:
    return _read("charter", data, ClusterConfig.unpack)


def _count(data: bytes) -> int:
    return int(_read("count of ids", data, COUNT.unpack)[0])


def agree(schema: Schema, packed: bytes, where: str) -> SharedSchema:
    """Raises ClusterError, naming the first difference from the build that is `where`."""
    try:
        return SharedSchema(schema, unpack_schema(packed))
    except (SchemaMismatch, Malformed) as error:
        detail = error.between("here", where) if isinstance(error, SchemaMismatch) else error
        raise ClusterError(f"the schemas differ: {detail}") from None


def sign_charter(line: BusConnection, network: NetworkBackend, atlas: Atlas) -> Task[ClusterConfig]:
    """Found the cluster, or check that this worker belongs to it and add its zones."""
    limits, schema = atlas._limits, pack_schema(atlas.schema)
    tiles = None if atlas.tiles is None else atlas.tiles._plan()
    ours = ClusterConfig(
        *(schema, float(limits.tick_rate), tiles, line.time),
        *(atlas.zones, atlas._start, float(limits.timeout), float(limits.grace)),
    )

    def change(data: bytes | None) -> bytes:
        theirs = ours if data is None else _charter(data)
        agree(atlas.schema, theirs.schema, "in the cluster")
        for name in ("tick_rate", "tiles"):
            if (here := getattr(ours, name)) != (there := getattr(theirs, name)):
                raise ClusterError(f"{name} is {here} here, but {there} in the cluster")
        zones = tuple(dict.fromkeys(theirs.zones + ours.zones))
        signed = stamped(pack(ours._replace(origin=theirs.origin, zones=zones)))
        if len(signed) > line.max_payload:
            raise ClusterError(f"the bus's limit of {line.max_payload:,} bytes is too small")
        return signed

    return _charter((yield from amend(line, network, "charter", change)))


def read_charter(line: BusConnection, network: NetworkBackend) -> Task[ClusterConfig | None]:
    last = yield from insist(network, lambda: line.last("charter"))
    return last and _charter(last.data)


def shared_key(line: BusConnection, network: NetworkBackend) -> Task[bytes]:
    """The gateways' private key, which the first of them makes."""
    made = stamped(network.entropy(KEY_BYTES))
    stored = yield from amend(line, network, "key", lambda data: data or made)
    return bytes(_read("key", stored, KEY.unpack)[0])


class IdAllocator:
    """Numbers that nobody else in the cluster has had: a player's id, or a zone's block of ids."""

    def __init__(self, line: BusConnection, network: NetworkBackend) -> None:
        self.free: deque[int] = deque()
        self.exhausted = False
        self._line = line
        self._network = network

    def keep_stocked(self) -> Task[None]:
        while not self.exhausted:
            while len(self.free) > BATCH // 2:
                yield
            end = _count((yield from amend(self._line, self._network, "ids", self._take_batch)))
            self.free += range(end - BATCH, min(end, MOST_BLOCKS))
            self.exhausted = end >= MOST_BLOCKS

    @staticmethod
    def _take_batch(data: bytes | None) -> bytes:
        start = FIRST_ID if data is None else _count(data)
        return stamped(COUNT.pack(min(start, MOST_BLOCKS) + BATCH))


class IdBlocks:
    """A zone's blocks. It keeps the next in hand, since a spawn cannot wait for the bus."""

    def __init__(self, ids: IdAllocator, first: int) -> None:
        self._ids = ids
        self._held = [first]

    def top_up(self) -> None:
        if not self._held and self._ids.free:
            self._held.append(self._ids.free.popleft())

    def __iter__(self) -> Iterator[int]:
        while self._held:
            yield self._held.pop()


class ClusterClock:
    """The cluster's tick, from the shared clock. It never goes back, whatever that clock does.

    Every zone ticks at the same moments, so a client's time runs on from one zone to the next, and
    a gateway knows when a batch is needed. Clocks that differ cost smoothness, and nothing else.
    """

    def __init__(
        self, line: BusConnection, network: NetworkBackend, charter: ClusterConfig
    ) -> None:
        self._line = line
        self._network = network
        self._origin = charter.origin
        self._rate = charter.tick_rate
        self._ticks = 0.0
        self._read_at = network.now

    def read(self) -> float:
        now = self._network.now
        slowest = self._ticks + (now - self._read_at) * self._rate * (1 - SLEW)
        self._ticks = max(slowest, (self._line.time - self._origin) * self._rate)
        self._read_at = now
        return self._ticks + 1e-6  # so that rounding never puts a tick off

    def reach(self, tick: int) -> None:
        """Another zone has got this far."""
        self.read()
        self._ticks = max(self._ticks, tick)

    def until(self, tick: float) -> float:
        """In seconds."""
        return max(0.0, (tick - self.read()) / self._rate)
