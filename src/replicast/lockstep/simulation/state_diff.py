"""Decodes a saved state object by object, to validate a received one or to compare two."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Final, NamedTuple

from replicast.kernel.bits import Malformed
from replicast.lockstep.simulation.checkpoint import IDENTITY, ClassState, State
from replicast.objects.class_layout import ClassLayout
from replicast.objects.schema import Schema
from replicast.schema.kinds.base import Id
from replicast.storage.snapshots import value_in

ABSENT: Final = "absent"


@dataclass(frozen=True, slots=True)
class Difference:
    """One value that two runs of a game disagree on."""

    label: str
    """The object, as in "Unit#12", or "match" for a value that belongs to no object."""
    field: str
    expected: str
    found: str

    def __str__(self) -> str:
        return f"{self.label}.{self.field} is {self.found}, not {self.expected}"


class Value(NamedTuple):
    """One saved value, in the exact form that is compared and the form that a report shows."""

    exact: object
    shown: object


class SavedObject(NamedTuple):
    """One object decoded from a saved state. `owner` and `parent` are ids, or 0 for none."""

    layout: ClassLayout
    owner: int
    parent: int
    values: dict[str, Value]


def objects_in(schema: Schema, state: State) -> dict[int, SavedObject]:
    """Return a state's objects by id.

    Raises `Malformed` unless a game with this schema could have saved the state.
    """
    if len(state.class_states) != len(schema._class_layouts):
        raise Malformed("a snapshot has other classes")
    objects: dict[int, SavedObject] = {}
    for layout, class_state in zip(schema._class_layouts, state.class_states, strict=True):
        for id, saved in _rows(layout, class_state):
            if id in objects or id > state.counters.last_id:
                raise Malformed("a snapshot has an impossible id")
            objects[id] = saved
    for saved in objects.values():
        parent = objects.get(saved.parent)
        attached = parent is not None and not parent.layout.is_component
        if not attached if saved.layout.is_component else saved.parent:
            raise Malformed("a snapshot has a component that does not fit its object")
    return objects


def _rows(layout: ClassLayout, class_state: ClassState) -> Iterator[tuple[int, SavedObject]]:
    count, rest = divmod(len(class_state.identities), IDENTITY.size)
    widths = [8 * len(group.quantizers) for group in layout.groups]
    blobs = [c.name for group in layout.groups for c in group.columns if c.kind.form == "blob"]
    sizes = [len(cells) for cells in class_state.cells], [len(rows) for rows in class_state.blobs]
    if rest or sizes != ([width * count for width in widths], [count] * len(blobs)):
        raise Malformed("a snapshot's tables have the wrong size")
    packed = dict(zip(blobs, class_state.blobs, strict=True))
    for row, (id, owner, parent) in enumerate(IDENTITY.iter_unpack(class_state.identities)):
        values = {}
        for name, column in layout.columns.items():
            at = row * widths[column.group] + 8 * column.offset
            cells = class_state.cells[column.group][at : at + 8 * column.width]
            data = packed[name][row] if name in packed else cells
            if id and data is not None:
                shown = column.kind.unpack(data) if name in packed else value_in(column.kind, data)
                values[name] = Value(data, shown)
            elif id or any(cells) or (name in packed and data is not None):
                raise Malformed(f"a snapshot has {column.kind.label} in the wrong rows")
        if id:
            yield id, SavedObject(layout, owner, parent, values)


def differences(schema: Schema, expected: State, found: State) -> Iterator[Difference]:
    """Yield how two states differ: the objects in spawn order, then the match's own values."""
    ours, theirs = objects_in(schema, expected), objects_in(schema, found)
    for id in sorted(ours.keys() | theirs.keys()):
        one, other = ours.get(id), theirs.get(id)
        if one is not None and other is not None and one.layout is other.layout:
            yield from _compare(f"{one.layout.name}#{id}", _values_of(one), _values_of(other))
        else:
            names = [saved.layout.name for saved in (one, other) if saved is not None]
            sides = [f"a {saved.layout.name}" if saved else ABSENT for saved in (one, other)]
            yield Difference(f"{names[0]}#{id}", "net.alive", *sides)
    yield from _compare("match", _own_values(expected), _own_values(found))


def _values_of(saved: SavedObject) -> dict[str, Value]:
    net = {"net.owner": saved.owner, "net.parent": saved.parent}
    return saved.values | {name: Value(id, Id(id) or None) for name, id in net.items()}


def _own_values(state: State) -> dict[str, Value]:
    block, used = state.generator
    values = {"random": Value(state.generator, _Text(f"at {used} in block {block[:4].hex()}"))}
    plain = [*state.counters._asdict().items(), *state.tracked]
    return values | {name: Value(value, value) for name, value in plain}


def _compare(label: str, ours: dict[str, Value], theirs: dict[str, Value]) -> Iterator[Difference]:
    absent = Value(None, _Text(ABSENT))
    for name in ours | theirs:
        one, other = ours.get(name, absent), theirs.get(name, absent)
        if one.exact != other.exact:
            yield Difference(label, name, *_shown(one.shown, other.shown))


class _Text(str):
    """A string that a report shows without quotes."""

    __repr__ = str.__str__


def _shown(one: object, other: object) -> list[str]:
    """Format two values for a report, and trim long ones to the part where they begin to differ."""
    texts = [f"#{value}" if isinstance(value, Id) else repr(value) for value in (one, other)]
    same = next((at for at, (a, b) in enumerate(zip(*texts, strict=False)) if a != b), None)
    start = max(0, (min(map(len, texts)) if same is None else same) - 40)
    start *= max(map(len, texts)) > 80
    return [
        "..." * bool(start) + text[start : start + 80] + "..." * (len(text) > start + 80)
        for text in texts
    ]
