"""Messages and calls' arguments, to and from bytes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from replicast.kernel.bits import NO_LIMIT, BitReader, BitWriter, Malformed
from replicast.kernel.tables.entity import Entity
from replicast.objects.input import Input
from replicast.objects.message import Message, message_class_layout_of, received
from replicast.objects.negotiation import AgreedMessage, SharedSchema
from replicast.replication.notes import Post, pack_note
from replicast.replication.sender import QueuedNote
from replicast.schema.declarations import ResolvedDeclaration
from replicast.schema.finite import require_finite_or_default
from replicast.schema.kinds.base import MAX_BYTES, MAX_WEIGHT, Resolve, require_light

if TYPE_CHECKING:
    from replicast.objects.player import Player


def pack_values(
    fields: Mapping[str, ResolvedDeclaration], values: Mapping[str, Any]
) -> tuple[bytes, list[Entity]]:
    """The bytes, and the objects that they name."""
    out = BitWriter()
    named: list[Entity] = []
    for name, typed in fields.items():
        typed.kind.write(out, values[name])
        for target in typed.kind.references(values[name]):
            if not target.__entity__.id:
                raise ValueError(f"{typed.kind.label} names {target!r}, which is not spawned yet")
            named.append(target.__entity__)
        if out.size > 8 * MAX_BYTES:
            raise ValueError(f"{typed.kind.label} takes it past the limit of {MAX_BYTES:,} bytes")
    return out.take(), named


def weight_of(fields: Mapping[str, ResolvedDeclaration], values: Mapping[str, Any]) -> int:
    return sum(typed.kind.weigh(values[name]) for name, typed in fields.items())


def check_light(
    label: str,
    fields: Mapping[str, ResolvedDeclaration],
    values: Mapping[str, Any],
    most: int = MAX_WEIGHT,
) -> None:
    """Refuse here what a host would refuse to read from a player."""
    if most < NO_LIMIT:
        require_light(label, weight_of(fields, values), most, "split it up")
        check_finite(fields, values)


def check_finite(
    fields: Mapping[str, ResolvedDeclaration],
    values: Mapping[str, Any],
    error: type[ValueError] = ValueError,
) -> None:
    """Raise `error` if the values have a NaN or an infinity that a player may not send."""
    for name, typed in fields.items():
        if typed.kind.finite:
            require_finite_or_default(typed, values[name], error)


def check_message_light(message: Message, most: int = MAX_WEIGHT) -> None:
    class_layout = message_class_layout_of(type(message))
    check_light(f"this {class_layout.name}", class_layout.fields, vars(message), most)


def unpack_values(
    fields: Mapping[str, ResolvedDeclaration], data: bytes, resolve: Resolve, most: int = NO_LIMIT
) -> dict[str, Any]:
    """A player's values have a limit: together they weigh at `most` that, and they are finite."""
    source = BitReader(data, most)
    values = {name: typed.kind.read(source) for name, typed in fields.items()}
    if most < NO_LIMIT:
        check_finite(fields, values, Malformed)
    for name, typed in fields.items():
        if typed.kind.has_references:
            values[name] = typed.kind.link(values[name], resolve)
    return values


def pack_message(message: Message, agreement: SharedSchema) -> tuple[Post, list[Entity]] | None:
    """None if the other build lacks its class."""
    agreed = agreement.by_message.get(type(message))
    if agreed is None:
        return None
    data, named = pack_values(agreed.fields, vars(message))
    return Post(agreed.code, data), named


def queued_note_for(message: Message, agreement: SharedSchema) -> QueuedNote | None:
    packed = pack_message(message, agreement)
    return packed and QueuedNote(pack_note(packed[0]), message.__delivery__, packed[1])


def copy_of(message: Message, sender: Player | None) -> Message:
    """The game may change the original, and send it again."""
    return received(message_class_layout_of(type(message)), dict(vars(message)), sender)


def check_sendable(message: object, classes: tuple[type, ...]) -> None:
    if isinstance(message, type):
        raise TypeError(f"send takes a message, as in send({message.__name__}())")
    if isinstance(message, Input):
        raise TypeError(f"{type(message).__name__} is an Input; give it to set_input()")
    if not isinstance(message, Message) or type(message) not in classes:
        raise TypeError(f"{type(message).__name__} is not a Message that the Schema lists")
    if any(
        typed.kind.has_references
        for typed in message_class_layout_of(type(message)).fields.values()
    ):
        pack_values(message_class_layout_of(type(message)).fields, vars(message))


def agreed_message(post: Post, agreement: SharedSchema) -> AgreedMessage:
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
    agreed = agreed_message(post, agreement)
    return received(
        agreed.class_layout, unpack_values(agreed.fields, post.fields, resolve, most), sender
    )


def as_read(
    input: Input, agreement: SharedSchema, resolve: Callable[..., Any], sender: Player | None
) -> Input | None:
    """An input as a host will read it: rounded, and in its build's terms. None if that lacks it."""
    if (packed := pack_message(input, agreement)) is None:
        return None
    read = unpack_message(packed[0], agreement, resolve, sender)
    assert isinstance(read, Input)
    return read
