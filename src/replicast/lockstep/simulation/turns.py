"""What peers agree on: the terms of a match, who has a seat, and each player's part in each turn.

A `MatchRoster` follows from the turns before it alone, so all who have the same turns
have the same players, and a joiner or a replay needs no other source.
"""

from __future__ import annotations

import hashlib
import math
from typing import Annotated, Final, NamedTuple

from replicast.objects.fields import field
from replicast.schema.records import pack

MOST_SEATS: Final = 64  # at one time
MOST_PLAYERS: Final = 4096  # over a whole match
MOST_VOTES: Final = 8  # in one record
MOST_DELAY: Final = 60  # turns
MOST_ROLLBACK: Final = 120
HORIZON: Final = 512  # turns. Honest peers are never further apart than twice the two above
NOTICE: Final = 0.5  # seconds from a newcomer's admission to their first turn
SHORTEST_TURN: Final = 1 / 240
LONGEST_TURN: Final = 10.0
MOST_STEPS: Final = 240

Count = Annotated[int, field(min=0)]
Word = Annotated[int, field(min=0, max=2**32 - 1)]
Token = Annotated[bytes, field(max_length=64)]
Name = Annotated[str, field(max_length=1024)]


class MatchSettings(NamedTuple):
    """Set by the host, once."""

    id: Token
    fingerprint: Token  # of the schema
    seed: Word
    turn_length: Annotated[float, field(min=SHORTEST_TURN, max=LONGEST_TURN)]
    steps: Annotated[int, field(min=1, max=MOST_STEPS)]
    late_join: bool

    @property
    def dt(self) -> float:
        return self.turn_length / self.steps

    def turns_in(self, seconds: float) -> int:
        return math.ceil(seconds / self.turn_length)


class PendingPlayer(NamedTuple):
    peer: Count  # their id in the mesh
    edition: Count  # which of that peer's `Match` objects it is
    key: Token
    name: Name


class PlayerSlot(NamedTuple):
    """One stay in the match. A player who comes back has a new seat, and their old id and name."""

    number: Count
    player: Count
    name: Name
    first: Count  # turn
    holder: PendingPlayer

    @staticmethod
    def of(applicant: PendingPlayer, number: int, first: int) -> PlayerSlot:
        return PlayerSlot(number, applicant.peer, applicant.name, first, applicant)

    def arrival(self, terms: MatchSettings) -> int:
        """A newcomer seals its turns before this one at once, and uses them to catch up."""
        return self.first and self.first + terms.turns_in(NOTICE)


class TurnChecksum(NamedTuple):
    """What a player says of a turn that it has run."""

    checksum: Word  # of the state after it
    digest: Word  # of everyone's records up to it


class TurnInput(NamedTuple):
    """One player's part in one turn."""

    commands: tuple[bytes, ...] = ()
    input: bytes | None = None
    pause: bool | None = None
    votes: Annotated[tuple[PendingPlayer, ...], field(max_length=MOST_VOTES)] = ()
    claims: Annotated[tuple[TurnChecksum, ...], field(max_length=HORIZON)] = ()
    claim_lag: Count = 0  # how many turns before this one the first claim is of


class Turn(NamedTuple):
    """The record of each seat that plays in it, or None where that seat is cut off."""

    records: Annotated[tuple[bytes | None, ...], field(max_length=MOST_SEATS)]


class MatchRoster(NamedTuple):
    """How things stand before `turn`."""

    turn: Count
    seats: Annotated[
        tuple[PlayerSlot, ...], field(max_length=MOST_SEATS)
    ]  # with those yet to begin
    former: Annotated[
        tuple[PlayerSlot, ...], field(max_length=MOST_PLAYERS)
    ] = ()  # a player's last
    digest: Token = b""

    def playing(self, turn: int) -> list[PlayerSlot]:
        return [seat for seat in self.seats if seat.first <= turn]

    def after(
        self, turn: Turn, records: list[TurnInput | None], terms: MatchSettings
    ) -> MatchRoster:
        """A newcomer is seated in the turn where every player votes for them.

        So no one player can invent one, or give them a false key, and nothing hangs on the host.
        """
        pairs = zip(self.playing(self.turn), records, strict=True)
        cut = tuple([seat for seat, record in pairs if record is None])
        seats = tuple([seat for seat in self.seats if seat not in cut]) if cut else self.seats
        digest = hashlib.blake2b(self.digest + pack(turn), digest_size=16).digest()
        standing = MatchRoster(self.turn + 1, seats, self.former + cut, digest)
        ballots = [record.votes for record in records if record is not None]
        for applicant in ballots[0] if ballots else ():
            if all(applicant in ballot for ballot in ballots) and standing.admits(applicant, terms):
                standing = standing._seating(applicant, terms)
        return standing

    def admits(self, applicant: PendingPlayer, terms: MatchSettings) -> bool:
        """One who comes back waits until their old seat is cut off."""
        last = self._last_seat_of(applicant)
        player = last.player if last else applicant.peer
        for seat in self.seats:
            holder = seat.holder
            if (
                applicant.peer == holder.peer
                or applicant.key == holder.key
                or player == seat.player
            ):
                return False
        room = terms.late_join and len(self.seats) + len(self.former) < MOST_PLAYERS
        return len(self.seats) < MOST_SEATS and (last is not None or room)

    def _last_seat_of(self, applicant: PendingPlayer) -> PlayerSlot | None:
        return next((seat for seat in self.former if seat.holder.key == applicant.key), None)

    def _seating(self, applicant: PendingPlayer, terms: MatchSettings) -> MatchRoster:
        number = 1 + max(seat.number for seat in self.seats + self.former)
        seat = PlayerSlot.of(applicant, number, self.turn + terms.turns_in(NOTICE))
        if last := self._last_seat_of(applicant):
            seat = seat._replace(player=last.player, name=last.name)
        former = tuple([each for each in self.former if each.player != seat.player])
        return self._replace(seats=(*self.seats, seat), former=former)

    @property
    def short_digest(self) -> int:
        return int.from_bytes(self.digest[:4], "little")


class JoinSnapshot(NamedTuple):
    """All that it takes to follow a match from one turn on."""

    terms: MatchSettings
    standing: MatchRoster
    state: tuple[bytes, ...]  # a snapshot in pieces; none before the first turn
