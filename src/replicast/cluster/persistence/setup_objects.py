"""Matches what a zone's `setup` spawns with what it spawned before.

An object with no level key is known by its place among its class's spawns. Its starting values are
stored too, as a fingerprint, so that a later `setup` whose places have shifted is noticed.
"""

from __future__ import annotations

import logging
import zlib
from collections import Counter
from collections.abc import Iterable
from typing import Final

from replicast.cluster.bus.base import ClusterError
from replicast.kernel.tables.entity import Entity
from replicast.objects.class_layout import ClassLayout
from replicast.objects.schema_comparison import OurNames

log = logging.getLogger(__name__)
FINGERPRINT: Final = "="  # begins the name of a fingerprint, which is stored among the places


class SetupObjects:
    """Gives each object that one run of `setup` spawns the id that it had in earlier runs.

    `ids` has the stored id for each place in the order of spawns, and is updated in place.
    """

    def __init__(self, ids: dict[str, int]) -> None:
        self._ids = ids
        self._places = Counter[str]()
        self._spawned: dict[str, list[tuple[str, int]]] = {}  # by class: fingerprints and ids
        self._former: dict[str, list[str]] = {}
        for name in [name for name in ids if name.startswith(FINGERPRINT)]:
            cls, _, fingerprint = name.removeprefix(FINGERPRINT).split()
            self._former.setdefault(cls, []).append(fingerprint)
            del ids[name]
        unkeyed = (name.split() for name in ids)
        counts = Counter(parts[0] for parts in unkeyed if parts[1:-1] == ["None"])
        for cls in counts.keys() - self._former.keys():  # stored without fingerprints
            self._former[cls] = [""] * counts[cls]

    def id_for(self, entity: Entity, class_layout: ClassLayout, key: str | None) -> int:
        """Return the id that this spawn had the first time: its own, if it is new."""
        name = f"{class_layout.name} {key}"
        self._places[name] += 1
        id = self._ids.setdefault(f"{name} {self._places[name]}", entity.id)
        if key is None:
            fingerprint = _fingerprint(entity, class_layout)
            self._spawned.setdefault(class_layout.name, []).append((fingerprint, id))
            self._ids[f"{FINGERPRINT}{class_layout.name} {self._places[name]} {fingerprint}"] = id
        return id

    def check(self, zone: str) -> None:
        """Raise ClusterError if an object would get another's state. Warn if that is uncertain."""
        for cls, spawned in self._spawned.items():
            former, present = self._former.get(cls, []), [each for each, _ in spawned]
            moved, resized = _has_moved(former, present), len(former) != len(present)
            counts = f"spawns {len(present)} {cls} where it spawned {len(former)}"
            advice = "give new ones a key with place(), or spawn them last"
            if moved and resized:
                raise ClusterError(
                    f"its setup {counts}, and some have changed places, so they would get "
                    f"another's stored state; {advice}, and go on spawning the old ones. "
                    "The log is left as it is"
                )
            if moved or (resized and not _differ_only_at_end(former, present)):
                risk = "they get the stored state in that order, which may have changed"
                log.warning("the setup of %r %s, and %s; %s", zone, counts, risk, advice)


def renamed_ids(ids: Iterable[tuple[str, int]], names: OurNames) -> dict[str, int]:
    """Return the stored ids of another build's `setup`, under this build's class names."""
    renamed = {}
    for name, id in ids:
        mark = FINGERPRINT if name.startswith(FINGERPRINT) else ""
        cls, space, rest = name.removeprefix(mark).partition(" ")
        renamed[mark + (names[cls][0] if cls in names else cls) + space + rest] = id
    return renamed


def _fingerprint(entity: Entity, class_layout: ClassLayout) -> str:
    """Hash an object's starting values, without empty and default ones, so a field may be added."""
    given = [
        (name, column.kind.plain(value, lambda target: None))
        for (name, column), value in zip(class_layout.columns.items(), entity.loose, strict=True)
        if value is not None
        and (column.kind.polled or value != class_layout.fields[name].options.default)
    ]
    return f"{zlib.crc32(repr(sorted(pair for pair in given if pair[1] != [])).encode()):x}"


def _has_moved(former: list[str], present: list[str]) -> bool:
    """Return whether a unique spawn has a new place, or new spawns have displaced the rest."""
    was, now = _distinct(former), _distinct(present)
    if any(was.get(each, at) != at for each, at in now.items()):
        return True
    shorter, longer = sorted((former, present), key=len)
    common = set(shorter)
    return [each for each in longer if each in common] == shorter != longer[: len(shorter)]


def _distinct(fingerprints: list[str]) -> dict[str, int]:
    counts = Counter(fingerprints)
    return {each: at for at, each in enumerate(fingerprints, 1) if counts[each] == 1}


def _differ_only_at_end(former: list[str], present: list[str]) -> bool:
    shorter, longer = sorted((former, present), key=len)
    return longer[: len(shorter)] == shorter and shorter[-1:] != [longer[len(shorter)]]
