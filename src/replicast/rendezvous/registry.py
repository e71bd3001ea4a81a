"""The rendezvous's books: which rooms there are, and who sits in them.

Nothing here needs to outlive the process. A member repeats its code and number whenever it renews
its seat, so after a restart, or a silence that cost the seat, the room is rebuilt from its members.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from replicast.rendezvous import wire
from replicast.rendezvous.codes import new_code
from replicast.rendezvous.limits import Bucket, remember
from replicast.rendezvous.wire import MemberRole, RefusalCode
from replicast.system import Address
from replicast.transport.addresses import is_this_machine, origin_of, share_of

SEAT_LIFETIME = 30.0  # seconds of silence after which a seat is given up
DOUBTED_AFTER = 12.0  # seconds of silence after which newcomers are sent to others first
LINGER = 2.0  # seconds that a seat still relays after a leave, which may have overtaken a goodbye
REQUEST_RATE, REQUEST_BURST = 100, 500  # of one member
MAX_EXPIRED = 65_536  # codes remembered, so that "expired" can be told from "wrong"


@dataclass(slots=True, eq=False)
class Registration:
    code: str
    mesh: bool
    opener: str  # the origin whose allowance of rooms it uses
    seats: dict[int, RegisteredMember] = field(
        default_factory=dict
    )  # by number, longest-standing first

    def contacts(self, now: float, key_hint: bytes = wire.NO_HINT) -> list[int]:
        """Whom a newcomer should dial, best first. In a mesh the eldest is most likely the host."""
        seats = [seat for seat in self.seats.values() if seat.role.answers and not seat.left]
        if key_hint != wire.NO_HINT:
            seats = [seat for seat in seats if seat.key_hint == key_hint] or seats
        seats.sort(key=lambda seat: now - seat.heard_at > DOUBTED_AFTER)
        return [seat.number for seat in seats[: wire.MAX_CONTACTS]]


@dataclass(slots=True, eq=False)
class RegisteredMember:
    token: bytes
    room: Registration
    number: int
    role: MemberRole
    address: Address
    heard_at: float
    requests: Bucket
    relayed: Bucket
    local_addresses: list[Address] = field(default_factory=list)
    key_hint: bytes = wire.NO_HINT
    left: bool = False

    def neighbour(self, number: int) -> RegisteredMember | None:
        """Another member that this one may talk to. A server's clients are kept apart."""
        other = self.room.seats.get(number)
        if other is None or other is self or other.role is self.role is MemberRole.CLIENT:
            return None
        return other


class Registry:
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

    def seat(
        self, token: bytes, address: Address, role: MemberRole, code: str, number: int, now: float
    ) -> RegisteredMember | RefusalCode:
        """Open a room (no code), join one (no number), or return to one (both)."""
        if former := self.by_address.get(address):  # a restarted program on the same port
            self._unseat(former)
        room = self._room_for(address, role, code, now)
        if isinstance(room, RefusalCode):
            return room
        if len(room.seats) >= self._max_members or number in room.seats:
            return RefusalCode.ROOM_FULL
        origin = origin_of(address[0])
        alike = sum(origin_of(each.address[0]) == origin for each in room.seats.values())
        if alike >= share_of(self._max_members) and not is_this_machine(address[0]):
            return RefusalCode.ROOM_FULL
        while number == wire.NO_NUMBER or number in room.seats:
            # Random, so that a newcomer does not take the number of one who is about to return.
            (number,) = wire.NUMBER.unpack(self._entropy(wire.NUMBER.size))
        requests = Bucket(REQUEST_RATE, REQUEST_BURST, now)
        relayed = Bucket(self._relay_rate, self._relay_rate, now)
        seat = RegisteredMember(token, room, number, role, address, now, requests, relayed)
        room.seats[number] = self.by_token[token] = self.by_address[address] = seat
        return seat

    def move(self, seat: RegisteredMember, address: Address) -> None:
        """Follow a member whose router has given it another public address."""
        if former := self.by_address.get(address):
            self._unseat(former)
        if self.by_address.pop(seat.address, None):  # unless it sat in the room of `former`
            seat.address = address
            self.by_address[address] = seat

    def expire(self, now: float) -> None:
        for seat in list(self.by_token.values()):
            overdue = now - seat.heard_at > (LINGER if seat.left else SEAT_LIFETIME)
            if overdue and seat.token in self.by_token:
                self._unseat(seat)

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

    def _unseat(self, seat: RegisteredMember) -> None:
        """A server's room ends with its server, and a mesh's with its last member."""
        room = seat.room
        for each in list(room.seats.values()) if seat.role is MemberRole.SERVER else [seat]:
            del room.seats[each.number], self.by_token[each.token], self.by_address[each.address]
        if not room.seats:
            del self.by_code[room.code]
            remember(self._expired, room.code, None, MAX_EXPIRED)
            self._opened[room.opener] -= 1
            if not self._opened[room.opener]:
                del self._opened[room.opener]
