"""Encodes, decodes and checks messages and the arguments of calls."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Mapping
from typing import Any

from replicast.kernel.bits import NO_LIMIT, BitReader, BitWriter, Malformed
from replicast.kernel.tables.entity import Entity
from replicast.objects.input import Input
from replicast.objects.message import Message, message_layout_of, received
from replicast.objects.player import Player
from replicast.objects.schema_comparison import AgreedMessage, SharedSchema
from replicast.replication.notes import Post, pack_note
from replicast.replication.sender import QueuedNote
from replicast.schema.declarations import ResolvedDeclaration
from replicast.schema.evolution.conversion import UnknownMember
from replicast.schema.evolution.specs import without_reference_classes
from replicast.schema.finite import require_finite_or_default
from replicast.schema.kinds.base import MAX_BYTES, MAX_WEIGHT, Resolve, describe_all, require_light


def pack_values(
    fields: Mapping[str, ResolvedDeclaration], values: Mapping[str, Any]
) -> tuple[bytes, list[Entity]]:
    """Encode the values of `fields`. Return the bytes, and the objects that they refer to."""
    out = BitWriter()
    named: list[Entity] = []
    for name, resolved in fields.items():
        resolved.kind.write(out, values[name])
        for target in resolved.kind.references(values[name]):
            if not target.__entity__.id:
                raise ValueError(
                    f"{resolved.kind.label} names {target!r}, which is not spawned yet"
                )
            named.append(target.__entity__)
        if out.size > 8 * MAX_BYTES:
            raise ValueError(
                f"{resolved.kind.label} takes it past the limit of {MAX_BYTES:,} bytes"
            )
    return out.take(), named


def weight_of(fields: Mapping[str, ResolvedDeclaration], values: Mapping[str, Any]) -> int:
    """Return the total weight (decoding cost) of the values of `fields`."""
    return sum(resolved.kind.weigh(values[name]) for name, resolved in fields.items())


def check_light(
    label: str,
    fields: Mapping[str, ResolvedDeclaration],
    values: Mapping[str, Any],
    most: int = MAX_WEIGHT,
) -> None:
    """Raise ValueError if a host would refuse these values from a player.

    It refuses values that weigh more than `most`, or that are not finite.
    """
    if most < NO_LIMIT:
        require_light(label, weight_of(fields, values), most, "split it up")
        check_finite(fields, values)


def check_finite(
    fields: Mapping[str, ResolvedDeclaration],
    values: Mapping[str, Any],
    error: type[ValueError] = ValueError,
) -> None:
    """Raise `error` if the values have a NaN or an infinity that a player may not send."""
    for name, resolved in fields.items():
        if resolved.kind.finite:
            require_finite_or_default(resolved, values[name], error)


def check_message_light(message: Message, most: int = MAX_WEIGHT) -> None:
    """Raise ValueError if a host would refuse this message from a player."""
    layout = message_layout_of(type(message))
    check_light(f"this {layout.name}", layout.fields, vars(message), most)


def unpack_values(
    fields: Mapping[str, ResolvedDeclaration], data: bytes, resolve: Resolve, most: int = NO_LIMIT
) -> dict[str, Any]:
    """Decode the values of `fields`, and resolve their references.

    Pass `most` for a player's values. They may then weigh at most that much, and must be finite.
    """
    source = BitReader(data, most)
    values = {name: resolved.kind.read(source) for name, resolved in fields.items()}
    if most < NO_LIMIT:
        check_finite(fields, values, Malformed)
    for name, resolved in fields.items():
        if resolved.kind.has_references:
            values[name] = resolved.kind.link(values[name], resolve)
    return values


def pack_stored(fields: Mapping[str, ResolvedDeclaration], values: Mapping[str, Any]) -> bytes:
    """Encode values for a reader that may have another build, after a checksum of their types."""
    return _types_checksum(fields) + pack_values(fields, values)[0]


def unpack_stored(
    fields: Mapping[str, ResolvedDeclaration], data: bytes, resolve: Resolve
) -> dict[str, Any]:
    """Decode what `pack_stored` wrote. Raise `Malformed` if it had other types."""
    if not data.startswith(checksum := _types_checksum(fields)):
        raise Malformed("it was sent by a build in which its types differ")
    return unpack_values(fields, data[len(checksum) :], resolve)


def _types_checksum(fields: Mapping[str, ResolvedDeclaration]) -> bytes:
    types = describe_all(resolved.kind for resolved in fields.values())
    return zlib.crc32(without_reference_classes(types).encode()).to_bytes(4, "little")


def pack_message(message: Message, agreement: SharedSchema) -> tuple[Post, list[Entity]] | None:
    """Encode a message, and list the objects that it refers to.

    Return None if the other build lacks its class, or a member of an enum or union that it holds.
    """
    agreed = agreement.by_message.get(type(message))
    if agreed is None:
        return None
    try:
        data, named = pack_values(agreed.fields, vars(message))
    except UnknownMember as unknown:
        agreement.warn(f"{unknown}, so such a message is not sent to the other build")
        return None
    return Post(agreed.code, data), named


def queued_note_for(message: Message, agreement: SharedSchema) -> QueuedNote | None:
    """Return a message as a note for a sender's queue, or None if the other build lacks it."""
    packed = pack_message(message, agreement)
    return packed and QueuedNote(pack_note(packed[0]), message.__delivery__, packed[1])


def copy_of(message: Message, sender: Player | None) -> Message:
    """Copy a message for local delivery, because the game may change and resend the original."""
    return received(message_layout_of(type(message)), dict(vars(message)), sender)


def check_sendable(message: object, classes: tuple[type, ...]) -> None:
    """Raise a clear error unless `message` is a listed message whose references are spawned."""
    if isinstance(message, type):
        raise TypeError(f"send takes a message, as in send({message.__name__}())")
    if isinstance(message, Input):
        raise TypeError(f"{type(message).__name__} is an Input; give it to set_input()")
    if not isinstance(message, Message) or type(message) not in classes:
        raise TypeError(f"{type(message).__name__} is not a Message that the Schema lists")
    fields = message_layout_of(type(message)).fields
    if any(resolved.kind.has_references for resolved in fields.values()):
        pack_values(fields, vars(message))


def agreed_message(post: Post, agreement: SharedSchema) -> AgreedMessage:
    """Return the message class that a received `Post` names. Raises `Malformed`."""
    if not 0 <= post.message < len(agreement.messages):
        raise Malformed("a message is not in the schema")
    return agreement.messages[post.message]


def unpack_message(
    post: Post,
    agreement: SharedSchema,
    resolve: Callable[..., Any],
    sender: Player | None,
    most: int = NO_LIMIT,
) -> Message:
    """Decode a `Post`, the note that carries a message, into that message from `sender`."""
    agreed = agreed_message(post, agreement)
    return received(
        agreed.class_layout, unpack_values(agreed.fields, post.fields, resolve, most), sender
    )


def as_read(
    input: Input, agreement: SharedSchema, resolve: Callable[..., Any], sender: Player | None
) -> Input | None:
    """Return an input as the host will read it: rounded, and with only the fields it shares.

    Return None if the host's build lacks the class.
    """
    if (packed := pack_message(input, agreement)) is None:
        return None
    read = unpack_message(packed[0], agreement, resolve, sender)
    assert isinstance(read, Input)
    return read
