"""Brings the objects that another build saved up to this one, where a field's type has changed."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, Final

from replicast.kernel.tables.column import Column
from replicast.objects.class_layout import ClassLayout
from replicast.schema.evolution.conversion import convert
from replicast.storage.snapshots import ObjectSnapshot
from replicast.storage.stored_names import class_stored_as, fields_stored_as, stored_name
from replicast.storage.stored_values import decode_value, encode_value, stored_kind

Upgrades = Mapping[str, Callable[[Any], Any]]
"""By "Class.field": a function from a value of the field's former type to one of its present."""

_LIMITS: Final = re.compile(r"\((?:min|max|precision|wrap|finite|max_length)=[^()]*\)")


class UpgradeError(Exception):
    """Raised for a saved object that this build cannot hold. It names the class and the field."""


class Upgrader:
    """Converts stored values whose types differ from this build's in a way that could lose data.

    The game's function for the field does that. Without one, only the type's limits may differ, and
    the value must be within the new ones.
    """

    def __init__(self, layouts: Sequence[ClassLayout], upgrades: Upgrades | None) -> None:
        if not isinstance(upgrades, Mapping | None):
            raise TypeError('upgrade takes a function for each field, as in {"Hero.gold": round}')
        self._layouts = layouts
        self._upgrades = upgrades = dict(upgrades or {})
        self._outdated = cache(self._find_outdated)
        known = {f"{layout.name}.{name}" for layout in layouts for name in layout.columns}
        for label, function in upgrades.items():
            if label not in known:
                raise ValueError(
                    f'upgrade names {label!r}, which is no "Class.field" of this build'
                )
            if not callable(function):
                raise TypeError(f"the upgrade of {label} must be a function, not {function!r}")

    def apply(self, snapshot: ObjectSnapshot, where: str) -> bool:
        """Upgrade a snapshot in its stored form, and return whether it has changed.

        `where` is as in "in the world 'main'", for an `UpgradeError`.
        """
        outdated = self._outdated(snapshot.cls, tuple(snapshot.fields))
        for layout, column, stored in outdated:
            label = f"{layout.name}.{column.name}"
            what = f"{label} of object {snapshot.id} {where}"
            if stored is None:
                raise UpgradeError(f"{what} was not saved; give the field a default, or was=")
            text, data = stored.partition(": ")[2], snapshot.fields.pop(stored)
            snapshot.fields[stored_name(column, layout)] = self._convert(
                what, label, text, column, data
            )
        return bool(outdated)

    def _find_outdated(
        self, cls: str, names: tuple[str, ...]
    ) -> list[tuple[ClassLayout, Column, str | None]]:
        """Return the fields that cannot take a stored value as it is, each with that one's name."""
        layout = class_stored_as(cls, self._layouts)
        if layout is None or not layout.options.saved:
            return []
        matched = fields_stored_as(names, layout)
        filled = {column.name for column, _ in matched.values()}
        spellings = {n: n.partition(": ")[0].split(",") for n in names if n not in matched}
        found = []
        for name in (name for name in layout.columns if name not in filled):
            ours = (name, *layout.fields[name].options.former_names)
            stored = next((n for it in ours for n, said in spellings.items() if it in said), None)
            if stored is not None or name not in layout.defaults:
                spellings.pop(stored or "", None)
                found.append((layout, layout.columns[name], stored))
        return found

    def _convert(self, what: str, label: str, text: str, column: Column, data: bytes) -> bytes:
        kind, function = column.kind, self._upgrades.get(label)
        former_kind = stored_kind(label, text)
        value = decode_value(former_kind, data)
        if function is not None:
            try:
                return encode_value(kind, function(value))
            except Exception as error:
                raise UpgradeError(f"the upgrade of {what} failed: {error!r}") from error
        if _LIMITS.sub("", text) == _LIMITS.sub("", kind.describe()):
            try:
                converted = encode_value(kind, convert(value, former_kind, kind))
            except (ValueError, TypeError):
                pass
            else:
                if kind.form == "blob" or converted == data:  # and so has not been wrapped
                    return converted
        types = f"was saved as {text!r:.200}, is {value!r:.80}, and is now {kind.describe()!r}"
        raise UpgradeError(f'{what} {types}; convert it with upgrade={{"{label}": function}}')
