"""Parses frames and state packets in order to attribute each bit to a class and field.

Every record says where it ends, so this needs no baselines and can be given any sample of them.
The layouts are those drawn in the kernel's `view`, `packer` and `encoder`.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from typing import Final

from replicast.kernel.bits import BitReader
from replicast.kernel.delta.view import STEPS
from replicast.kernel.tables.quantizer import Quantizer
from replicast.kernel.tables.wire_layout import WireLayout
from replicast.objects.schema_comparison import AgreedClass, SharedSchema
from replicast.replication import notes
from replicast.replication.download import open_steps
from replicast.replication.receiver import split_aside

Item = tuple[str, str]  # a class and a field; what is neither has its name in brackets
WireValue = tuple[Item, Quantizer | None]

PROTOCOL: Final = "(protocol)"
FRAMING: Final = (PROTOCOL, "(framing)")
MOST_STEPS: Final = 200  # notes, or steps, of one frame; the rest is taken to be like them
UNUSUAL_SHIFT: Final = 3
RECENT_BITS: Final = 5


class Dissector:
    """Counts the bits that each class and field takes in data encoded with one shared schema."""

    def __init__(
        self,
        agreement: SharedSchema,
        class_of: Callable[[int], AgreedClass | None],
        sent: bool = False,
    ) -> None:
        self._agreement = agreement
        self._class_of = class_of
        self._sent = sent  # whether this build encoded the data, and not the other
        self._values = [_lanes(agreed, layout, sent) for agreed, layout in agreement.tables]
        self._source = BitReader()
        self._left = 0
        self._bits = Counter[Item]()

    def dissect(self, form: str, data: bytes) -> Counter[Item]:
        """Return the bits of `data` by purpose. `form` is "frame", "state", "aside" or "note"."""
        self._bits = Counter()
        if form in ("aside", "note"):
            note = split_aside(data)[1] if form == "aside" else data
            self._bits[self._purpose(note)] = 8 * len(data)
        else:
            self._source.load(data)
            self._left = self._source.left
            self._frame(data) if form == "frame" else self._state()
        return self._bits

    def _charge(self, item: Item) -> None:
        """Attribute to `item` all the bits that have been read since the last charge."""
        left = self._source.left
        self._bits[item] += self._left - left
        self._left = left

    def _state(self) -> None:
        source = self._source
        source.counter()
        source.small(1)
        while source.flag():
            code = source.small(1)
            if source.flag():
                source.counter()
            self._charge(FRAMING)
            self._section(code)
        source.bits(source.left % 8)
        self._charge(FRAMING)

    def _section(self, code: int) -> None:
        source, values = self._source, self._values[code]
        agreed, layout = self._agreement.tables[code]
        header, gap_shift = (agreed.class_layout.name, "(headers)"), source.bits(4)
        predicted = gap_shift == 0
        gap_shift = source.bits(4) if predicted else gap_shift
        usual, shifts = [], []
        for _, scale in values:
            usual.append(source.flag())
            shifts.append(source.below(63, 2) if usual[-1] and scale else UNUSUAL_SHIFT)
        usual_times = source.small(0) if predicted else 0
        error_shifts = [
            source.below(63, 2) if predicted and is_usual and scale and source.flag() else shift
            for (_, scale), is_usual, shift in zip(values, usual, shifts, strict=True)
        ]
        while source.small(gap_shift):
            times = source.small(2) if source.flag() else usual_times
            used = error_shifts if times else shifts
            changed = usual if source.flag() else [source.flag() for _ in values]
            self._charge(header)
            for (item, scale), shift, present in zip(values, used, changed, strict=True):
                if present:
                    if scale is not None:
                        source.difference(0, shift)
                    elif not source.flag():
                        source.blob()
                    self._charge(item)
            if layout.smooth:
                source.small(0)
                for _ in range(2):
                    source.bits(RECENT_BITS * source.flag())
        self._charge(header)

    def _frame(self, data: bytes) -> None:
        source = self._source
        source.counter()
        count = source.small(0)
        self._charge(FRAMING)
        for _ in range(min(count, MOST_STEPS)):
            self._charge(self._purpose(source.blob()))
        if count > MOST_STEPS:
            return
        source.bits(source.left % 8)
        self._charge(FRAMING)
        open_steps(data, source)
        self._left, id = source.left, 0
        for _ in range(MOST_STEPS):
            if not source.left or not (step := source.bits(3)):
                source.bits(source.left % 8)
                break
            if STEPS[step] in ("update", "teleport"):
                self._update(source.small(1))
            else:
                id = source.difference((id + 1) % 2**64, 0)
                self._step(STEPS[step], id)
        self._charge(FRAMING)

    def _step(self, step: str, id: int) -> None:
        source = self._source
        if step == "enter":
            self._enter(self._agreement.classes[source.small(0)])
        elif step in ("leave", "owner"):
            source.bits(2) if step == "leave" else source.small(0)
            self._charge((PROTOCOL, "(despawns)" if step == "leave" else "(new owners)"))
        else:
            code = source.small(1)
            self._charge((self._agreement.tables[code][0].class_layout.name, "(headers)"))
            if step == "add_row":
                self._whole(code)

    def _enter(self, agreed: AgreedClass) -> None:
        source, spawn = self._source, (agreed.class_layout.name, "(spawns)")
        source.bits(2)
        source.small(0)
        source.small(0)
        for _ in range(2 * source.flag()):  # its extra, and its terms
            source.blob()
        self._charge(spawn)
        for code in agreed.tables:
            present = source.flag()
            self._charge(spawn)
            if present:
                self._whole(code)

    def _whole(self, code: int) -> None:
        for item, scale in self._values[code]:
            self._source.blob() if scale is None else scale.read(self._source)
            self._charge(item)

    def _update(self, code: int) -> None:
        source = self._source
        header = self._agreement.tables[code][0].class_layout.name, "(headers)"
        source.small(4)
        for item, scale in self._values[code]:
            present = source.flag()
            self._charge(header)
            if present and scale is not None:
                scale.read(source)
            elif present:
                source.flag()
                source.blob()
            self._charge(item)

    def _purpose(self, packed: bytes) -> Item:
        note = notes.unpack_note(packed)
        match note.post if isinstance(note, notes.Farewell) else note:
            case notes.Post(message):
                return self._agreement.messages[message].class_layout.name, "(message)"
            case notes.LargeValue(_, table, field):
                agreed, layout = self._agreement.tables[table]
                return agreed.class_layout.name, layout.columns[field].name
            case notes.Invoke(target, call) if called := self._class_of(target):
                calls = sorted(called.class_layout.calls) if self._sent else called.calls
                return called.class_layout.name, f"{calls[call]}()"
        return PROTOCOL, f"({type(note).__name__.lower()})"


def _lanes(agreed: AgreedClass, layout: WireLayout, sent: bool) -> list[WireValue]:
    theirs = {} if sent else {name: field.theirs for name, field in agreed.foreign.items()}
    return [
        ((agreed.class_layout.name, column.name), scale)
        for column in layout.columns
        for scale in theirs.get(column.name, column.kind).quantizers
    ]
