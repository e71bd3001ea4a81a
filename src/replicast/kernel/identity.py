"""Compares collections by the identity of their items, at the speed of reading memory.

Equality would not do, because equal values may still differ: 0.0 and -0.0, or 1 and True.
"""

from __future__ import annotations

from typing import Any

from replicast.kernel import builtin


def is_copy(one: Any, other: Any) -> bool:
    """Return whether a list or dictionary holds the very same objects as another, in order."""
    if isinstance(one, list):
        return builtin.same_list(one, other)
    return builtin.same_dict(one, other)
