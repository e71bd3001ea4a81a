import os
import socket
import time
from contextlib import closing
from unittest.mock import Mock

import pytest
from link.rig import Dialer, Host

from replicast.link import Cause, Channel
from replicast.system import (
    AddressError,
    RealNetwork,
    format_address,
    load_or_create_key,
    parse_address,
)

NET = RealNetwork()


def has_ipv6():
    try:
        NET.listen(("::1", 0)).close()
    except OSError:
        return False
    return True


IPV6 = pytest.mark.skipif(not has_ipv6(), reason="this machine has no IPv6 loopback")


def spin(nodes, done):
    deadline = time.monotonic() + 5
    while not done():
        assert time.monotonic() < deadline
        for node in nodes:
            node.update()


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("game.example:7777", ("game.example", 7777)),
        (" 127.0.0.1 : 0\n", ("127.0.0.1", 0)),
        ("[::1]:7777", ("::1", 7777)),
        (":7777", ("127.0.0.1", 7777)),
        ("7777", ("127.0.0.1", 7777)),
    ],
)
def test_addresses_are_read_and_written(text, address):
    assert parse_address(text) == parse_address(format_address(address)) == address


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("localhost", "port is missing"),
        ("localhost:", "port is missing"),
        ("[::1]", "port is missing"),
        ("localhost:70000", "out of range"),
        ("localhost:http", "must be a number"),
        ("http://localhost:7777", "leave out 'http://'"),
        ("::1:7777", "brackets"),
        ("[::1:7777", "never closed"),
        ("127.0.1:7777", "four numbers"),
        ("my host:7777", "not a host name"),
        (7777, "is a string"),
    ],
)
def test_a_mistyped_address_says_what_is_wrong(text, cause):
    with pytest.raises(AddressError, match=cause):
        parse_address(text)


@pytest.mark.parametrize(
    ("listen", "dial"),
    [
        ("127.0.0.1", "127.0.0.1"),
        ("localhost", "localhost"),
        pytest.param("[::1]", "[::1]", marks=IPV6),
        pytest.param("[::ffff:127.0.0.1]", "127.0.0.1", marks=IPV6, id="dual stack"),
    ],
)
def test_a_client_talks_to_a_server_over_real_sockets(listen, dial):
    host = Host(NET, f"{listen}:0")
    dialer = Dialer(NET, f"{dial}:{host.endpoint.socket.address[1]}")
    try:
        spin([host, dialer], lambda: dialer.side)
        host.sides[0].send(bytes(50_000))
        spin([host, dialer], lambda: dialer.side.received[Channel.ORDERED])
        dialer.dial.close(NET.now)
        spin([host], lambda: host.sides[0].link.ending)
        assert format_address(host.hellos[0].address) == dialer.address
    finally:
        dialer.dial.close(NET.now)
        host.endpoint.close(NET.now)


def test_a_reset_as_windows_reports_it_hides_no_datagram_behind_it(monkeypatch):
    reads = [ConnectionResetError(), (b"data", ("127.0.0.1", 1)), BlockingIOError()]
    monkeypatch.setattr(socket.socket, "recvfrom", Mock(side_effect=reads))
    with closing(NET.listen(("127.0.0.1", 0))) as listener:
        assert listener.receive() == [reads[1]]


def test_a_port_in_use_is_named():
    first = NET.listen(("127.0.0.1", 0))
    with pytest.raises(OSError, match=f"{format_address(first.address)}: the port is already in"):
        NET.listen(first.address)
    first.close()
    assert first.receive() == []


def test_an_unknown_host_is_named(monkeypatch):
    def resolver(*args, **kwargs):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", resolver)
    with pytest.raises(OSError, match="cannot listen on nowhere:1: the host name 'nowhere' is unk"):
        NET.listen(("nowhere", 1))
    dialer = Dialer(NET, "nowhere:1")
    spin([dialer], lambda: dialer.settled)
    assert dialer.dial.ending.reason is Cause.UNKNOWN_HOST


def test_a_key_is_made_once_for_its_owner_alone(tmp_path):
    path = tmp_path / "keys" / "server.key"
    key = load_or_create_key(path, NET)
    assert len(key) == 32 and load_or_create_key(str(path), NET) == key
    assert list(path.parent.iterdir()) == [path]
    assert os.name == "nt" or path.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_key_file_survives_an_editor(tmp_path, encoding):
    path = tmp_path / "server.key"
    key = load_or_create_key(path, NET)
    path.write_bytes(f"\r\n  {path.read_text().strip().upper()} \t\r\n\r\n".encode(encoding))
    assert load_or_create_key(path, NET) == key


def test_a_key_file_that_is_not_utf_8_is_refused_by_name_and_left_alone(tmp_path):
    path = tmp_path / "server.key"
    load_or_create_key(path, NET)
    path.write_bytes(saved := path.read_text().encode("utf-16"))
    with pytest.raises(ValueError, match=r"server\.key as text; save it as UTF-8"):
        load_or_create_key(path, NET)
    assert path.read_bytes() == saved


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda text: "", "empty"),
        (lambda text: text[:50], "damaged"),
        (lambda text: text[:30] + ("1" if text[30] == "0" else "0") + text[31:], "checksum"),
        (lambda text: text.replace("v1", "v2"), "newer"),
        (lambda text: "[settings]\n", "not a replicast key"),
    ],
)
def test_a_bad_key_file_is_explained_and_left_alone(tmp_path, spoil, cause):
    path = tmp_path / "server.key"
    load_or_create_key(path, NET)
    spoilt = spoil(path.read_text())
    path.write_text(spoilt)
    with pytest.raises(ValueError, match=rf"server\.key: .*{cause}"):
        load_or_create_key(path, NET)
    assert path.read_text() == spoilt
