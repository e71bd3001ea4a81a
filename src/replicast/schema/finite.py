"""Keeps a player from adding NaN or infinity to a value, unless its field says `finite=False`.

A player may leave one where it is. An owner sends back the whole of an object that it is given,
with whatever the host wrote in it, and a message is sent with its defaults.
"""

from __future__ import annotations

from collections import Counter
from typing import Any

from replicast.kernel.tables.quantizer import not_finite
from replicast.schema.declarations import ResolvedDeclaration
from replicast.schema.kinds.arrays import Array
from replicast.schema.kinds.base import Kind


def require_finite(
    kind: Kind, value: Any, former: Any, error: type[ValueError] = ValueError
) -> None:
    """Raise `error` if `value` has a NaN or an infinity that `former` does not have there."""
    if kind.finite and value is not None and (found := kind.non_finite(value)):
        if former is not None and isinstance(array := kind.required, Array):
            found, former = array.non_finite(array.changed_items(value, former)), None
        allowed = Counter(() if former is None else kind.non_finite(former))
        for added in Counter(found) - allowed:
            raise error(not_finite(added.label, added.number))


def require_finite_or_default(
    typed: ResolvedDeclaration, value: Any, error: type[ValueError] = ValueError
) -> None:
    """Raise `error` if `value` has a NaN or an infinity that its default does not have."""
    kind, options = typed.kind, typed.options
    if kind.finite and value is not None and kind.non_finite(value):
        default = kind.check(options.make_default()) if options.has_default else None
        require_finite(kind, value, default, error)
