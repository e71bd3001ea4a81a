"""Encodes a spawn's `extra` bytes: a level key, a component's parent, or the causing input."""

from __future__ import annotations

import json
from collections.abc import Hashable

from replicast.kernel.bits import BitReader, BitWriter, Malformed

KEY, PARENT, CAUSE = b"k", b"p", b"i"
MAX_KEY = 1024  # characters


def key_text(key: Hashable) -> str:
    """Return a level object's key as text, spelled the same way on every node."""
    parts = key if type(key) is tuple else (key,)
    if not all(type(part) in (str, int) for part in parts):
        raise TypeError(f"a level object's key is a str, an int or a tuple of those, not {key!r}")
    if len(text := json.dumps(key)) > MAX_KEY:
        raise ValueError(f"a level object's key is at most {MAX_KEY} characters long")
    return text


def key_from(text: str) -> Hashable:
    """Turn a key's text back into the key that the game gave. Raises `Malformed`."""
    try:
        parsed = json.loads(text[:MAX_KEY])
        key: Hashable = tuple(parsed) if isinstance(parsed, list) else parsed
        if key_text(key) == text:
            return key
    except (ValueError, TypeError, RecursionError):
        pass
    raise Malformed("a level object's key cannot be read")


def with_key(text: str) -> bytes:
    """Return the extra bytes for a level object with this key text."""
    return KEY + text.encode()


def with_parent(id: int) -> bytes:
    """Return the extra bytes for a component of the object with this id."""
    return PARENT + id.to_bytes(8, "little").rstrip(b"\0")


def with_cause(player_id: int, input_number: int, ordinal: int) -> bytes:
    """Return the extra bytes for the `ordinal`th object that one input of a player spawned."""
    out = BitWriter()
    out.small(player_id, 2)
    out.small(input_number % 4096, 12)  # a prediction is matched or withdrawn long before it wraps
    out.small(ordinal, 0)
    return CAUSE + out.take()


def causer_in(extra: bytes) -> int:
    """Return the id of the player whose input spawned the object, or 0."""
    return BitReader(extra[1:]).small(2) if extra[:1] == CAUSE else 0


def key_in(extra: bytes) -> str | None:
    """Return the key text if the object is a level object, or None."""
    return extra[1:].decode("ascii", "replace") if extra[:1] == KEY else None


def parent_in(extra: bytes) -> int:
    """Return the parent's id if the object is a component, or 0."""
    return int.from_bytes(extra[1:], "little") if extra[:1] == PARENT else 0
