"""Saves a schema as data, and builds a stand-in from it where the game's code is not available.

A stand-in's classes have the same names, fields and wire format, and no methods. They are put
together from kinds directly: nothing in a file is evaluated, imported or compiled.
"""

from __future__ import annotations

import enum
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Final

from replicast.introspection import description_of
from replicast.objects.class_layout import ClassLayout
from replicast.objects.message import Message
from replicast.objects.replica import Component, Replica
from replicast.objects.schema import Schema
from replicast.schema.declarations import Declaration, FieldCollector, ResolvedDeclaration
from replicast.schema.kinds import collections, composites, scalars
from replicast.schema.kinds.base import Kind
from replicast.schema.kinds.fixed import FixedPoint
from replicast.schema.options import Options
from replicast.schema.saved_description import check_description
from replicast.schema.vectors import Quat, Vec2, Vec3

_VECTORS: Final[dict[str, Any]] = {cls.__name__: cls for cls in (Vec2, Vec3, Quat)}
_KINDS: Final = collections.CollectionKind, collections.List, collections.Set, collections.FrozenSet
_COLLECTIONS: Final = {cls.name: cls for cls in _KINDS}


def save_schema(schema: Schema) -> dict[str, Any]:
    """Return a schema's classes and field types as JSON data, for a recording's header."""
    return {
        "description": json.loads(description_of(schema)),
        "replicas": {
            class_layout.name: _class_spec(class_layout) for class_layout in schema._class_layouts
        },
        "messages": {
            message.name: {name: _kind_spec(typed.kind) for name, typed in message.fields.items()}
            for message in schema._messages
        },
    }


def _class_spec(class_layout: ClassLayout) -> dict[str, Any]:
    fields = {
        name: {
            "kind": _kind_spec(column.kind),
            "group": column.group,
            "delivery": class_layout.groups[column.group].group_options.delivery,
            "smooth": column.smooth,
        }
        for name, column in class_layout.columns.items()
    }
    return {
        "component": class_layout.is_component,
        "position": class_layout.options.position,
        "fields": fields,
    }


def _kind_spec(kind: Kind) -> list[Any]:
    """Return a field type as a list: its name, then the arguments that `_build` needs."""
    match kind:
        case scalars.Integer() | scalars.Real() | scalars.Vector() | scalars.Bytes():
            name, _, limits = kind.describe().partition("(")
            return [name, dict(re.findall(r"(\w+)=([^,)]+)", limits))]
        case FixedPoint():
            return ["Fixed"]
        case scalars.Choice():
            return ["bool"] if kind.cls is bool else ["enum", [m.name for m in kind.members]]
        case scalars.OneOf():
            return ["literal", [v if _is_json(v) else repr(v) for v in kind._values]]
        case scalars.Flags():
            return ["flags", {member.name: member.value for member in kind._cls}]
        case composites.Optional():
            return ["optional", _kind_spec(kind.required)]
        case composites.Reference():
            return ["ref", kind._nullable]
        case composites.RecordKind():
            return ["record", dict(zip(kind._names, map(_kind_spec, kind._parts), strict=True))]
        case composites.Tuple():
            return ["fixed", [_kind_spec(part) for part in kind._parts]]
        case collections.Dict():
            return ["dict", _kind_spec(kind.key), _kind_spec(kind.item)]
        case collections.CollectionKind():
            return [kind.name, _kind_spec(kind.item)]
    assert isinstance(kind, composites.Custom)
    return ["bytes", {}]  # what its codec wrote


def _is_json(value: object) -> bool:
    return value is None or type(value) in (bool, int, str)


class _Record:
    """Stands in for an instance of one of the game's dataclasses or named tuples."""

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Record) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __repr__(self) -> str:
        return f"({', '.join(f'{name}={value!r}' for name, value in vars(self).items())})"


