"""Turns a field's annotation and options into the `Kind` that handles its values."""

from __future__ import annotations

import dataclasses
import enum
import inspect
import sys
import types
import typing
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Annotated, Any, Final, Literal, TypeVar, Union

from replicast.kernel.tables.entity import ReplicaBase
from replicast.schema.errors import SchemaError
from replicast.schema.fixed import Fixed
from replicast.schema.generics import arguments_of, specialize, substitute
from replicast.schema.kinds import arrays, collections, composites, scalars, unions
from replicast.schema.kinds.base import Kind
from replicast.schema.kinds.fixed import FixedPoint
from replicast.schema.options import Field, Options
from replicast.schema.recursion import RecursiveRecords, holds_itself
from replicast.schema.vectors import Quat, Vec2, Vec3

_K = TypeVar("_K", bound=Kind)
MAX_DEPTH: Final = 16
NUMBER_OPTIONS: Final = ("min", "max", "precision", "wrap")
VALUE_OPTIONS: Final = (*NUMBER_OPTIONS, "max_length", "shape", "codec", "finite")
_SETS: Final = {set: collections.Set, frozenset: collections.FrozenSet}
_ADD_CODEC: Final = "give it a codec with rc.field(codec=...), or keep it with rc.local()"
_INSTEAD: Final = {
    "Player": "send its id, an int, or make the player the object's owner",
    "Self": "name the class, in quotes",
    "Final": 'a constant is a ClassVar, and a value sent only with the spawn has delivery="once"',
    **dict.fromkeys(("Sequence", "MutableSequence", "deque"), "use a list or a tuple"),
    **dict.fromkeys(("Mapping", "MutableMapping", "defaultdict", "Counter"), "use a dict"),
}

# From Python 3.14 annotations are evaluated when they are read. In this format, a name that is not
# defined yet becomes a forward reference, as if it had been quoted.
if sys.version_info >= (3, 14):
    from annotationlib import Format

    _CLASS_FORMAT: dict[str, Any] = {"format": Format.FORWARDREF}
    _FUNCTION_FORMAT: dict[str, Any] = {"annotation_format": Format.FORWARDREF}
else:
    _CLASS_FORMAT: dict[str, Any] = {}
    _FUNCTION_FORMAT: dict[str, Any] = {}


def annotations_of(cls: type) -> dict[str, Any]:
    """Return the annotations in a class's own statement, which may name what is not defined."""
    return inspect.get_annotations(cls, **_CLASS_FORMAT)


def signature_of(function: Callable[..., Any], follow_wrapped: bool = True) -> inspect.Signature:
    """Return a function's signature, whose annotations may name what is not defined."""
    return inspect.signature(function, follow_wrapped=follow_wrapped, **_FUNCTION_FORMAT)


def evaluate(label: str, annotation: Any, module: str, names: Mapping[str, Any]) -> Any:
    """Resolve the quoted names in an annotation, against `names` and then the module."""
    holder = types.SimpleNamespace(__annotations__={"it": annotation})
    scope = vars(sys.modules[module]) if module in sys.modules else {}
    try:
        return typing.get_type_hints(holder, scope, dict(names), include_extras=True)["it"]
    except NameError as error:
        advice = "list that class in the Schema, and make the Schema before any object"
        raise SchemaError(f"{label}: {error}; {advice}") from None
    except Exception as error:
        raise SchemaError(f"{label}: cannot read the annotation {annotation!r}: {error}") from error


def evaluate_in(label: str, annotation: Any, cls: type, names: Mapping[str, Any]) -> Any:
    """Resolve the quoted names in an annotation that the statement of `cls` wrote."""
    variables = {each.__name__: each for each in vars(cls).get("__parameters__", ())}
    scope = {**vars(cls).get("__scope__", {}), **names, **variables}
    return evaluate(label, annotation, cls.__module__, scope)


def resolve(
    label: str, annotation: Any, declarer: type, cls: type, names: Mapping[str, Any]
) -> Any:
    """Return the type that an annotation of `declarer` stands for in its subclass `cls`."""
    hint = evaluate_in(label, annotation, declarer, names)
    return specialize(hint, declarer, cls, lambda it, where: evaluate_in(label, it, where, names))


