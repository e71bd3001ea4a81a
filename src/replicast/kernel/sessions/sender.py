"""What a sender does for its viewer in every tick. `replication.Sender` adds the rest."""

from __future__ import annotations

from collections import deque
from collections.abc import Container
from typing import Any

from replicast.kernel.delta.packer import StatePacker
from replicast.kernel.delta.priority import SendPrioritizer
from replicast.kernel.delta.view import View
from replicast.kernel.tables.entity import Entity


class SenderCore:
    """The compiled base class of `replication.Sender`, which takes a view through each tick.

    `large` and `backlog` are objects of the replication layer.
    """

    def __init__(self, prioritizer: SendPrioritizer, large: Any, backlog: Any) -> None:
        self.view: View | None = None
        self.queued_notes: list[Any] = []
        self.large = large
        self.backlog = backlog
        self.frames = 0  # how many frames have been sent
        self.delivered = 0  # how many frames are known to have arrived
        self.undelivered: deque[int] = deque()  # the tick of each frame that has not arrived
        self.eager = False  # send state before the download is acknowledged, as after a handoff
        self.auditor: Any = None
        self.prioritizer = prioritizer
        self._deferred: list[Any] = []  # patient notes whose objects wait to enter
        self._packer: StatePacker | None = None
        self._per_viewer: Any = None
        self._download_frame = 0  # the frame that must arrive before state is sent
        self._downloading = False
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

    def publish(self, tick: int, allowance: int, repeats: int) -> tuple[Any, list[bytes]]:
        """Return one tick's `TickOutput`, or None if it has no messages, and its state packets.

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

    # For the subclass

    def build_output(self, tick: int, steps: bytes) -> Any:
        """Turn `steps`, the queued notes and the large values into output, or None if empty."""
        raise NotImplementedError

    def _is_urgent(self, entity: Entity) -> bool:
        raise NotImplementedError

    def _spawn_named(self, view: View, packer: StatePacker, tick: int) -> bytes:
        raise NotImplementedError

    def _despawning(self, view: View) -> Container[Entity]:
        raise NotImplementedError

    def _download(self, view: View) -> None:
        raise NotImplementedError

    def _admit(self, view: View, packer: StatePacker, allowance: int) -> int:
        raise NotImplementedError

    def _audit(self, view: View, allowance: int) -> None:
        raise NotImplementedError

    def _select_queued_notes(self, view: View, despawning: Container[Entity]) -> None:
        raise NotImplementedError
