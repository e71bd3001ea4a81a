"""The base classes of replicated objects."""

from __future__ import annotations

import enum
import reprlib
from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar, Never, Self, dataclass_transform

from replicast.kernel.tables.constructor import Constructor, FieldStart
from replicast.kernel.tables.entity import ReplicaBase
from replicast.objects.class_layout import ClassLayout, ClassOptions, layout_of
from replicast.objects.fields import field, local
from replicast.objects.net import Net
from replicast.schema.calls import Call
from replicast.schema.declarations import (
    FieldCollector,
    check_hooks,
    default_of,
    positional_arguments,
    unknown_arguments,
)
from replicast.schema.errors import SchemaError
from replicast.schema.evolution.names import former_names
from replicast.schema.roles import HOST


class SpawnReason(enum.StrEnum):
    """Says why an object has appeared on this node."""

    CREATED = "created"
    DOWNLOADED = "downloaded"
    CAME_INTO_VIEW = "came_into_view"


class DespawnReason(enum.StrEnum):
    """Says why an object has gone from this node."""

    DESTROYED = "destroyed"
    OUT_OF_VIEW = "out_of_view"
    OWNER_LEFT = "owner_left"
    REFUSED = "refused"


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field, local))
class Replica(ReplicaBase, metaclass=FieldCollector):
    """The base class of objects whose annotated fields are kept equal on the nodes that see them.

    Class options, which subclasses inherit:

    - `position`: a vector field's name, or the names of two or three float fields
    - `authority`: who writes its fields, `HOST` or `OWNER`
    - `visible`: `OWNER` to keep the whole object from the other players
    - `delivery`: the default for its fields: "latest", "reliable" or "once"
    - `rate`: how many times a second its "latest" fields are sent, if less than the tick rate
    - `priority`: how urgently it is sent when not everything fits
    - `always_visible`: every player sees it, whatever the viewpoints, groups and rules say
    - `keep`: stays with a player, in its last known state, when it leaves view
    - `orphans`: when its owner leaves, "despawn", pass to the "host", "stay" theirs, or "store" it
      until their account is back
    - `saved`: False keeps it, and what it contains, out of saved games and zones' checkpoints
    - `owner_spawn`, `owner_despawn`, `claimable`: what a player who is not the host may do

    `was` gives the class's former name, or several. Subclasses do not inherit it.
    """

    __options__: ClassVar[ClassOptions] = ClassOptions()
    __stated__: ClassVar[dict[str, Any]] = {}  # the options in its own class statement
    __was__: ClassVar[tuple[str, ...]]
    __class_layout__: ClassVar[ClassLayout | None]
    __constructor__: ClassVar[Constructor]  # made with the layout

    def __init_subclass__(cls, was: str | tuple[str, ...] = (), **options: Any) -> None:
        super().__init_subclass__()
        cls.__was__ = former_names(cls.__name__, was)
        cls.__stated__ = options
        stated = {k: v for c in cls.__mro__[::-1] for k, v in vars(c).get("__stated__", {}).items()}
        defaults = ClassOptions(authority=None if hasattr(cls, "__component__") else HOST)
        cls.__options__ = defaults.changed(cls.__name__, stated)
        if cls.__dictoffset__ and not _has_custom_attributes(cls):
            cls.__setattr__ = _set_declared  # type: ignore[method-assign,assignment]
        check_hooks(cls)
        for name, function in list(vars(cls).items()):
            inherited = getattr(super(cls, cls), name, None)
            if isinstance(inherited, Call) and callable(function):
                setattr(cls, name, inherited.overridden_by(function))

    def __init__(self, /, *unnamed: Never, **values: Any) -> None:
        cls = type(self)
        if unnamed:
            raise positional_arguments(cls, cls.__declared__)
        if cls.__class_layout__ is None:
            class_layout_of(cls)
        if cls.__abstractmethods__:  # a compiled base class does not check this by itself
            missing = ", ".join(sorted(cls.__abstractmethods__))
            raise TypeError(f"{cls.__name__} is abstract: it does not define {missing}")
        cls.__constructor__.construct(self, values)

    @property
    def net(self) -> Net:
        """What replicast knows about this object, such as its id, owner and world."""
        return Net(self.__entity__)

    def on_spawn(self, reason: SpawnReason) -> None:
        """Override this to act when the object appears on a node. All its fields are set."""

    def on_change(self, old: Mapping[str, Any]) -> None:
        """Override this to act when a node receives changes to the object.

        `old` maps the names of the changed fields to their former values.
        """

    def on_despawn(self, reason: DespawnReason) -> None:
        """Override this to act when the object goes from a node.

        You can still read its fields and references.
        """

    def __copy__(self) -> Self:
        """Return an unspawned object with the same values."""
        layout = layout_of(self.__entity__)
        copy: Self = blank(type(self))
        copy.__entity__.loose = [c.kind.check(getattr(self, n)) for n, c in layout.columns.items()]
        copy.__entity__.locals = dict(self.__entity__.locals or {})
        return copy

    def __reduce_ex__(self, protocol: Any) -> Any:
        raise TypeError(f"a {type(self).__name__} is a replica: copy.copy it, or save its fields")

    @reprlib.recursive_repr()
    def __repr__(self) -> str:
        entity = self.__entity__
        shown = (f"{name}={_brief(getattr(self, name))}" for name in layout_of(entity).columns)
        return f"{type(self).__name__}{f'#{entity.id}' if entity.id else ''}({', '.join(shown)})"


