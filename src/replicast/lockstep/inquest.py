"""Explains a desync, once the game has stopped.

Every player sends everyone a `Testimony`: its checksums, and the signed records that it holds.
Those show the first turn that differs, who sides with whom, and whether anyone signed two things.
The state after that turn is then fetched from one player on each side, and compared.
"""

from __future__ import annotations

from contextlib import suppress
from itertools import islice
from typing import Final, NamedTuple

from replicast.kernel.bits import Malformed
from replicast.lockstep.checkpoint import pack_state, unpack_state
from replicast.lockstep.engine import MOST_DIFFERENCES, Engine, in_pieces
from replicast.lockstep.events import Desync
from replicast.lockstep.ledger import Ledger
from replicast.lockstep.notes import Ask, Evidence, Run, Testimony
from replicast.lockstep.party import Party
from replicast.lockstep.reading import Difference, differences
from replicast.lockstep.runner import Runner
from replicast.lockstep.streams import Stream, TwoFaced
from replicast.lockstep.turns import Claim, Seat
from replicast.objects.player import Player

PATIENCE: Final = 10.0  # seconds for the testimonies, and again for the states
ASK_INTERVAL: Final = 2.0  # seconds between one peer's requests for a state


class Finding(NamedTuple):
    turn: int
    minority: list[Player]
    witnesses: tuple[int, ...]  # a peer of the majority and one of the minority, if both are here
    cheaters: list[Player]


class Inquest:
    def __init__(self, party: Party, engine: Engine, ledger: Ledger, runner: Runner) -> None:
        self.report: Desync | None = None
        self._party = party
        self._engine = engine
        self._ledger = ledger
        self._runner = runner
        self._testimonies: dict[int, Testimony] = {}  # by peer, in the order they came
        self._finding: Finding | None = None
        self._states: dict[int, tuple[bytes, ...]] = {}
        self._deadline: float | None = None
        self._answered: dict[int, float] = {}

    def hear_testimony(self, sender: int, testimony: Testimony) -> None:
        if any(seat.holder.peer == sender for seat in self._ledger.standing.seats):
            self._testimonies.setdefault(sender, testimony)
            self._ledger.halt_at(max(testimony.halt, self._runner.oldest))

    def hear_ask(self, sender: int, ask: Ask, now: float) -> None:
        if now >= self._answered.get(sender, now):
            self._answered = {id: at for id, at in self._answered.items() if at > now}
            self._answered[sender] = now + ASK_INTERVAL
            self._party.send(sender, Evidence(ask.turn, self._state_after(ask.turn)))

    def hear_evidence(self, sender: int, evidence: Evidence) -> None:
        if self._finding and sender in self._finding.witnesses:
            self._states.setdefault(sender, evidence.state)

    def _state_after(self, turn: int) -> tuple[bytes, ...]:
        kept = self._runner.checkpoints.get(turn + 1) if turn in self._runner.claims else None
        return () if kept is None else in_pieces(pack_state(kept.state))

    def open_alone(self, turn: int, witness: int, now: float) -> None:
        """The players agree with each other, and we, who only watch, do not."""
        party = self._party
        self._ledger.halt_at(self._engine.turn)
        self._summon(Finding(turn, [party.members[party.id]], (witness, party.id), []), now)

    def proceed(self, streams: list[Stream], now: float) -> None:
        """Called while the game is stopped, until there is a `report`. A watcher has no streams."""
        party = self._party
        if self._deadline is None:
            self._deadline = now + PATIENCE
            if streams:
                self._testify(streams)
        if self._finding is None:
            seats = self._ledger.standing_at(self._engine.turn).playing(self._engine.turn)
            heard = [s.holder.peer in self._testimonies or party.has_gone(s) for s in seats]
            if all(heard) or now > self._deadline:
                self._summon(self._weigh(seats), now)
        if (finding := self._finding) is not None:
            heard = [id in self._states or id not in party.members for id in finding.witnesses]
            if all(heard) or now > self._deadline:
                self.report = self._conclude(finding)

    def _testify(self, streams: list[Stream]) -> None:
        first, claims = self._runner.oldest, tuple(self._runner.claims.values())
        runs = tuple(filter(None, [stream.run_from(0) for stream in streams]))
        testimony = Testimony(self._engine.turn, first, claims, runs)
        self._testimonies[self._party.id] = testimony
        self._party.send_all(testimony)

    def _weigh(self, seats: list[Seat]) -> Finding:
        cast, standing = self._engine.keeper.cast, self._ledger.standing
        cheaters = [cast[s.player] for s in standing.seats + standing.former if self._two_faced(s)]
        for turn in range(self._runner.oldest, self._engine.turn):
            sides: dict[Claim, list[Seat]] = {}
            for seat in self._ledger.standing_at(turn).playing(turn):
                if (claim := self._claim_of(seat, turn)) is not None:
                    sides.setdefault(claim, []).append(seat)
            if len(sides) > 1:
                most, *others = sorted(sides.values(), key=len, reverse=True)
                minority = sorted(seat for side in others for seat in side)
                players = [cast[seat.player] for seat in minority]
                return Finding(turn, players, self._witnesses(most, minority), cheaters)
        caller = next(iter(self._testimonies), None)  # who stopped the game with no cause to show
        blamed = [cast[s.player] for s in seats if s.holder.peer == caller and not cheaters]
        return Finding(self._engine.turn, blamed, (), cheaters)

    def _witnesses(self, *sides: list[Seat]) -> tuple[int, ...]:
        here = [[s.holder.peer for s in side if not self._party.has_gone(s)] for side in sides]
        return tuple([peers[0] for peers in here]) if all(here) else ()

    def _claim_of(self, seat: Seat, turn: int) -> Claim | None:
        """What it signed in a record counts before what it says now."""
        signed = self._ledger.claims.get(turn, {}).get(seat.number)
        testimony = self._testimonies.get(seat.holder.peer)
        if signed is None and testimony and 0 <= turn - testimony.first < len(testimony.claims):
            return testimony.claims[turn - testimony.first]
        return signed

    def _two_faced(self, seat: Seat) -> bool:
        """Whether the runs of that seat which the players hold cannot all be of one stream."""
        held: list[Run] = []
        for testimony in self._testimonies.values():
            held += [run for run in testimony.runs if run.seat == seat.number][:1]
        stream = None
        for run in sorted(held, key=lambda run: run.first):
            if stream is None or run.first > stream.head:
                stream = Stream(self._engine.terms.id, seat, run.first)
            try:
                with suppress(Malformed):  # which is no evidence against the seat
                    stream.accept(run)
            except TwoFaced:
                return True
        return False

    def _summon(self, finding: Finding, now: float) -> None:
        self._finding, self._deadline = finding, now + PATIENCE
        for id in finding.witnesses:
            if id == self._party.id:
                self._states[id] = self._state_after(finding.turn)
            self._party.send(id, Ask(finding.turn))

    def _conclude(self, finding: Finding) -> Desync:
        found: tuple[Difference, ...] = ()
        pieces = [self._states.get(id, ()) for id in finding.witnesses]
        if pieces and all(pieces):
            with suppress(Malformed):
                states = [unpack_state(b"".join(each)) for each in pieces]
                all_found = differences(self._engine.keeper.schema, *states)
                found = tuple(islice(all_found, MOST_DIFFERENCES))
        minority, cheaters = tuple(finding.minority), tuple(finding.cheaters)
        return Desync(finding.turn, self._engine.turn, minority, found, cheaters)
