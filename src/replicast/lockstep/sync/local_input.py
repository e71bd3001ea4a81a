"""Writes this peer's input records, which hold its commands, checksums and votes for joiners."""

from __future__ import annotations

from replicast.lockstep.simulation.turns import MOST_VOTES, MatchSettings, TurnInput
from replicast.lockstep.sync.confirmed_turns import ConfirmedTurns
from replicast.lockstep.sync.outbox import Outbox
from replicast.lockstep.sync.peers import MatchPeers
from replicast.lockstep.sync.protocol import MatchPhase
from replicast.lockstep.sync.rollback import RollbackRunner
from replicast.lockstep.sync.signed_inputs import SignedInputs
from replicast.schema.records import pack


class InputWriter:
    """Seals this peer's turns, by writing and signing an input record for each.

    A sealed turn can take no more commands.
    """

    def __init__(
        self,
        own: SignedInputs,
        settings: MatchSettings,
        peers: MatchPeers,
        outbox: Outbox,
        history: ConfirmedTurns,
        runner: RollbackRunner,
    ) -> None:
        self._own = own
        self._settings = settings
        self._peers = peers
        self._outbox = outbox
        self._history = history
        self._runner = runner
        self.active_until = 0  # the records from this turn on have no command and no new input
        self._input: bytes | None = None
        self._reported_until = own.first  # checksums of earlier turns are already in our records

    def begin(self, delay: int) -> None:
        """Seal the first turns with empty records, since no command could arrive in time."""
        slot = self._own.slot
        count = max(slot.arrival(self._settings), delay, slot.first + 1) - slot.first
        self._own.write([pack(self._outbox.idle())] * count, self._peers.key)

    def seal(self, end: int) -> bool:
        """Write records for all turns before `end`, and return whether any were new."""
        count = end - self._own.head
        if count > 0:
            idle = [pack(self._outbox.idle())] * (count - 1)
            record = self._record(end - 1)
            self._own.write([*idle, pack(record)], self._peers.key)
            if record.commands or record.input != self._input:
                self.active_until, self._input = end, record.input
        return count > 0

    def _record(self, turn: int) -> TurnInput:
        peers, runner = self._peers, self._runner
        first = max(self._reported_until, runner.oldest)
        self._reported_until = max(first, runner.settled)
        applicants = [peers.applicant(id) for id in peers.in_phase(MatchPhase.APPLYING)]
        votes = [it for it in applicants if self._history.roster.admits(it, self._settings)]
        return self._outbox.take()._replace(
            votes=tuple(votes[:MOST_VOTES]),
            checksums=tuple([runner.checksums[each] for each in range(first, runner.settled)]),
            checksum_lag=turn - first,
        )
