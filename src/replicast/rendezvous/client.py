"""Registers a node in a room at the rendezvous, renews that, and reports failures."""

import math
from collections.abc import Callable

from replicast.link import Cause, CloseReason
from replicast.rendezvous import wire
from replicast.rendezvous.codes import format_code, is_code
from replicast.rendezvous.wire import MemberRole, RefusalCode, RendezvousKind
from replicast.system import Address, Lookup, NetworkBackend, Socket, format_address
from replicast.transport.addresses import numeric

RENEW_INTERVAL = 5.0  # seconds; it also keeps the router's mapping open
RETRY_INTERVAL = 0.2
SLOW_RETRY_INTERVAL = 2.0  # once it has failed
FIRST_BACKOFF, MAX_BACKOFF = 0.5, 10.0  # seconds after a refusal, doubling
LEAVE_COPIES = 3

_REFUSALS = {
    RefusalCode.VERSION: (
        Cause.VERSION,
        "the rendezvous at {where} speaks another version of the protocol; update the older side",
    ),
    RefusalCode.NO_ROOM: (
        Cause.WRONG_CODE,
        "no room has the code {code}; it is mistyped, or expired",
    ),
    RefusalCode.EXPIRED: (Cause.WRONG_CODE, "the code {code} has expired: its game is over"),
    RefusalCode.WRONG_KIND: (
        Cause.WRONG_CODE,
        "the code {code} is for another kind of game: a Client joins a Server, and a Peer a mesh",
    ),
    RefusalCode.ROOM_FULL: (Cause.FULL, "the room {code} is full"),
    RefusalCode.TOO_MANY_ROOMS: (
        Cause.FULL,
        "the rendezvous at {where} has reached its room limit",
    ),
    RefusalCode.TOO_OFTEN: (
        Cause.FLOOD,
        "the rendezvous at {where} has had too many tries from this address; wait a minute",
    ),
}


