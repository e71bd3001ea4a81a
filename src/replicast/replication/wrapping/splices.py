"""Finds the parts in which two byte strings differ, and writes and applies them as a patch.

    patch   the result's CRC-32:32, a count, then for each splice how many bytes to keep, to remove
            and to add; padding to a byte; all the added bytes

Equal parts are found by halving, so Python does a few steps for each difference, and `memcmp` does
the rest.
"""

from __future__ import annotations

import re
from typing import Final
from zlib import crc32

from replicast.kernel.bits import BitReader, BitWriter, Malformed

MOST_SPLICES: Final = 2048  # in one patch
SMALLEST_PART: Final = 512  # bytes that are searched, and not halved again
SAMPLES: Final = 16
_RESERVE: Final = 256  # splices that the search may still add after it has run out
_CHANGED: Final = re.compile(rb"[^\0]+(?:\0{1,3}[^\0]+)*")  # a short gap costs less than a splice


def make_patch(old: bytes, new: bytes) -> bytes | None:
    """Return a patch that turns `old` into `new`, or None if it would carry over half of `new`."""
    suffix = 0 if len(old) == len(new) else _common_suffix(old, new)
    shared = min(len(old), len(new)) - suffix
    changed: list[tuple[int, int]] = []
    _find_changes(old, memoryview(new), 0, shared, changed)
    splices = [(start, stop, stop) for start, stop in changed]
    if len(old) != len(new):
        splices.append((shared, len(old) - suffix, len(new) - suffix))
    if 2 * sum(stop - start + 2 for start, _, stop in splices) > len(new):
        return None
    out, at = BitWriter(), 0
    out.bits(crc32(new), 32)
    out.small(len(splices), 0)
    for start, old_stop, new_stop in splices:
        out.small(start - at, 6)
        out.small(old_stop - start, 1)
        out.small(new_stop - start, 1)
        at = old_stop
    return b"".join([out.take(), *[new[start:stop] for start, _, stop in splices]])


def apply_patch(old: bytes, patch: bytes, most: int) -> bytes | None:
    """Return the result of a patch, or None if the patch was made for other bytes than `old`.

    It raises `Malformed` if the patch cannot be read, or would give more than `most` bytes.
    """
    source = BitReader(patch[: 16 + 32 * MOST_SPLICES])
    bits = source.left
    checksum, count = source.bits(32), source.below(MOST_SPLICES + 1, 0)
    splices = [(source.small(6), source.small(1), source.small(1)) for _ in range(count)]
    taken, at, view = (bits - source.left + 7) // 8, 0, memoryview(old)
    parts: list[bytes | memoryview] = []
    for kept, removed, added in splices:
        parts += view[at : at + kept], patch[taken : taken + added]
        at, taken = at + kept + removed, taken + added
    if taken != len(patch):
        raise Malformed("a patch's bytes do not match its splices")
    if at <= len(old):
        parts.append(view[at:])
        if sum(map(len, parts)) <= most:
            if crc32(new := b"".join(parts)) == checksum:
                return new
        elif crc32(old) != checksum:
            raise Malformed(f"a patch gives more than {most:,} bytes")
    return old if crc32(old) == checksum else None


def _common_suffix(old: bytes, new: bytes) -> int:
    view, known, most = memoryview(new), 0, min(len(old), len(new))
    while known < most:
        tried = (known + most + 1) // 2
        if old.startswith(view[len(new) - tried : len(new) - known], len(old) - tried):
            known = tried
        else:
            most = tried - 1
    return known


def _find_changes(
    old: bytes, new: memoryview, start: int, stop: int, found: list[tuple[int, int]]
) -> None:
    """Add to `found` the ranges between `start` and `stop` in which the two differ, in order."""
    while stop - start > SMALLEST_PART:
        middle = (start + stop) // 2
        if old.startswith(new[start:middle], start):
            start = middle
        elif old.startswith(new[middle:stop], middle):
            stop = middle
        elif len(found) > MOST_SPLICES - _RESERVE or _mostly_differs(old, new, start, stop):
            found.append((start, stop))
            return
        else:
            _find_changes(old, new, start, middle, found)
            start = middle
    mask = int.from_bytes(old[start:stop]) ^ int.from_bytes(new[start:stop])
    runs = _CHANGED.finditer(mask.to_bytes((mask.bit_length() + 7) // 8).rstrip(b"\0"))
    first = stop - (mask.bit_length() + 7) // 8
    spans = [(first + run.start(), first + run.end()) for run in runs]
    found += spans if len(found) <= MOST_SPLICES - _RESERVE else [(start, stop)]


def _mostly_differs(old: bytes, new: memoryview, start: int, stop: int) -> bool:
    """Guess, from its ends and some samples, whether a part has changed too much to search."""
    for end in (start, stop - SAMPLES):
        if old.startswith(new[end : end + SAMPLES], end):
            return False
    places = range(start, stop, (stop - start) // SAMPLES | 1)
    return 2 * sum(old[at] != new[at] for at in places) >= SAMPLES
