"""The operating system's network: UDP sockets, the monotonic clock and the resolver."""

import contextlib
import errno
import functools
import logging
import math
import os
import socket
import threading
import time
from collections.abc import Iterator

from replicast.system.lan import RealLan
from replicast.system.lingering import linger, wait_for_port
from replicast.system.network import (
    RECEIVE_BATCH,
    Closing,
    Lan,
    Lookup,
    Resolved,
    SimulatedNode,
    Socket,
)
from replicast.transport import pktinfo
from replicast.transport.addresses import (
    LOOPBACK,
    Address,
    format_address,
    is_this_machine,
    numeric,
)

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


class RealNetwork:
    """The network that nodes use unless they are given another."""

    @property
    def now(self) -> float:
        return time.perf_counter()  # time.monotonic() moves in steps of 16 ms on Windows

    @property
    def lan(self) -> Lan:
        return RealLan(lambda address: _listen(address, BROADCASTING, None))

    def entropy(self, n: int) -> bytes:
        return os.urandom(n)

    def listen(self, address: Address) -> Socket:
        wait_for_port(address[1])
        return _listen(address, EXCLUSIVE, math.inf)

    def open(self, remote: Address) -> Socket:
        # A socket that stays on loopback is out of others' reach, and wakes no firewall.
        local = is_this_machine(remote[0])
        if ":" in remote[0]:
            return _bind(("::1" if local else "::", 0), (), DIALLER_MEMORY)
        return _bind((LOOPBACK if local else "0.0.0.0", 0), (), DIALLER_MEMORY)

    def lookup(self, address: Address) -> Lookup:
        host, port = address
        ip = numeric(host)
        if ip is None:
            return _ThreadedLookup(address)
        if ip.is_unspecified:  # a server's "every interface", handed to a client on its machine
            return Resolved((LOOPBACK if ip.version == 4 else "::1", port))
        return Resolved((str(getattr(ip, "ipv4_mapped", None) or ip), port))

    def sleep(self, seconds: float) -> None:
        time.sleep(max(seconds, 0.0))

    def attach(self, node: SimulatedNode) -> None:
        """Real nodes are updated by their game."""

    def detach(self, node: SimulatedNode) -> None:
        """Real nodes are updated by their game."""

    def linger(self, address: Address, closing: Closing) -> None:
        linger(address[1], closing)


class _Udp4:
    """A non-blocking UDP socket."""

    def __init__(self, raw: socket.socket) -> None:
        self._raw = raw
        self.address: Address = raw.getsockname()[:2]

    def send(self, data: bytes, to: Address) -> None:
        try:
            if _needs_no_lookup(to[0]):
                self._raw.sendto(data, to)
        except OSError as error:  # a full buffer or a missing route is loss like any other
            log.debug("could not send to %s: %s", to, error)

    def receive(self) -> list[tuple[bytes, Address]]:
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
        self._raw.close()


class _Udp6(_Udp4):
    """An IPv6 socket whose peers have plain (host, port) addresses, IPv4 peers included."""

    def send(self, data: bytes, to: Address) -> None:
        host, port = to
        if "%" in host:  # a link-local address, whose interface the pair alone would lose
            with contextlib.suppress(OSError, ValueError):
                scoped = socket.getaddrinfo(host, port, flags=socket.AI_NUMERICHOST)[0][4]
                self._raw.sendto(data, scoped)
        else:
            super().send(data, to if ":" in host else (MAPPED_PREFIX + host, port))

    def receive(self) -> list[tuple[bytes, Address]]:
        return [(data, _plain(*source)) for data, source in super().receive()]


class _ThreadedLookup:
    """The resolver can block for many seconds and cannot be cancelled, so it gets a thread."""

    def __init__(self, address: Address) -> None:
        self._outcome: list[Address] | OSError | None = None
        threading.Thread(
            target=self._run, args=(address,), name="replicast lookup", daemon=True
        ).start()

    def poll(self) -> list[Address] | None:
        outcome = self._outcome
        if isinstance(outcome, OSError):
            raise outcome
        return outcome

    def _run(self, address: Address) -> None:
        try:
            self._outcome = _resolve(address)
        except OSError as error:
            self._outcome = error


@functools.lru_cache(maxsize=4096)
def _needs_no_lookup(host: str) -> bool:
    """Given a name, `sendto` would wait for the resolver. Peers can pass on any text as a host."""
    return numeric(host) is not None and "%" not in host


def _resolve(address: Address) -> list[Address]:
    """Every address of a name. IPv4 comes first, so both ends agree on what "localhost" is."""
    host, port = address
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)
    except (OSError, UnicodeError) as error:
        raise OSError(f"the host name {host!r} is unknown ({error})") from None
    hosts = dict.fromkeys(str(entry[4][0]) for entry in found)
    return [(each, port) for each in sorted(hosts, key=lambda each: ":" in each)]


@contextlib.contextmanager
def binding(address: Address) -> Iterator[None]:
    """Turns a failure to listen into an error that names the address, and what to do."""
    try:
        yield
    except OSError as error:
        cause = BIND_CAUSES.get(error.errno or 0, error.strerror or str(error))
        message = f"cannot listen on {format_address(address)}: {cause}"
        raise (OSError(error.errno, message) if error.errno else OSError(message)) from None


def _listen(address: Address, options: tuple[int, ...], memory: float | None) -> Socket:
    with binding(address):
        return _bind(address if numeric(address[0]) else _resolve(address)[0], options, memory)


def _bind(address: Address, options: tuple[int, ...], memory: float | None) -> Socket:
    """With a `memory`, a socket on every interface replies from the address that was dialled."""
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
