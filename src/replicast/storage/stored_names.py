"""Names stored classes and values, and finds what this build has for another build's names.

A name lists the present name and then those of `was=`, as in "coins,gold". So either build can
read what the other stored. A value's name also has its type, as in "coins,gold: int".
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import TypeVar

from replicast.kernel.bits import Malformed
from replicast.kernel.tables.column import Column
from replicast.objects.class_layout import ClassLayout
from replicast.objects.message import MessageLayout
from replicast.schema.errors import SchemaError
from replicast.schema.evolution.conversion import convert
from replicast.schema.evolution.specs import parse_type, without_reference_classes
from replicast.schema.evolution.stand_ins import stand_in_kind
from replicast.schema.evolution.type_comparison import OURS, TypeComparison, TypesDiffer
from replicast.schema.kinds.base import Kind
from replicast.schema.kinds.composites import RecordKind
from replicast.schema.kinds.scalars import Choice

_L = TypeVar("_L", bound=ClassLayout | MessageLayout)
Recode = Callable[[bytes], bytes]  # from a value's stored type to this build's


def stored_class_name(layout: ClassLayout | MessageLayout) -> str:
    """Return the name under which a class's objects are stored."""
    return ",".join((layout.name, *layout.former_names))


def stored_name(column: Column, layout: ClassLayout | None = None) -> str:
    """Return the name under which a field's values are stored. `layout` has its former names."""
    former = layout.fields[column.name].options.former_names if layout else ()
    return f"{','.join((column.name, *former))}: {column.kind.describe()}"


def class_stored_as(name: str, layouts: Collection[_L]) -> _L | None:
    """Return the class that objects stored under `name` belong to, or None if there is none."""
    names = name.split(",")
    for layout in sorted(layouts, key=lambda each: each.name != names[0]):
        if {layout.name, *layout.former_names}.intersection(names):
            return layout
    return None


def fields_stored_as(names: Iterable[str], layout: ClassLayout) -> dict[str, tuple[Column, Recode]]:
    """Return the field for each stored name that has one, and what converts its values.

    A field takes the value with its exact name and type, or else with its name, or else with a
    former name. The stored type must be one that the field can hold all of.
    """
    candidates = []
    for stored in names:
        spelled, _, text = stored.partition(": ")
        theirs = spelled.split(",")
        for name, column in layout.columns.items():
            if {name, *layout.fields[name].options.former_names}.intersection(theirs):
                rank = name != theirs[0], text != column.kind.describe()
                candidates.append((rank, stored, name, text))
    found: dict[str, tuple[Column, Recode]] = {}
    taken = set()
    for _, stored, name, text in sorted(candidates):
        if stored not in found and name not in taken:
            column = layout.columns[name]
            if (recode := _recoder(text, column.kind)) is not None:
                found[stored] = column, recode
                taken.add(name)
    return found


def _recoder(text: str, ours: Kind) -> Recode | None:
    """Return what converts values of the type `text`, or None if some of them would not fit."""
    our_text, their_text = map(without_reference_classes, (ours.describe(), text))
    if their_text in ("", our_text):  # the first log format stored no types
        return bytes
    records = [kind for kind in ours.walk() if isinstance(kind, RecordKind)]

    def has_default(side: int, names: Iterable[str], name: str) -> bool:
        return all(name in it.defaults for it in records if it.fields.keys() == set(names))

    try:
        types = TypeComparison(parse_type(our_text), parse_type(their_text), has_default)
        theirs = stand_in_kind(ours.label, types.theirs)
    except (TypesDiffer, SchemaError, ValueError, TypeError, LookupError, OverflowError):
        return None
    return None if OURS in types.lacking else partial(_recode, theirs, ours)


def _recode(theirs: Kind, ours: Kind, data: bytes) -> bytes:
    if not isinstance(theirs, Choice) or not isinstance(ours, Choice):
        return ours.pack(convert(theirs.unpack(data), theirs, ours))
    if (index := int.from_bytes(data, "little")) >= len(theirs.members):
        raise Malformed(f"{ours.label} is out of range")
    return ours.index(convert(theirs.members[index], theirs, ours)).to_bytes(8, "little")
