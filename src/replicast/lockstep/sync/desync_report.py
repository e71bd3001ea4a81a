"""Works out the cause of a desync after the game has stopped.

Every player sends every peer a `DesyncLog` with its checksums and the signed records that it holds.
The logs show the first turn that differs, which players agree with each other, and whether a player
signed conflicting inputs. The state after that turn is then fetched from one player on each side,
and the two states are compared.
"""

from __future__ import annotations

from contextlib import suppress
from itertools import islice
from typing import Final, NamedTuple

from replicast.kernel.bits import Malformed
from replicast.lockstep.simulation.checkpoint import pack_state, unpack_snapshot
from replicast.lockstep.simulation.events import Desync
from replicast.lockstep.simulation.state_diff import Difference, differences
from replicast.lockstep.simulation.stepper import MOST_DIFFERENCES, Stepper, in_pieces
from replicast.lockstep.simulation.turns import PlayerSlot, TurnChecksum
from replicast.lockstep.sync.confirmed_turns import ConfirmedTurns
from replicast.lockstep.sync.peers import MatchPeers
from replicast.lockstep.sync.protocol import DesyncLog, InputRun, StateDump, StateRequest
from replicast.lockstep.sync.rollback import RollbackRunner
from replicast.lockstep.sync.signed_inputs import Equivocation, SignedInputs
from replicast.objects.player import Player

TIMEOUT: Final = 10.0  # seconds to wait for the logs, and again for the states
REQUEST_INTERVAL: Final = 2.0  # seconds between one peer's requests for a state


class DesyncReport(NamedTuple):
    """What the logs show about a desync, before the two sides' states are compared."""

    turn: int
    minority: list[Player]
    sources: tuple[int, ...]  # the peers to fetch states from: one from each side, or none
    cheaters: list[Player]


