"""Reads the steps of a frame, which `View` writes, and tracks the sender's objects and rows."""

from __future__ import annotations

from typing import Any, Final

from replicast.kernel.bits import BitReader, Malformed
from replicast.kernel.delta import view
from replicast.kernel.delta.decoder import DeltaDecoder
from replicast.kernel.tables.entity import Entity

ENTER: Final = view.STEPS.index("enter")
LEAVE: Final = view.STEPS.index("leave")
OWNER: Final = view.STEPS.index("owner")
UPDATE: Final = view.STEPS.index("update")
ADD_ROW: Final = view.STEPS.index("add_row")
TELEPORT: Final = view.STEPS.index("teleport")
ALL_ONES: Final = 0xFFFFFFFFFFFFFFFF

_new_tuple: Any = tuple.__new__


class StepReader:
    """Applies one sender's steps, as far as `rights` allow. `Receiver` is its subclass."""

    def __init__(
        self, classes: list[Any], rights: Any, decoders: Any, types: Any, most_players: int
    ) -> None:
        """`types` are the named tuple for an enter step, and the class for a received object."""
        self.received: dict[int, Any] = {}
        self.frame_tick = 0
        self.deaf = False  # ignore steps and state, which belong to a view that another node held
        self._classes = classes
        self._rights = rights
        self._decoders = decoders
        self._record_type, self._object_type = types
        self._most_players = most_players
        self._most_objects = self._steps_left = 0
        self._steps = BitReader()
        self._tag = 0  # of the next step
        self._id = 0

    def row_added(self, id: int, code: int, alias: int, entity: Entity | None) -> None:
        """Do nothing. A subclass overrides this to learn of each row that the sender adds."""

    def row_dropped(self, id: int, code: int) -> None:
        """Do nothing. A subclass overrides this to learn of each row that is dropped."""

    def begin_steps(self, source: BitReader, most_steps: int, most_objects: int) -> None:
        """Take the steps of the frame of `frame_tick`, and the limits that they must keep."""
        self._steps, self._id = source, 0
        self._steps_left, self._most_objects = most_steps, most_objects
        self._tag = source.bits(3) if source.left else 0

    def has_step(self) -> bool:
        """Return whether the frame has a step that is yet to be applied."""
        return self._tag != 0 and not self.deaf

    def apply_steps(self) -> None:
        """Apply all the remaining steps."""
        while self._tag != 0 and not self.deaf:
            self._apply_step()

    def apply_step(self) -> bool:
        """Apply the next step, and return whether another follows."""
        self._apply_step()
        return self._tag != 0

    def _apply_step(self) -> None:
        source, tag = self._steps, self._tag
        self._steps_left -= 1
        if self._steps_left < 0:
            raise Malformed("a frame has too many steps")
        if tag in (UPDATE, TELEPORT):
            decoder: DeltaDecoder = self._decoders[source.small(1)]
            decoder.update(source, self.frame_tick, tag == TELEPORT)
        else:
            self._id = source.difference((self._id + 1) & ALL_ONES, 0)
            if tag == ENTER:
                self._enter(self._id, source)
            else:
                self._change(tag, self._id, source)
        self._tag = source.bits(3) if source.left else 0

    def _enter(self, id: int, source: BitReader) -> None:
        agreed = self._classes[source.below(len(self._classes), 0)]
        reason = source.bits(2)
        owner = source.below(self._most_players, 0)
        epoch = source.below(1 << 60, 0)
        extra = visibility = b""
        if source.flag():
            extra = source.blob()
            visibility = source.blob()
        entry = _new_tuple(self._record_type, (id, agreed, reason, owner, epoch, extra, visibility))
        if id in self.received:
            self._drop_rows(self.received[id])
        elif len(self.received) >= self._most_objects:
            raise Malformed("the sender has too many objects")
        received = self._object_type(id, agreed, self._rights.enter(entry), {})
        self.received[id] = received
        for code in agreed.tables:
            if source.flag():
                self._add_row(received, code, source)

    def _change(self, tag: int, id: int, source: BitReader) -> None:
        received = self.received.get(id)
        if received is None:
            raise Malformed("a step names an object that was never sent")
        if tag == LEAVE:
            self._drop_rows(self.received.pop(id))
            self._rights.leave(id, source.bits(2))
        elif tag == OWNER:
            self._rights.change_owner(id, source.below(self._most_players, 0))
        else:
            code = source.small(1)
            if code not in received.agreed.tables or (code in received.aliases) == (tag == ADD_ROW):
                raise Malformed("a step names a row that does not fit its object")
            if tag == ADD_ROW:
                self._add_row(received, code, source)
            else:
                self._drop_row(received, code)

    def _add_row(self, received: Any, code: int, source: BitReader) -> None:
        decoder: DeltaDecoder = self._decoders[code]
        alias = decoder.enter(source, self.frame_tick)
        received.aliases[code] = alias
        self.row_added(received.id, code, alias, received.entity)
        if received.entity is not None:
            self._rights.bind(received.entity, decoder, alias)

    def _drop_row(self, received: Any, code: int) -> None:
        decoder: DeltaDecoder = self._decoders[code]
        decoder.leave(received.aliases.pop(code))
        self.row_dropped(received.id, code)
        if received.entity is not None:
            self._rights.unbind(received.entity, decoder)

    def _drop_rows(self, received: Any) -> None:
        for code in list(received.aliases):
            self._drop_row(received, code)
