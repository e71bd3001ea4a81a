"""The object table's search. Every term must match:

    ship        part of the class's name, the owner's name, or a text or enum field
    #12  12     an id
    owner:ada   part of the owner's name
    hp<20       a field, with one of = != < <= > >=, or : for "contains"

Terms are compiled once for each class, and most rule a whole class in or out.
"""

from __future__ import annotations

import enum
import operator
import re
from collections.abc import Callable
from typing import Any, Final

from replicast.kernel.tables.entity import ClassTables, Entity
from replicast.objects.class_layout import ClassLayout
from replicast.schema.fixed import Fixed
from replicast.schema.kinds.arrays import is_array
from replicast.schema.kinds.scalars import Choice, OneOf, Text

Test = Callable[[Entity], bool]

MAX_TERMS: Final = 8
_COMPARISONS: Final[dict[str, Callable[[Any, Any], Any]]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "!=": operator.ne,
    "==": operator.eq,
    "=": operator.eq,
    "<": operator.lt,
    ">": operator.gt,
    ":": operator.contains,
}
_TERM: Final = re.compile(rf"""(?:(\w+)\s*({"|".join(_COMPARISONS)})\s*)?("[^"]*"?|\S+)""")


def compile_search(query: str, class_layout: ClassLayout, store: ClassTables) -> list[Test] | None:
    """Return the tests that an object of this class must pass, or None if none can match."""
    tests = []
    for name, sign, quoted in _TERM.findall(query)[:MAX_TERMS]:
        text = quoted.strip('"').casefold()
        if not sign and text in class_layout.name.casefold():
            continue
        test = (
            _compare(name, sign, text, class_layout, store)
            if sign
            else _mention(text, class_layout, store)
        )
        if test is None:
            return None
        tests.append(test)
    return tests


def _mention(text: str, class_layout: ClassLayout, store: ClassTables) -> Test:
    id = int(digits) if (digits := text.removeprefix("#")).isdecimal() else None
    if id is not None and digits != text:
        return lambda entity: entity.id == id
    worded = [
        (column.load, store.tables[column.group])
        for column in class_layout.columns.values()
        if isinstance(kind := column.kind.required, Text | OneOf)
        or (isinstance(kind, Choice) and kind.cls is not bool)
    ]

    def mentions(entity: Entity) -> bool:
        for load, table in worded:
            if text in _words(load(table, entity.row)):
                return True
        return entity.id == id or (entity.player is not None and text in _owner(entity))

    return mentions


def _compare(
    name: str, sign: str, text: str, class_layout: ClassLayout, store: ClassTables
) -> Test | None:
    compare, column = _COMPARISONS[sign], class_layout.columns.get(name)
    if column is None:
        return (lambda entity: compare(_owner(entity), text)) if name == "owner" else None
    table = store.tables[column.group]
    if not column.kind.required.describe().startswith(("int", "float", "Fixed")):
        return lambda entity: compare(_words(column.load(table, entity.row)), text)
    try:
        number = int(text) if text.lstrip("-").isdecimal() else float(text)
    except ValueError:
        return None
    compare = operator.eq if sign == ":" else compare
    return lambda e: (
        (value := column.load(table, e.row)) is not None and compare(_real(value), number)
    )


def _real(value: Any) -> Any:
    return float(value) if isinstance(value, Fixed) else value


def _owner(entity: Entity) -> str:
    return "" if entity.player is None else str(entity.player.name).casefold()


def _words(value: Any) -> str:
    if type(value) is not str:
        value = value.name if isinstance(value, enum.Enum) else brief(value, 10_000)
    return str(value).casefold()


def brief(value: Any, width: int) -> str:
    """Return a value as about `width` characters, at a cost that does not grow with its size."""
    if isinstance(value, float | Fixed):
        return f"{float(value):.6g}"
    if isinstance(value, enum.Enum):
        return str(value.name)
    if isinstance(value, str | bytes):
        shown = f'"{value[:width]}"' if isinstance(value, str) else value[: width // 3].hex(" ")
        cut = len(value) > (width if isinstance(value, str) else width // 3)
        return f"{shown}… ({len(value):,} long)" if cut else shown
    if hasattr(value, "__entity__"):
        return f"{type(value).__name__} #{value.__entity__.id}"
    if is_array(type(value)):
        first = " ".join(map(str, value.flat[: width // 4].tolist()))[:width]
        return f"{first}{'…' * (value.size > width // 4)} ({value.dtype}, {value.shape})"
    if not isinstance(value, dict | list | tuple | set | frozenset):
        return repr(value)[:width]
    parts: list[str] = []
    for item in value:
        if width <= 0:
            parts.append(f"… ({len(value):,} items)")
            break
        entry = f": {brief(value[item], width)}" if isinstance(value, dict) else ""
        parts.append(brief(item, width) + entry)
        width -= len(parts[-1]) + 2
    brackets = "()" if isinstance(value, tuple) else "[]" if isinstance(value, list) else "{}"
    return brackets[0] + ", ".join(parts) + brackets[1]
