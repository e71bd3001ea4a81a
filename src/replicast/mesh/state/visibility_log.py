"""What a follower remembers of changes to who sees what, for the next host.

A peer that loses sight of an object may be the only survivor that heard why. So it keeps the
object's new visibility, without the object, until every peer has heard of the change.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import lru_cache

from replicast.kernel.bits import Malformed
from replicast.kernel.tables.entity import Entity
from replicast.mesh.links.protocol import ObjectVisibility, VisibilityRecord, unpack_control

DEFAULT_VISIBILITY = ObjectVisibility(b"", 0, 1.0, ())


@lru_cache(maxsize=256)  # most objects of a large world share a few
def read_visibility(packed: bytes) -> ObjectVisibility | None:
    """Unpack an object's visibility, or return None if it is unreadable."""
    try:
        visibility = unpack_control(packed) if packed else DEFAULT_VISIBILITY
    except Malformed:
        return None
    return visibility if isinstance(visibility, ObjectVisibility) else None


def newer(first: bytes, second: bytes) -> bytes:
    """Return the later of two packed visibilities of one object, or on a tie the first."""
    return first if first == second else max(first, second, key=_tick_of)


def _tick_of(packed: bytes) -> int:
    visibility = read_visibility(packed)
    return -1 if visibility is None else visibility.tick


class VisibilityLog:
    """Keeps the newest visibility of some objects, and when each player last lost a group."""

    def __init__(self) -> None:
        self.revocations: dict[int, int] = {}  # the host's tick, by player id
        self._records: dict[int | str, VisibilityRecord] = {}  # by level key, or else by id

    def add(self, records: Iterable[VisibilityRecord]) -> None:
        """Keep each record, unless a newer one is held for the same object."""
        for record in records:
            name = record.id if record.key is None else record.key
            held = self._records.setdefault(name, record)
            if newer(held.visibility, record.visibility) is record.visibility:
                self._records[name] = record

    def revoke(self, player: int, tick: int) -> None:
        """Record that a player was taken out of a group at `tick`."""
        self.revocations[player] = max(tick, self.revocations.get(player, 0))

    def all(self) -> tuple[VisibilityRecord, ...]:
        """Return every record that is kept."""
        return tuple(self._records.values())

    def update(self, entity: Entity, key: str | None) -> None:
        """Give an object its recorded visibility, if that is newer. `key` is its level key."""
        if record := self._records.get(entity.id if key is None else key):
            entity.visibility = newer(entity.visibility, record.visibility)

    def prune(self, tick: int, entities: Mapping[int, Entity]) -> None:
        """Move the records from before `tick` to their objects, or drop them if those have gone.

        A level object's record stays, because a new host may place that object again.
        """
        for name, record in list(self._records.items()):
            if record.key is None and _tick_of(record.visibility) < tick:
                if entity := entities.get(record.id):
                    self.update(entity, None)
                del self._records[name]
