"""Compressed values, patches of bytes, arrays, and a download's compressed steps."""

import contextlib
from random import Random

from replicast.kernel.bits import BitReader, Malformed
from replicast.kernel.tables.table import MARK
from replicast.replication.download import open_steps
from replicast.replication.wrapping.compression import CompressionBudget
from replicast.replication.wrapping.packed_values import Version, unwrap
from replicast.replication.wrapping.splices import apply_patch, make_patch
from replicast.schema.kinds.arrays import Array

MOST = 4096
HELD = bytes(1024) + Random(1).randbytes(1024)
ARRAYS = [Array("it", "bool", (2, 1024)), Array("it", "float32", 512)]


def seeds():
    held, scattered = Version(HELD, None), bytearray(HELD)
    scattered[:1024:8] = b"\1" * 128
    for data in (scattered, bytes(2048), HELD[:9] + b"new" + HELD[9:], HELD[500:], MARK + HELD):
        version = Version(bytes(data), CompressionBudget())
        for payload in (version.since(held), version.whole):
            yield payload.wrapped().removeprefix(MARK)


def feed(data):
    with contextlib.suppress(Malformed):
        packed = unwrap(MARK + data, MOST, lambda: HELD, lambda size: None)
        assert packed is None or len(packed) <= max(MOST, len(data))
        for kind in ARRAYS if packed else ():
            with contextlib.suppress(Malformed):
                array = kind.unpack(packed)
                assert kind.pack(array) == packed
                kind.non_finite(array)
    with contextlib.suppress(Malformed):
        open_steps(frame := b"\0" + data[1:], BitReader(frame))
    edited = HELD[: len(data) % 997] + data + HELD[sum(data) % 2048 :]
    if (patch := make_patch(HELD, edited)) is not None:
        assert apply_patch(HELD, patch, len(edited)) == edited
