"""Encoding and validation of the commands and inputs that players send."""

from __future__ import annotations

import hashlib
from typing import Any, Final

from replicast.kernel.bits import BitReader, BitWriter, Malformed
from replicast.kernel.tables.entity import Entity
from replicast.lockstep.simulation.turns import Turn, TurnInput
from replicast.nodes.shared.message_codec import check_finite, pack_values, unpack_values
from replicast.objects.input import Input
from replicast.objects.message import Message, message_layout_of, received
from replicast.objects.player import Player
from replicast.objects.schema import Schema
from replicast.schema.kinds.base import Id, Resolve
from replicast.schema.records import pack, unpack
from replicast.schema.roles import HOST

TURN_BYTES: Final = 1 << 16  # the limit on one player's commands in one turn
INPUT_BYTES: Final = 1 << 10


class Commands:
    """Converts a schema's commands and inputs to and from bytes, and filters out invalid ones."""

    def __init__(self, schema: Schema) -> None:
        self.finite = True  # whether decoding rejects a NaN or an infinity
        self.settled_id = 0  # no rollback changes the ids up to this one
        self._layouts = schema._messages
        self._codes = {layout.cls: code for code, layout in enumerate(self._layouts)}

    def pack(self, message: Message) -> bytes:
        """Encode a command or input. An object whose id may still change is named by its origin."""
        cls = type(message)
        if cls not in self._codes:
            raise TypeError(f"{cls.__name__} is not a Message that the Schema lists")
        if cls.__by__ is HOST:
            raise TypeError(f"{cls.__name__} is by=HOST, and to a simulation no player is the host")
        fields = self._layouts[self._codes[cls]].fields
        check_finite(fields, vars(message))
        body, named = pack_values(fields, vars(message))
        if not all(map(self._is_settled, named)):
            out = BitWriter()
            for name, typed in fields.items():
                typed.kind.write(out, typed.kind.link(vars(message)[name], self._name_of))
            body = out.take()
        out = BitWriter()
        out.small(self._codes[cls], 2)
        out.blob(body)
        data, most = out.take(), INPUT_BYTES if isinstance(message, Input) else TURN_BYTES
        if len(data) > most:
            raise ValueError(f"this {cls.__name__} is {len(data):,} bytes; the limit is {most:,}")
        return data

    def _is_settled(self, entity: Entity) -> bool:
        """Return whether no rollback can change this object's id.

        A dead object does not count, since a rollback may have given its id to another object.
        """
        return entity.alive and entity.id <= self.settled_id

    def _name_of(self, obj: Any, classes: tuple[type, ...]) -> Id:
        entity = obj.__entity__
        return Id(entity.id if self._is_settled(entity) else entity.origin)

    def unpack(self, data: bytes, resolve: Resolve, sender: Player | None) -> Message:
        """Decode a command or input, using `resolve` to find the objects that it names."""
        source = BitReader(data)
        layout = self._layouts[source.below(len(self._layouts), 2)]
        return received(layout, unpack_values(layout.fields, source.blob(), resolve), sender)

    def read_record(self, data: bytes) -> tuple[TurnInput, str | None]:
        """Decode an input record without its invalid parts, and return it with the first fault.

        Every peer decodes the same bytes in the same way, so all peers drop the same parts.
        """
        try:
            record = unpack(TurnInput, data)
        except Malformed as error:
            return TurnInput(), f"a turn that cannot be read: {error}"
        faults = [self._fault(command, False) for command in record.commands]
        if any(faults):
            kept = [c for c, fault in zip(record.commands, faults, strict=True) if not fault]
            record = record._replace(commands=tuple(kept))
        if record.input is not None and (fault := self._fault(record.input, True)):
            record = record._replace(input=None)
            faults.append(fault)
        return record, next(filter(None, faults), None)

    def as_played(self, turn: Turn) -> Turn:
        """Return a turn without the invalid parts that `read_record` drops."""
        return Turn(tuple([data and self._as_played(data) for data in turn.records]))

    def _as_played(self, data: bytes) -> bytes:
        record, fault = self.read_record(data)
        return data if fault is None else pack(record)

    def _fault(self, data: bytes, is_input: bool) -> str | None:
        try:
            message = self.unpack(data, lambda target, _: None, None)
            if self.finite:
                fields = message_layout_of(type(message)).fields
                check_finite(fields, vars(message), Malformed)
        except Malformed as error:
            return f"a malformed command: {error}"
        if isinstance(message, Input) != is_input or message.__by__ is HOST:
            return f"a {type(message).__name__} where it does not belong"
        return None


def fingerprint_of(schema: Schema) -> bytes:
    """Return a hash that is equal for two schemas that lay out their state and commands alike."""
    lines = [schema.name]
    for layout in schema._class_layouts:
        lines.append(f"{layout.name} {layout.is_component} {layout.options.orphans}")
        lines += [f"{c.name} {c.group} {c.kind.describe()}" for c in layout.columns.values()]
    for message in schema._messages:
        lines.append(f"{message.name} {issubclass(message.cls, Input)}")
        lines += [f"{name} {typed.kind.describe()}" for name, typed in message.fields.items()]
    return hashlib.blake2b("\n".join(lines).encode(), digest_size=8).digest()
