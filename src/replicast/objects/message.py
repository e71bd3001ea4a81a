"""Typed messages: values that are sent once, and that nobody keeps up to date."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Never, dataclass_transform

from replicast.schema.calls import SENDINGS, Sending
from replicast.schema.declarations import (
    FieldCollector,
    ResolvedDeclaration,
    default_of,
    positional_arguments,
    unknown_arguments,
)
from replicast.schema.errors import SchemaError
from replicast.schema.fields import Options, field, require_among
from replicast.schema.roles import EVERYONE, HOST, Role

if TYPE_CHECKING:
    from replicast.objects.player import Player

_FOR_REPLICAS = (
    "local",
    "smooth",
    "snap",
    "predicted",
    "authority",
    "visible",
    "per_viewer",
    "delivery",
    "rate",
)


@dataclass(frozen=True, slots=True)
class MessageNet:
    sender: Player | None = None
    """None for a message from a `Server`, and for one that was made on this node."""


class MessageLayout:
    def __init__(self, cls: type[Message], names: Mapping[str, Any]) -> None:
        self.cls = cls
        self.name = cls.__name__
        self.fields: dict[str, ResolvedDeclaration] = {}
        for name, declared in cls.__declared__.items():
            for option in _FOR_REPLICAS:
                if getattr(declared.options, option) != getattr(Options(), option):
                    raise SchemaError(f"{self.name}.{name}: {option} is for a replica's fields")
            self.fields[name] = declared.kind(f"{self.name}.{name}", names, False, cls)

    def targets(self) -> list[tuple[str, type]]:
        return [target for typed in self.fields.values() for target in typed.targets]

    def describe(self) -> dict[str, Any]:
        options = {"delivery": self.cls.__delivery__, "by": self.cls.__by__.value}
        return {
            "options": {k: v for k, v in options.items() if v not in ("reliable", "everyone")},
            "fields": {name: typed.kind.describe() for name, typed in self.fields.items()},
            "required": sorted(n for n, t in self.fields.items() if not t.options.has_default),
            "groups": [],
            "calls": {},
        }


@dataclass_transform(kw_only_default=True, field_specifiers=(field,))
class Message(metaclass=FieldCollector):
    """Annotated fields, checked like a replica's.

    Class options: `delivery` is "reliable" (once and in order), "unordered" (once) or "unreliable"
    (at most once, and never after a newer one); with `by=HOST`, clients may not send it.
    """

    __slots__ = ("__dict__",)
    __delivery__: ClassVar[Sending] = "reliable"
    __by__: ClassVar[Role] = EVERYONE
    __class_layout__: ClassVar[MessageLayout | None]

    def __init_subclass__(
        cls, *, delivery: Sending | None = None, by: Role | None = None, **others: Any
    ) -> None:
        for name in others:
            raise SchemaError(f"{cls.__name__} has no option {name!r}; it has delivery and by")
        require_among(cls.__name__, "delivery", delivery, (None, *SENDINGS))
        require_among(cls.__name__, "by", by, (None, EVERYONE, HOST))
        super().__init_subclass__()
        cls.__delivery__ = delivery or cls.__delivery__
        cls.__by__ = by or cls.__by__

    def __init__(self, /, *unnamed: Never, **values: Any) -> None:
        cls = type(self)
        fields = message_class_layout_of(cls).fields
        if unnamed:
            raise positional_arguments(cls, fields)
        if not values.keys() <= fields.keys():
            raise unknown_arguments(cls, values, fields)
        for name, typed in fields.items():
            value = values[name] if name in values else default_of(cls, name, typed.options)
            self.__dict__[name] = typed.kind.check(value)

    @property
    def net(self) -> MessageNet:
        return MessageNet(self.__dict__.get("__sender__"))

    if not TYPE_CHECKING:  # where it would allow any name

        def __setattr__(self, name: str, value: Any) -> None:
            typed = message_class_layout_of(type(self)).fields.get(name)
            if typed is None:
                raise AttributeError(f"{type(self).__name__} has no field {name!r}")
            self.__dict__[name] = typed.kind.check(value)

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        return all(getattr(self, name) == getattr(other, name) for name in type(self).__declared__)

    def __repr__(self) -> str:
        shown = (f"{name}={getattr(self, name)!r}" for name in type(self).__declared__)
        return f"{type(self).__name__}({', '.join(shown)})"


def message_class_layout_of(
    cls: type[Message], names: Mapping[str, Any] | None = None
) -> MessageLayout:
    if cls.__class_layout__ is None:
        cls.__class_layout__ = MessageLayout(cls, names or {})
    return cls.__class_layout__


def received(class_layout: MessageLayout, values: dict[str, Any], sender: Player | None) -> Message:
    """A message from values that arrived. The sender's build may lack fields with defaults."""
    message = class_layout.cls.__new__(class_layout.cls)
    for name, typed in class_layout.fields.items():
        if name not in values:
            values[name] = typed.kind.check(typed.options.make_default())
    vars(message).update(values, __sender__=sender)
    return message
