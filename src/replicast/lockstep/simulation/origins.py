"""Stable names for objects, which a rollback cannot reassign to other objects.

Ids are assigned in order, so a late command that spawns an object shifts the ids of later objects.
An object's *origin* is a hash of the cause that spawned it, in a range that ids never reach. A
command names an object by its origin for as long as the object's id may still change.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from typing import Final

from replicast.kernel.tables.entity import Entity

FIRST_ORIGIN: Final = 1 << 62


def assign_origins(spawned: Iterable[Entity], cause: tuple[object, ...]) -> None:
    """Set the origins of all the objects that one command, input or event has spawned.

    Objects with the same class and owner are told apart by their order. Their count is hashed too,
    so a rollback that changes the count gives all of them new origins.
    """
    groups: dict[tuple[str, int, int], list[Entity]] = {}
    for entity in spawned:
        parent = entity.parent.origin if entity.parent else 0
        groups.setdefault((entity.class_layout.name, entity.owner, parent), []).append(entity)
    for group, members in groups.items():
        digest = hashlib.blake2b(repr((cause, group, len(members))).encode(), digest_size=8)
        first = int.from_bytes(digest.digest(), "little")
        for number, entity in enumerate(members, first):
            entity.origin = FIRST_ORIGIN + number % FIRST_ORIGIN
