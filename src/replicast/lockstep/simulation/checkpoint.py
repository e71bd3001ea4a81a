"""A simulation's whole state as plain data, which can be restored, checksummed, sent or compared.

A new object always takes the lowest free row, so it has the same row on every peer. A checksum can
therefore cover whole buffers, without visiting each object.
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

IDENTITY: Final = struct.Struct("<3Q")  # id (0 in a free row), owner's id, parent's id
LARGEST: Final = 256 << 20  # the most bytes that a received checkpoint may expand to
Blobs = tuple[bytes | None, ...]  # one field's encoded values, by row


class ClassState(NamedTuple):
    """The saved identities and field values of all the objects of one class."""

    identities: bytes
    cells: tuple[bytes, ...]  # by table. A blob's cell is made from the CRC of its bytes
    blobs: tuple[Blobs, ...]  # by field


class SimulationCounters(NamedTuple):
    """The part of a simulation's state that belongs to no object, such as its tick and players."""

    tick: Count = 0
    last_id: Count = 0
    paused: bool = False
    players: tuple[Count, ...] = ()


class State(NamedTuple):
    """Everything that must be equal on all peers after a step, including tracked state."""

    class_states: tuple[ClassState, ...]
    counters: SimulationCounters
    generator: RngState
    tracked: tuple[tuple[str, bytes], ...]

    def checksum(self) -> int:
        """Return a CRC-32 of the whole state."""
        counters, generator = self.counters, self.generator
        numbers = (generator.used, *counters[:3], *counters.players)
        crc = zlib.crc32(struct.pack(f"<{len(numbers)}Q", *numbers), zlib.crc32(generator.block))
        for class_state in self.class_states:
            for buffer in (class_state.identities, *class_state.cells):
                crc = zlib.crc32(buffer, crc)
        for _, data in self.tracked:
            crc = zlib.crc32(data, crc)
        return crc


Rows = tuple[Entity | None, ...]


class Checkpoint(NamedTuple):
    """A saved state together with its objects, so that a rollback revives the same instances."""

    state: State
    rows: tuple[Rows, ...]  # the object in each row, by class


def pack_state(state: State) -> bytes:
    """Encode and compress a state."""
    return zlib.compress(pack(state), 1)


class _Origins(NamedTuple):
    """The objects' origins, which follow the state in a snapshot, as no checksum covers them."""

    pairs: tuple[tuple[Count, Count], ...]  # each object's id and origin


def pack_snapshot(checkpoint: Checkpoint) -> bytes:
    """Encode everything that another machine needs to continue from a checkpoint."""
    pairs = [(e.id, e.origin) for rows in checkpoint.rows for e in rows if e is not None]
    return pack_state(checkpoint.state) + pack(_Origins(tuple(pairs)))


def unpack_snapshot(data: bytes) -> tuple[State, dict[int, int]]:
    """Decode a snapshot into its state and the origin of each id. Raises `Malformed`."""
    inflater = zlib.decompressobj()
    try:
        state = unpack(State, inflater.decompress(data, LARGEST))
    except zlib.error:
        raise Malformed("a snapshot cannot be expanded") from None
    if len(state.generator.block) != BLOCK.size or not 0 <= state.generator.used <= SIZE:
        raise Malformed("a snapshot's generator is damaged")
    rest = inflater.unused_data
    return state, dict(unpack(_Origins, rest).pairs) if rest else {}
