"""Bounds the tables that the rendezvous keeps about untrusted senders."""

from typing import TypeVar

_K = TypeVar("_K")
_V = TypeVar("_V")


def remember(table: dict[_K, _V], key: _K, value: _V, most: int) -> _V:
    """Store and return `value`, evicting the oldest entry if the table already has `most`."""
    table.pop(key, None)
    if len(table) >= most:
        del table[next(iter(table))]
    table[key] = value
    return value
