"""A match that is under way, on one peer: takes in notes, runs what is due, and sends."""

from __future__ import annotations

import math
from typing import Final, NamedTuple

from replicast.kernel.bits import Malformed
from replicast.lockstep.simulation.events import Waiting
from replicast.lockstep.simulation.match_file import MatchWriter
from replicast.lockstep.simulation.stepper import Stepper
from replicast.lockstep.simulation.turns import HORIZON, JoinSnapshot, PlayerSlot
from replicast.lockstep.sync import protocol
from replicast.lockstep.sync.confirmed_turns import ConfirmedTurns
from replicast.lockstep.sync.desync_report import DesyncDiagnosis
from replicast.lockstep.sync.input_exchange import InputExchange
from replicast.lockstep.sync.local_input import InputWriter
from replicast.lockstep.sync.outbox import Outbox
from replicast.lockstep.sync.peers import MatchPeers
from replicast.lockstep.sync.protocol import MatchPhase, Note, Turns
from replicast.lockstep.sync.rollback import RollbackRunner
from replicast.lockstep.sync.spectators import WINDOW, SpectatorFeed
from replicast.lockstep.sync.time_sync import MOST_AT_ONCE, PeerTiming, TimeSync
from replicast.objects.player import Player

LONGEST_SILENCE: Final = 0.04  # seconds between beats, when steps are further apart or held up
CUSHION: Final = 0.3  # seconds of turns that a watcher may have in hand before it hurries
KEPT: Final = 3.0  # seconds of checkpoints that no player needs, for a watcher's desync report


class LocalOptions(NamedTuple):
    """What each peer decides for itself."""

    delay: int | None
    rollback: int


