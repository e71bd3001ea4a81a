"""The interface between a node and its storage: keyed records, and atomic changes to them.

A *record* has a space, such as a class's name, and an integer key within that space. It holds
named byte strings. A store needs only a table of (space, key, name, value).
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Final, NamedTuple, Protocol, TypeAlias

CHUNK: Final = 2048  # records that are handled at once, where there may be very many

Contents: TypeAlias = dict[str, dict[str, dict[int, bytes]]]
"""All of a store's values: by space, then by name, then by key."""


class Values(NamedTuple):
    """The values of one name in many records. Values of one size may be one run of memory."""

    space: str
    name: str
    keys: Sequence[int]
    values: list[bytes] | memoryview

    def items(self) -> Iterator[tuple[int, bytes]]:
        """Iterate over each key with its value."""
        values = self.values
        if isinstance(values, memoryview):
            data = values.tobytes()
            size = len(data) // len(self.keys) if data else 1
            values = [data[at : at + size] for at in range(0, len(data), size)]
        return zip(self.keys, values, strict=True)


@dataclass(slots=True)
class Changes:
    """What turns one stored state into the next. It shares no memory that may still change.

    First the `deleted` records go, with all their values, and then the `written` values are set.
    """

    deleted: dict[str, list[int]] = field(default_factory=dict)  # keys, by space
    written: list[Values] = field(default_factory=list)
    whole: bool = False  # whether it replaces everything that was stored before

    def apply_to(self, contents: Contents) -> None:
        """Make these changes to contents that are held in memory."""
        if self.whole:
            contents.clear()
        for space, keys in self.deleted.items():
            for values in contents.get(space, {}).values():
                for key in keys:
                    values.pop(key, None)
        for each in self.written:
            contents.setdefault(each.space, {}).setdefault(each.name, {}).update(each.items())


class ChangeStore(Protocol):
    """Keeps records durably. Whoever opens it reads its `Contents` once, and then only writes."""

    @property
    def busy(self) -> bool:
        """Whether a write is under way, so that further changes had better wait and add up."""

    def write(self, changes: Changes, then: Callable[[], None]) -> None:
        """Start to store all of `changes` or none, after every earlier write. It never blocks.

        `then` is called on the node's thread if and when they are durable.
        """


class Records:
    """Collects the changes to records that have a single value, and remembers what is stored."""

    def __init__(self) -> None:
        self._stored: dict[str, dict[int, bytes]] = {}
        self._pending: dict[str, dict[int, bytes | None]] = {}

    def put(self, space: str, key: int, value: bytes | None) -> None:
        """Set a record at the next `take`, or with None delete it."""
        self._pending.setdefault(space, {})[key] = value

    def put_ahead(self, space: str, values: dict[int, bytes]) -> Changes:
        """Set records without waiting for the other changes, and return what to write for that."""
        self._stored.setdefault(space, {}).update(values)
        return Changes(written=[Values(space, "", list(values), list(values.values()))])

    def take(self, changes: Changes) -> None:
        """Add what differs from the stored records to `changes`, and count it as stored."""
        for space, pending in self._pending.items():
            stored = self._stored.setdefault(space, {})
            gone = [key for key, value in pending.items() if value is None and key in stored]
            new = {k: v for k, v in pending.items() if v is not None and v != stored.get(k)}
            for key in gone:
                del stored[key]
            stored.update(new)
            if gone:
                changes.deleted[space] = gone
            if new:
                changes.written.append(Values(space, "", list(new), list(new.values())))
        self._pending = {}

    def copy(self) -> Iterator[list[Values]]:
        """Yield the stored records a few at a time, each as it is when it is yielded."""
        for space, stored in list(self._stored.items()):
            keys = list(stored)
            for start in range(0, len(keys), CHUNK):
                left = [key for key in keys[start : start + CHUNK] if key in stored]
                yield [Values(space, "", left, [stored[key] for key in left])]


def records_in(contents: Contents, space: str) -> dict[int, bytes]:
    """Return, by key, the values that `Records` has stored in a space."""
    return contents.get(space, {}).get("", {})
