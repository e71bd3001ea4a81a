"""What people type or paste: room codes, addresses and a bus's URL. Nothing is ever dialled."""

import contextlib

from replicast.cluster.bus.nats_auth import parse_servers
from replicast.rendezvous.codes import format_code, parse_code
from replicast.system import AddressError, format_address, parse_address


def seeds():
    yield from (b"k7q-2mx", "K7Q\N{EN DASH}2MX ".encode(), b"localhost:7777", b"[::1%lo]:7")
    yield from (b"127.0.0.1:0", b"nats://ann:p%2C@localhost:4222, tls://[::1]")


def feed(data):
    text = data.decode(errors="surrogateescape")
    code = address = servers = None
    with refusal(ValueError, "is not a room code"):
        code = parse_code(text)
    with refusal(AddressError, "is not an address"):
        address = parse_address(text)
    with refusal(ValueError, "bus"):
        servers, _ = parse_servers(text)
    assert code is None or parse_code(format_code(code)) == code
    assert address is None or parse_address(format_address(address)) == address
    assert servers is None or not any("@" in server for server in servers), "a login leaks"


@contextlib.contextmanager
def refusal(kind, words):
    try:
        yield
    except kind as error:
        if words not in str(error):
            raise
