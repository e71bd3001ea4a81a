"""A simulation's whole state at one moment, as plain data: to restore, checksum, send or compare.

Rows are handed out by rule, lowest first, so an object has the same row on every peer. That is
what lets a checksum be taken over whole buffers, without visiting the objects.
"""

from __future__ import annotations

import struct
import zlib
from typing import Final, NamedTuple

from replicast.kernel.bits import Malformed
from replicast.kernel.tables.entity import Entity
from replicast.lockstep.simulation.rng import BLOCK, SIZE, RngState
from replicast.lockstep.simulation.turns import Count
from replicast.schema.records import pack, unpack

IDENTITY: Final = struct.Struct("<3Q")  # id (0 in a free row), owner, and a component's object
LARGEST: Final = 256 << 20  # bytes of a checkpoint from another machine, once expanded
Blobs = tuple[bytes | None, ...]  # one field's encoded values, by row


class ClassState(NamedTuple):
    """The objects of one class."""

    identities: bytes
    cells: tuple[bytes, ...]  # by table. A blob's cell is made from the CRC of its bytes
    blobs: tuple[Blobs, ...]  # by field


class SimulationCounters(NamedTuple):
    tick: Count = 0
    last_id: Count = 0
    paused: bool = False
    players: tuple[Count, ...] = ()


class State(NamedTuple):
    sheets: tuple[ClassState, ...]
    counters: SimulationCounters
    generator: RngState
    tracked: tuple[tuple[str, bytes], ...]

    def checksum(self) -> int:
        counters, generator = self.counters, self.generator
        numbers = (generator.used, *counters[:3], *counters.players)
        crc = zlib.crc32(struct.pack(f"<{len(numbers)}Q", *numbers), zlib.crc32(generator.block))
        for sheet in self.sheets:
            for buffer in (sheet.identities, *sheet.cells):
                crc = zlib.crc32(buffer, crc)
        for _, data in self.tracked:
            crc = zlib.crc32(data, crc)
        return crc


Rows = tuple[Entity | None, ...]


class Checkpoint(NamedTuple):
    state: State
    rows: tuple[Rows, ...]  # by class: the very objects, so that a rollback brings those back


def pack_state(state: State) -> bytes:
    return zlib.compress(pack(state), 1)


class _Origins(NamedTuple):
    """Follows the state in a snapshot. It is apart because no checksum covers it."""

    pairs: tuple[tuple[Count, Count], ...]  # each object's id and origin


def pack_snapshot(checkpoint: Checkpoint) -> bytes:
    """Return all that another machine needs to go on from a checkpoint."""
    pairs = [(e.id, e.origin) for rows in checkpoint.rows for e in rows if e is not None]
    return pack_state(checkpoint.state) + pack(_Origins(tuple(pairs)))


def unpack_snapshot(data: bytes) -> tuple[State, dict[int, int]]:
    """Return the state, and the origin of each id. Raises `Malformed`."""
    inflater = zlib.decompressobj()
    try:
        state = unpack(State, inflater.decompress(data, LARGEST))
    except zlib.error:
        raise Malformed("a snapshot cannot be expanded") from None
    if len(state.generator.block) != BLOCK.size or not 0 <= state.generator.used <= SIZE:
        raise Malformed("a snapshot's generator is damaged")
    rest = inflater.unused_data
    return state, dict(unpack(_Origins, rest).pairs) if rest else {}


def unpack_state(data: bytes) -> State:
    return unpack_snapshot(data)[0]
