"""Collects a class's fields when its statement runs. Their annotations are resolved later."""

from __future__ import annotations

import dataclasses
import inspect
import re
import sys
from abc import ABCMeta
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from replicast.schema.annotations import KindBuilder, annotations_of, resolve, signature_of
from replicast.schema.errors import SchemaError
from replicast.schema.kinds.base import Kind
from replicast.schema.options import MISSING, Options

_CLASS_VARIABLE = re.compile(r"(\w+\.)?ClassVar\b")
_HOOKS = {"on_spawn": "reason", "on_change": "old", "on_despawn": "reason"}  # and their arguments


@dataclass(frozen=True)
class Declaration:
    """The unresolved annotation and the options of one field, or of one parameter of a call."""

    annotation: Any
    options: Options
    declarer: type = object  # the class whose statement has the annotation

    def kind(
        self, label: str, names: Mapping[str, Any], stored: bool, cls: type = object
    ) -> ResolvedDeclaration:
        """Resolve the annotation, build its kind, and check the default against it.

        `cls` is the class that has the field. Its bases give values to any type variables.
        """
        builder = KindBuilder({**vars(self.declarer).get("__scope__", {}), **names}, stored)
        hint = resolve(label, self.annotation, self.declarer, cls, names)
        kind = builder.build(label, hint, self.options)
        if kind.polled and _is_shareable(self.options.default):
            raise SchemaError(f"{label}: all would share one mutable default; use default_factory")
        if self.options.has_default:
            try:
                default = kind.check(self.options.make_default())
                if self.options.contains and _is_shareable(self.options.default):
                    _require_no_contents(kind, default)
            except (TypeError, ValueError) as error:
                raise SchemaError(f"{label} has a bad default: {error}") from None
        return ResolvedDeclaration(kind, self.options, builder.targets, hint)


def _require_no_contents(kind: Kind, default: object) -> None:
    if kind.has_references and kind.references(default):
        raise ValueError("all would contain the same object; use default_factory")


def _is_shareable(default: object) -> bool:
    empty = isinstance(default, tuple | list | dict) and not default
    return not empty and default is not MISSING and default is not None


@dataclass(frozen=True)
class ResolvedDeclaration:
    """A declaration whose annotation has been resolved."""

    kind: Kind
    options: Options
    targets: list[tuple[str, type]]
    hint: Any = None  # the annotation, with its quoted names and type variables resolved


class FieldCollector(ABCMeta):
    """The metaclass that collects a class's fields.

    It gives instances no `__dict__`, so that assigning to a mistyped name raises an error.
    """

    __instancecheck__ = type.__instancecheck__  # nobody registers virtual subclasses, and
    __subclasscheck__ = type.__subclasscheck__  # ABCMeta's versions are slow
    __declared__: dict[str, Declaration]
    __own__: dict[str, Declaration]  # those of them that its own statement declared
    __scope__: dict[str, Any]
    # From Python 3.14, a metaclass's annotations would hide those of its classes.
    del __annotations__  # noqa: F821

    def __new__(
        mcs, name: str, bases: tuple[type, ...], namespace: dict[str, Any], /, **options: Any
    ) -> FieldCollector:
        namespace.setdefault("__slots__", ())
        namespace["__class_layout__"] = None
        cls = super().__new__(mcs, name, bases, namespace, **options)
        frame = sys._getframe(1)
        enclosing = {} if frame.f_locals is frame.f_globals else frame.f_locals
        visible = {**enclosing, **namespace}
        cls.__scope__ = {k: v for k, v in visible.items() if _may_annotate(v)} | {name: cls}
        inherited = _inherited(cls)
        cls.__own__ = _gather(cls, namespace, inherited)
        cls.__declared__ = inherited | cls.__own__
        return cls


def _may_annotate(value: object) -> bool:
    """Return whether an annotation could name this value. Other locals are not kept alive."""
    alias = type(value).__module__ in ("typing", "typing_extensions", "types")
    return alias or isinstance(value, type) or inspect.ismodule(value)


def _inherited(cls: FieldCollector) -> dict[str, Declaration]:
    declared: dict[str, Declaration] = {}
    for base in reversed(cls.__mro__[1:]):
        if isinstance(base, FieldCollector):
            declared |= base.__own__
            continue
        for name, value in vars(base).items():
            if isinstance(value, Options):
                advice = f"derive {base.__name__} from the same replicast class as {cls.__name__}"
                raise SchemaError(f"{base.__name__}.{name} is a field of a plain class; {advice}")
    return declared


