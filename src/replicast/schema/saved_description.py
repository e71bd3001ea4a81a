"""Checks the structure of a schema description that was read from a file."""

from __future__ import annotations

import json
from typing import Any, Final

ANY_NAME: Final = "*"
_CLASS: Final = {
    "sort": str,
    "options": {ANY_NAME: object},
    "fields": {ANY_NAME: str},
    "required": [str],
    "groups": [[str]],
    "calls": {ANY_NAME: str},
    "was": [str],
    "fields_were": {ANY_NAME: [str]},
}
_FORM: Final = {
    "game": str,
    "classes": {ANY_NAME: _CLASS},
    "record_defaults": {ANY_NAME: [str]},
    "fallbacks": {ANY_NAME: str},
}
_LEFT_OUT_IF_EMPTY: Final = ("was", "fields_were", "record_defaults", "fallbacks")
_WORDS: Final = {dict: "an object", list: "a list", str: "text"}


def check_description(description: object) -> None:
    """Raise ValueError, naming the first part that a `Schema` would not have produced."""
    _check(description, _FORM, "schema")
    json.dumps(description, allow_nan=False, ensure_ascii=False).encode()  # it can be shown


def _check(value: Any, form: Any, path: str) -> None:
    wanted: Any = form if isinstance(form, type) else type(form)
    if not isinstance(value, wanted):
        raise ValueError(f"{path!r:.200} is not {_WORDS[wanted]}")
    if wanted is list:
        for item in value:
            _check(item, form[0], f"{path}[]")
    elif wanted is dict:
        parts = dict.fromkeys(value, form[ANY_NAME]) if ANY_NAME in form else form
        for name, part in parts.items():
            if name in value or name not in _LEFT_OUT_IF_EMPTY:
                _check(value.get(name), part, f"{path}.{name}")
