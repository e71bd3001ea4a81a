"""The UDP transport, on the operating system's non-blocking IPv4 and IPv6 sockets."""

import contextlib
import errno
import functools
import logging
import math
import socket
from collections.abc import Iterator

from replicast.transport import pktinfo
from replicast.transport.addresses import (
    LOOPBACK,
    Address,
    format_address,
    is_this_machine,
    numeric,
)
from replicast.transport.base import RECEIVE_BATCH, Socket

log = logging.getLogger(__name__)

# The default buffer holds some 200 datagrams, fewer than a full server gets in one tick. Linux
# trims a request that is too large, but macOS refuses it, so smaller ones are tried in turn.
BUFFER_SIZES = (8 << 20, 4 << 20, 1 << 20, 256 << 10)
READ_SIZE = 2048  # more than any datagram of ours; longer ones are cut short and then dropped
MAPPED_PREFIX = "::ffff:"  # how a dual-stack socket spells an IPv4 address
# A socket that dials forgets within twice this many seconds which address a silent peer knew it by.
# Routing then chooses again, so a player who changes networks is not tied to the old one.
DIALLER_MEMORY = 1.0

# To share a port, macOS and the BSDs need SO_REUSEPORT, which Windows does not have.
BROADCASTING = (
    socket.SO_BROADCAST,
    socket.SO_REUSEADDR,
    getattr(socket, "SO_REUSEPORT", socket.SO_REUSEADDR),
)

# Otherwise Windows lets another program bind one of this socket's addresses, and take its traffic.
EXCLUSIVE = (socket.SO_EXCLUSIVEADDRUSE,) if hasattr(socket, "SO_EXCLUSIVEADDRUSE") else ()

BIND_CAUSES = {
    errno.EADDRINUSE: "the port is already in use; stop the other program or choose another port",
    errno.EADDRNOTAVAIL: "that is not an address of this machine; 0.0.0.0 means all that are",
    errno.EACCES: "permission denied; choose a port above 1023 that the system has not reserved",
    errno.EAFNOSUPPORT: "this machine has no IPv6",
}


class UdpTransport:
    """Makes real UDP sockets."""

    def listen(self, address: Address) -> Socket:
        """Bind a socket to `address`. A host name is resolved first, which may block."""
        return _listen(address, EXCLUSIVE, math.inf)

    def open(self, remote: Address) -> Socket:
        """Bind a socket to a free port, in the same IP version as `remote`."""
        # A socket that stays on loopback is out of others' reach, and wakes no firewall.
        local = is_this_machine(remote[0])
        if ":" in remote[0]:
            return _bind(("::1" if local else "::", 0), (), DIALLER_MEMORY)
        return _bind((LOOPBACK if local else "0.0.0.0", 0), (), DIALLER_MEMORY)


def broadcast_socket(address: Address) -> Socket:
    """Bind a socket that can broadcast, and that shares its port with others like it."""
    return _listen(address, BROADCASTING, None)


class _Udp4:
    """Wraps a non-blocking IPv4 socket in the `Socket` interface."""

    def __init__(self, raw: socket.socket) -> None:
        self._raw = raw
        self.address: Address = raw.getsockname()[:2]

    def send(self, data: bytes, to: Address) -> None:
        """Send one datagram. It is dropped if that fails, or if `to` is not an IP address."""
        try:
            if _needs_no_lookup(to[0]):
                self._raw.sendto(data, to)
        except OSError as error:  # a full buffer or a missing route is loss like any other
            log.debug("could not send to %s: %s", to, error)

    def receive(self) -> list[tuple[bytes, Address]]:
        """Return up to `RECEIVE_BATCH` waiting datagrams, each with its sender."""
        if isinstance(self._raw, pktinfo.PktinfoSocket):
            self._raw.age()
        datagrams = []
        read = self._raw.recvfrom
        for _ in range(RECEIVE_BATCH):
            try:
                datagrams.append(read(READ_SIZE))
            except BlockingIOError:
                break
            except OSError:
                # Windows reports here that an earlier datagram found nobody (ConnectionResetError)
                # or that this one was too long. Good ones may be waiting behind it.
                if self._raw.fileno() < 0:
                    break
        return datagrams

    def close(self) -> None:
        """Close the socket and free its port."""
        self._raw.close()


