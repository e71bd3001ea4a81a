"""The rendezvous's record of which rooms exist, and who their members are.

Nothing here needs to outlive the process. A member repeats its code and number whenever it renews
its registration, so after a restart or an expiry the room is rebuilt from its members.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from replicast.rendezvous import wire
from replicast.rendezvous.codes import new_code
from replicast.rendezvous.limits import remember
from replicast.rendezvous.wire import MemberRole, RefusalCode
from replicast.system import Address
from replicast.system.token_bucket import TokenBucket
from replicast.transport.addresses import is_this_machine, origin_of, share_of

MEMBER_LIFETIME = 30.0  # seconds of silence after which a member is removed
STALE_AFTER = 12.0  # seconds of silence after which newcomers are sent to others first
LINGER = 2.0  # seconds of relaying after a LEAVE, which may overtake a connection's close
REQUEST_RATE, REQUEST_BURST = 100, 500  # of one member
MAX_EXPIRED = 65_536  # codes remembered, so that "expired" can be told from "wrong"


@dataclass(slots=True, eq=False)
class Registration:
    """The rendezvous's record of one room: its code, and how to reach its members."""

    code: str
    mesh: bool
    opener: str  # the origin whose allowance of rooms it uses
    members: dict[int, RegisteredMember] = field(default_factory=dict)  # by number, oldest first

    def contacts(self, now: float, key_hint: bytes = wire.NO_HINT) -> list[int]:
        """Return the numbers of the members that a newcomer should dial, best first.

        In a mesh, the member that joined first is the most likely host.
        """
        members = [
            member for member in self.members.values() if member.role.answers and not member.left
        ]
        if key_hint != wire.NO_HINT:
            members = [member for member in members if member.key_hint == key_hint] or members
        members.sort(key=lambda member: now - member.heard_at > STALE_AFTER)
        return [member.number for member in members[: wire.MAX_CONTACTS]]


@dataclass(slots=True, eq=False)
class RegisteredMember:
    """The rendezvous's record of one node in a room, with its addresses and rate limits."""

    token: bytes
    room: Registration
    number: int
    role: MemberRole
    address: Address
    heard_at: float
    requests: TokenBucket
    relayed: TokenBucket
    local_addresses: list[Address] = field(default_factory=list)
    key_hint: bytes = wire.NO_HINT
    left: bool = False

    def neighbour(self, number: int) -> RegisteredMember | None:
        """Return the member with `number`, if this member may talk to it.

        The clients of a server may not talk to each other.
        """
        other = self.room.members.get(number)
        if other is None or other is self or other.role is self.role is MemberRole.CLIENT:
            return None
        return other


class Registry:
    """Holds all the rooms and members, and enforces the limits on their numbers."""

    def __init__(
        self,
        entropy: Callable[[int], bytes],
        *,
        max_rooms: int,
        max_rooms_per_ip: int,
        max_members: int,
        relay_rate: float,
    ) -> None:
        self.by_code: dict[str, Registration] = {}
        self.by_token: dict[bytes, RegisteredMember] = {}
        self.by_address: dict[Address, RegisteredMember] = {}
        self._entropy = entropy
        self._max_rooms = max_rooms
        self._max_rooms_per_ip = max_rooms_per_ip
        self._max_members = max_members
        self._relay_rate = relay_rate
        self._opened: Counter[str] = Counter()
        self._expired: dict[str, None] = {}

    def register(
        self, token: bytes, address: Address, role: MemberRole, code: str, number: int, now: float
    ) -> RegisteredMember | RefusalCode:
        """Register a member, or return why it is refused.

        With no code it opens a room. With a code it joins one, and with a number too it returns to
        one.
        """
        if former := self.by_address.get(address):  # a restarted program on the same port
            self._remove(former)
        room = self._room_for(address, role, code, now)
        if isinstance(room, RefusalCode):
            return room
        if len(room.members) >= self._max_members or number in room.members:
            return RefusalCode.ROOM_FULL
        origin = origin_of(address[0])
        alike = sum(origin_of(each.address[0]) == origin for each in room.members.values())
        if alike >= share_of(self._max_members) and not is_this_machine(address[0]):
            return RefusalCode.ROOM_FULL
        while number == wire.NO_NUMBER or number in room.members:
            # Random, so that a newcomer does not take the number of one who is about to return.
            (number,) = wire.NUMBER.unpack(self._entropy(wire.NUMBER.size))
        requests = TokenBucket(REQUEST_RATE, REQUEST_BURST, now)
        relayed = TokenBucket(self._relay_rate, self._relay_rate, now)
        member = RegisteredMember(token, room, number, role, address, now, requests, relayed)
        room.members[number] = self.by_token[token] = self.by_address[address] = member
        return member

    def move(self, member: RegisteredMember, address: Address) -> None:
        """Follow a member whose router has given it another public address."""
        if former := self.by_address.get(address):
            self._remove(former)
        # Unless it was removed with the room of `former`.
        if self.by_address.pop(member.address, None):
            member.address = address
            self.by_address[address] = member

    def expire(self, now: float) -> None:
        """Remove the members that have left or been silent for too long."""
        for member in list(self.by_token.values()):
            overdue = now - member.heard_at > (LINGER if member.left else MEMBER_LIFETIME)
            if overdue and member.token in self.by_token:
                self._remove(member)

    def _room_for(
        self, address: Address, role: MemberRole, code: str, now: float
    ) -> Registration | RefusalCode:
        room = self.by_code.get(code)
        if role is MemberRole.SERVER or (role is MemberRole.PEER and room is None):
            return self._open(origin_of(address[0]), code, role.in_mesh)
        if room is None:
            return RefusalCode.EXPIRED if code in self._expired else RefusalCode.NO_ROOM
        if room.mesh != role.in_mesh:
            return RefusalCode.WRONG_KIND
        return room if role.answers or room.contacts(now) else RefusalCode.EXPIRED

    def _open(self, opener: str, code: str, mesh: bool) -> Registration | RefusalCode:
        if len(self.by_code) >= self._max_rooms or self._opened[opener] >= self._max_rooms_per_ip:
            return RefusalCode.TOO_MANY_ROOMS
        self._expired.pop(code, None)
        while not code or code in self.by_code or code in self._expired:
            code = new_code(self._entropy)
        self._opened[opener] += 1
        room = self.by_code[code] = Registration(code, mesh, opener)
        return room

    def _remove(self, member: RegisteredMember) -> None:
        """Remove a member. A room ends with its server, or with its mesh's last peer."""
        room = member.room
        for each in list(room.members.values()) if member.role is MemberRole.SERVER else [member]:
            del room.members[each.number], self.by_token[each.token], self.by_address[each.address]
        if not room.members:
            del self.by_code[room.code]
            remember(self._expired, room.code, None, MAX_EXPIRED)
            self._opened[room.opener] -= 1
            if not self._opened[room.opener]:
                del self._opened[room.opener]
