"""Turns a world's committed ticks into records, by way of an ordinary `Sender`.

The sender's viewer sees everything and acknowledges at once, so each record is a difference from
the tick before. A keyframe is a new viewer's download. One is written whenever the records since
the last keyframe have grown to a multiple of its size. That bounds both the keyframes' share of the
file and the work of a seek, however long the recording is.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Final

from replicast.kernel.delta.priority import SendPrioritizer
from replicast.kernel.interest.filter import InterestFilter
from replicast.objects.player import Player
from replicast.objects.schema_comparison import SharedSchema
from replicast.replication.notes import Whereabouts, pack_note
from replicast.replication.sender import QueuedNote, Sender, encodings_for
from replicast.replication.world_state import WorldState
from replicast.tools.recording.file import KEYFRAME, TICK, FileWriter

NOBODY: Final = -1
BOUNDLESS: Final = 1 << 40  # bytes: a file has no packet size, so no value need travel apart
KEYFRAME_SPACING: Final = 8  # times a keyframe's size
LEAST_SPACING: Final = 16 << 10  # bytes


class RecordEncoder:
    """Writes one world's ticks and keyframes to a recording file."""

    def __init__(self, file: FileWriter, world_state: WorldState, agreement: SharedSchema) -> None:
        """`agreement` must have been made with `BOUNDLESS` as its `largest_inline`."""
        self.world_state = world_state
        self._file = file
        self._prioritizer = SendPrioritizer(BOUNDLESS)
        self._routes = encodings_for(world_state, agreement)
        self._sender: Sender | None = None
        self._packets = 0
        self._world = world_state.name
        self._elsewhere: tuple[int, ...] = ()  # the players who are in other worlds
        self._keyframe_at = 0  # the file's size at which the next keyframe is due

    def write(
        self, tick: int, commit: int, queued_notes: list[QueuedNote], players: Iterable[Player]
    ) -> None:
        """Write one tick, and a keyframe if one is due.

        Call it after the world state's commit, whose number is `commit`, and before that tick ends.
        """
        if self._sender is not None:
            self._file.write(TICK, tick, self._take(self._sender, commit, queued_notes))
            queued_notes = []
        if self._file.size >= self._keyframe_at or self._world != self.world_state.name:
            self._write_keyframe(tick, commit, queued_notes, players)

    def _write_keyframe(
        self, tick: int, commit: int, queued_notes: list[QueuedNote], players: Iterable[Player]
    ) -> None:
        interest = InterestFilter(NOBODY, False)
        interest.sees_all = True
        self._sender, self._packets = Sender(self._prioritizer), 0
        self._world = self.world_state.name
        self._sender.open(self.world_state, self._routes, interest, None)
        header = {
            "world": self._world,
            "tick_rate": float(self.world_state.tick_rate),
            "players": [[player.id, player.name] for player in players],
            "elsewhere": self._elsewhere,
        }
        start = self._file.size
        parts = self._take(self._sender, commit, queued_notes)
        self._file.write(KEYFRAME, tick, [json.dumps(header).encode(), *parts])
        size = self._file.size
        self._keyframe_at = size + max(LEAST_SPACING, KEYFRAME_SPACING * (size - start))

    def locate(self, elsewhere: tuple[int, ...]) -> list[QueuedNote]:
        """Record which players are in other worlds, and return a note if that has changed."""
        former, self._elsewhere = self._elsewhere, elsewhere
        return [] if former == elsewhere else [QueuedNote(pack_note(Whereabouts((), elsewhere)))]

    def _take(self, sender: Sender, commit: int, queued_notes: list[QueuedNote]) -> list[bytes]:
        sender.queued_notes += queued_notes
        output, states = sender.publish(commit, BOUNDLESS, 0)
        if states:
            first, self._packets = self._packets, self._packets + len(states)
            sender.apply_outcomes(list(range(first, self._packets)))
        if output is None or not output.frame:
            return [b"", *states]
        sender.frame_arrived()
        return [output.frame, *states]
