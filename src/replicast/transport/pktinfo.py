"""Makes a socket on every interface reply from the local address that each peer sent to.

Left alone, the system picks a reply's source address by its routing table. On a machine with
several addresses that may not be the one that was dialled, and the peer's router drops the reply.
The IP_PKTINFO and IPV6_PKTINFO control messages report each datagram's destination, and set the
source of one that is sent.
"""

import functools
import socket
import sys
import time
from typing import Any

# The socket module lacks some of these numbers on each system. `ADDRESS_IN` and `ADDRESS_OUT` are
# where an `in_pktinfo` has the local address when it is received and when it is sent.
if sys.platform == "win32":
    from replicast.transport.winsock import MessageSocket

    IP_PKTINFO, IPV6_PKTINFO, IPV6_RECVPKTINFO = 19, 19, 19
    ADDRESS_IN, ADDRESS_OUT, INFO_BYTES = 0, 0, 8
elif sys.platform == "darwin":
    MessageSocket = socket.socket
    IP_PKTINFO, IPV6_PKTINFO, IPV6_RECVPKTINFO = 26, 46, 61
    ADDRESS_IN, ADDRESS_OUT, INFO_BYTES = 8, 4, 12
else:
    MessageSocket = socket.socket
    IP_PKTINFO, IPV6_PKTINFO, IPV6_RECVPKTINFO = 8, 50, 49
    ADDRESS_IN, ADDRESS_OUT, INFO_BYTES = 4, 4, 12

SUPPORTED = sys.platform in ("linux", "darwin", "win32")
IPPROTO_IPV6 = 41
MAPPED = bytes(10) + b"\xff\xff"  # how an IPv4 address begins inside an IPv6 one
CONTROL_BYTES = 64  # enough for one control message
MAX_SENDERS = 16_384  # new senders after which one that has been silent may be forgotten

Control = tuple[int, int, bytes]
"""A control message's level, type and data."""


class PktinfoSocket(MessageSocket):
    """A UDP socket whose `sendto` uses the local address at which `recvfrom` last heard that peer.

    Peers are kept in two generations, which bounds the memory that forged senders can take. A
    generation ends when it is full, or after `memory` seconds.
    """

    def __init__(self, family: int, memory: float) -> None:
        super().__init__(family, socket.SOCK_DGRAM)
        self._memory = memory
        self._ends_at = time.monotonic() + memory
        self._newer: dict[tuple[str, int], Control] = {}
        self._older: dict[tuple[str, int], Control] = {}

    def bind(self, address: Any, /) -> None:
        """Ask for each datagram's destination, and bind."""
        if self.family == socket.AF_INET6:
            self.setsockopt(IPPROTO_IPV6, IPV6_RECVPKTINFO, 1)
        # On a dual-stack socket, only Windows reports IPv4 destinations apart from IPv6 ones.
        if self.family == socket.AF_INET or sys.platform == "win32":
            self.setsockopt(socket.IPPROTO_IP, IP_PKTINFO, 1)
        super().bind(address)

    def recvfrom(self, size: int, flags: int = 0, /) -> tuple[bytes, Any]:
        """Read one datagram, and note where its sender sent it."""
        data, controls, _, source = self.recvmsg(size, CONTROL_BYTES)
        if controls:
            self._newer[source[:2]] = controls[0]
        return data, source

    def sendto(self, data: Any, to: Any, /) -> int:  # type: ignore[override]
        """Send one datagram, from the address that `to` knows this socket by."""
        peer = to[:2]
        if control := self._newer.get(peer) or self._older.get(peer):
            try:
                return self.sendmsg((data,), _reply_to(control), 0, to)
            except BlockingIOError:
                raise
            except OSError:  # the machine has lost that address, or it was a broadcast address
                self._newer.pop(peer, None)
                self._older.pop(peer, None)
        return super().sendto(data, to)

    def age(self) -> None:
        """Begin a new generation if it is time. Call this before each batch of reads."""
        now = time.monotonic()
        if len(self._newer) >= MAX_SENDERS or now >= self._ends_at:
            self._older, self._newer, self._ends_at = self._newer, {}, now + self._memory


@functools.lru_cache(maxsize=256)
def _reply_to(control: Control) -> tuple[Control]:
    """Build the control message for a reply. It names no interface, so routing picks one."""
    level, _, info = control
    if level == IPPROTO_IPV6 and not info.startswith(MAPPED):
        return ((IPPROTO_IPV6, IPV6_PKTINFO, info[:16] + bytes(4)),)
    address = info[12:16] if level == IPPROTO_IPV6 else info[ADDRESS_IN : ADDRESS_IN + 4]
    info = (bytes(ADDRESS_OUT) + address).ljust(INFO_BYTES, b"\0")
    return ((socket.IPPROTO_IP, IP_PKTINFO, info),)
