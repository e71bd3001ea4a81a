"""Chooses the worlds that a host commits in each tick, so that worlds at rest cost nothing.

A commit is for viewers. A world without players keeps its writes in its tables until one arrives.
"""

from __future__ import annotations

from collections.abc import Sequence

from replicast.replication.world_state import WorldState


class ActiveWorlds:
    """Tracks which worlds are committed in every tick, and since when."""

    def __init__(self, world_states: Sequence[WorldState], changed: dict[WorldState, None]) -> None:
        """`changed` is where the host lists each world in which it spawns or despawns."""
        self._world_states = world_states
        self._changed = changed
        self._since: dict[WorldState, int] = {}

    def choose(self, tick: int, watched: dict[WorldState, None]) -> list[WorldState]:
        """Return the worlds to commit: the first, the `watched` and the changed.

        One more takes its turn in each tick, so that nothing piles up where nobody visits.
        """
        everyone = self._world_states
        if watched.keys() != self._since.keys():
            self._since = {each: self._since.get(each, tick) for each in watched}
        chosen = {
            everyone[0]: None,
            **watched,
            **self._changed,
            everyone[tick % len(everyone)]: None,
        }
        self._changed.clear()
        return list(chosen)

    def history_from(self, world_state: WorldState) -> int | None:
        """Return the tick since which a world has been committed in every tick, if it has."""
        return 0 if world_state is self._world_states[0] else self._since.get(world_state)
