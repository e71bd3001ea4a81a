"""Builds a kind from a spec, for a type whose classes this process does not have.

The kind has the same encoding as the original. Nothing in a spec is evaluated or imported.
"""

from __future__ import annotations

import enum
from typing import Any, Final

from replicast.kernel.tables.entity import ReplicaBase
from replicast.schema.evolution.specs import Spec
from replicast.schema.kinds import arrays, collections, composites, scalars, unions
from replicast.schema.kinds.base import Kind
from replicast.schema.kinds.fixed import FixedPoint
from replicast.schema.options import Options
from replicast.schema.vectors import Quat, Vec2, Vec3

_VECTORS: Final[dict[str, Any]] = {cls.__name__: cls for cls in (Vec2, Vec3, Quat)}
_KINDS: Final = collections.CollectionKind, collections.List, collections.Set, collections.FrozenSet
_COLLECTIONS: Final = {cls.name: cls for cls in _KINDS}


class StandInRecord:
    """Stands in for an instance of one of the game's dataclasses or named tuples."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{class_name_of(self) or ''}({fields})"


def class_name_of(record: StandInRecord) -> str | None:
    """Return the name of a record's class, which is known in a union and in a recursive type."""
    return None if type(record) is StandInRecord else type(record).__name__


class _CodecBytes(scalars.Bytes):
    """Stands in for a type with a codec. Its values are what the codec wrote."""

    def __init__(self, label: str) -> None:
        super().__init__(label, Options())
        self.value_type = self._cls = type("Encoded", (bytes,), {})  # a union tells it from bytes

    def check(self, value: Any) -> Any:
        """Return the bytes as an instance of this kind's own class."""
        return self._cls(super().check(value))

    def unpack(self, data: bytes) -> Any:
        """Return the bytes as an instance of this kind's own class."""
        return self._cls(data)


def stand_in_kind(label: str, spec: Spec) -> Kind:
    """Return the kind for a spec, or raise ValueError, TypeError or SchemaError for a bad one."""
    return _Builder(label, {}).build(spec)


class _Builder:
    """Builds the kinds of one field. `mentions` has those of the enclosing recursive records."""

    def __init__(self, label: str, mentions: dict[str, unions.Recursive]) -> None:
        self._label = label
        self._mentions = mentions

    def build(self, spec: Spec, cls: type = StandInRecord) -> Kind:
        """Return the kind for a spec. If that is a record, its values are of class `cls`."""
        label, build = self._label, self.build
        match spec:
            case ["optional", inner]:
                return composites.Optional(label, build(inner))
            case ["record", parts]:
                kinds = {attribute_name(name): build(part) for name, part in parts.items()}
                return composites.RecordKind(label, cls, kinds)
            case ["fixed", parts]:
                return composites.Tuple(label, [build(part) for part in parts])
            case ["dict", key, item, *_]:
                return collections.Dict(label, _limit(spec[3:]), build(key), build(item))
            case [name, item, *limit] if name in _COLLECTIONS:
                return _COLLECTIONS[name](label, _limit(limit), build(item))
            case ["union", members] if members:
                kinds = {name: build(part, _record_class(name)) for name, part in members.items()}
                return unions.UnionKind(label, kinds)
            case ["recursive", name, records] if name in records:
                return self._recursive(name, records)
            case ["again", name] if name in self._mentions:
                return self._mentions[name]
        return _scalar(label, spec)

    def _recursive(self, outermost: str, specs: dict[str, Spec]) -> Kind:
        classes = {name: _record_class(name) for name in specs}
        records: dict[str, composites.RecordKind] = {}
        for _ in range(2):  # the first round finds the traits that the records give each other
            mentions = {
                name: unions.Recursive(self._label, cls, name, records, *records.values())
                for name, cls in classes.items()
            }
            for name, spec in specs.items():
                kind = _Builder(self._label, mentions).build(spec, classes[name])
                if self._mentions or not isinstance(kind, composites.RecordKind):
                    raise ValueError(f"{self._label} has a malformed recursive type")
                records[name] = kind
        return mentions[outermost].as_outermost()


def _scalar(label: str, spec: Spec) -> Kind:
    match spec:
        case ["int", limits]:
            return scalars.Integer(label, _options(limits))
        case ["float", limits]:
            return scalars.Real(label, _options(limits))
        case [name, limits] if name in _VECTORS:
            return scalars.Vector(label, _VECTORS[name], _options(limits))
        case ["str" | "bytes" as name, limits]:
            return (scalars.Text if name == "str" else scalars.Bytes)(label, _options(limits))
        case ["array", item_type, shape]:
            return arrays.Array(label, item_type, shape)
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
        case ["ref", nullable, *_]:
            return composites.Reference(label, (ReplicaBase,), nullable)
        case ["codec", _]:
            return _CodecBytes(label)
    raise ValueError(f"{label} has a type that this replicast does not know")


def _record_class(name: str) -> type:
    return type(name, (StandInRecord,), {})


def _limit(texts: list[str]) -> int | None:
    return int(texts[0].removeprefix("(max_length=")[:-1]) if any(texts) else None


def _options(limits: dict[str, str]) -> Options:
    numbers: dict[str, Any] = {
        name: int(text) if text.lstrip("-").isdigit() else float(text)
        for name, text in limits.items()
    }
    options = Options(**numbers)
    options.check("a type")
    return options


def attribute_name(name: str) -> str:
    """Return a name from a file or another build, or raise ValueError if no field could have it."""
    if not name.isidentifier() or name.startswith("__"):
        raise ValueError(f"{name!r:.80} cannot be a field's name")
    return name
