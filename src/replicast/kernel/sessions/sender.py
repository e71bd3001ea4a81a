"""What a sender does for its viewer in every tick. `replication.Sender` adds the rest.

    frame   tick, count, that many notes, padding to a byte, the view's steps
    aside   the number of the frame that it must not overtake, a note

A frame is reliable and ordered, and is applied as one batch. An aside is an unordered or unreliable
note. `StatePacker` writes the state packets.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Container, Sequence
from typing import Any

from replicast.kernel.bits import BitWriter
from replicast.kernel.delta.packer import StatePacker
from replicast.kernel.delta.priority import SendPrioritizer
from replicast.kernel.delta.view import View
from replicast.kernel.sessions.backlog import SpawnBacklog
from replicast.kernel.tables.entity import Entity


class TickOutput:
    """Holds the frames, asides and large values that one tick sends: all but its state."""

    def __init__(self) -> None:
        self.earlier_frame = b""  # spawns the objects that `frame` both names and despawns
        self.frame = b""
        self.asides: list[tuple[str, bytes]] = []  # with their delivery
        self.large: list[tuple[Any, bytes]] = []  # with their slots


def frame_of(tick: int, notes: Sequence[bytes], steps: bytes) -> bytes:
    """Encode a frame from its tick, its packed notes and its encoded steps."""
    return _frame_header(BitWriter(), tick, notes) + steps


def _frame_header(out: BitWriter, tick: int, notes: Sequence[bytes]) -> bytes:
    out.sized(tick)
    out.small(len(notes), 0)
    for note in notes:
        out.blob(note)
    return out.take()


def aside_of(frame: int, note: bytes) -> bytes:
    """Encode an aside from its packed note, and the number of the frame that it must follow."""
    if frame == 0:  # as it is for most, which name no object
        return b"\0" + note
    out = BitWriter()
    out.sized(frame)
    return out.take() + note


class SenderCore:
    """The compiled base class of `replication.Sender`, which takes a view through each tick.

    `large` is an object of the replication layer.
    """

    def __init__(self, prioritizer: SendPrioritizer, large: Any, backlog: SpawnBacklog) -> None:
        self.view: View | None = None
        self.queued_notes: list[Any] = []
        self.large = large
        self.backlog = backlog
        self.frames = 0  # how many frames have been sent
        self.delivered = 0  # how many frames are known to have arrived
        self.undelivered: deque[int] = deque()  # the tick of each frame that has not arrived
        self.eager = False  # send state before the download is acknowledged, as after a handoff
        self.rationed = False  # whether a byte budget may delay objects' entry into the view
        self.parked_bytes = 0  # of the notes that wait for a view
        self.auditor: Any = None
        self.prioritizer = prioritizer
        self._deferred: list[Any] = []  # patient notes whose objects wait to enter
        self._packer: StatePacker | None = None
        self._per_viewer: Any = None
        self._download_frame = 0  # the frame that must arrive before state is sent
        self._downloading = False
        self._download_writer: Any = None  # until its frame is built
        self._spawn_bytes = 0  # in the frame that is being written
        # Most viewers never have these, and looking for them would cost cache misses in every tick.
        self._has_large = self._has_final_values = False

    def apply_outcomes(self, outcomes: list[int]) -> None:
        """Take the link's report of which state packets were acknowledged and which were lost."""
        if self._packer is not None:
            self._packer.apply_outcomes(outcomes)

    def frame_arrived(self) -> None:
        """Record that the viewer has acknowledged the oldest undelivered frame."""
        self.delivered += 1
        self.undelivered.popleft()

    def publish(
        self, tick: int, allowance: int, repeats: int
    ) -> tuple[TickOutput | None, list[bytes]]:
        """Return one tick's output, or None if it has no messages, and its state packets.

        `allowance` is the number of bytes that the tick may use.
        """
        view, packer, large, per_viewer = self.view, self._packer, self.large, self._per_viewer
        if view is None or packer is None:
            return self.build_output(tick, b""), []
        congested = self.backlog.congested
        view.is_urgent = self._is_urgent if congested else None
        earlier = self._spawn_named(view, packer, tick) if congested else b""
        oldest = self.undelivered[0] if self.frames > self.delivered else tick
        packer.begin(tick, self.frames + 1, oldest)
        despawning = self._despawning(view) if self.queued_notes else ()
        if self._has_large and (large.owed or large.in_flight):
            large.hand_over_final(view)
        if self._has_final_values and per_viewer.final:
            per_viewer.send_final_values(tick)
        if self._downloading:
            self._download(view)
        if view.review():
            allowance = self._admit(view, packer, allowance)
        if congested:
            self.backlog.holding_back = view.waiting.since.size > 0
        if self._downloading:
            self._downloading, self._download_frame = False, self.frames + 1
        if view.personal:
            per_viewer.publish(tick)
            self._has_large = True
            for slot in per_viewer.large:
                large.owe(slot)
            per_viewer.large.clear()
        may_send = self.eager or self.delivered >= self._download_frame
        states = packer.pack(allowance if may_send else 0, self.delivered, repeats)
        if self.auditor is not None and allowance > 0:
            self._audit(view, allowance)
        if self.queued_notes or self._deferred:
            self._select_queued_notes(view, despawning)
        elif not view.out.size and not (self._has_large and large.owed):
            return None, states
        output = self.build_output(tick, view.finish())
        if output is not None:
            output.earlier_frame = earlier
        return output, states

    def beat(self) -> list[bytes]:
        """Return a heartbeat: a state packet with only the tick, which drives interpolation.

        The list is empty with no view, or if the viewer is the host or a peer with no permits.
        """
        if self.view is None or self._packer is None:
            return []
        if self.view.interest.upward and not self.view.interest.permits:
            return []
        return [self._packer.beat()]

    def _admit(self, view: View, packer: StatePacker, allowance: int) -> int:
        """Write the waiting objects to the frame, and return the bytes that are left for state.

        Only interest, a budget or congestion may delay an object. In those cases new objects get
        half of the allowance if there is also state to send.
        """
        for each in self.queued_notes:
            for entity in each.named:
                view.waiting.hurry(entity)
        downloading, congested = self._downloading, self.backlog.congested
        ranked = self.rationed or (view.interest.sight is not None and not downloading)
        share = -1
        if ranked or congested:
            share = (allowance + 1) // 2 if packer.busy() else allowance
            share = max(0, share - self.backlog.stuck if congested else share)
        size = view.admit(share, downloading, not ranked)
        self._spawn_bytes = 0 if downloading else size
        return allowance if share < 0 else allowance - view.out.size // 8

    def build_output(self, tick: int, steps: bytes) -> TickOutput | None:
        """Turn `steps`, the queued notes and the large values into output, or None if empty.

        Call it with no steps to send notes between ticks.
        """
        owes_large = self._has_large and len(self.large.owed) > 0
        if not (steps or self.queued_notes or owes_large):
            return None
        if self._download_writer is not None:
            steps, self._download_writer = self._download_writer.compress(steps), None
        output = TickOutput()
        queued = self._take_notes() if self.queued_notes else []
        notes = [each.note for each in queued if each.delivery == "reliable"]
        if notes or steps:
            output.frame = SenderCore._next_frame(self, tick, notes, steps)
        for each in queued:
            if each.delivery != "reliable":
                needed = self.frames if each.named else 0
                output.asides.append((each.delivery, aside_of(needed, each.note)))
        if owes_large and self.view is not None:
            self._add_large_values(self.view, output)
        return output

    def _next_frame(self, tick: int, notes: list[bytes], steps: bytes) -> bytes:
        # The view's writer is idle now. Notes get their own, which a large one may make huge.
        out = BitWriter() if notes or self.view is None else self.view.out
        frame = _frame_header(out, tick, notes) + steps
        self.frames += 1
        self.undelivered.append(tick)
        self.backlog.add(self.frames, len(frame), self._spawn_bytes)
        self._spawn_bytes = 0
        return frame

    # For the subclass

    def _take_notes(self) -> list[Any]:
        raise NotImplementedError

    def _add_large_values(self, view: View, output: TickOutput) -> None:
        raise NotImplementedError

    def _is_urgent(self, entity: Entity) -> bool:
        raise NotImplementedError

    def _spawn_named(self, view: View, packer: StatePacker, tick: int) -> bytes:
        raise NotImplementedError

    def _despawning(self, view: View) -> Container[Entity]:
        raise NotImplementedError

    def _download(self, view: View) -> None:
        raise NotImplementedError

    def _audit(self, view: View, allowance: int) -> None:
        raise NotImplementedError

    def _select_queued_notes(self, view: View, despawning: Container[Entity]) -> None:
        raise NotImplementedError