def _build(label: str, spec: list[Any]) -> Kind:
    match spec:
        case ["int", limits]:
            return scalars.Integer(label, _options(limits))
        case ["float", limits]:
            return scalars.Real(label, _options(limits))
        case [name, limits] if name in _VECTORS:
            return scalars.Vector(label, _VECTORS[name], _options(limits))
        case ["str" | "bytes" as name, limits]:
            return (scalars.Text if name == "str" else scalars.Bytes)(label, _options(limits))
        case ["Fixed"]:
            return FixedPoint(label)
        case ["bool"]:
            return scalars.Choice(label, bool)
        case ["enum", names]:
            return scalars.Choice(label, enum.Enum("Enum", names))  # type: ignore[arg-type]
        case ["literal", values]:
            return scalars.OneOf(label, values)
        case ["flags", members]:
            return scalars.Flags(label, enum.IntFlag("Flags", members))  # type: ignore[arg-type]
        case ["optional", inner]:
            return composites.Optional(label, _build(label, inner))
        case ["ref", nullable]:
            return composites.Reference(label, (Replica,), nullable)
        case ["record", parts]:
            kinds = {_attribute(name): _build(label, part) for name, part in parts.items()}
            return composites.RecordKind(label, _Record, kinds)
        case ["fixed", parts]:
            return composites.Tuple(label, [_build(label, part) for part in parts])
        case ["dict", key, item]:
            return collections.Dict(label, None, _build(label, key), _build(label, item))
        case [name, item] if name in _COLLECTIONS:
            return _COLLECTIONS[name](label, None, _build(label, item))
    raise ValueError(f"{label} has a type that this replicast does not know")


def _options(limits: dict[str, str]) -> Options:
    numbers: dict[str, Any] = {
        name: int(text) if text.lstrip("-").isdigit() else float(text)
        for name, text in limits.items()
    }
    return Options(**numbers)


def _attribute(name: str) -> str:
    if not name.isidentifier() or name.startswith("__"):
        raise ValueError(f"{name!r:.80} cannot be a field's name")
    return name


@dataclass(frozen=True)
class _SavedDeclaration(Declaration):
    """A field declaration whose annotation is a list from `_kind_spec`, and not a Python type."""

    def kind(
        self, label: str, names: Mapping[str, Any], stored: bool, cls: type = object
    ) -> ResolvedDeclaration:
        """Build the field's type from its saved form."""
        return ResolvedDeclaration(_build(label, self.annotation), self.options, [])


def stand_in(saved: dict[str, Any]) -> Schema:
    """Build a schema of stand-in classes from the data that `save_schema` returned."""
    check_description(saved["description"])
    classes = [_replica(name, spec) for name, spec in saved["replicas"].items()]
    for name, fields in saved["messages"].items():
        declared = {field: (spec, Options()) for field, spec in fields.items()}
        classes.append(_declare(name, Message, declared))
    return Schema(saved["description"]["game"], classes)


def _replica(name: str, spec: dict[str, Any]) -> Any:
    rules: dict[int, Callable[..., bool]] = {}  # a rule of its own keeps each group apart
    declared = {}
    for field, about in spec["fields"].items():
        rule = rules.setdefault(about["group"], lambda obj, player: True)
        options = Options(visible=rule, delivery=about["delivery"], smooth=bool(about["smooth"]))
        declared[field] = about["kind"], options
    if spec["component"]:
        return _declare(name, Component, declared)
    return _declare(name, Replica, declared, position=spec["position"])


def _declare(name: str, base: type, fields: dict[str, tuple[Any, Options]], **options: Any) -> Any:
    if "net" in fields:
        raise ValueError(f"{name} has a field called net")
    cls = FieldCollector(_attribute(name), (base,), {"__module__": __name__}, **options)
    cls.__declared__ = {
        _attribute(field): _SavedDeclaration(spec, its_options)
        for field, (spec, its_options) in fields.items()
    }
    return cls


def lacking(schema: Schema, saved: dict[str, Any]) -> list[str]:
    """Return the names of the recorded classes and fields that `schema` does not have."""
    ours = json.loads(description_of(schema))["classes"]
    missing = []
    for name, about in saved["description"]["classes"].items():
        if name not in ours:
            missing.append(name)
        else:
            missing += [f"{name}.{f}" for f in about["fields"] if f not in ours[name]["fields"]]
    return missing
