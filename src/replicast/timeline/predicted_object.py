"""An object that a client simulates itself, and the smoothing that hides corrections to it."""

from __future__ import annotations

import math
from typing import Any, Final

from replicast.kernel.bits import BitReader, Malformed
from replicast.kernel.motion.blend import Blend
from replicast.kernel.tables.column import Column
from replicast.kernel.tables.entity import Entity
from replicast.replication.world_state import store_of

State = tuple[Any, ...]  # the values of an object's predicted fields
FADE: Final = 0.1  # seconds in which a hidden correction shrinks to a third
FADED: Final = 1e-3


def last_teleport(entity: Entity) -> int:
    """Return the tick of the last presented teleport of an object's predicted fields, or 0."""
    tables = store_of(entity).tables
    ticks = (
        tables[column.group].jumped_at[entity.row] for column in entity.class_layout.control.columns
    )
    return max(ticks, default=0)


class PredictedObject:
    """Holds the simulated, received and drawn values of one object's predicted fields."""

    def __init__(self, entity: Entity) -> None:
        self.entity = entity
        self.columns: list[Column] = entity.class_layout.control.columns
        self.state: State = self.read()
        self.presented: State = self.state  # what the server last showed, which `state` covers
        self.drawn: State = self.state  # the values drawn in the last update
        self.past: dict[int, State] = {}  # by the input, or tick, that it followed
        self.jumped = False  # whether the last step teleported it
        self.jumped_in = 0  # the number of the last input that teleported it
        self.teleport = last_teleport(entity)  # the last server teleport that `state` includes
        self._blends = {at: Blend(c) for at, c in enumerate(self.columns) if c.smooth}
        self._errors: dict[int, list[float]] = {}
        self._weight = 0.0  # what is left of the newest error
        self._deltas: dict[int, list[float]] = {}  # the movement of the last previewed step
        self._share = 0.0  # how much of that step was drawn

    def read(self) -> State:
        """Return the values that the predicted fields have in the object now."""
        tables, row = store_of(self.entity).tables, self.entity.row
        return tuple([column.load(tables[column.group], row) for column in self.columns])

    def write(self, state: State) -> None:
        """Store `state` in the object's predicted fields."""
        tables, row = store_of(self.entity).tables, self.entity.row
        for column, value in zip(self.columns, state, strict=True):
            column.store(tables[column.group], row, value)

    def unpack(self, data: bytes, names: list[str]) -> State:
        """Decode the exact values in a correction, using the object's row as scratch space.

        `names` are the predicted fields that both builds have.
        """
        source, tables = BitReader(data), store_of(self.entity).tables
        self.write(self.state)
        try:
            for name in names:
                column = self.entity.class_layout.columns[name]
                table = tables[column.group]
                at = self.entity.row * table.width + column.offset
                for part, scale in enumerate(column.kind.quantizers):
                    word = source.bits(64) if source.flag() else source.small(2)
                    if not scale.admits_exactly(word):
                        raise Malformed(f"a correction of {scale.label} is out of range")
                    table.cells[at + part] = word
            return self.read()
        finally:
            self.write(self.state)

    def advance(self) -> None:
        """Take the object's values as the new state, after a step that was not a preview."""
        after = self.read()
        self._absorb_input_change(self._deltas_to(self.state if self.jumped else after))
        self.state, self._share = after, 0.0

    def smooth_correction(self, before: State) -> None:
        """Keep drawing `before` after `state` has been corrected, and let the difference fade."""
        for at, blend in self._blends.items():
            drawn = before[at]
            if at in self._errors:
                drawn = blend.along(drawn, self._errors.pop(at), 1.0)
            if (way := blend.way(self.state[at], drawn)) and any(way):
                self._errors[at], self._weight = way, 1.0

    def snap(self) -> None:
        """Drop any difference that is still fading, so that the object is drawn where it is."""
        self._errors.clear()
        self._share = 0.0

    def draw(self, ahead: State, share: float, elapsed: float) -> None:
        """Write the values to show, `share` of the way from `state` to the next tick's."""
        self._absorb_input_change(deltas := self._deltas_to(ahead))
        self._deltas, self._share = deltas, share
        self._fade(math.exp(-elapsed / FADE))
        values = list(self.state)
        for at, blend in self._blends.items():
            if at in deltas:
                values[at] = blend.along(values[at], deltas[at], share)
            if at in self._errors:
                values[at] = blend.along(values[at], self._errors[at], 1.0)
        self.drawn = tuple(values)
        self.write(self.drawn)

    def _deltas_to(self, ahead: State) -> dict[int, list[float]]:
        return {
            at: way
            for at, blend in self._blends.items()
            if self.state[at] != ahead[at] and (way := blend.way(self.state[at], ahead[at]))
        }

    def _absorb_input_change(self, deltas: dict[int, list[float]]) -> None:
        """Fade out the jump that comes from a change of input in the middle of a tick.

        The change alters the part of the tick that is already drawn. Without the fade, releasing a
        key would jerk the object back.
        """
        for at in self._blends if self._share and deltas != self._deltas else ():
            still = [0.0] * self.columns[at].width
            parts = (each.get(at, still) for each in (self._errors, self._deltas, deltas))
            error = [e + (old - new) * self._share for e, old, new in zip(*parts, strict=True)]
            if any(error):
                self._errors[at], self._weight = error, 1.0

    def _fade(self, kept: float) -> None:
        self._weight *= kept
        errors = self._errors.items() if self._weight >= FADED else ()
        self._errors = {at: [part * kept for part in error] for at, error in errors}
