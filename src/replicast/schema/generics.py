"""Replaces the type variables in an annotation with the types that a subclass gave them."""

from __future__ import annotations

import typing
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

Evaluate = Callable[[Any, type], Any]
"""Resolves the quoted names in a type that the statement of this class wrote."""


def specialize(hint: Any, declarer: type, cls: type, evaluate: Evaluate) -> Any:
    """Return what an annotation that was written in `declarer` means in its subclass `cls`.

    Each base is followed on its own, because two bases may use one variable for different types.
    """
    if cls is declarer or not _variables_in(hint):
        return hint
    meanings = []
    for base in vars(cls).get("__orig_bases__", cls.__bases__):
        origin = typing.get_origin(base) or base
        if declarer in getattr(origin, "__mro__", ()):
            inherited = specialize(hint, declarer, origin, evaluate)
            needed = _variables_in(inherited)
            given = {v: evaluate(it, cls) for v, it in arguments_of(base).items() if v in needed}
            meanings.append(substitute(inherited, given))
    own = set(getattr(cls, "__parameters__", ()))
    return min(meanings, key=lambda it: len(set(_variables_in(it)) - own), default=hint)


def arguments_of(hint: Any) -> dict[Any, Any]:
    """Return `{T: int}` for `Box[int]`, where `T` is the type variable of `Box`."""
    variables = getattr(typing.get_origin(hint), "__parameters__", ())
    return dict(zip(variables, typing.get_args(hint), strict=False))


def substitute(hint: Any, arguments: Mapping[Any, Any]) -> Any:
    """Return `hint` with its type variables replaced.

    One with no argument is replaced by a new variable, so that no other class can give it a type.
    """
    types = tuple(
        arguments[v] if v in arguments else TypeVar(v.__name__) for v in _variables_in(hint)
    )
    if not types:
        return hint
    return types[0] if isinstance(hint, TypeVar) else hint[types]


def _variables_in(hint: Any) -> tuple[Any, ...]:
    if isinstance(hint, TypeVar):
        return (hint,)
    return getattr(hint, "__parameters__", ()) if typing.get_origin(hint) else ()
