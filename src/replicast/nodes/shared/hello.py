"""The payloads that a client and a server exchange inside the handshake, and their encoding."""

from __future__ import annotations

import zlib
from typing import Annotated, Any, Final, NamedTuple

from replicast.kernel.bits import Malformed
from replicast.link import MAX_HELLO, Cause, Refusal
from replicast.objects.fields import field
from replicast.objects.schema import Schema
from replicast.schema.annotations import KindBuilder
from replicast.schema.errors import SchemaError
from replicast.schema.options import Options

MAX_NAME: Final = 256  # characters
MAX_TOKEN: Final = 4096
MAX_TICKET: Final = 64  # bytes
MAX_DESCRIPTION: Final = 2 << 20  # bytes, before compression
MAX_PACKED_DESCRIPTION: Final = MAX_HELLO - 8192


class ClientHello(NamedTuple):
    """Tells the server who is connecting, with which schema, and whether they are returning."""

    name: Annotated[str, field(max_length=MAX_NAME)]
    token: Annotated[str, field(max_length=MAX_TOKEN)]
    loading: bool
    replicate: bool
    ticket: bytes  # from an earlier welcome, to come back as that player
    schema: bytes
    zone: Annotated[str, field(max_length=MAX_NAME)] = ""  # the zone to ask a gateway for
    attempt: int = 0  # how many connections it has made before this one


class ServerWelcome(NamedTuple):
    """Tells an admitted client its player id, its world, and the server's settings."""

    player: int
    tick_rate: Annotated[float, field(min=1e-3, max=1000)]
    grace: Annotated[float, field(min=0, max=1e9)]
    timeout: Annotated[float, field(min=0.5, max=1e18)]  # seconds of silence before grace
    ticket: Annotated[bytes, field(max_length=MAX_TICKET)]
    world: str
    schema: bytes  # empty if it is the client's


class Leg(NamedTuple):
    """Carries a zone's welcome. A gateway passes it on whenever a new tunnel reaches a zone."""

    tunnel: bytes
    session: bytes  # the same as in the last leg, unless messages may have been lost
    zone: str
    epoch: int
    welcome: ServerWelcome


class Notice(NamedTuple):
    """Tells a client its gateway's settings, and any new `Leg`.

    A gateway's welcome is empty, and notices follow it as ordered messages.
    """

    timeout: Annotated[float, field(min=0.5, max=1e18)]
    grace: Annotated[float, field(min=0, max=1e9)]
    gateways: tuple[str, ...]  # the addresses of others, which have the same key
    leg: bytes  # empty if there is no new one


_KINDS: Final[dict[type, Any]] = {
    cls: KindBuilder({}, False).build(label, cls, Options())
    for cls, label in {
        ClientHello: "Client",
        ServerWelcome: "Server",
        Leg: "Zone",
        Notice: "Gateway",
    }.items()
}


def pack_hello(greeting: ClientHello | ServerWelcome | Leg | Notice) -> bytes:
    """Check and encode any of this module's four payloads."""
    kind = _KINDS[type(greeting)]
    return bytes(kind.pack(kind.check(greeting)))


def check_hello(hello: ClientHello) -> None:
    """Raise ValueError if the hello would not fit in a handshake.

    A reconnecting client sends it again with a ticket, so it is measured with the largest one.
    """
    size = len(pack_hello(hello._replace(ticket=bytes(MAX_TICKET), attempt=-(1 << 63))))
    if size > MAX_HELLO:
        raise ValueError(
            f"the name, the token and the schema's description make a hello of {size:,} bytes,"
            f" and one holds at most {MAX_HELLO:,}"
        )


def unpack_hello(cls: type, data: bytes) -> Any:
    """Decode a payload of the class `cls`. Raises `Malformed`."""
    return _KINDS[cls].unpack(data)


def parse_hello(payload: bytes) -> ClientHello | Refusal:
    """Decode a client's hello, or return the refusal for one that is malformed."""
    try:
        hello: ClientHello = unpack_hello(ClientHello, payload)
    except Malformed as error:
        return unreadable_hello(error)
    return hello


def unreadable_hello(error: Malformed) -> Refusal:
    """Return the refusal for a hello that cannot be decoded."""
    return Refusal(Cause.PROTOCOL, f"the hello cannot be read: {error}")


def pack_schema(schema: Schema) -> bytes:
    """Return a schema's description, compressed. Raise SchemaError if it is too large."""
    text = schema._description.encode()
    packed = zlib.compress(text)
    if len(text) > MAX_DESCRIPTION or len(packed) > MAX_PACKED_DESCRIPTION:
        limit = f"{MAX_PACKED_DESCRIPTION:,} bytes compressed"
        if len(text) > MAX_DESCRIPTION:
            limit = f"{MAX_DESCRIPTION:,} bytes"
        raise SchemaError(f"the description of {schema.name!r} is over the limit of {limit}")
    return packed


def unpack_schema(packed: bytes, most: int = MAX_DESCRIPTION) -> str:
    """Decompress a schema's description.

    Raise `Malformed` if it is damaged or over `most` bytes.
    """
    try:
        text = zlib.decompressobj().decompress(packed, most + 1)
        if len(text) > most:
            raise Malformed(f"the schema's description is over the limit of {most:,} bytes")
        return text.decode()
    except (zlib.error, UnicodeDecodeError):
        raise Malformed("the schema's description is damaged") from None
