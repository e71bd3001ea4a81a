"""A network backend on which a room and each of its members can be dialled like a host."""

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
"""The address to dial in order to reach whichever member admits new players to the room."""


class Target(NamedTuple):
    """The game that a node was asked to join: its address or room code, and the key to pin."""

    address: Address  # to dial
    code: str | None  # as it was typed, if there is a rendezvous
    pin: bytes | None


def parse_target(
    text: str, rendezvous: str | None, token: str, option: str, key: str | AnyKey | None
) -> Target:
    """Parse an address, a room code, or an invite to either.

    `key` is the value of the argument named `option`. Raises ValueError if `token` would be sent to
    another machine whose key is not known.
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
    """Puts a node's one socket in a room: the room with `code`, or else a new one.

    `on_change` is called with the code once the node is registered, and with the reason when that
    fails.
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
        """The room's code, the reason why registration failed, or None while it is pending."""
        return self._mistyped if self.socket is None else self.socket.client.outcome

    def listen(self, address: Address) -> Socket:
        """Bind a socket to `address`, and start registering it in the room."""
        socket = self._network.listen(address)
        return socket if self._mistyped else self._enter(socket)

    def open(self, remote: Address) -> Socket:
        """Return the node's socket, opening and registering it on the first call."""
        return self.socket or self._enter(self._network.open(self._where))

    def lookup(self, address: Address) -> Lookup:
        """Resolve `ROOM` to the members to dial. A member's address resolves to itself."""
        if address == ROOM:
            return _RoomLookup(self)
        return Resolved(address) if address[0].endswith(DOMAIN) else self._network.lookup(address)

    def seek(self, key: bytes | None) -> None:
        """Ask to be sent to the peer that has this key, since any peer of a mesh may answer."""
        if self.socket is not None and key is not None:
            self.socket.client.key_hint = key[:KEY_HINT_BYTES]

    def receive_newcomers(self, key: bytes) -> None:
        """Register as a full peer of the mesh, to which joining peers may be sent.

        Joiners whose invite has `key` are sent here first, and this peer tells them the host.
        """
        if self.socket is not None:
            client, listing = self.socket.client, (MemberRole.PEER, key[:KEY_HINT_BYTES])
            if (client.role, client.key_hint) != listing:
                client.role, client.key_hint = listing
                client.renew()

    def explain(self, ending: CloseReason) -> CloseReason:
        """Reword a failed dial to `ROOM` in terms of the code that the player typed."""
        if ending.reason is Cause.UNKNOWN_HOST and isinstance(self.outcome, CloseReason):
            return self.outcome
        if ending.reason is Cause.UNKNOWN_HOST and self.socket is not None:
            return self.socket.client.timeout_reason(self._timeout)
        if ending.reason is Cause.WRONG_KEY:
            detail = f"nobody in room {format_code(self._code)} has the key that was given"
            return CloseReason(Cause.WRONG_KEY, f"{detail}; ask for a new invite", remote=False)
        if ending.reason is Cause.NO_ANSWER:
            detail = f"the game in room {format_code(self._code)} did not answer, directly or "
            return CloseReason(Cause.NO_ANSWER, f"{detail}through the relay", remote=False)
        return ending

    def close(self) -> None:
        """Leave the room and close the socket."""
        if self.socket is not None:
            self.socket.close()

    def _enter(self, socket: Socket) -> RendezvousSocket:
        network, patience = self._network, max(PATIENCE, self._timeout if self._code else 0)
        client = RendezvousClient(network, socket, self._where, self._role, self._code, patience)
        client.on_change = self._on_change
        self.socket = RendezvousSocket(network, socket, client)
        return self.socket


class _RoomLookup:
    """Resolves `ROOM` by waiting for the rendezvous to name the members to dial.

    It reads the socket itself, because a dial has no endpoint until its lookup is done.
    """

    def __init__(self, room: RendezvousNetwork) -> None:
        self._room = room

    def poll(self) -> list[Address] | None:
        """Return the members' addresses, or None if still waiting. Raise OSError on failure."""
        room = self._room
        if room.outcome is None:
            room.open(ROOM)
        if room.socket is not None:
            room.socket.poll()
        if isinstance(room.outcome, CloseReason):
            raise OSError(room.outcome.detail)
        contacts = room.socket.client.contacts if room.socket else []
        return [virtual_address(number) for number in contacts] or None