class _Udp6(_Udp4):
    """Wraps a dual-stack socket, so that IPv4 and IPv6 peers both have (host, port) addresses."""

    def send(self, data: bytes, to: Address) -> None:
        """Send one datagram to an IPv4, IPv6 or link-local address."""
        host, port = to
        if "%" in host:  # a link-local address, whose interface the pair alone would lose
            with contextlib.suppress(OSError, ValueError):
                scoped = socket.getaddrinfo(host, port, flags=socket.AI_NUMERICHOST)[0][4]
                self._raw.sendto(data, scoped)
        else:
            super().send(data, to if ":" in host else (MAPPED_PREFIX + host, port))

    def receive(self) -> list[tuple[bytes, Address]]:
        """Return the waiting datagrams, with each sender as a (host, port) pair."""
        return [(data, _plain(*source)) for data, source in super().receive()]


@functools.lru_cache(maxsize=4096)
def _needs_no_lookup(host: str) -> bool:
    """Return whether `host` is a plain IP address.

    Given a name, `sendto` would block on the resolver, and peers can pass on any text as a host.
    """
    return numeric(host) is not None and "%" not in host


def resolve(address: Address) -> list[Address]:
    """Look up every address of a host name, blocking until the answer comes.

    IPv4 addresses come first, so that both ends agree on what "localhost" is.
    """
    host, port = address
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)
    except (OSError, UnicodeError) as error:
        raise OSError(f"the host name {host!r} is unknown ({error})") from None
    hosts = dict.fromkeys(str(entry[4][0]) for entry in found)
    return [(each, port) for each in sorted(hosts, key=lambda each: ":" in each)]


@contextlib.contextmanager
def binding(address: Address) -> Iterator[None]:
    """Turn a failure to listen into an error that names the address and says what to do."""
    try:
        yield
    except OSError as error:
        cause = BIND_CAUSES.get(error.errno or 0, error.strerror or str(error))
        message = f"cannot listen on {format_address(address)}: {cause}"
        raise (OSError(error.errno, message) if error.errno else OSError(message)) from None


def _listen(address: Address, options: tuple[int, ...], memory: float | None) -> Socket:
    with binding(address):
        return _bind(address if numeric(address[0]) else resolve(address)[0], options, memory)


def _bind(address: Address, options: tuple[int, ...], memory: float | None) -> Socket:
    """Create a non-blocking socket with the given socket options, and bind it.

    With a `memory` in seconds, a socket on every interface replies from the address that each peer
    sent to. See `PktinfoSocket`.
    """
    ipv6, ip = ":" in address[0], numeric(address[0])
    family = socket.AF_INET6 if ipv6 else socket.AF_INET
    raw: socket.socket
    if memory is not None and ip is not None and ip.is_unspecified and pktinfo.SUPPORTED:
        raw = pktinfo.PktinfoSocket(family, memory)
    else:
        raw = socket.socket(family, socket.SOCK_DGRAM)
    try:
        raw.setblocking(False)
        _enlarge(raw, socket.SO_RCVBUF)
        _enlarge(raw, socket.SO_SNDBUF)
        for option in options:
            raw.setsockopt(socket.SOL_SOCKET, option, 1)
        if ipv6:
            with contextlib.suppress(OSError):  # some systems have no dual stack
                raw.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
        raw.bind(socket.getaddrinfo(*address, flags=socket.AI_NUMERICHOST)[0][4])
    except OSError:
        raw.close()
        raise
    return _Udp6(raw) if ipv6 else _Udp4(raw)


def _enlarge(raw: socket.socket, buffer: int) -> None:
    for size in BUFFER_SIZES:
        with contextlib.suppress(OSError):
            raw.setsockopt(socket.SOL_SOCKET, buffer, size)
            return


def _plain(host: str, port: int, flow: int = 0, scope: int = 0) -> Address:
    if scope and "%" not in host:
        return f"{host}%{scope}", port
    return (host.removeprefix(MAPPED_PREFIX) if "." in host else host), port
