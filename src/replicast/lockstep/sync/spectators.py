"""How a peer without a slot follows a match: one player sends it the turns that all players have.

A spectator asks for one window of turns at a time, and no player ever waits for it. A spectator
that goes silent is sent at most one window. If it returns after those turns have been dropped, it
gets a new snapshot.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Final

from replicast.lockstep.simulation.stepper import Stepper
from replicast.lockstep.sync.confirmed_turns import ConfirmedTurns
from replicast.lockstep.sync.peers import MatchPeers
from replicast.lockstep.sync.protocol import MatchPhase, Turns, TurnsRequest
from replicast.lockstep.sync.rollback import RollbackRunner

WINDOW: Final = 30.0  # seconds of turns
SNAPSHOT_INTERVAL: Final = 2.0  # the fewest seconds between snapshots for one spectator
TIMEOUT: Final = 2.0  # seconds before another player is asked; it doubles each time


@dataclass
class Spectator:
    """What a player remembers about one spectator that it feeds."""

    next: int | None = None  # the next turn to send
    credit: int = 0  # how many more turns it has asked for
    snapshot_at: float = -math.inf


class SpectatorFeed:
    """Sends snapshots and confirmed turns to the spectators that ask this player for them."""

    def __init__(
        self, peers: MatchPeers, stepper: Stepper, history: ConfirmedTurns, runner: RollbackRunner
    ) -> None:
        self._peers = peers
        self._stepper = stepper
        self._history = history
        self._runner = runner
        self._spectators: dict[int, Spectator] = {}

    def receive(self, sender: int, follow: TurnsRequest) -> None:
        """Handle a spectator's request, which renews its window of turns."""
        spectator = self._spectators.setdefault(sender, Spectator())
        if follow.afresh:
            spectator.next = follow.turn
        spectator.credit = self._stepper.settings.turns_in(WINDOW)
        if spectator.next is not None and follow.turn is not None:
            spectator.credit -= max(spectator.next - follow.turn, 0)  # those turns are in flight

    def send(self, stable: int, now: float) -> None:
        """Send each spectator the turns before `stable` that it has asked for."""
        for id, spectator in list(self._spectators.items()):
            status = self._peers.statuses.get(id)
            if status is None or status.phase in (MatchPhase.PLAYING, MatchPhase.GONE):
                del self._spectators[id]
            elif spectator.credit > 0 and id in self._peers.members:
                self._serve(id, spectator, stable, now)

    def _serve(self, id: int, spectator: Spectator, stable: int, now: float) -> None:
        history, runner = self._history, self._runner
        if spectator.next is None or spectator.next < runner.oldest:
            if now - spectator.snapshot_at < SNAPSHOT_INTERVAL:
                return
            turn = max(min(stable, runner.settled), runner.oldest)
            snapshot = self._stepper.snapshot(history.roster_at(turn), runner.checkpoints[turn])
            self._peers.send(id, snapshot)
            spectator.next, spectator.snapshot_at = turn, now
        first, end = spectator.next, min(stable, spectator.next + spectator.credit)
        if end > first:
            turns = tuple([history.entries[turn].turn for turn in range(first, end)])
            self._peers.send(id, Turns(first, turns))
            spectator.next, spectator.credit = end, spectator.credit - len(turns)


class SpectatorClient:
    """Chooses a player to get turns from, and switches to another if that one stops answering."""

    def __init__(self, peers: MatchPeers) -> None:
        self.source: int | None = None
        self._peers = peers
        self._asked: int | None = None  # the turn in the last request
        self._heard_at = 0.0
        self._timeout = TIMEOUT

    def heard(self, now: float) -> None:
        """Reset the timeout, because the source has sent something."""
        self._heard_at, self._timeout = now, TIMEOUT

    def ask(self, turn: int | None, window: int, now: float) -> None:
        """Request more turns if needed.

        `turn` is the first missing turn, or None to ask for a snapshot.
        """
        sources = self._peers.in_phase(MatchPhase.PLAYING)
        if turn is None and not sources:  # the host that started it is a spectator
            sources = self._peers.in_phase(MatchPhase.WATCHING)
        source = self.source if self.source in sources else next(iter(sources), None)
        if source == self.source and source and now - self._heard_at > self._timeout:
            source = sources[(sources.index(source) + 1) % len(sources)]
            self._heard_at, self._timeout = now, 2 * self._timeout
        afresh = source != self.source
        if afresh:
            self.source, self._heard_at = source, now
        stale = turn is not None and (self._asked is None or turn - self._asked > window // 4)
        if source is not None and (afresh or stale):
            self._asked = turn
            self._peers.send(source, TurnsRequest(turn, afresh))
