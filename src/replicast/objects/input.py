"""Player input, and the `@predict` method that turns it into movement."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, overload

from replicast.kernel.tables.column import Column
from replicast.objects.message import Message
from replicast.schema.annotations import resolve, signature_of
from replicast.schema.errors import SchemaError

_F = TypeVar("_F", bound=Callable[[Any, Any, float], None])
_I = TypeVar("_I", bound="Input")
MARK = "__predict__"


class Input(Message):
    """The base class for a player's controls during one tick.

    Its defaults must describe a player who touches nothing. If a bool is True in any sample taken
    during a tick, it is True for that tick, so a short press is never lost.
    """

    def __init_subclass__(cls, was: str | tuple[str, ...] = (), **options: Any) -> None:
        for name in options:
            raise SchemaError(f"{cls.__name__}: an Input has no options, such as {name}")
        super().__init_subclass__(was=was)


def pressed(input: Input | None) -> set[str]:
    """Return the names of the input's bool fields that are True."""
    return set() if input is None else {name for name, it in vars(input).items() if it is True}


def merged(input: _I, earlier: Input | None) -> _I:
    """Return a copy of `input` in which the bools that were True in `earlier` are True too."""
    result = type(input).__new__(type(input))
    vars(result).update(vars(input))
    if type(earlier) is type(input):
        vars(result).update(dict.fromkeys(pressed(earlier), True))
    return result


@overload
def predict(method: _F, /) -> _F: ...
@overload
def predict(*, share: bool) -> Callable[[_F], _F]: ...
def predict(method: _F | None = None, /, *, share: bool = False) -> _F | Callable[[_F], _F]:
    """Mark a method `(self, input, dt)` as the one that moves an object by its owner's input.

    The host runs it once for each input. The owner runs it ahead of the host, on the fields that
    have `predicted=True`. With `share=True`, the other viewers also run it between the host's
    updates.
    """

    def mark(method: _F) -> _F:
        setattr(method, MARK, share)
        return method

    return mark if method is None else mark(method)


class PredictMethod:
    """Holds a class's `@predict` method, its input class, and the class's predicted fields."""

    def __init__(
        self, cls: type, base: type, name: str, names: Mapping[str, Any], columns: list[Column]
    ):
        method = vars(base)[name]
        label = f"{base.__name__}.{name}"
        parameters = list(signature_of(method).parameters.values())
        annotation = parameters[1].annotation if len(parameters) == 3 else None
        takes = resolve(label, annotation, base, cls, names)
        if not isinstance(takes, type) or not issubclass(takes, Input):
            raise SchemaError(f"{label} must take (self, input, dt), with an Input's annotation")
        self.name = name
        self.label = label
        self.takes: type[Input] = takes
        self.shared: bool = getattr(method, MARK)
        self.columns = columns

    def run(self, obj: object, input: Input | None, dt: float) -> None:
        """Run the method on `obj`.

        If `input` is None or of another class, it gets a default input.
        """
        getattr(obj, self.name)(input if isinstance(input, self.takes) else self.takes(), dt)

    def describe(self) -> str:
        """Return the method's entry in the schema's description."""
        return f"predicts from {self.takes.__name__}{', shared' if self.shared else ''}"


def predict_method_of(
    cls: type, names: Mapping[str, Any], columns: list[Column]
) -> PredictMethod | None:
    """Find a class's `@predict` method, if any. An override need not repeat the decorator."""
    marked = {
        name: base
        for base in reversed(cls.__mro__)
        for name, value in vars(base).items()
        if inspect.isfunction(value) and hasattr(value, MARK)
    }
    if len(marked) > 1:
        raise SchemaError(f"{cls.__name__} has more than one @rc.predict: {', '.join(marked)}")
    if columns and not marked:
        raise SchemaError(f"{columns[0].kind.label} is predicted, but no method has @rc.predict")
    return next(
        (PredictMethod(cls, base, name, names, columns) for name, base in marked.items()), None
    )