class KindBuilder:
    """Builds the `Kind` for one field. `stored` means that the field belongs to a replica."""

    def __init__(self, names: Mapping[str, Any], stored: bool) -> None:
        self.targets: list[tuple[str, type]] = []  # each reference's label and class
        self._names = names
        self._stored = stored
        self._used: set[str] = set()
        self._depth = 0
        self._recursive: RecursiveRecords | None = None  # while inside a recursive record

    def build(self, label: str, hint: Any, options: Options, finite: bool = True) -> Kind:
        """Return the kind for a type, or raise SchemaError if the type or an option does not suit.

        `finite` comes from the enclosing field. It is the only option that is inherited.
        """
        outer, self._used = self._used, set()
        kind = self._kind(
            label, hint, dataclasses.replace(options, finite=finite and options.finite)
        )
        for name in VALUE_OPTIONS:
            if getattr(options, name) is not getattr(Options, name) and name not in self._used:
                raise SchemaError(f"{label}: {name} does not apply to {kind.describe()}")
        self._used = outer | (self._used & {"finite"})
        return kind

    def _kind(self, label: str, hint: Any, options: Options) -> Kind:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise SchemaError(
                f"{label}: types nest at most {MAX_DEPTH} deep, and only records recur"
            )
        kind = self._choose(label, hint, options)
        self._depth -= 1
        if kind.has_arrays and self._stored and not isinstance(kind.required, arrays.Array):
            advice = "give each array a field, or an object, of its own"
            raise SchemaError(f"{label}: edits of an array inside it would be missed; {advice}")
        return kind

    def _choose(self, label: str, hint: Any, options: Options) -> Kind:
        hint = _bare(hint)
        if isinstance(hint, TypeVar):
            advice = "use a subclass that gives it one, as in class Crate(Box[int])"
            raise SchemaError(f"{label}: the type variable {hint.__name__} has no type; {advice}")
        origin, arguments = typing.get_origin(hint), typing.get_args(hint)
        if options.codec is not None and options.codec.type is (origin or hint):
            self._used.update(("codec", "finite"))
            return composites.Custom(label, options.codec, options.finite)
        if origin is Annotated:
            for inner in (note for note in arguments[1:] if isinstance(note, Options)):
                _check_inner(label, inner)
                return self.build(label, arguments[0], inner, options.finite)
        if origin in (Annotated, Field):
            return self._kind(label, arguments[0], options)
        if origin in (Union, types.UnionType):
            return self._union(label, arguments, options)
        if origin is Literal:
            return scalars.OneOf(label, arguments)
        if origin in (list, set, frozenset, dict, tuple) and arguments:
            return self._container(label, origin, arguments, options)
        if arrays.is_array(origin or hint):
            self._used.update(("shape", "finite"))
            return arrays.Array(label, arrays.item_type_of(hint), options.shape, options.finite)
        if alias := getattr(hint, "__supertype__", None) or getattr(hint, "__value__", None):
            return self._kind(label, substitute(alias, arguments_of(hint)), options)
        if _is_record(origin or hint):
            return self._any_record(label, hint, options)
        if isinstance(hint, type) and (kind := self._of_class(label, hint, options)):
            return kind
        if (origin or hint) in (list, set, frozenset, dict, tuple):
            raise SchemaError(f"{label}: say what the collection holds, as in list[int]")
        name = getattr(hint, "__name__", str(hint))
        advice = _INSTEAD.get(name, _ADD_CODEC)
        raise SchemaError(f"{label}: {name} cannot be replicated; {advice}")

    def _of_class(self, label: str, cls: type, options: Options) -> Kind | None:
        if cls in (int, float, Vec2, Vec3, Quat):
            self._used.update(NUMBER_OPTIONS if cls is int else (*NUMBER_OPTIONS, "finite"))
            if cls in (int, float):
                return (scalars.Integer if cls is int else scalars.Real)(label, options)
            return scalars.Vector(label, typing.cast(type[Vec2], cls), options)
        if cls in (str, bytes):
            self._used.add("max_length")
            return scalars.Text(label, options) if cls is str else scalars.Bytes(label, options)
        if cls is Fixed:
            return FixedPoint(label)
        if issubclass(cls, enum.Flag):
            return scalars.Flags(label, cls)
        if cls is bool or issubclass(cls, enum.Enum):
            return scalars.Choice(label, cls)
        if issubclass(cls, ReplicaBase):
            advice = f'annotate it "{cls.__name__} | None"'
            raise SchemaError(f"{label}: a reference's target may be unseen or gone; {advice}")
        return None

    def _union(self, label: str, arguments: tuple[Any, ...], options: Options) -> Kind:
        others = tuple(_bare(each) for each in arguments if each is not type(None))
        if all(map(_is_replica, others)) and len(others) < len(arguments):
            return self._reference(label, others, nullable=True)
        if all(map(_is_replica, others)):
            return self._kind(label, others[0], options)  # which says what is missing
        kinds = [self._kind(label, each, options) for each in others if not _is_replica(each)]
        nullable = len(others) < len(arguments) or any(map(unions.allows_none, kinds))
        if targets := tuple(filter(_is_replica, others)):
            if not nullable:
                return self._kind(label, targets[0], options)  # which says what is missing
            kinds.append(self._reference(label, targets, nullable=True))
        kind = kinds[0] if len(kinds) == 1 else self._frozen(unions.union_of(label, kinds))
        return composites.Optional(label, kind) if nullable else kind

    def _reference(self, label: str, targets: tuple[type, ...], nullable: bool) -> Kind:
        self.targets += [(label, target) for target in targets]
        return composites.Reference(label, targets, nullable)

    def _container(self, label: str, origin: Any, hints: tuple[Any, ...], options: Options) -> Kind:
        most = options.max_length
        inner = dataclasses.replace(options, max_length=None)
        if origin is tuple and hints[-1] is not ...:
            parts = [self._kind(label, hint, inner) for hint in hints]
            return self._frozen(composites.Tuple(label, parts))
        self._used.add("max_length")
        if origin is tuple:
            return self._frozen(
                collections.CollectionKind(label, most, self._kind(label, hints[0], inner))
            )
        if origin is list:
            return collections.List(label, most, self._kind(label, hints[0], inner))
        key = self._key(label, hints[0], options)
        if origin is dict:
            return collections.Dict(label, most, key, self._kind(label, hints[-1], inner))
        return _SETS[origin](label, most, key)

    def _key(self, label: str, hint: Any, options: Options) -> Kind:
        """Return the kind of a set's members or a dictionary's keys.

        These are never rounded, because two keys might then become equal.
        """
        union = typing.get_origin(hint) in (Union, types.UnionType)
        classes = tuple(
            _bare(c) for c in (typing.get_args(hint) if union else [hint]) if c is not type(None)
        )
        if all(map(_is_replica, classes)):
            return self._reference(label, classes, nullable=False)
        kind = self._kind(label, hint, Options(codec=options.codec, finite=options.finite))
        if kind.editable or kind.polled or kind.has_references:
            raise SchemaError(f"{label}: {kind.describe()} cannot be a key or a set's member")
        return kind

    def _any_record(self, label: str, hint: Any, options: Options) -> Kind:
        if not holds_itself(typing.get_origin(hint) or hint, self._field_types):
            return self._record(label, hint, options)
        if self._recursive is not None:
            return self._recursive.refer_to(hint)
        self._recursive = RecursiveRecords(label)
        kind = self._recursive.build(hint, lambda each: self._record(label, each, options))
        self._recursive = None
        return kind

    def _field_types(self, cls: type) -> list[Any]:
        with suppress(SchemaError):  # which building the record reports, with the field's name
            return list(self._parts_of("", cls).values()) if _is_record(cls) else []
        return []

    def _parts_of(self, label: str, cls: Any) -> dict[str, Any]:
        parts, names = {}, {cls.__name__: cls, **self._names}
        for name in _field_names(label, cls):
            declarer = next((c for c in cls.__mro__ if name in annotations_of(c)), None)
            if declarer is None:
                raise SchemaError(f"{label}: {cls.__name__}.{name} has no annotation")
            parts[name] = resolve(
                f"{label}.{name}", annotations_of(declarer)[name], declarer, cls, names
            )
        return parts

    def _record(self, label: str, hint: Any, options: Options) -> composites.RecordKind:
        cls, parts = typing.get_origin(hint) or hint, {}
        for name, part in self._parts_of(label, cls).items():
            part = substitute(part, arguments_of(hint))
            parts[name] = self.build(f"{label}.{name}", part, Options(), options.finite)
        return self._frozen(composites.RecordKind(label, cls, parts))

    def _frozen(self, kind: _K) -> _K:
        if kind.editable and self._stored:
            advice = "use a tuple or a frozenset inside it"
            raise SchemaError(
                f"{kind.label}: an immutable value cannot hold a collection; {advice}"
            )
        return kind


