"""The options of one field, and the checks on them."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Final, Generic, Literal, Self, TypeVar, overload

from replicast.schema.codecs import Codec
from replicast.schema.errors import SchemaError
from replicast.schema.evolution.names import former_names
from replicast.schema.roles import EVERYONE, HOST, OWNER, Role

_T = TypeVar("_T")
Delivery = Literal["latest", "reliable", "once"]
Rule = Callable[[Any, Any], bool]  # takes an object and a player


class _Missing(enum.Enum):
    """The type of `MISSING`, which marks a field that has no default."""

    MISSING = enum.auto()


MISSING: Final = _Missing.MISSING


@dataclass(frozen=True, kw_only=True)
class Options:
    """Holds what `field()` or `local()` was given for one attribute."""

    default: Any = MISSING
    default_factory: Callable[[], Any] | None = None
    local: bool = False
    min: float | None = None
    max: float | None = None
    precision: float | None = None
    wrap: float | None = None
    finite: bool = True
    max_length: int | None = None
    shape: int | tuple[int, ...] | None = None
    codec: Codec[Any] | None = None
    smooth: bool = False
    snap: float | None = None
    predicted: bool = False
    contains: bool = False
    authority: Role | None = None
    visible: Role | Rule = EVERYONE
    per_viewer: Callable[[Any, Any], Any] | None = None
    delivery: Delivery | None = None
    rate: float | None = None
    was: str | tuple[str, ...] = ()

    @property
    def has_default(self) -> bool:
        """Whether the field has a default value or a default factory."""
        return self.default is not MISSING or self.default_factory is not None

    @property
    def former_names(self) -> tuple[str, ...]:
        """The names that `was` gives."""
        return former_names("", self.was)

    def make_default(self) -> Any:
        """Return the default value, calling the factory if there is one."""
        return self.default if self.default_factory is None else self.default_factory()

    def check(self, label: str) -> None:
        """Raise SchemaError for options that are invalid whatever the field's type is."""
        for name in ("min", "max"):
            limit = getattr(self, name)
            if limit is not None and (not isinstance(limit, int | float) or limit != limit):
                raise SchemaError(f"{label}: {name} must be a number, not {limit!r}")
        for name in ("precision", "wrap", "snap", "rate", "max_length"):
            require_positive(label, name, getattr(self, name))
        if self.max_length is not None and not isinstance(self.max_length, int):
            raise SchemaError(f"{label}: max_length must be an int, not {self.max_length!r}")
        if self.codec is not None and not isinstance(self.codec, Codec):
            raise SchemaError(f"{label}: codec must be an rc.Codec, not {self.codec!r}")
        for name in ("default_factory", "per_viewer"):
            if (function := getattr(self, name)) is not None and not callable(function):
                raise SchemaError(f"{label}: {name} must be a function, not {function!r}")
        if self.local and isinstance(self.default, list | dict | set):
            raise SchemaError(f"{label}: all would share one mutable default; use default_factory")
        if not isinstance(self.finite, bool):
            raise SchemaError(f"{label}: finite must be True or False, not {self.finite!r}")
        if not isinstance(self.contains, bool):
            raise SchemaError(f"{label}: contains must be True or False, not {self.contains!r}")
        if self.contains and self.per_viewer:
            raise SchemaError(f"{label}: contains cannot go with per_viewer; use visible")
        if self.contains and (self.rate is not None or self.delivery not in (None, "reliable")):
            raise SchemaError(f"{label}: contents are sent reliably; leave out delivery and rate")
        if not self.finite and (self.precision is not None or self.wrap is not None):
            raise SchemaError(f"{label}: a rounded or wrapped number is always finite")
        require_among(label, "authority", self.authority, (None, HOST, OWNER))
        require_among(label, "delivery", self.delivery, (None, "latest", "reliable", "once"))
        if not callable(self.visible):
            require_among(label, "visible", self.visible, (EVERYONE, OWNER, HOST))
        if self.visible is HOST:
            for name in ("smooth", "predicted", "per_viewer"):
                if getattr(self, name):
                    raise SchemaError(f"{label}: {name} is for a field that players can see")
            if self.authority is OWNER:
                raise SchemaError(f"{label}: an owner cannot write what only the host can see")
        former_names(label, self.was)
        if self.default is not MISSING and self.default_factory is not None:
            raise SchemaError(f"{label} has both a default and a default_factory; keep one")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise SchemaError(f"{label}: min {self.min} is above max {self.max}")
        if self.wrap is not None and (self.min is not None or self.max is not None):
            raise SchemaError(f"{label}: wrap sets the range itself; leave out min and max")
        if self.visible is not EVERYONE and not self.has_default:
            raise SchemaError(f"{label} needs a default, for those who may not see it")


def require_positive(label: str, name: str, value: object) -> None:
    """Raise SchemaError unless the option `name` is None or a positive, finite number."""
    if value is not None and not (isinstance(value, int | float) and 1e-300 < value < math.inf):
        raise SchemaError(f"{label}: {name} must be a positive number, not {value!r}")


def require_among(label: str, name: str, value: object, allowed: tuple[object, ...]) -> None:
    """Raise SchemaError unless the option `name` has one of the allowed values."""
    if value not in allowed:
        choices = ", ".join(repr(choice) for choice in dict.fromkeys(allowed) if choice is not None)
        raise SchemaError(f"{label}: {name} must be one of {choices}, not {value!r}")


class Field(Generic[_T]):
    """An annotation, as in `pos: Field[Vec2]`, that lets you assign any sequence to a vector field.

    It matters only to type checkers, which then accept a tuple there.
    """

    if TYPE_CHECKING:

        @overload
        def __get__(self, instance: None, owner: type) -> Self: ...
        @overload
        def __get__(self, instance: object, owner: type) -> _T: ...
        def __get__(self, instance: object, owner: type) -> Any: ...
        def __set__(self, instance: object, value: _T | Sequence[float]) -> None: ...