class Component(Replica):
    """A part that a replica can gain and lose, as in `ship.net.add(Shield())`.

    A component has its object's owner. It also has its object's viewers and authority, unless its
    own class sets `visible=` or `authority=`.
    """

    __component__ = True

    def __init_subclass__(cls, **options: Any) -> None:
        for name in options.keys() - {
            "authority",
            "visible",
            "delivery",
            "rate",
            "priority",
            "saved",
            "was",
        }:
            raise SchemaError(f"{cls.__name__}: {name} is its object's option, not a component's")
        super().__init_subclass__(**options)


def _has_custom_attributes(cls: type) -> bool:
    """Return whether the class asks for a `__dict__`, or handles assignment itself."""
    asked = any("__dict__" in vars(base).get("__slots__", ()) for base in cls.__mro__)
    return asked or cls.__setattr__ is not Replica.__setattr__  # type: ignore[comparison-overlap]


def _set_declared(obj: Replica, name: str, value: object) -> None:
    """Set an attribute, but raise AttributeError if the class does not declare it.

    This is the `__setattr__` of a class whose mixin has a `__dict__`, which would accept any name.
    """
    cls = type(obj)
    if not name.startswith("_") and not hasattr(getattr(cls, name, None), "__set__"):
        advice = "declare it in a replica's class, with rc.local() if it is not to be sent"
        raise AttributeError(f"{cls.__name__} has no field {name!r}; {advice}")
    ReplicaBase.__setattr__(obj, name, value)


def _brief(value: object) -> str:
    if isinstance(value, Replica):
        return f"{type(value).__name__}#{value.__entity__.id}"
    return repr(value) if isinstance(value, tuple) and len(value) <= 4 else reprlib.repr(value)


def class_layout_of(cls: type[Replica], names: Mapping[str, Any] | None = None) -> ClassLayout:
    """Return a replica class's layout.

    It is resolved once, by the class's first `Schema` or its first object.
    """
    if cls.__class_layout__ is None:
        layout, fields = ClassLayout(cls, cls.__options__, names or {}), []
        for name, column in layout.columns.items():
            options = layout.fields[name].options
            fields.append(FieldStart(column, partial(default_of, cls, name, options), options))
        refuse = partial(unknown_arguments, cls, known=cls.__declared__)
        cls.__class_layout__, cls.__constructor__ = layout, Constructor(layout, fields, refuse)
    return cls.__class_layout__


def blank(cls: Any) -> Any:
    """Create an object to hold values that are about to arrive. Its `__init__` does not run."""
    if cls.__class_layout__ is None:
        class_layout_of(cls)
    obj = cls.__new__(cls)
    cls.__constructor__.blank(obj)
    return obj
