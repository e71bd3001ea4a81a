"""Reads the `Inputs` notes that a player sends in every tick, and writes the `Correction` notes.

`replication.notes` declares both, and `timeline.inputs` has the layout of the inputs in a note. An
`int` in a note is folded and `sized`, so one that is not negative is written as its double.
"""

from __future__ import annotations

from typing import Any, Final

from replicast.kernel.bits import BitReader, BitWriter, Malformed
from replicast.kernel.inputs.queue import NumberedInput
from replicast.kernel.tables.entity import Entity
from replicast.kernel.tables.quantizer import Quantizer

MAX_REPEATED: Final = 32  # inputs in one packet
SUBTICKS: Final = 16
TAG_SHIFT: Final = 1  # of a note's tag
USUAL_NOTE: Final = 1200  # bytes

REAL: Final = 0
INTEGER: Final = 1
CHOICE: Final = 2
OTHER: Final = 3
FORMS: Final = {"real": REAL, "integer": INTEGER, "choice": CHOICE}


class InputField:
    """Decodes one field of an input. `kind` is its `Kind`, which reads all but single numbers."""

    def __init__(self, name: str, kind: Any) -> None:
        self.name = name
        self._kind = kind
        self._form = FORMS.get(kind.form, OTHER)
        self._quantizer: Quantizer = kind.quantizers[0]

    def read(self, source: BitReader, values: dict[str, Any]) -> bool:
        """Put the field's value in `values`. Return False if it may be a NaN or an infinity."""
        if self._form == OTHER:
            value = values[self.name] = self._kind.read(source)
            return value is None or not self._kind.non_finite(value)
        word = self._quantizer.read(source)
        if not self._quantizer.admits(word):
            raise self._kind.malformed("is out of range")
        if self._form == REAL:
            number = self._quantizer.real_of(word)
            values[self.name] = number
            return number - number == 0.0
        whole = self._quantizer.int_of(word)
        values[self.name] = whole if self._form == INTEGER else self._kind.members[whole]
        return True


class InputCodec:
    """Decodes the inputs of the players who have one build, and encodes their corrections."""

    def __init__(
        self,
        classes: dict[int, tuple[Any, list[InputField]]],
        predicted: dict[int, list[Any]],
        tags: tuple[int, int],
        most_weight: int,
    ) -> None:
        """`classes` has the input classes that `decode` can make, by their numbers on the wire.

        `predicted` has the predicted columns that both builds have, by their class's index. `tags`
        are those of the two notes.
        """
        self._classes = classes
        self._predicted = predicted
        self._inputs_tag, self._correction_tag = tags
        self._most_weight = most_weight
        self._source = BitReader()
        self._out = BitWriter()
        self._results = BitWriter()
        self._values = BitWriter()

    def newest_in(self, aside: bytes) -> int:
        """Begin to read an aside, and return the number of its newest input.

        Return -1 unless it is an `Inputs` note of a usual size, which waits for no frame.
        """
        if not 0 < len(aside) <= USUAL_NOTE or aside[0] != 0:
            return -1
        self._source.load(aside)
        self._source.bits(8)
        if self._source.small(TAG_SHIFT) != self._inputs_tag:
            return -1
        folded = self._source.sized()
        if folded & 1:
            return -1
        return folded >> 1

    def commands(self) -> bytes:
        """Return the packed inputs of the note that `newest_in` has begun."""
        return self._source.blob()

    def read_inputs(self, newest: int, packed: bytes, after: int) -> list[NumberedInput]:
        """Return a note's inputs numbered above `after`, oldest first, with fields still packed."""
        source, number, post = self._source, newest, None
        most, subticks = MAX_REPEATED + 1, SUBTICKS
        commands: list[NumberedInput] = []
        source.load(packed)
        for _ in range(source.below(most, 2)):
            gap = source.small(0)
            fresh = number - after if number > after else 0
            if gap >= fresh:
                break
            step = gap
            number -= step
            behind = float(source.small(6))
            if not source.flag():
                message = source.small(0)
                post = message, source.blob()
            if post is None or (commands and not gap):
                raise Malformed("a list of inputs is malformed")
            commands.append(NumberedInput(number, None, number + 2 - behind / subticks, post))
        commands.reverse()
        return commands

    def decode(self, post: tuple[int, bytes], sender: Any) -> Any:
        """Return the input that a player packed, or None if it needs more checks than these."""
        known = self._classes.get(post[0])
        if known is None:
            return None
        cls, fields = known
        input = cls.__new__(cls)
        values = input.__dict__
        self._source.load(post[1])
        self._source.allowance = self._most_weight
        for field in fields:
            if not field.read(self._source, values):
                return None
        values["__sender__"] = sender
        return input

    def correction(
        self, tick: int, frames: int, applied: int, controlled: list[Entity]
    ) -> tuple[bytes, bytes]:
        """Return a correction as an aside, and its last two fields, which are empty if both are."""
        out, results, count = self._out, self._results, 0
        for entity in controlled:
            count += entity.store is not None and entity.store.index in self._predicted
        results.clear()
        results.sized(2 * applied)
        results.small(count, 1)
        for entity in controlled:
            if entity.store is not None and entity.store.index in self._predicted:
                self._write_state(entity, entity.store.tables, self._predicted[entity.store.index])
        out.clear()
        out.bits(0, 8)  # it waits for no frame
        out.small(self._correction_tag, TAG_SHIFT)
        out.sized(2 * tick)
        out.sized(2 * frames)
        out.copy(results, 0, results.size)
        return out.take(), results.take() if applied or count else b""

    def _write_state(self, entity: Entity, tables: list[Any], columns: list[Any]) -> None:
        """Write fields exactly, whatever their precision: a replay from rounded values drifts."""
        values, jumped = self._values, 0
        for column in columns:
            table = tables[column.group]
            jumped = max(jumped, table.jumped_at[entity.row])
            at = entity.row * table.width + column.offset
            for offset in range(at, at + column.width):
                word = table.cells[offset]
                values.flag(word >> 32 != 0)
                if word >> 32:
                    values.bits(word, 64)
                else:
                    values.small(word, 2)
        self._results.sized(2 * entity.id)
        self._results.sized(2 * jumped)
        self._results.blob(values.take())
