"""`Schema`, which lists the classes of one game and describes them to other builds."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any, Final

from replicast.objects.class_layout import ClassLayout
from replicast.objects.input import Input
from replicast.objects.message import Message, MessageLayout, message_layout_of
from replicast.objects.replica import Component, Replica, class_layout_of
from replicast.schema.errors import SchemaError
from replicast.schema.evolution.conversion import fallback_for, may_need_fallback
from replicast.schema.evolution.names import require_distinct
from replicast.schema.evolution.type_comparison import record_key
from replicast.schema.kinds.composites import RecordKind
from replicast.schema.roles import HOST_RIGHT

_SORTS: Final = {Component: "Component", Replica: "Replica", Input: "Input", Message: "Message"}


class Schema:
    """Names a game, and lists the replica, component and message classes that it may send."""

    def __init__(self, name: str, classes: Iterable[type[Replica] | type[Message]]) -> None:
        if not isinstance(name, str) or not name:
            raise SchemaError(f"a Schema's first argument is the game's name, not {name!r}")
        if not isinstance(classes, Iterable):
            raise SchemaError(f"a Schema's second argument is a list of classes, not {classes!r}")
        self.name = name
        self.classes = tuple(dict.fromkeys(classes))
        names: dict[str, type] = {}
        for cls in self.classes:
            if not isinstance(cls, type) or not issubclass(cls, Replica | Message):
                raise SchemaError(f"a Schema lists Replica and Message classes, not {cls!r}")
            if names.setdefault(cls.__name__, cls) is not cls:
                raise SchemaError(f"the Schema has two classes named {cls.__name__}")
        self._class_layouts: list[ClassLayout] = [
            class_layout_of(cls, names) for cls in self.classes if issubclass(cls, Replica)
        ]
        self._messages: list[MessageLayout] = [
            message_layout_of(cls, names) for cls in self.classes if issubclass(cls, Message)
        ]
        for message in self._messages:
            for field in message.fields.values() if issubclass(message.cls, Input) else ():
                if not field.options.has_default:
                    raise SchemaError(f"{field.kind.label} needs a default, for when none arrives")
        self._has_inputs = any(issubclass(cls, Input) for cls in self.classes)
        self._stores_orphans = any(it.options.orphans == "store" for it in self._class_layouts)
        self._has_motion = any(
            c.smooth for layout in self._class_layouts for c in layout.columns.values()
        )
        described: dict[str, Any] = {}
        layouts: list[ClassLayout | MessageLayout] = [*self._class_layouts, *self._messages]
        for layout in layouts:
            for label, target in layout.targets():
                if not any(issubclass(cls, target) for cls in self.classes):
                    raise SchemaError(f"{label} refers to {target.__name__}, which is not listed")
            sort = next(word for base, word in _SORTS.items() if issubclass(layout.cls, base))
            described[layout.name] = {"sort": sort, **layout.describe(), **_renames(layout)}
        require_distinct("", {layout.name: layout.former_names for layout in layouts})
        optional = {
            "record_defaults": _record_defaults(layouts),
            "fallbacks": _fallbacks(self._class_layouts),
        }
        description = {"game": name, "classes": described, **_unless_empty(optional)}
        self._description = json.dumps(description, sort_keys=True)

    def __repr__(self) -> str:
        return f"Schema({self.name!r}, [{', '.join(cls.__name__ for cls in self.classes)}])"


def _unless_empty(sections: dict[str, Any]) -> dict[str, Any]:
    return {name: section for name, section in sections.items() if section}


def _renames(layout: ClassLayout | MessageLayout) -> dict[str, Any]:
    """Return the former names of a class and its fields, for its description."""
    fields = {name: field.options.former_names for name, field in layout.fields.items()}
    require_distinct(f"{layout.name}.", fields)
    return _unless_empty({"was": layout.former_names, "fields_were": _unless_empty(fields)})


def _record_defaults(layouts: Iterable[ClassLayout | MessageLayout]) -> dict[str, list[str]]:
    """Return which fields of each record have defaults, so that another build may lack them."""
    found: dict[str, set[str]] = {}
    for declared in (each for layout in layouts for each in layout.declarations()):
        for kind in declared.kind.walk():
            if isinstance(kind, RecordKind):
                key = record_key(kind.fields)
                found[key] = found.get(key, set(kind.fields)) & kind.defaults.keys()
    return _unless_empty({key: sorted(names) for key, names in found.items()})


def _fallbacks(layouts: Iterable[ClassLayout]) -> dict[str, str]:
    """Return what each field that an owner may write reads in place of an unknown member."""
    found = {}
    for layout in layouts:
        groups = (group for group in layout.groups if group.group_options.right != HOST_RIGHT)
        for column in (column for group in groups for column in group.columns):
            field = layout.fields[column.name]
            if may_need_fallback(field.kind) and (value := fallback_for(field)) is not None:
                found[f"{layout.name}.{column.name}"] = field.kind.pack(value).hex()
    return found
