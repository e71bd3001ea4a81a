"""The page's section "Wrapped values": compression, and patches of bytes."""

import zlib

from .bits import Reader

MARK = bytes.fromhex("f5c172639d1ae7")


def decompress(data):
    unpacked = zlib.decompress(data[4:], -15)
    assert len(unpacked) == int.from_bytes(data[:4], "little")
    return unpacked


def unwrap(data, held, met):
    """The packed value that a cell's bytes stand for. `held` returns the one that the row has."""
    if not data.startswith(MARK):
        return data
    flags, body = data[7], data[8:]
    met.update({"compressed value": flags & 1, "spliced value": flags >> 1})
    body = decompress(body) if flags & 1 else body
    return splice(held(), body) if flags & 2 else body


def splice(old, patch):
    source, new, rest = Reader(patch), b"", old
    checksum = source.bits(32)
    splices = [(source.small(6), source.small(1), source.small(1)) for _ in range(source.small(0))]
    source.align()
    added = patch[source.at // 8 :]
    for keep, remove, add in splices:
        new, rest, added = new + rest[:keep] + added[:add], rest[keep + remove :], added[add:]
    results = [each for each in (new + rest, old) if zlib.crc32(each) == checksum]
    assert results, "the server sent a patch for a value that this client does not have"
    return results[0]