class RendezvousClient:
    """Keeps a node registered by sending ENTER, quickly until answered and then slowly.

    A failure is reported to `on_change`, but the client keeps trying. The same ENTER restores the
    registration when the rendezvous returns, and games on direct paths go on meanwhile.
    """

    def __init__(
        self,
        network: NetworkBackend,
        socket: Socket,
        where: Address,
        role: MemberRole,
        code: str,
        timeout: float,
    ) -> None:
        self.token = network.entropy(wire.TOKEN_BYTES)
        self.role = role
        self.code = code
        self.number = wire.NO_NUMBER
        self.key_hint = wire.NO_HINT
        self.contacts: list[int] = []
        self.service: Address | None = None  # the address of the rendezvous that has answered
        self.outcome: str | CloseReason | None = None  # the formatted code, or the failure
        self.on_change: Callable[[str | CloseReason], object] = lambda outcome: None

        self._network = network
        self._socket = socket
        self._where = where
        self._timeout = timeout
        self._lookup: Lookup | None = network.lookup(where)
        self._addresses: list[Address] = []
        self._local = b""
        self._cookie = bytes(wire.COOKIE_BYTES)
        self._sent_at = -math.inf
        self._due = -math.inf
        self._backoff = FIRST_BACKOFF
        self._waited = 0.0  # for an answer, counting only the time in which it was asking

    def poll(self, now: float) -> None:
        """Advance the name lookup, and send ENTER if it is due."""
        if self._lookup is not None:
            self._resolve(self._lookup)
        if now < self._due:
            return
        failed = self._is_lost()
        if self._waited >= self._timeout and not failed:
            self._report(self.timeout_reason(self._timeout))
        elif failed and self._lookup is None and not self._addresses:
            self._lookup = self._network.lookup(self._where)
        interval = SLOW_RETRY_INTERVAL if failed else RETRY_INTERVAL
        self._sent_at, self._due = now, now + interval
        self._waited += interval
        code = self.code.encode() or wire.NO_CODE
        fields = wire.MAGIC, wire.VERSION, self.token, self._cookie, self.role, code, self.number
        enter = wire.ENTER.pack(RendezvousKind.ENTER, *fields, self.key_hint) + self._local
        for address in [self.service] if self.service and not failed else self._addresses:
            self._socket.send(enter, address)

    def renew(self) -> None:
        """Send ENTER again soon, because the registration has changed or been lost."""
        if not self._is_lost():
            self._due = min(self._due, self._sent_at + RETRY_INTERVAL)

    def send(self, datagram: bytes) -> None:
        """Send a datagram to the rendezvous, or drop it if the rendezvous has not answered yet."""
        if self.service is not None:
            self._socket.send(datagram, self.service)

    def leave(self) -> None:
        """Tell the rendezvous that this node is leaving, with several copies in case of loss."""
        for _ in range(LEAVE_COPIES):
            self.send(wire.LEAVE.pack(RendezvousKind.LEAVE, self.token))

    def handle(self, datagram: bytes, source: Address, now: float) -> None:
        """Process an answer from the rendezvous. Raise ValueError or struct.error if malformed."""
        kind = datagram[0]
        if source not in self._addresses:
            return
        if kind == RendezvousKind.COOKIE:
            cookie = wire.COOKIE.unpack(datagram)[2]
            if cookie != self._cookie and (self.service in (None, source) or self._is_lost()):
                self.service, self._cookie, self._due = source, cookie, now
                self._local = wire.pack_addresses(self._local_addresses())  # it may have moved
        elif kind == RendezvousKind.SEATED:
            self._handle_seated(datagram, now)
        elif kind == RendezvousKind.REFUSED:
            cause, detail = _REFUSALS[RefusalCode(wire.REFUSED.unpack(datagram)[2])]
            detail = detail.format(where=format_address(self._where), code=format_code(self.code))
            self._report(CloseReason(cause, detail, remote=True))
            self._due, self._backoff = now + self._backoff, min(self._backoff * 2, MAX_BACKOFF)

    def _handle_seated(self, datagram: bytes, now: float) -> None:
        _, _, code, number = wire.SEATED.unpack_from(datagram)
        contacts = [each for (each,) in wire.NUMBER.iter_unpack(datagram[wire.SEATED.size :])]
        if not is_code(code.decode()):
            raise ValueError("the code is malformed")
        self.code, self.number, self.contacts = code.decode(), number, contacts
        self._waited, self._backoff, self._due = 0.0, FIRST_BACKOFF, now + RENEW_INTERVAL
        if self.outcome != format_code(self.code):
            self.outcome = format_code(self.code)
            self.on_change(self.outcome)

    def _is_lost(self) -> bool:
        return isinstance(self.outcome, CloseReason)

    def _report(self, ending: CloseReason) -> None:
        if ending != self.outcome:
            self.outcome = ending
            self.on_change(ending)

    def _resolve(self, lookup: Lookup) -> None:
        try:
            found = lookup.poll()
        except OSError as error:
            self._lookup = None
            detail = f"cannot find the rendezvous: {error}"
            self._report(CloseReason(Cause.UNKNOWN_HOST, detail, remote=False))
            return
        if found is None:
            return
        self._lookup, self._addresses, self._due = None, found[: wire.MAX_CONTACTS], -math.inf

    def timeout_reason(self, waited: float) -> CloseReason:
        """Return the error to report after `waited` seconds without an answer."""
        where = format_address(self._where)
        if not self._addresses:
            detail = f"looking up the rendezvous {where} took more than {waited:g} s"
            return CloseReason(Cause.UNKNOWN_HOST, detail, remote=False)
        hint = "is it running, and its UDP port open?"
        if _is_loopback(self._socket.address) and not _is_loopback(self._addresses[0]):
            hint = "this node listens on loopback, which reaches no other machine; use 0.0.0.0"
        detail = f"no answer from the rendezvous at {where} in {waited:g} s; {hint}"
        return CloseReason(Cause.NO_ANSWER, detail, remote=False)

    def _local_addresses(self) -> list[Address]:
        lan, (bound, port) = self._network.lan, self._socket.address
        hosts = [each.host for each in lan.interfaces(bound) if lan.may_be_local(each.host)]
        return [(host, port) for host in hosts[: wire.MAX_LOCAL_ADDRESSES]]


def _is_loopback(address: Address) -> bool:
    ip = numeric(address[0])
    return ip is not None and ip.is_loopback
