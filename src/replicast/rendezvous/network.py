"""A network on which a room's code is a host name, and its members are hosts."""

from collections.abc import Callable
from typing import NamedTuple

from replicast.link import Cause, CloseReason
from replicast.rendezvous.client import RendezvousClient
from replicast.rendezvous.codes import format_code, is_code, normalize, parse_code
from replicast.rendezvous.sockets import DOMAIN, RendezvousSocket, virtual_address
from replicast.rendezvous.wire import KEY_HINT_BYTES, MemberRole
from replicast.system import (
    Address,
    AddressError,
    Lookup,
    NetworkBackend,
    NetworkWrapper,
    Resolved,
    Socket,
    parse_address,
)
from replicast.system.invites import ANY_KEY, AnyKey, require_key, split_invite

PATIENCE = 5.0  # seconds without an answer, after which the rendezvous counts as down
ROOM: Address = f"any{DOMAIN}", 1
"""What to dial, to reach whoever receives the room's newcomers."""


class Target(NamedTuple):
    """What a joiner was told to join."""

    address: Address  # to dial
    code: str | None  # as it was typed, if there is a rendezvous
    pin: bytes | None


def parse_target(
    text: str, rendezvous: str | None, token: str, option: str, key: str | AnyKey | None
) -> Target:
    """Read an address, a room code or an invite to either. `key` is the value of `option`.

    Raises ValueError if `token` would go to a stranger.
    """
    text, pin = split_invite(text, option, key)
    address = _address_in(text, rendezvous)
    if token and pin is None and key is not ANY_KEY:
        require_key(address[0], option)
    return Target(address, None if rendezvous is None else text, pin)


def _address_in(text: str, rendezvous: str | None) -> Address:
    if rendezvous is not None:
        if not isinstance(text, str):
            raise TypeError(
                f"a room code is a string such as 'K7Q-2MX', not {text!r}; a host's code is None "
                "until it has been updated and the rendezvous has answered"
            )
        return ROOM
    try:
        address = parse_address(text)
    except AddressError as error:
        if not isinstance(text, str) or not is_code(normalize(text)):
            raise
        raise AddressError(f"{error}; if it is a room code, pass rendezvous= too") from None
    if address[1] == 0:
        raise ValueError(f"cannot connect to {text!r}: use its real port, not 0")
    return address


class RendezvousNetwork(NetworkWrapper):
    """One node's network, with one socket. Without a `code` it opens a room, and with one it joins.

    `on_change` is told the code once there is a seat, and the reason when there is none.
    """

    def __init__(
        self,
        network: NetworkBackend,
        rendezvous: str,
        role: MemberRole,
        code: str | None,
        timeout: float,
        on_change: Callable[[str | CloseReason], object],
    ) -> None:
        super().__init__(network)
        self.socket: RendezvousSocket | None = None
        self._where = parse_address(rendezvous)
        if self._where[1] == 0:
            raise ValueError(f"the rendezvous is not at {rendezvous!r}: use its real port, not 0")
        self._role = role
        self._timeout = timeout
        self._on_change = on_change
        self._code = ""
        self._mistyped: CloseReason | None = None
        try:  # Players type codes, so this is reported in the same way as any other wrong one.
            self._code = "" if code is None else parse_code(code)
        except ValueError as error:
            self._mistyped = CloseReason(Cause.WRONG_CODE, str(error), remote=False)

    @property
    def outcome(self) -> str | CloseReason | None:
        """The room's code, the reason why it has no seat there, or None for "not yet"."""
        return self._mistyped if self.socket is None else self.socket.membership.outcome

    def listen(self, address: Address) -> Socket:
        socket = self._network.listen(address)
        return socket if self._mistyped else self._enter(socket)

    def open(self, remote: Address) -> Socket:
        return self.socket or self._enter(self._network.open(self._where))

    def lookup(self, address: Address) -> Lookup:
        if address == ROOM:
            return _RoomLookup(self)
        return Resolved(address) if address[0].endswith(DOMAIN) else self._network.lookup(address)

    def seek(self, key: bytes | None) -> None:
        """Ask to be sent to the peer that has this key, since any peer of a mesh may answer."""
        if self.socket is not None and key is not None:
            self.socket.membership.key_hint = key[:KEY_HINT_BYTES]

    def receive_newcomers(self, key: bytes) -> None:
        """A peer is part of its mesh, and can tell those who hold its key where the host is."""
        if self.socket is not None:
            membership, listing = self.socket.membership, (MemberRole.PEER, key[:KEY_HINT_BYTES])
            if (membership.role, membership.key_hint) != listing:
                membership.role, membership.key_hint = listing
                membership.renew()

    def explain(self, ending: CloseReason) -> CloseReason:
        """Why a dial to `ROOM` failed, in terms of the code that the player typed."""
        if ending.reason is Cause.UNKNOWN_HOST and isinstance(self.outcome, CloseReason):
            return self.outcome
        if ending.reason is Cause.UNKNOWN_HOST and self.socket is not None:
            return self.socket.membership.silence(self._timeout)
        if ending.reason is Cause.WRONG_KEY:
            detail = f"nobody in room {format_code(self._code)} has the key that was given"
            return CloseReason(Cause.WRONG_KEY, f"{detail}; ask for a new invite", remote=False)
        if ending.reason is Cause.NO_ANSWER:
            detail = f"the game in room {format_code(self._code)} did not answer, directly or "
            return CloseReason(Cause.NO_ANSWER, f"{detail}through the relay", remote=False)
        return ending

    def close(self) -> None:
        if self.socket is not None:
            self.socket.close()

    def _enter(self, socket: Socket) -> RendezvousSocket:
        network, patience = self._network, max(PATIENCE, self._timeout if self._code else 0)
        membership = RendezvousClient(
            network, socket, self._where, self._role, self._code, patience
        )
        membership.on_change = self._on_change
        self.socket = RendezvousSocket(network, socket, membership)
        return self.socket


class _RoomLookup:
    """Until it has an answer, a dial has no endpoint that would read the socket, so this does."""

    def __init__(self, room: RendezvousNetwork) -> None:
        self._room = room

    def poll(self) -> list[Address] | None:
        room = self._room
        if room.outcome is None:
            room.open(ROOM)
        if room.socket is not None:
            room.socket.poll()
        if isinstance(room.outcome, CloseReason):
            raise OSError(room.outcome.detail)
        contacts = room.socket.membership.contacts if room.socket else []
        return [virtual_address(number) for number in contacts] or None
