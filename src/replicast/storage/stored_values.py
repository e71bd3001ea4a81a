"""Decodes and encodes single values in their stored form, with or without the game's classes."""

from __future__ import annotations

import ast
import struct
from contextlib import suppress
from functools import lru_cache
from typing import Any

from replicast.kernel.bits import Malformed
from replicast.schema.errors import SchemaError
from replicast.schema.evolution.specs import Shown, parse_type
from replicast.schema.evolution.stand_ins import stand_in_kind
from replicast.schema.kinds.base import Kind
from replicast.storage.snapshots import value_in


def stored_spec(text: str) -> Any:
    """Parse a stored type. A `Literal`'s alternatives are values again, except enum members."""
    return _with_literals(parse_type(text))


def _with_literals(spec: Any) -> Any:
    if isinstance(spec, Shown):
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return ast.literal_eval(str.__str__(spec))  # which parses, and runs nothing
    if isinstance(spec, dict):
        return {name: _with_literals(part) for name, part in spec.items()}
    return list(map(_with_literals, spec)) if isinstance(spec, list) else spec


@lru_cache(1024)
def stored_kind(label: str, text: str) -> Kind:
    """Return a kind that reads the values that were stored with the type `text`."""
    try:
        return stand_in_kind(label, stored_spec(text))
    except (SchemaError, ValueError, TypeError, LookupError, OverflowError):
        raise Malformed(f"the type of {label!r:.120} cannot be read") from None


def decode_value(kind: Kind, data: bytes) -> Any:
    """Decode and check a stored value, with an `Id` for each reference, or raise `Malformed`."""
    if kind.form == "blob":
        return kind.unpack(data)
    if len(data) != 8 * len(kind.quantizers):
        raise Malformed(f"{kind.label} is stored in {len(data)} bytes")
    return value_in(kind, data)


def encode_value(kind: Any, value: Any) -> bytes:
    """Check a value and return its stored form. Its references are ids, and not objects."""
    if kind.has_references:
        kind.unpack(data := kind.pack(value))
        return bytes(data)
    value = kind.check(value)
    match kind.form:
        case "blob":
            return bytes(kind.pack(value))
        case "vector":
            return struct.pack(f"<{len(value)}d", *value)
        case "real":
            return struct.pack("<d", value)
    return struct.pack("<q", kind.index(value) if kind.form == "choice" else value)