def _gather(
    cls: FieldCollector, namespace: dict[str, Any], declared: dict[str, Declaration]
) -> dict[str, Declaration]:
    own: dict[str, Declaration] = {}
    annotations = {
        name: annotation
        for name, annotation in annotations_of(cls).items()
        if not _is_class_variable(annotation) and not name.startswith("__")
    }
    for name in (*annotations, *(name for name in namespace if name not in annotations)):
        label, value = f"{cls.__name__}.{name}", namespace.get(name, MISSING)
        if name == "net" and any(isinstance(base, FieldCollector) for base in cls.__bases__):
            raise SchemaError(f"{label}: `net` is replicast's own attribute; choose another name")
        if name not in annotations and name not in declared:
            if isinstance(value, Options):
                raise SchemaError(f"{label} needs a type annotation")
            continue
        if name in _HOOKS:
            raise SchemaError(f"{label} is a hook, and cannot be a field; choose another name")
        if isinstance(value, dataclasses.Field):
            raise SchemaError(f"{label}: use rc.field(), not dataclasses.field()")
        inherited = declared.get(name)
        options = value if isinstance(value, Options) else _with_default(inherited, value)
        options.check(label)
        if name in annotations or inherited is None:
            own[name] = Declaration(annotations[name], options, cls)
        else:
            own[name] = dataclasses.replace(inherited, options=options)
    return own


def _is_class_variable(annotation: object) -> bool:
    text = getattr(annotation, "__forward_arg__", None) or str(annotation)
    return _CLASS_VARIABLE.match(text) is not None


def _with_default(inherited: Declaration | None, default: Any) -> Options:
    """Return the inherited options with a new default, keeping range, rounding and visibility."""
    options = Options() if inherited is None else inherited.options
    if default is MISSING:
        return options
    return dataclasses.replace(options, default=default, default_factory=None)


def check_hooks(cls: type) -> None:
    """Raise SchemaError if a hook such as `on_spawn` is async or takes the wrong arguments."""
    for name, argument in _HOOKS.items():
        hook = inspect.getattr_static(cls, name)
        if inspect.isfunction(hook) and (fault := unfit_to_handle(hook, "self", argument)):
            raise SchemaError(f"{cls.__name__}.{name} {fault}")


def require_finished(result: object) -> object:
    """Return a game function's result, or raise TypeError if it is a coroutine or generator.

    Such a result means that the function's body never ran, as happens when a wrapper hides that it
    is async.
    """
    if inspect.iscoroutine(result) or inspect.isgenerator(result):
        result.close()
    elif not inspect.isasyncgen(result):
        return result
    advice = "a handler or rule runs inside update(), so start a task from a plain function"
    raise TypeError(f"{result.__qualname__} was called but never run; {advice}")


def unfit_to_handle(function: Any, *arguments: str) -> str | None:
    """Return why a hook or handler cannot be called with these arguments, or None if it can."""
    if not callable(function):
        return "is not a function"
    if inspect.iscoroutinefunction(function):
        return "runs inside update(), so it cannot be async; start a task from a plain function"
    try:
        signature_of(function, follow_wrapped=False).bind(*arguments)
    except TypeError:
        return f"must take ({', '.join(arguments)})"
    except ValueError:  # some built-in functions do not say what they take
        pass
    return None


def positional_arguments(cls: type, known: Mapping[str, Any]) -> TypeError:
    """Return the error for a constructor that was given its fields by position."""
    example = f"{cls.__name__}({''.join(f'{name}=...' for name in list(known)[:1])})"
    return TypeError(f"{cls.__name__} takes its fields by name, as in {example}")


def unknown_arguments(cls: type, values: Mapping[str, Any], known: Mapping[str, Any]) -> TypeError:
    """Return the error for a constructor that was given names that are not its fields."""
    unknown = ", ".join(repr(name) for name in values if name not in known)
    return TypeError(f"{cls.__name__} has no field {unknown}; it has {', '.join(known) or 'none'}")


def default_of(cls: type, name: str, options: Options) -> Any:
    """Return a field's default value, or raise TypeError if it has none."""
    if not options.has_default:
        raise TypeError(f"{cls.__name__}.{name} has no default, so it needs a value")
    return options.make_default()
