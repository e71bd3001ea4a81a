"""Converts field values to values that JSON can hold."""

from __future__ import annotations

import base64
import enum
import math
from collections.abc import Iterable
from typing import Any

from replicast.objects.message import Message
from replicast.objects.replica import Replica
from replicast.schema.evolution.stand_ins import class_name_of
from replicast.schema.fixed import Fixed
from replicast.schema.kinds.arrays import is_array


def plain(value: Any) -> Any:
    """Return a value in JSON's types. It must come from a stand-in schema, with no game classes."""
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, Fixed):
        return float(value)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, Replica):
        return {"ref": value.net.id}
    if isinstance(value, dict):
        if all(isinstance(key, str) for key in value):
            return {key: plain(item) for key, item in value.items()}
        return [[plain(key), plain(item)] for key, item in value.items()]
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value), key=repr)
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if is_array(type(value)):
        return plain(value.tolist())
    fields, name = plain_fields(value, vars(value)), class_name_of(value)
    return fields if name is None else {name: fields}


def plain_fields(obj: Replica | Message, names: Iterable[str] | None = None) -> dict[str, Any]:
    """Return the named fields of an object or message, or all of them, in JSON's types."""
    names = type(obj).__declared__ if names is None else names
    return {name: plain(getattr(obj, name)) for name in names}
