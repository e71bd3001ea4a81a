"""Parses the text that `Kind.describe` returns, so that another build's types can be examined.

The result is a *spec*: a list that has the type's name and then its arguments. Recordings store
specs too. A type that is malformed or not known here becomes `["opaque", text]`, which can only be
compared.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, Final

Spec = list[Any]
_DEEPEST: Final = 64  # more than any type that can be declared
_TOKEN: Final = re.compile(r"""'(?:[^'\\]|\\.)*+'?|"(?:[^"\\]|\\.)*+"?|[][()<>]|, """)
_HEAD: Final = re.compile(r"(\w*)([(\[]?)(.*)", re.DOTALL)
_REFERENCE: Final = re.compile(r"\bref\(([^()]*)\)")
_LIMITED: Final = ("int", "float", "Vec2", "Vec3", "Quat", "str", "bytes")


class Shown(str):
    """Stands in for an alternative of a `Literal`, of which only the `repr` is known."""

    __slots__ = ()

    def __repr__(self) -> str:
        return str.__str__(self)


def parse_type(text: str, depth: int = 0) -> Spec:
    """Return the spec of a type's description."""
    if depth > _DEEPEST:
        return ["opaque", text]
    if text.endswith(" | None"):
        return ["optional", parse_type(text.removesuffix(" | None"), depth + 1)]
    if text.startswith("@"):
        return ["again", text[1:]]
    head = _HEAD.fullmatch(text)
    assert head is not None
    name, bracket, rest = head.groups()
    if bracket == "[" and name in ("tuple", "list", "set", "frozenset", "dict"):
        inside, _, limit = rest.rpartition("]")
        parts = _split(inside)
        if name == "tuple" and parts[-1:] != ["..."]:
            return ["fixed", [parse_type(part, depth + 1) for part in parts]]
        return [name, *(parse_type(part, depth + 1) for part in parts if part != "..."), limit]
    try:
        return _parse_named(name, rest[:-1], depth) or ["opaque", text]
    except ValueError:
        return ["opaque", text]


def _parse_named(name: str, inside: str, depth: int) -> Spec | None:
    match name:
        case "bool" | "Fixed":
            return [name]
        case _ if name in _LIMITED:
            return [name, dict(part.split("=") for part in _split(inside))]
        case "enum":
            return ["enum", inside.split(", ")]
        case "flags":
            pairs = (part.split("=") for part in _split(inside))
            return ["flags", {flag: int(bit) for flag, bit in pairs}]
        case "literal":
            return ["literal", list(map(Shown, _split(inside)))]
        case "ref":
            return ["ref", True, inside]
        case "array":
            item_type, *shape = inside.split(", ")
            return ["array", item_type, list(map(int, shape))]
        case "codec":
            return ["codec", inside]
        case "" | "union" | "recursive":
            named = (part.split(": ", 1) for part in _split(inside))
            parts = {key: parse_type(part, depth + 1) for key, part in named}
            return (
                [name, next(iter(parts), ""), parts]
                if name == "recursive"
                else [name or "record", parts]
            )
    return None


def _split(text: str) -> list[str]:
    """Split text at the commas that are outside all brackets and quotes."""
    parts, start, depth = [], 0, 0
    for found in _TOKEN.finditer(text):
        token = found.group()
        depth += (token in ("(", "[", "<")) - (token in (")", "]", ">"))
        if token == ", " and not depth:
            parts.append(text[start : found.start()])
            start = found.end()
    return [*parts, text[start:]] if text else []


def rename_references(text: str, names: Mapping[str, str]) -> str:
    """Return a description in which the classes of references have the names that `names` gives."""

    def renamed(found: re.Match[str]) -> str:
        return f"ref({', '.join(sorted(names.get(it, it) for it in found[1].split(', ')))})"

    return _REFERENCE.sub(renamed, text) if names else text


def without_reference_classes(text: str) -> str:
    """Return a description without the classes of its references, which do not affect encoding."""
    return _REFERENCE.sub("ref()", text)
