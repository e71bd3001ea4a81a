"""Keeps one shared value of any size in a log, as a run of entries that each fit the bus.

    entry   version prefix, nonce:64, index:32, count:32, a part of the value

Each part is appended directly after the one before, so no other writer's entry is within a run. The
value is that of the last complete run, and a writer that stops halfway changes nothing.
"""

from __future__ import annotations

import struct
from collections.abc import Callable
from typing import Final, NamedTuple

from replicast.cluster.bus.base import RETRY, BusConnection, LogEntry, Task, insist, pause
from replicast.cluster.persistence.log import PART_BYTES
from replicast.cluster.persistence.versioning import stamped, unstamped
from replicast.kernel.bits import Malformed
from replicast.system import NetworkBackend

_HEAD: Final = struct.Struct("<8sII")


class _ValuePart(NamedTuple):
    """One entry of a run."""

    nonce: bytes  # the same in a whole run, and in no other
    place: int
    total: int
    data: bytes


def _part_in(entry: LogEntry) -> _ValuePart:
    if len(data := unstamped(entry.data, "the stored value")) < _HEAD.size:
        raise Malformed(f"entry {entry.number} is cut short")
    nonce, place, total = _HEAD.unpack_from(data)
    return _ValuePart(nonce, place, total, data[_HEAD.size :])


def _value_in(entries: list[LogEntry]) -> bytes | None:
    parts = [_part_in(entry) for entry in entries]
    if (last := next((it for it in reversed(parts) if it.place + 1 == it.total), None)) is None:
        return None
    run = [each.data for each in parts if each.nonce == last.nonce]
    if len(run) != last.total:
        raise Malformed(f"only {len(run)} of its {last.total} parts are stored")
    return b"".join(run)


class MultipartValue:
    """One log's value. Every change is a write, since only a write proves that a read is fresh."""

    def __init__(self, bus: BusConnection, network: NetworkBackend, log: str) -> None:
        self._bus = bus
        self._network = network
        self._log = log

    def amend(self, change: Callable[[bytes | None], bytes]) -> Task[bytes]:
        """Update the value, and return the new one. It may raise `Malformed` or `ClusterError`.

        `change` maps the old value, or None, to the new one. It runs again after each conflict.
        """
        while True:
            entries = yield from self._read()
            value = change(_value_in(entries))
            if (yield from self._write(value, entries[-1].number if entries else 0)):
                return value
            # Random, so writers take turns.
            yield from pause(self._network, RETRY * self._network.entropy(1)[0] / 256)

    def _last(self) -> Task[LogEntry | None]:
        return insist(self._network, lambda: self._bus.last(self._log))

    def _read(self) -> Task[list[LogEntry]]:
        if (last := (yield from self._last())) is None:
            return []
        if _part_in(last).total == 1:
            return [last]
        return (yield from insist(self._network, lambda: self._bus.read(self._log)))

    def _write(self, value: bytes, after: int) -> Task[bool]:
        """Append a run after the entry `after`. Return False if another writer came in between."""
        size = min(self._bus.max_payload, PART_BYTES) - len(stamped(b"")) - _HEAD.size
        starts, nonce, first = range(0, len(value) or 1, size), self._network.entropy(8), 0
        for index, start in enumerate(starts):
            part = stamped(_HEAD.pack(nonce, index, len(starts)) + value[start : start + size])
            if (number := (yield from self._append(part, after))) is None:
                return False
            first, after = first or number, number
        self._bus.trim(self._log, first)
        return True

    def _append(self, part: bytes, after: int) -> Task[int | None]:
        number = yield from insist(self._network, lambda: self._bus.append(self._log, part, after))
        if number is None and (last := (yield from self._last())) and last.data == part:
            return last.number  # an attempt that timed out was made after all
        return number
