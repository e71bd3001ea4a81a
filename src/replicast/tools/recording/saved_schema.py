"""Saves a schema as data, and builds a stand-in from it where the game's code is not available.

A stand-in's classes have the same names, fields and wire format, and no methods. They are put
together from kinds directly: nothing in a file is evaluated, imported or compiled.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from replicast.introspection import description_of
from replicast.objects.class_layout import ClassLayout
from replicast.objects.message import Message
from replicast.objects.replica import Component, Replica
from replicast.objects.schema import Schema
from replicast.schema.declarations import Declaration, FieldCollector, ResolvedDeclaration
from replicast.schema.evolution.stand_ins import attribute_name, stand_in_kind
from replicast.schema.kinds import arrays, collections, composites, scalars, unions
from replicast.schema.kinds.base import Kind
from replicast.schema.kinds.fixed import FixedPoint
from replicast.schema.options import Options
from replicast.schema.saved_description import check_description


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
    """Return a field type as a list: its name, then the arguments that `stand_in_kind` needs."""
    match kind:
        case scalars.Integer() | scalars.Real() | scalars.Vector() | scalars.Bytes():
            name, _, limits = kind.describe().partition("(")
            return [name, dict(re.findall(r"(\w+)=([^,)]+)", limits))]
        case arrays.Array():
            return ["array", kind.item_type, list(kind.shape)]
        case FixedPoint():
            return ["Fixed"]
        case scalars.Choice():
            return ["bool"] if kind.cls is bool else ["enum", [m.name for m in kind.members]]
        case scalars.OneOf():
            return ["literal", [v if _is_json(v) else repr(v) for v in kind.values]]
        case scalars.Flags():
            return ["flags", {member.name: member.value for member in kind.cls}]
        case composites.Optional():
            return ["optional", _kind_spec(kind.required)]
        case composites.Reference():
            return ["ref", kind._nullable]
        case composites.RecordKind():
            return ["record", _specs_of(kind.fields)]
        case unions.UnionKind():
            return ["union", _specs_of(kind.members)]
        case unions.Recursive() if kind.parts:
            return ["recursive", kind.name, _specs_of(kind.records)]
        case unions.Recursive():
            return ["again", kind.name]
        case composites.Tuple():
            return ["fixed", [_kind_spec(part) for part in kind.parts]]
        case collections.Dict():
            return ["dict", _kind_spec(kind.key), _kind_spec(kind.item)]
        case collections.CollectionKind():
            return [kind.name, _kind_spec(kind.item)]
    assert isinstance(kind, composites.Custom)
    return ["codec", kind.describe()]


def _specs_of(kinds: Mapping[str, Kind]) -> dict[str, list[Any]]:
    return {name: _kind_spec(kind) for name, kind in kinds.items()}


def _is_json(value: object) -> bool:
    return value is None or type(value) in (bool, int, str)


@dataclass(frozen=True)
class _SavedDeclaration(Declaration):
    """A field declaration whose annotation is a list from `_kind_spec`, and not a Python type."""

    def kind(
        self, label: str, names: Mapping[str, Any], stored: bool, cls: type = object
    ) -> ResolvedDeclaration:
        """Build the field's type from its saved form."""
        return ResolvedDeclaration(stand_in_kind(label, self.annotation), self.options, [])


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
    cls = FieldCollector(attribute_name(name), (base,), {"__module__": __name__}, **options)
    cls.__declared__ = {
        attribute_name(field): _SavedDeclaration(spec, its_options)
        for field, (spec, its_options) in fields.items()
    }
    return cls
