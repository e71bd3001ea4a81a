"""Names for objects that a rollback cannot give to other objects.

Ids are handed out in order, so a late command that spawns something shifts those after it. An
object's *origin* is a hash of what spawned it, and is in a range that no id reaches. A command
names an object by its origin for as long as the id may still change.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from typing import Final

from replicast.kernel.tables.entity import Entity

FIRST_ORIGIN: Final = 1 << 62


def assign_origins(spawned: Iterable[Entity], cause: tuple[object, ...]) -> None:
    """Set the origins of all that one command, input or event has spawned.

    Objects of one class and owner are told apart by their order, which counts only while their
    number stays the same.
    """
    groups: dict[tuple[str, int, int], list[Entity]] = {}
    for entity in spawned:
        whole = entity.parent.origin if entity.parent else 0
        groups.setdefault((entity.class_layout.name, entity.owner, whole), []).append(entity)
    for group, members in groups.items():
        digest = hashlib.blake2b(repr((cause, group, len(members))).encode(), digest_size=8)
        first = int.from_bytes(digest.digest(), "little")
        for number, entity in enumerate(members, first):
            entity.origin = FIRST_ORIGIN + number % FIRST_ORIGIN
