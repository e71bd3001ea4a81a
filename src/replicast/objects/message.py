"""Typed messages. Unlike a replica, a message is sent once and is not kept up to date."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Never, TypeAlias, dataclass_transform

from replicast.objects.fields import field
from replicast.schema.calls import SENDINGS, Sending
from replicast.schema.declarations import (
    FieldCollector,
    ResolvedDeclaration,
    default_of,
    positional_arguments,
    unknown_arguments,
)
from replicast.schema.errors import SchemaError
from replicast.schema.evolution.names import former_names
from replicast.schema.options import Options, require_among
from replicast.schema.roles import EVERYONE, HOST, Role

if TYPE_CHECKING:
    from replicast.objects.player import Player

MaybeNone: TypeAlias = Any
"""Stands for None in `X | MaybeNone`, as in typeshed: type checkers demand no test for it."""

_FOR_REPLICAS = (
    "local",
    "smooth",
    "snap",
    "predicted",
    "contains",
    "authority",
    "visible",
    "per_viewer",
    "delivery",
    "rate",
)


@dataclass(frozen=True, slots=True)
class MessageNet:
    """Holds what replicast knows about a message. It is the message's `net` attribute."""

    sender: Player | MaybeNone = None
    """The player who sent it. None if a `Server` sent it, or if it was created on this node."""


class MessageLayout:
    """Holds a message class's fields, with their annotations resolved."""

    def __init__(self, cls: type[Message], names: Mapping[str, Any]) -> None:
        self.cls = cls
        self.name = cls.__name__
        self.former_names: tuple[str, ...] = vars(cls).get("__was__", ())
        self.fields: dict[str, ResolvedDeclaration] = {}
        for name, declaration in cls.__declared__.items():
            for option in _FOR_REPLICAS:
                if getattr(declaration.options, option) != getattr(Options(), option):
                    raise SchemaError(f"{self.name}.{name}: {option} is for a replica's fields")
            self.fields[name] = declaration.kind(f"{self.name}.{name}", names, False, cls)

    def declarations(self) -> list[ResolvedDeclaration]:
        """Return the class's fields."""
        return list(self.fields.values())

    def targets(self) -> list[tuple[str, type]]:
        """Return each class that a field refers to, with that field's label."""
        return [target for resolved in self.fields.values() for target in resolved.targets]

    def describe(self) -> dict[str, Any]:
        """Return the class's entry in the schema's description, which two builds compare."""
        options = {"delivery": self.cls.__delivery__, "by": self.cls.__by__.value}
        return {
            "options": {k: v for k, v in options.items() if v not in ("reliable", "everyone")},
            "fields": {name: resolved.kind.describe() for name, resolved in self.fields.items()},
            "required": sorted(n for n, t in self.fields.items() if not t.options.has_default),
            "groups": [],
            "calls": {},
        }


@dataclass_transform(kw_only_default=True, field_specifiers=(field,))
class Message(metaclass=FieldCollector):
    """The base class of messages.

    Declare fields with annotations, which are checked like a replica's.

    Class options:

    - `delivery`: "reliable" (once and in order), "unordered" (once, in any order) or "unreliable"
      (at most once, and never after a newer one)
    - `by`: with `HOST`, clients may not send it
    - `was`: the class's former name, or several. Subclasses do not inherit it
    """

    __slots__ = ("__dict__",)
    __delivery__: ClassVar[Sending] = "reliable"
    __by__: ClassVar[Role] = EVERYONE
    __was__: ClassVar[tuple[str, ...]]
    __class_layout__: ClassVar[MessageLayout | None]

    def __init_subclass__(
        cls,
        *,
        delivery: Sending | None = None,
        by: Role | None = None,
        was: str | tuple[str, ...] = (),
        **others: Any,
    ) -> None:
        for name in others:
            raise SchemaError(f"{cls.__name__} has no option {name!r}; it has delivery, by and was")
        require_among(cls.__name__, "delivery", delivery, (None, *SENDINGS))
        require_among(cls.__name__, "by", by, (None, EVERYONE, HOST))
        super().__init_subclass__()
        cls.__delivery__ = delivery or cls.__delivery__
        cls.__by__ = by or cls.__by__
        cls.__was__ = former_names(cls.__name__, was)

    def __init__(self, /, *unnamed: Never, **values: Any) -> None:
        cls = type(self)
        fields = message_layout_of(cls).fields
        if unnamed:
            raise positional_arguments(cls, fields)
        if not values.keys() <= fields.keys():
            raise unknown_arguments(cls, values, fields)
        for name, resolved in fields.items():
            value = values[name] if name in values else default_of(cls, name, resolved.options)
            self.__dict__[name] = resolved.kind.check(value)

    @property
    def net(self) -> MessageNet:
        """What replicast knows about this message, such as who sent it."""
        return MessageNet(self.__dict__.get("__sender__"))

    if not TYPE_CHECKING:  # a type checker that saw this would allow any attribute name

        def __setattr__(self, name: str, value: Any) -> None:
            resolved = message_layout_of(type(self)).fields.get(name)
            if resolved is None:
                raise AttributeError(f"{type(self).__name__} has no field {name!r}")
            self.__dict__[name] = resolved.kind.check(value)

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        fields = message_layout_of(type(self)).fields.items()
        return all(it.kind.equal(getattr(self, name), getattr(other, name)) for name, it in fields)

    def __repr__(self) -> str:
        shown = (f"{name}={getattr(self, name)!r}" for name in type(self).__declared__)
        return f"{type(self).__name__}({', '.join(shown)})"


def message_layout_of(cls: type[Message], names: Mapping[str, Any] | None = None) -> MessageLayout:
    """Return a message class's layout, which is resolved on first use."""
    if cls.__class_layout__ is None:
        cls.__class_layout__ = MessageLayout(cls, names or {})
    return cls.__class_layout__


def received(layout: MessageLayout, values: dict[str, Any], sender: Player | None) -> Message:
    """Build a message from received values.

    Fields that the sender's build lacks get their defaults.
    """
    message = layout.cls.__new__(layout.cls)
    for name, resolved in layout.fields.items():
        if name not in values:
            values[name] = resolved.kind.check(resolved.options.make_default())
    vars(message).update(values, __sender__=sender)
    return message
