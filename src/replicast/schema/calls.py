"""Methods that run on other nodes, and the replies that come back."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Generator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Concatenate, Generic, Literal, ParamSpec, Self, TypeVar, overload

from replicast.schema.annotations import resolve, signature_of
from replicast.schema.declarations import Declaration, FieldCollector, ResolvedDeclaration
from replicast.schema.errors import CallError, SchemaError
from replicast.schema.options import MISSING, Options, require_among, require_positive
from replicast.schema.roles import AUTHORITY, EVERYONE, HOST, OWNER, Role
from replicast.system.waiters import Waiters

_P = ParamSpec("_P")
_R = TypeVar("_R")
Sending = Literal["reliable", "unordered", "unreliable"]
SENDINGS = ("reliable", "unordered", "unreliable")


class Reply(Generic[_R]):
    """The result of a call, which arrives later.

    Poll `done` and read `result()`, or await it under asyncio.
    """

    def __init__(self) -> None:
        self._done = False
        self._value: Any = None
        self._error: str | None = None
        self._waiters = Waiters()

    @property
    def done(self) -> bool:
        """Whether the call has returned or failed."""
        return self._done

    def result(self) -> _R:
        """Return the call's result. Raise CallError if the call failed or has not finished."""
        if not self._done or self._error is not None:
            raise CallError(self._error or "the reply has not arrived yet; wait until it is done")
        value: _R = self._value
        return value

    def __await__(self) -> Generator[Any, None, _R]:
        if not self._done:
            yield from self._waiters.wait().__await__()
        return self.result()

    def _settle(self, value: object, error: str | None = None) -> None:
        self._done, self._value, self._error = True, value, error
        self._waiters.wake()


@dataclass(frozen=True)
class Call(Generic[_P, _R]):
    """A method that `call` has decorated, with its options. Calling it sends it to its target."""

    function: Callable[..., _R]
    to: Role
    by: Role
    delivery: Sending
    timeout: float

    @overload
    def __get__(self, instance: None, owner: type) -> Self: ...
    @overload
    def __get__(self, instance: object, owner: type) -> Callable[_P, Reply[_R]]: ...
    def __get__(self, instance: Any, owner: type) -> Any:
        if instance is None:
            return self
        for signature in instance.__entity__.class_layout.calls.values():
            if signature.call is self:
                return partial(_invoke, instance, signature)
        return partial(self.function, instance)  # reached through super(), from an override

    def overridden_by(self, function: Callable[..., _R]) -> Self:
        """Return a call with the same options that runs a subclass's overriding method."""
        return replace(self, function=function)


def _invoke(obj: Any, signature: Signature, /, *args: Any, **kwargs: Any) -> Reply[Any]:
    entity = obj.__entity__
    arguments = signature.bind(args, kwargs)
    if not entity.alive:
        raise CallError(f"{signature.label} is called on an object that is not spawned")
    reply: Reply[Any] = entity.world_state.manager.call(entity, signature, arguments)
    return reply


@overload
def call(method: Callable[Concatenate[Any, _P], _R], /) -> Call[_P, _R]: ...
@overload
def call(
    *, to: Role = ..., by: Role | None = ..., delivery: Sending = ..., timeout: float = ...
) -> Callable[[Callable[Concatenate[Any, _P], _R]], Call[_P, _R]]: ...
def call(
    method: Callable[..., Any] | None = None,
    /,
    *,
    to: Role = AUTHORITY,
    by: Role | None = None,
    delivery: Sending = "reliable",
    timeout: float = 10.0,
) -> Any:
    """Make a replica's method run on the node `to`: AUTHORITY, HOST, OWNER or EVERYONE who sees it.

    The host may always call. `by` says who else may: nobody (HOST), the OWNER, or EVERYONE who sees
    the object. It defaults to the owner for calls to the host or authority, and else to nobody.
    A method annotated with a result gives a `Reply`, which fails after `timeout` seconds.
    """
    if method is not None and not callable(method):
        raise SchemaError(f"a call's options go by name, as in @rc.call(to={method!r})")

    def decorate(function: Callable[Concatenate[Any, _P], _R]) -> Call[_P, _R]:
        label = function.__qualname__
        require_among(label, "to", to, (AUTHORITY, HOST, OWNER, EVERYONE))
        require_among(label, "by", by, (None, HOST, OWNER, EVERYONE))
        require_among(label, "delivery", delivery, SENDINGS)
        require_positive(label, "timeout", timeout)
        if inspect.iscoroutinefunction(function):
            raise SchemaError(f"{label}: a call runs inside update(), so it cannot be async")
        callers = by or (OWNER if to in (AUTHORITY, HOST) else HOST)
        return Call(function, to, callers, delivery, timeout)

    return decorate if method is None else decorate(method)


class Signature:
    """A call's parameters and result, resolved for one class."""

    def __init__(self, cls: FieldCollector, name: str, names: Mapping[str, Any]) -> None:
        self.name = name
        self.label = f"{cls.__name__}.{name}"
        self.call: Call[..., Any] = getattr(cls, name)
        # An override need not repeat the annotations: the first declaration stands.
        declarer = next(c for c in reversed(cls.__mro__) if isinstance(vars(c).get(name), Call))
        whole = signature_of(vars(declarer)[name].function)
        self._signature = whole.replace(parameters=list(whole.parameters.values())[1:])

        def typed(label: str, annotation: Any, default: Any = MISSING) -> ResolvedDeclaration:
            return Declaration(annotation, Options(default=default), declarer).kind(
                label, names, False, cls
            )

        self.parameters: dict[str, ResolvedDeclaration] = {}
        for each in self._signature.parameters.values():
            label = f"{self.label}({each.name})"
            named = each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)
            if each.annotation is each.empty or not named:
                raise SchemaError(f"{label}: a call's parameters need a name and an annotation")
            default = MISSING if each.default is each.empty else each.default
            self.parameters[each.name] = typed(label, each.annotation, default)
        self.result: ResolvedDeclaration | None = None
        label = f"{self.label}'s result"
        returns = None if whole.return_annotation is whole.empty else whole.return_annotation
        if resolve(label, returns, declarer, cls, names) is not type(None):
            if self.call.to is EVERYONE:
                raise SchemaError(f"{self.label}: a call to EVERYONE cannot return a result")
            self.result = typed(label, returns)

    def bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """Check the arguments of a call, and return them by parameter name, with defaults filled
        in.
        """
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.label}: {error}") from None
        bound.apply_defaults()
        return {
            name: typed.kind.check(bound.arguments[name]) for name, typed in self.parameters.items()
        }

    def describe(self) -> str:
        """Return the parameters, result and routing as text, which two builds can compare."""
        parameters = (f"{name}: {typed.kind.describe()}" for name, typed in self.parameters.items())
        result = "None" if self.result is None else self.result.kind.describe()
        routing = f"to={self.call.to.value}, by={self.call.by.value}, {self.call.delivery}"
        return f"({', '.join(parameters)}) -> {result}, {routing}"
