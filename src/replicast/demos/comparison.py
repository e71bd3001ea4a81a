"""Compares worlds from different processes field by field, for a demo's final check."""

import inspect
import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import replicast as rc

Snapshot = dict[str, dict[str, Any]]
"""Values by object and field, as in `snapshot["Bird#7"]["pos"]`."""


class Rounding(NamedTuple):
    """A field's `precision` and `wrap`, which set how far a replica may be from the true value."""

    precision: float
    wrap: float = math.inf

    def allows(self, one: Any, other: Any) -> bool:
        """Return whether two numbers or vectors are within half a step of each other."""
        if isinstance(one, tuple | list):
            return all(map(self.allows, one, other))
        return abs(math.remainder(one - other, self.wrap)) <= self.precision / 2 + 1e-9


def snapshot(world: rc.World, skip: Collection[str] = ()) -> Snapshot:
    """Return each object's owner and annotated fields, leaving out the fields in `skip`."""
    objects = world.all(rc.Replica)
    names = {cls: list(inspect.get_annotations(cls)) for cls in set(map(type, objects))}
    return {
        f"{type(obj).__name__}#{obj.net.id}": {
            "net.owner": obj.net.owner and obj.net.owner.id,
            **{name: getattr(obj, name) for name in names[type(obj)] if name not in skip},
        }
        for obj in objects
    }


def differences(
    copy: Snapshot, truth: Snapshot, rounded: Mapping[str, Rounding], source: str = "the server"
) -> Iterator[str]:
    """Yield each way in which `copy` differs from `truth`, which came from `source`.

    Fields not in `rounded` must be exactly equal.
    """
    for label, fields in truth.items():
        if label not in copy:
            yield f"{label} is missing"
            continue
        for name, expected in fields.items():
            actual = copy[label][name]
            if not (
                actual == expected or (name in rounded and rounded[name].allows(actual, expected))
            ):
                yield f"{label}.{name} is {actual!r}, but on {source} {expected!r}"
    for label in copy:
        if label not in truth:
            yield f"{label} is not on {source}"
