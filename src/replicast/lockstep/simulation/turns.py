"""The data that peers agree on: a match's settings, its players' slots, and each turn's inputs.

A `MatchRoster` is computed from the earlier turns alone. Peers that have the same turns therefore
have the same players, and a late joiner or a replay needs no other source.
"""

from __future__ import annotations

import hashlib
import math
from typing import Annotated, Final, NamedTuple

from replicast.objects.fields import field
from replicast.schema.records import pack

MOST_SLOTS: Final = 64  # at one time
MOST_PLAYERS: Final = 4096  # over a whole match
MOST_VOTES: Final = 8  # in one record
MOST_DELAY: Final = 60  # turns
MOST_ROLLBACK: Final = 120
# In turns; honest peers are never more than 2 * (MOST_DELAY + MOST_ROLLBACK) apart.
HORIZON: Final = 512
JOIN_DELAY: Final = 0.5  # seconds from a newcomer's admission to their first turn
SHORTEST_TURN: Final = 1 / 240
LONGEST_TURN: Final = 10.0
MOST_STEPS: Final = 240

Count = Annotated[int, field(min=0)]
Word = Annotated[int, field(min=0, max=2**32 - 1)]
Token = Annotated[bytes, field(max_length=64)]
Name = Annotated[str, field(max_length=1024)]


class MatchSettings(NamedTuple):
    """The settings that the host fixes when it starts a match."""

    id: Token
    fingerprint: Token  # of the schema
    seed: Word
    turn_length: Annotated[float, field(min=SHORTEST_TURN, max=LONGEST_TURN)]
    steps: Annotated[int, field(min=1, max=MOST_STEPS)]
    late_join: bool

    @property
    def dt(self) -> float:
        """The length of a step, in seconds."""
        return self.turn_length / self.steps

    def turns_in(self, seconds: float) -> int:
        """Convert seconds to a number of turns, rounding up."""
        return math.ceil(seconds / self.turn_length)


class PendingPlayer(NamedTuple):
    """Identifies a peer that wants a slot, or that holds one."""

    peer: Count  # the peer's id in the mesh
    generation: Count  # counts the `Match` objects made on that peer
    key: Token
    name: Name


class PlayerSlot(NamedTuple):
    """One continuous stay of a player in the match.

    A player who comes back gets a new slot, and keeps their id and name.
    """

    number: Count
    player: Count
    name: Name
    first: Count  # the first turn that it plays in
    holder: PendingPlayer

    @staticmethod
    def of(applicant: PendingPlayer, number: int, first: int) -> PlayerSlot:
        """Create a slot that starts at turn `first`, with the peer's id as its player id."""
        return PlayerSlot(number, applicant.peer, applicant.name, first, applicant)

    def arrival(self, settings: MatchSettings) -> int:
        """Return the first turn in which this player can give commands.

        A late joiner sends empty records for its earlier turns at once, and uses that time to catch
        up.
        """
        return self.first and self.first + settings.turns_in(JOIN_DELAY)


class TurnChecksum(NamedTuple):
    """The hashes that a player reports for a turn that it has run, to detect desyncs."""

    checksum: Word  # of the state after the turn
    digest: Word  # of all players' records up to the turn


class TurnInput(NamedTuple):
    """One player's input record for one turn: commands, input, votes for joiners, and checksums."""

    commands: tuple[bytes, ...] = ()
    input: bytes | None = None
    pause: bool | None = None
    votes: Annotated[tuple[PendingPlayer, ...], field(max_length=MOST_VOTES)] = ()
    checksums: Annotated[tuple[TurnChecksum, ...], field(max_length=HORIZON)] = ()
    checksum_lag: Count = 0  # how many turns back the first checksum is from


class Turn(NamedTuple):
    """The encoded input record of each slot in a turn, or None for a slot that has ended."""

    records: Annotated[tuple[bytes | None, ...], field(max_length=MOST_SLOTS)]


class MatchRoster(NamedTuple):
    """The players of a match, and a digest of its inputs, just before `turn`.

    `slots` includes admitted players whose first turn is still to come. `former` has the last slot
    of each player who has left.
    """

    turn: Count
    slots: Annotated[tuple[PlayerSlot, ...], field(max_length=MOST_SLOTS)]
    former: Annotated[tuple[PlayerSlot, ...], field(max_length=MOST_PLAYERS)] = ()
    digest: Token = b""

    def playing(self, turn: int) -> list[PlayerSlot]:
        """Return the slots that take part in `turn`."""
        return [slot for slot in self.slots if slot.first <= turn]

    def after(
        self, turn: Turn, records: list[TurnInput | None], settings: MatchSettings
    ) -> MatchRoster:
        """Return the roster after one more turn, with departures and admissions applied.

        A joiner is admitted in the turn where every player votes for it. No single player can
        therefore invent a joiner or give it a false key, and nothing depends on the host.
        """
        pairs = zip(self.playing(self.turn), records, strict=True)
        cut = tuple([slot for slot, record in pairs if record is None])
        slots = tuple([slot for slot in self.slots if slot not in cut]) if cut else self.slots
        digest = hashlib.blake2b(self.digest + pack(turn), digest_size=16).digest()
        roster = MatchRoster(self.turn + 1, slots, self.former + cut, digest)
        ballots = [record.votes for record in records if record is not None]
        for applicant in ballots[0] if ballots else ():
            unanimous = all(applicant in ballot for ballot in ballots)
            if unanimous and roster.admits(applicant, settings):
                roster = roster._with_player(applicant, settings)
        return roster

    def admits(self, applicant: PendingPlayer, settings: MatchSettings) -> bool:
        """Return whether an applicant may have a slot.

        A returning player must wait until their old slot has ended.
        """
        last = self._last_slot_of(applicant)
        player = last.player if last else applicant.peer
        for slot in self.slots:
            same_holder = applicant.peer == slot.holder.peer or applicant.key == slot.holder.key
            if same_holder or player == slot.player:
                return False
        has_capacity = settings.late_join and len(self.slots) + len(self.former) < MOST_PLAYERS
        return len(self.slots) < MOST_SLOTS and (last is not None or has_capacity)

    def _last_slot_of(self, applicant: PendingPlayer) -> PlayerSlot | None:
        return next((slot for slot in self.former if slot.holder.key == applicant.key), None)

    def _with_player(self, applicant: PendingPlayer, settings: MatchSettings) -> MatchRoster:
        number = 1 + max(slot.number for slot in self.slots + self.former)
        slot = PlayerSlot.of(applicant, number, self.turn + settings.turns_in(JOIN_DELAY))
        if last := self._last_slot_of(applicant):
            slot = slot._replace(player=last.player, name=last.name)
        former = tuple([each for each in self.former if each.player != slot.player])
        return self._replace(slots=(*self.slots, slot), former=former)

    @property
    def short_digest(self) -> int:
        """The first 32 bits of the digest of all earlier turns."""
        return int.from_bytes(self.digest[:4], "little")


class JoinSnapshot(NamedTuple):
    """Everything that a peer or a replay needs to follow a match from one turn onward."""

    settings: MatchSettings
    roster: MatchRoster
    state: tuple[bytes, ...]  # a snapshot in pieces; none before the first turn
