"""One peer's side of a running match, which receives notes, runs steps, and sends inputs."""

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

# The most seconds between input packets, if steps are slow or stalled.
LONGEST_SILENCE: Final = 0.04
SPECTATOR_BUFFER: Final = 0.3  # seconds of turns buffered before a spectator speeds up
EXTRA_HISTORY: Final = 3.0  # seconds of old checkpoints kept for a spectator's desync report


class LocalOptions(NamedTuple):
    """The options that each peer chooses for itself. A `delay` of None follows the latency."""

    delay: int | None
    rollback: int
    spectator: bool
    ticket: bytes


class MatchSession:
    """Coordinates the input exchange, rollback, time sync and desync checks of a running match."""

    def __init__(
        self,
        peers: MatchPeers,
        stepper: Stepper,
        outbox: Outbox,
        options: LocalOptions,
        snapshot: JoinSnapshot,
        recorder: MatchWriter | None,
        now: float,
    ) -> None:
        """Start from `snapshot`, which the stepper must already have opened."""
        self.history = ConfirmedTurns(stepper, snapshot.roster, self._report_violation)
        self.exchange = InputExchange(peers, self.history, stepper.commands)
        self.runner = RollbackRunner(stepper, self.history, self.exchange.guess)
        self.diagnosis = DesyncDiagnosis(peers, stepper, self.history, self.runner)
        self.time_sync = TimeSync(stepper.settings, options.delay, options.rollback, now)
        self.waiting: tuple[Player, ...] = ()
        self.stalls = 0
        self._feed = SpectatorFeed(peers, stepper, self.history, self.runner)
        self._peers = peers
        self._stepper = stepper
        self._outbox = outbox
        self._writer: InputWriter | None = None
        self._window = options.rollback
        self._recorder = recorder
        self._stalled_at = 0  # the last turn that was counted as a stall
        self._sent_at = -math.inf
        self._received = False  # whether a note has arrived that may prove a guess wrong
        self._begin(snapshot)

    def _begin(self, snapshot: JoinSnapshot) -> None:
        self._opened = self._verified = self._recorded = snapshot.roster.turn
        if self._recorder is not None:
            self._recorder.snapshot(snapshot)
        self._review()

    def _review(self) -> None:
        exchange, stepper = self.exchange, self._stepper
        exchange.review()
        if exchange.slot is not None and self._writer is None:
            stepper.manager.player_id = exchange.slot.player
            parts = self._peers, self._outbox, self.history, self.runner
            self._writer = InputWriter(exchange.own, stepper.settings, *parts)
            self._writer.begin(self.time_sync.delay)

    def jump(self, snapshot: JoinSnapshot) -> None:
        """Restart from a newer snapshot, after this spectator has fallen too far behind.

        The stepper must already have opened it.
        """
        self.history.restart(snapshot.roster)
        self.runner.restart()
        self._begin(snapshot)

    @property
    def playing(self) -> bool:
        """Whether this peer gets its turns from the players directly, and not from a spectator
        feed.
        """
        slot = self.exchange.slot
        return slot is not None and slot.first <= self.history.confirmed

    # Receiving

    def receive(self, sender: int, note: Note, now: float) -> None:
        """Pass a note from another peer to the part that handles it."""
        self._received = True
        match note:
            case protocol.InputPacket():
                self.exchange.receive_packet(sender, note, now, self._position(now))
            case protocol.InputRun():
                self.exchange.receive_run(sender, note)
            case protocol.Flush():
                self.exchange.receive_flush(sender, note)
            case protocol.TurnsRequest():
                self._feed.receive(sender, note)
            case protocol.DesyncLog():
                self.diagnosis.receive_log(sender, note)
            case protocol.StateRequest():
                self.diagnosis.receive_request(sender, note, now)
            case protocol.StateDump():
                self.diagnosis.receive_dump(sender, note)

    def follow(self, turns: Turns) -> None:
        """Confirm the turns that a spectator feed has sent."""
        stepper = self._stepper
        if turns.first + len(turns.turns) > stepper.turn + 2 * stepper.settings.turns_in(WINDOW):
            raise Malformed("more turns than were asked for")
        for number, turn in enumerate(turns.turns, turns.first):
            if number == self.history.confirmed and not (self.playing or self.history.halted):
                self.history.confirm(turn)
                self.exchange.review()

    def _report_violation(self, slot: PlayerSlot, detail: str) -> None:
        self._peers.report_violation(self._stepper.manager.all_players[slot.player], detail)

    # Running

    def update(self, now: float, source: int | None) -> None:
        """Confirm turns, roll back if needed, run the steps that are due, and send.

        `source` is the id of the peer whose spectator feed this peer follows, if any.
        """
        exchange, runner = self.exchange, self.runner
        confirmed, settled = self.history.confirmed, runner.settled
        self._review()
        exchange.confirm()
        runner.window = self._window * self.playing
        if self._received or confirmed != self.history.confirmed:
            runner.reconcile()
        self._received = False
        stepped = self._run(now)
        self._verify(source, now)
        if self.history.halt is not None and runner.blocked and self.diagnosis.report is None:
            self._investigate(now)
        self._send(now, stepped)
        if runner.settled != settled:
            self._record_and_prune()

    def _run(self, now: float) -> bool:
        stepper, runner, stepped = self._stepper, self.runner, False
        for _ in range(MOST_AT_ONCE):
            catching_up = self._is_behind()
            if not catching_up and not self.time_sync.is_due(now):
                break
            if stepper.step == 0:
                self._seal(stepper.turn + 1)  # only with a delay of 0 is this turn still unsealed
            if runner.blocked:
                self.time_sync.hold(now)
                self._wait_for(self._missing())
                break
            self._wait_for(())
            runner.step()
            stepped = True
            if catching_up:
                self.time_sync.hold(now)
            self.time_sync.stepped(self._timings())
            if stepper.step == 0:
                self.time_sync.adjust_delay(self._timings(), now)
                self._seal(stepper.turn + self.time_sync.delay)
            stepper.manager.dispatcher.drain()
        return stepped

    def _is_behind(self) -> bool:
        """Return whether to run steps early in order to catch up.

        A spectator keeps only a few turns buffered, and a late joiner must make up for the feed's
        lag.
        """
        settings, slot = self._stepper.settings, self.exchange.slot
        buffered = self.history.confirmed - self._stepper.turn
        if slot is None:
            return buffered > settings.turns_in(SPECTATOR_BUFFER) + 1
        return buffered > self.time_sync.delay and self._stepper.turn < slot.arrival(settings)

    def _timings(self) -> list[PeerTiming]:
        turn, settings = self._stepper.turn, self._stepper.settings
        others = self.exchange.others()
        return [each.timing for each in others if each.stream.slot.arrival(settings) <= turn]

    def _position(self, now: float) -> float:
        stepper = self._stepper
        return self.time_sync.position(stepper.turn * stepper.settings.steps + stepper.step, now)

    def _missing(self) -> tuple[Player, ...]:
        if not self.playing or self.history.halt is not None:
            return ()
        slots = self.exchange.missing(self.history.confirmed)
        return tuple([self._stepper.manager.all_players[slot.player] for slot in slots])

    def _wait_for(self, players: tuple[Player, ...]) -> None:
        if players and self._stalled_at < self._stepper.turn:
            self._stalled_at = self._stepper.turn
            self.stalls += 1
        if players != self.waiting:
            self.waiting = players
            self._stepper.manager.dispatcher.dispatch(Waiting(players))

    def _seal(self, end: int) -> None:
        if self._writer is not None and self._writer.seal(end):
            confirmed = self.history.confirmed
            self.exchange.confirm()
            if confirmed != self.history.confirmed:
                self.runner.reconcile()

    # Checksums

    def _verify(self, source: int | None, now: float) -> None:
        """Advance past the turns whose checksums all players agree on.

        A spectator also checks that its own checksums match.
        """
        history, runner = self.history, self.runner
        self._verified = max(self._verified, runner.oldest)
        while self._verified < runner.settled and history.halt is None:
            if (reported := history.agreed(self._verified)) is None:
                return
            if reported != runner.checksums[self._verified]:
                self.diagnosis.begin_as_spectator(self._verified, source or 0, now)
            else:
                self._verified += 1

    def _investigate(self, now: float) -> None:
        self.runner.reconcile()
        remotes = self.exchange.remotes.values() if self.playing else ()
        self.diagnosis.proceed([remote.stream for remote in remotes], now)
        if self.diagnosis.report is not None:
            self._stepper.manager.dispatcher.dispatch(self.diagnosis.report)

    # Sending, recording and pruning

    def _send(self, now: float, stepped: bool) -> None:
        exchange, peers = self.exchange, self._peers
        caught_up = self._verified > self._opened and not self._is_behind()
        if self.playing:
            peers.set_phase(MatchPhase.PLAYING)
        elif self.diagnosis.report is not None:
            peers.set_phase(MatchPhase.GONE)
        elif caught_up and not peers.status.spectator:
            peers.set_phase(MatchPhase.APPLYING)
        self._feed.send(exchange.stable, now)
        if self._writer is not None:
            exchange.send_flushes()
            silence = min(self._stepper.settings.dt * 1.5, LONGEST_SILENCE)
            if stepped or now - self._sent_at >= silence:
                self._sent_at = now
                exchange.send_packets(now, self._position(now), self._writer.active_until)

    def _record_and_prune(self) -> None:
        runner = self.runner
        if self._recorder is not None:
            for turn in range(self._recorded, runner.settled):
                played = self._stepper.commands.as_played(self.history.entries[turn].turn)
                self._recorder.turn(played, runner.checksums[turn].checksum)
        self._recorded = max(self._recorded, runner.settled)
        if self.history.halt is None:
            needed = min(self.exchange.stable, self._verified)
            kept = needed - min(self._stepper.settings.turns_in(EXTRA_HISTORY), HORIZON // 2)
            runner.forget(max(kept, runner.settled - HORIZON))
            self.exchange.forget(runner.oldest)