class MatchSession:
    def __init__(
        self,
        party: MatchPeers,
        engine: Stepper,
        outbox: Outbox,
        choices: LocalOptions,
        opening: JoinSnapshot,
        recorder: MatchWriter | None,
        now: float,
    ) -> None:
        """The engine has just been given `opening`."""
        self.ledger = ConfirmedTurns(engine, opening.standing, self._blame)
        self.exchange = InputExchange(party, self.ledger, engine.commands)
        self.runner = RollbackRunner(engine, self.ledger, self.exchange.guess)
        self.inquest = DesyncDiagnosis(party, engine, self.ledger, self.runner)
        self.pace = TimeSync(engine.terms, *choices, now)
        self.waiting: tuple[Player, ...] = ()
        self.stalls = 0
        self._feed = SpectatorFeed(party, engine, self.ledger, self.runner)
        self._party = party
        self._engine = engine
        self._outbox = outbox
        self._author: InputWriter | None = None
        self._window = choices.rollback
        self._recorder = recorder
        self._stalled_at = 0  # the turn
        self._beat_at = -math.inf
        self._news = False  # whether anything has come that may prove a guess wrong
        self._begin(opening)

    def _begin(self, opening: JoinSnapshot) -> None:
        self._opened = self._verified = self._recorded = opening.standing.turn
        if self._recorder is not None:
            self._recorder.opening(opening)
        self._review()

    def _review(self) -> None:
        exchange, engine = self.exchange, self._engine
        exchange.review()
        if exchange.seat is not None and self._author is None:
            engine.keeper.player_id = exchange.seat.player
            parts = self._party, self._outbox, self.ledger, self.runner
            self._author = InputWriter(exchange.own, engine.terms, *parts)
            self._author.begin(self.pace.delay)

    def jump(self, opening: JoinSnapshot) -> None:
        """A watcher has fallen too far behind, and the engine has been given a new opening."""
        self.ledger.restart(opening.standing)
        self.runner.restart()
        self._begin(opening)

    @property
    def playing(self) -> bool:
        """Whether our turns come from the players themselves, rather than from a feed."""
        seat = self.exchange.seat
        return seat is not None and seat.first <= self.ledger.confirmed

    # Receiving

    def receive(self, sender: int, note: Note, now: float) -> None:
        self._news = True
        match note:
            case protocol.InputPacket():
                self.exchange.hear_beat(sender, note, now, self._position(now))
            case protocol.InputRun():
                self.exchange.hear_run(sender, note)
            case protocol.Flush():
                self.exchange.hear_flush(sender, note)
            case protocol.Follow():
                self._feed.hear(sender, note)
            case protocol.DesyncLog():
                self.inquest.hear_testimony(sender, note)
            case protocol.StateRequest():
                self.inquest.hear_ask(sender, note, now)
            case protocol.StateDump():
                self.inquest.hear_evidence(sender, note)

    def follow(self, turns: Turns) -> None:
        engine = self._engine
        if turns.first + len(turns.turns) > engine.turn + 2 * engine.terms.turns_in(WINDOW):
            raise Malformed("more turns than were asked for")
        for number, turn in enumerate(turns.turns, turns.first):
            if number == self.ledger.confirmed and not (self.playing or self.ledger.halted):
                self.ledger.confirm(turn)
                self.exchange.review()

    def _blame(self, seat: PlayerSlot, detail: str) -> None:
        self._party.blame(self._engine.keeper.cast[seat.player], detail)

    # Running

    def update(self, now: float, source: int | None) -> None:
        exchange, runner = self.exchange, self.runner
        confirmed, settled = self.ledger.confirmed, runner.settled
        self._review()
        exchange.confirm()
        runner.window = self._window * self.playing
        if self._news or confirmed != self.ledger.confirmed:
            runner.reconcile()
        self._news = False
        stepped = self._run(now)
        self._verify(source, now)
        if self.ledger.halt is not None and runner.blocked and self.inquest.report is None:
            self._investigate(now)
        self._send(now, stepped)
        if runner.settled != settled:
            self._file_away()

    def _run(self, now: float) -> bool:
        engine, runner, stepped = self._engine, self.runner, False
        for _ in range(MOST_AT_ONCE):
            hurrying = self._is_behind()
            if not hurrying and not self.pace.is_due(now):
                break
            if engine.step == 0:
                self._seal(engine.turn + 1)  # which only a delay of 0 has left until now
            if runner.blocked:
                self.pace.hold(now)
                self._wait_for(self._lacking())
                break
            self._wait_for(())
            runner.step()
            stepped = True
            if hurrying:
                self.pace.hold(now)
            self.pace.stepped(self._gauges())
            if engine.step == 0:
                self.pace.follow(self._gauges(), now)
                self._seal(engine.turn + self.pace.delay)
            engine.keeper.dispatcher.drain()
        return stepped

    def _is_behind(self) -> bool:
        """A watcher keeps a few turns in hand, and a newcomer makes up the feed's lag."""
        terms, seat = self._engine.terms, self.exchange.seat
        in_hand = self.ledger.confirmed - self._engine.turn
        if seat is None:
            return in_hand > terms.turns_in(CUSHION) + 1
        return in_hand > self.pace.delay and self._engine.turn < seat.arrival(terms)

    def _gauges(self) -> list[PeerTiming]:
        turn, terms = self._engine.turn, self._engine.terms
        return [n.gauge for n in self.exchange.others() if n.stream.seat.arrival(terms) <= turn]

    def _position(self, now: float) -> float:
        engine = self._engine
        return self.pace.position(engine.turn * engine.terms.steps + engine.step, now)

    def _lacking(self) -> tuple[Player, ...]:
        if not self.playing or self.ledger.halt is not None:
            return ()
        seats = self.exchange.lacking(self.ledger.confirmed)
        return tuple([self._engine.keeper.cast[seat.player] for seat in seats])

    def _wait_for(self, players: tuple[Player, ...]) -> None:
        if players and self._stalled_at < self._engine.turn:
            self._stalled_at = self._engine.turn
            self.stalls += 1
        if players != self.waiting:
            self.waiting = players
            self._engine.keeper.dispatcher.dispatch(Waiting(players))

    def _seal(self, end: int) -> None:
        if self._author is not None and self._author.seal(end):
            confirmed = self.ledger.confirmed
            self.exchange.confirm()
            if confirmed != self.ledger.confirmed:
                self.runner.reconcile()

    # Checksums

    def _verify(self, source: int | None, now: float) -> None:
        """Pass over the turns that all players agree on. A watcher checks that it does too."""
        ledger, runner = self.ledger, self.runner
        self._verified = max(self._verified, runner.oldest)
        while self._verified < runner.settled and ledger.halt is None:
            if (claim := ledger.agreed(self._verified)) is None:
                return
            if claim != runner.claims[self._verified]:
                self.inquest.open_alone(self._verified, source or 0, now)
            else:
                self._verified += 1

    def _investigate(self, now: float) -> None:
        self.runner.reconcile()
        lines = self.exchange.lines.values() if self.playing else ()
        self.inquest.proceed([line.stream for line in lines], now)
        if self.inquest.report is not None:
            self._engine.keeper.dispatcher.dispatch(self.inquest.report)

    # Sending, and forgetting

    def _send(self, now: float, stepped: bool) -> None:
        exchange, party = self.exchange, self._party
        caught_up = self._verified > self._opened and not self._is_behind()
        if self.playing:
            party.become(MatchPhase.PLAYING)
        elif self.inquest.report is not None:
            party.become(MatchPhase.GONE)
        elif caught_up and not party.hello.spectator:
            party.become(MatchPhase.APPLYING)
        self._feed.send(exchange.stable, now)
        if exchange.seat is not None:
            exchange.send_flushes()
            silence = min(self._engine.terms.dt * 1.5, LONGEST_SILENCE)
            if stepped or now - self._beat_at >= silence:
                self._beat_at = now
                exchange.send_beats(now, self._position(now))

    def _file_away(self) -> None:
        runner = self.runner
        if self._recorder is not None:
            for turn in range(self._recorded, runner.settled):
                played = self._engine.commands.as_played(self.ledger.entries[turn].turn)
                self._recorder.turn(played, runner.claims[turn].checksum)
        self._recorded = max(self._recorded, runner.settled)
        if self.ledger.halt is None:
            needed = min(self.exchange.stable, self._verified)
            kept = needed - min(self._engine.terms.turns_in(KEPT), HORIZON // 2)
            runner.forget(max(kept, runner.settled - HORIZON))
            self.exchange.forget(runner.oldest)
