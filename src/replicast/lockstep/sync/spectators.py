"""How those without a seat follow a match: one player sends them its turns, once they are stable.

A watcher asks for a window of turns at a time, and nobody ever waits for one. One that goes silent
costs a window; if it comes back when its turns are forgotten, it gets a new snapshot.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Final

from replicast.lockstep.simulation.stepper import Stepper
from replicast.lockstep.sync.confirmed_turns import ConfirmedTurns
from replicast.lockstep.sync.peers import MatchPeers
from replicast.lockstep.sync.protocol import Follow, MatchPhase, Turns
from replicast.lockstep.sync.rollback import RollbackRunner

WINDOW: Final = 30.0  # seconds of turns
SNAPSHOT_INTERVAL: Final = 2.0  # seconds, for each watcher
PATIENCE: Final = 2.0  # seconds before another player is asked; it doubles each time


@dataclass
class Spectator:
    next: int | None = None  # the turn to send it
    credit: int = 0  # how many more it has asked for
    snapshot_at: float = -math.inf


class SpectatorFeed:
    """The sender's side."""

    def __init__(
        self, party: MatchPeers, engine: Stepper, ledger: ConfirmedTurns, runner: RollbackRunner
    ) -> None:
        self._party = party
        self._engine = engine
        self._ledger = ledger
        self._runner = runner
        self._watchers: dict[int, Spectator] = {}

    def hear(self, sender: int, follow: Follow) -> None:
        watcher = self._watchers.setdefault(sender, Spectator())
        if follow.afresh:
            watcher.next = follow.turn
        watcher.credit = self._engine.terms.turns_in(WINDOW)
        if watcher.next is not None and follow.turn is not None:
            watcher.credit -= max(watcher.next - follow.turn, 0)  # which are on their way

    def send(self, stable: int, now: float) -> None:
        for id, watcher in list(self._watchers.items()):
            hello = self._party.hellos.get(id)
            if hello is None or hello.stage in (MatchPhase.PLAYING, MatchPhase.GONE):
                del self._watchers[id]
            elif watcher.credit > 0 and id in self._party.members:
                self._serve(id, watcher, stable, now)

    def _serve(self, id: int, watcher: Spectator, stable: int, now: float) -> None:
        ledger, runner = self._ledger, self._runner
        if watcher.next is None or watcher.next < runner.oldest:
            if now - watcher.snapshot_at < SNAPSHOT_INTERVAL:
                return
            turn = max(min(stable, runner.settled), runner.oldest)
            opening = self._engine.opening(ledger.standing_at(turn), runner.checkpoints[turn])
            self._party.send(id, opening)
            watcher.next, watcher.snapshot_at = turn, now
        first, end = watcher.next, min(stable, watcher.next + watcher.credit)
        if end > first:
            turns = tuple([ledger.entries[turn].turn for turn in range(first, end)])
            self._party.send(id, Turns(first, turns))
            watcher.next, watcher.credit = end, watcher.credit - len(turns)


class SpectatorClient:
    """A watcher's side."""

    def __init__(self, party: MatchPeers) -> None:
        self.source: int | None = None
        self._party = party
        self._asked: int | None = None  # from which turn
        self._heard_at = 0.0
        self._patience = PATIENCE

    def heard(self, now: float) -> None:
        self._heard_at, self._patience = now, PATIENCE

    def ask(self, turn: int | None, window: int, now: float) -> None:
        """`turn` is the first that we lack, or None before we have any snapshot."""
        sources = self._party.at(MatchPhase.PLAYING)
        if turn is None and not sources:  # a host that only watches has started it
            sources = self._party.at(MatchPhase.WATCHING)
        source = self.source if self.source in sources else next(iter(sources), None)
        if source == self.source and source and now - self._heard_at > self._patience:
            source = sources[(sources.index(source) + 1) % len(sources)]
            self._heard_at, self._patience = now, 2 * self._patience
        afresh = source != self.source
        if afresh:
            self.source, self._heard_at = source, now
        stale = turn is not None and (self._asked is None or turn - self._asked > window // 4)
        if source is not None and (afresh or stale):
            self._asked = turn
            self._party.send(source, Follow(turn, afresh))