def _check_inner(label: str, options: Options) -> None:
    options.check(label)
    for name, default in vars(Options()).items():
        if name not in VALUE_OPTIONS and getattr(options, name) is not default:
            raise SchemaError(f"{label}: {name} is for the whole field; move it out of Annotated")


def _is_replica(hint: Any) -> bool:
    return (
        isinstance(hint, type) and typing.get_origin(hint) is None and issubclass(hint, ReplicaBase)
    )


def _bare(hint: Any) -> Any:
    """Strip the type arguments from a replica class, so that `Box[int]` becomes `Box`."""
    return typing.get_origin(hint) if _is_replica(typing.get_origin(hint)) else hint


def _is_record(cls: Any) -> bool:
    if not isinstance(cls, type) or issubclass(cls, enum.Enum | ReplicaBase):
        return False
    return dataclasses.is_dataclass(cls) or (issubclass(cls, tuple) and hasattr(cls, "_fields"))


def _field_names(label: str, cls: Any) -> list[str]:
    if not hasattr(cls, "__dataclass_params__"):
        return list(cls._fields)
    if not cls.__dataclass_params__.frozen:
        advice = "changes inside it could not be noticed; declare it with frozen=True"
        raise SchemaError(f"{label}: {cls.__name__} is mutable, and {advice}")
    return [each.name for each in dataclasses.fields(cls)]