class DesyncDiagnosis:
    """Collects the players' logs and states after a desync, and builds the `Desync` event."""

    def __init__(
        self, peers: MatchPeers, stepper: Stepper, history: ConfirmedTurns, runner: RollbackRunner
    ) -> None:
        self.report: Desync | None = None
        self._peers = peers
        self._stepper = stepper
        self._history = history
        self._runner = runner
        self._logs: dict[int, DesyncLog] = {}  # by peer, in the order they came
        self._finding: DesyncReport | None = None
        self._states: dict[int, tuple[bytes, ...]] = {}
        self._deadline: float | None = None
        self._answered: dict[int, float] = {}

    def receive_log(self, sender: int, log: DesyncLog) -> None:
        """Store a player's log, and stop the match at the turn where that player stopped."""
        if any(slot.holder.peer == sender for slot in self._history.roster.slots):
            self._logs.setdefault(sender, log)
            self._history.halt_at(max(log.halt, self._runner.oldest))

    def receive_request(self, sender: int, request: StateRequest, now: float) -> None:
        """Send a peer the state that it asks for, at most once per `REQUEST_INTERVAL`."""
        if now >= self._answered.get(sender, now):
            self._answered = {id: at for id, at in self._answered.items() if at > now}
            self._answered[sender] = now + REQUEST_INTERVAL
            self._peers.send(sender, StateDump(request.turn, self._state_after(request.turn)))

    def receive_dump(self, sender: int, dump: StateDump) -> None:
        """Store a state, if the sender is a peer that was asked for one."""
        if self._finding and sender in self._finding.sources:
            self._states.setdefault(sender, dump.state)

    def _state_after(self, turn: int) -> tuple[bytes, ...]:
        kept = self._runner.checkpoints.get(turn + 1) if turn in self._runner.checksums else None
        return () if kept is None else in_pieces(pack_state(kept.state))

    def begin_as_spectator(self, turn: int, source: int, now: float) -> None:
        """Stop and diagnose when the players agree with each other, but this spectator differs."""
        peers = self._peers
        self._history.halt_at(self._stepper.turn)
        finding = DesyncReport(turn, [peers.members[peers.id]], (source, peers.id), [])
        self._request_states(finding, now)

    def proceed(self, streams: list[SignedInputs], now: float) -> None:
        """Advance the diagnosis.

        The session calls this while the game is stopped, until `report` is set. A spectator passes
        no streams.
        """
        peers = self._peers
        if self._deadline is None:
            self._deadline = now + TIMEOUT
            if streams:
                self._send_log(streams)
        if self._finding is None:
            slots = self._history.roster_at(self._stepper.turn).playing(self._stepper.turn)
            heard = [s.holder.peer in self._logs or peers.has_gone(s) for s in slots]
            if all(heard) or now > self._deadline:
                self._request_states(self._compare_logs(slots), now)
        if (finding := self._finding) is not None:
            heard = [id in self._states or id not in peers.members for id in finding.sources]
            if all(heard) or now > self._deadline:
                self.report = self._conclude(finding)

    def _send_log(self, streams: list[SignedInputs]) -> None:
        first, checksums = self._runner.oldest, tuple(self._runner.checksums.values())
        runs = tuple(filter(None, [stream.run_from(0) for stream in streams]))
        log = DesyncLog(self._stepper.turn, first, checksums, runs)
        self._logs[self._peers.id] = log
        self._peers.send_all(log)

    def _compare_logs(self, slots: list[PlayerSlot]) -> DesyncReport:
        by_id, roster = self._stepper.manager.all_players, self._history.roster
        cheaters = [by_id[s.player] for s in roster.slots + roster.former if self._equivocated(s)]
        for turn in range(self._runner.oldest, self._stepper.turn):
            sides: dict[TurnChecksum, list[PlayerSlot]] = {}
            for slot in self._history.roster_at(turn).playing(turn):
                if (reported := self._checksum_of(slot, turn)) is not None:
                    sides.setdefault(reported, []).append(slot)
            if len(sides) > 1:
                most, *others = sorted(sides.values(), key=len, reverse=True)
                minority = sorted(slot for side in others for slot in side)
                players = [by_id[slot.player] for slot in minority]
                return DesyncReport(turn, players, self._sources(most, minority), cheaters)
        caller = next(iter(self._logs), None)  # this peer stopped the game, yet no checksums differ
        blamed = [by_id[s.player] for s in slots if s.holder.peer == caller and not cheaters]
        return DesyncReport(self._stepper.turn, blamed, (), cheaters)

    def _sources(self, *sides: list[PlayerSlot]) -> tuple[int, ...]:
        here = [[s.holder.peer for s in side if not self._peers.has_gone(s)] for side in sides]
        return tuple([ids[0] for ids in here]) if all(here) else ()

    def _checksum_of(self, slot: PlayerSlot, turn: int) -> TurnChecksum | None:
        """Return a slot's checksum of a turn. One that it signed in a record overrides its log."""
        signed = self._history.checksums.get(turn, {}).get(slot.number)
        log = self._logs.get(slot.holder.peer)
        if signed is None and log and 0 <= turn - log.first < len(log.checksums):
            return log.checksums[turn - log.first]
        return signed

    def _equivocated(self, slot: PlayerSlot) -> bool:
        """Return whether the players hold conflicting records that this slot signed."""
        held: list[InputRun] = []
        for log in self._logs.values():
            held += [run for run in log.runs if run.slot == slot.number][:1]
        stream = None
        for run in sorted(held, key=lambda run: run.first):
            if stream is None or run.first > stream.head:
                stream = SignedInputs(self._stepper.settings.id, slot, run.first)
            try:
                with suppress(Malformed):  # a forged run is no evidence against the slot
                    stream.accept(run)
            except Equivocation:
                return True
        return False

    def _request_states(self, finding: DesyncReport, now: float) -> None:
        self._finding, self._deadline = finding, now + TIMEOUT
        for id in finding.sources:
            if id == self._peers.id:
                self._states[id] = self._state_after(finding.turn)
            self._peers.send(id, StateRequest(finding.turn))

    def _conclude(self, finding: DesyncReport) -> Desync:
        found: tuple[Difference, ...] = ()
        pieces = [self._states.get(id, ()) for id in finding.sources]
        if pieces and all(pieces):
            with suppress(Malformed):
                states = [unpack_snapshot(b"".join(each))[0] for each in pieces]
                all_found = differences(self._stepper.manager.schema, *states)
                found = tuple(islice(all_found, MOST_DIFFERENCES))
        minority, cheaters = tuple(finding.minority), tuple(finding.cheaters)
        return Desync(finding.turn, self._stepper.turn, minority, found, cheaters)
