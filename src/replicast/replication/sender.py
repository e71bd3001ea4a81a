"""Everything that goes to one viewer, tick by tick.

    frame   tick, count, that many notes, padding to a byte, the view's steps
    aside   the number of the frame that it must not overtake, a note

A frame is reliable and ordered, and is applied as one batch. An aside is an unordered or unreliable
note. State packets are the `StatePacker`'s.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

from replicast.kernel.bits import BitWriter
from replicast.kernel.delta.encoder import DeltaEncoder
from replicast.kernel.delta.packer import StatePacker
from replicast.kernel.delta.priority import SendPrioritizer
from replicast.kernel.delta.view import ClassEncoding, View
from replicast.kernel.delta.viewlog import ViewLog
from replicast.kernel.interest.filter import InterestFilter
from replicast.kernel.tables.entity import Entity
from replicast.objects.negotiation import SharedSchema
from replicast.objects.player import Player
from replicast.replication.audit import Auditor
from replicast.replication.backlog import SpawnBacklog
from replicast.replication.blob_fields import BlobField
from replicast.replication.download import candidates
from replicast.replication.large_values import LargeValues, Slot
from replicast.replication.notes import Download, Forgotten, pack_note
from replicast.replication.per_viewer import PerViewerRows
from replicast.replication.uncommitted import (
    owe_final_writes,
    reading_uncommitted,
    send_reliable_writes,
)
from replicast.replication.world_state import WorldState

AUDIT_BACKLOG = 8  # undelivered frames; an audit must not add to a link that is behind
PARKED_NOTE_COST = 200  # what a parked letter is charged beyond its bytes
MAX_NOTES_UPWARD = 1024  # in one frame from a client; further ones go in the next
MAX_NOTE_BYTES_UPWARD = 128 << 10  # likewise, though a larger note may have a frame to itself


class QueuedNote(NamedTuple):
    note: bytes
    delivery: str = "reliable"
    named: Sequence[Entity] = ()  # which must not arrive after it
    about: Entity | None = None  # without which it is not sent
    patient: bool = False  # whether it waits for a download to begin, or for `about` to enter


@dataclass(slots=True)
class TickOutput:
    """The reliable and unordered part of one tick."""

    earlier_frame: bytes = b""  # with the spawns of objects that `frame` names and despawns
    frame: bytes = b""
    asides: list[tuple[str, bytes]] = field(default_factory=list)  # with their delivery
    large: list[tuple[Slot, bytes]] = field(default_factory=list)


def encodings_for(world_state: WorldState, agreement: SharedSchema) -> list[ClassEncoding | None]:
    encodings: list[ClassEncoding | None] = [None] * len(world_state.stores)
    for agreed in agreement.classes:
        tables = world_state.stores[agreed.index].tables
        encoders = [DeltaEncoder(tables[layout.group], layout) for layout in agreed.layouts]
        encodings[agreed.index] = ClassEncoding(agreed.code, agreed.first_table, encoders)
    return encodings


class Sender:
    def __init__(
        self, prioritizer: SendPrioritizer, expects: Callable[[Entity], bool] | None = None
    ) -> None:
        """`expects` tells the objects that the viewer needs at once, however congested its line."""
        self.view: View | None = None
        self.queued_notes: list[QueuedNote] = []
        self.parked_bytes = 0
        self._parked: list[QueuedNote] = []  # the patient letters that wait
        self.large = LargeValues()
        self.frames = 0  # how many have been sent
        self.delivered = 0  # how many are known to have arrived
        self.undelivered: deque[int] = deque()  # the ticks of the others
        self.eager = False  # whether state follows a download at once, as a view that goes on needs
        self.rationed = False  # whether a budget may put entries off
        self.backlog = SpawnBacklog()
        self.auditor: Auditor | None = None
        self.prioritizer = prioritizer
        self._expects = expects
        self._deferred: list[QueuedNote] = []  # patient notes whose objects wait to enter
        self._spawn_bytes = 0  # in the frame that is being written
        self._candidates: Callable[[], list[Entity]] = list
        self._packer: StatePacker | None = None
        self._per_viewer: PerViewerRows | None = None
        self._serial = 0  # of the next state packet, while there is no courier
        self._opening = 0  # the frame that state must wait for
        self._downloading = False

    @property
    def is_downloading(self) -> bool:
        return self._downloading or self.delivered < self._opening

    def post(self, note: tuple[Any, ...]) -> None:
        self.queued_notes.append(QueuedNote(pack_note(note)))

    def open(
        self,
        world_state: WorldState,
        encodings: list[ClassEncoding | None],
        interest: InterestFilter,
        player: Player | None,
        owned: Iterable[Entity] = (),
    ) -> None:
        """Start afresh: the next tick sends all that `interest` wants. `owned` is the player's."""
        if self.view is not None and self.view.scene is world_state.scene:
            log = self.view.pass_log_on()
        else:
            log = ViewLog(world_state.window + 1, self.eager or interest.meshed)
        self.close()
        self.view = view = View(world_state.scene, interest, encodings, log)
        self._packer = StatePacker(view, self.prioritizer, world_state.window)
        self._packer.restart(self._serial)
        self._per_viewer = PerViewerRows(world_state, view, player)
        self._candidates = partial(candidates, world_state, interest, owned)
        if interest.upward:
            view.touched.extend(world_state.entities.values())
        else:
            self._downloading = True
            self.post(
                Download(tuple(key for key, placed in world_state.keys.items() if placed is None))
            )
        self.queued_notes[:0], self._parked, self.parked_bytes = self._parked, [], 0

    def close(self) -> None:
        if self._packer is not None:
            self._serial = self._packer.serial
        self.view = self._packer = self._per_viewer = None
        self.large = LargeValues()
        self.backlog = SpawnBacklog()
        self._deferred = []

    def apply_outcomes(self, outcomes: list[int]) -> None:
        if self._packer is not None:
            self._packer.apply_outcomes(outcomes)

    def frame_arrived(self) -> None:
        self.delivered += 1
        self.undelivered.popleft()

    def restart(self) -> None:
        """State packets are about to go by a new connection, which numbers them from 0."""
        self._serial = 0
        if self._packer is not None:
            self._packer.restart(0)

    def owe_large(self, values: BlobField, row: int) -> None:
        entity, view = values.entity(row), self.view
        if view is not None and view.holds(entity):
            for baselines in view.baselines_of(entity):
                if baselines.table is values.table:
                    self.large.owed[entity, baselines, values.offset] = None

    def forget_ghost(self, entity: Entity) -> None:
        if self.view is not None and self.view.ghosts.pop(entity, True) is None:
            self.post(Forgotten(entity.id))

    def take_final_values(self, entity: Entity) -> None:
        """Work out this viewer's own values of an object that is about to be despawned."""
        if (
            self.view is not None
            and self._per_viewer is not None
            and not self.view.interest.sees_all
        ):
            self._per_viewer.take_final_values(entity)

    def withdraw(self, entity: Entity, needed: bool) -> bool:
        """Return whether the viewer has had, or is to have, an object that is being despawned.

        A spawn that still waits is given up, unless it is `needed` or a letter names the object.
        """
        view = self.view
        if view is None:
            return False
        if not view.waiting.has(entity):
            return view.holds(entity)
        if needed or entity in self._named():
            return True
        view.waiting.discard(entity)
        return False

    def publish(
        self, tick: int, allowance: int, repeats: int
    ) -> tuple[TickOutput | None, list[bytes]]:
        """One tick's parcel and state packets. `room` is how many bytes may be spent."""
        view, packer = self.view, self._packer
        if view is None or packer is None:
            return self.parcel(tick, b""), []
        congested = self.backlog.congested
        view.is_urgent = self._is_urgent if congested else None
        earlier = self._spawn_named(view, packer, tick) if congested else b""
        packer.begin(tick, self.frames + 1, self.undelivered[0] if self.undelivered else tick)
        despawning = self._despawning(view) if self.queued_notes else ()
        if self.large.owed or self.large.in_flight:
            self.large.hand_over_final(view)
        if self._per_viewer is not None and self._per_viewer.final:
            self._per_viewer.send_final_values(tick)
        if self._downloading:
            self._download(view)
        if view.review():
            allowance = self._admit(view, packer, allowance)
        if congested:
            self.backlog.holding_back = view.waiting.since.size > 0
        if self._downloading:
            self._downloading, self._opening = False, self.frames + 1
        if view.personal and self._per_viewer is not None:
            self._per_viewer.publish(tick)
            self.large.owed |= dict.fromkeys(self._per_viewer.large)
            self._per_viewer.large.clear()
        delivered = self.delivered
        may_send = self.eager or delivered >= self._opening
        states = packer.pack(allowance if may_send else 0, delivered, repeats)
        if self.auditor is not None and allowance > 0 and len(self.undelivered) < AUDIT_BACKLOG:
            self.queued_notes += map(QueuedNote, self.auditor.notes(view, self.large, allowance))
        if self.queued_notes or self._deferred:
            self._select_queued_notes(view, despawning)
        elif not view.out.size and not self.large.owed:
            return None, states
        output = self.parcel(tick, view.finish())
        if output is not None:
            output.earlier_frame = earlier
        return output, states

    def publish_last(self, tick: int, player: Player | None) -> list[TickOutput]:
        """All that is reliable and has been written, committed or not. Nothing may follow it.

        On a congested line, the spawns that no letter names come last, in case time runs out.
        """
        view, packer, per_viewer = self.view, self._packer, self._per_viewer
        if view is None or packer is None or per_viewer is None or self._downloading:
            return []
        outputs = []
        with reading_uncommitted(view):
            for allowance in (0, -1) if self.backlog.congested else (-1,):
                packer.begin(tick, self.frames + 1, tick)
                despawning = self._despawning(view)
                self.large.hand_over_final(view)
                owe_final_writes(view)
                per_viewer.send_final_values(tick)
                view.review()
                for entity in self._named():
                    view.waiting.hurry(entity)
                view.admit(allowance, False, True)
                per_viewer.publish(tick)
                send_reliable_writes(view, player)
                self._select_queued_notes(view, despawning)
                outputs.append(self.parcel(tick, view.finish()))
        return [output for output in outputs if output is not None]

    def _select_queued_notes(self, view: View, despawning: Container[Entity]) -> None:
        """Keep those that are about nothing, or about what the viewer holds or is just losing."""
        queued = self._deferred + self.queued_notes
        self._deferred = [x for x in queued if x.patient and x.about and view.waiting.has(x.about)]
        self.queued_notes = [
            x for x in queued if x.about is None or x.about in despawning or view.holds(x.about)
        ]

    def _download(self, view: View) -> None:
        view.log.opened_at = view.log.opened_at or view.tick
        if self.rationed or view.interest.sight is not None:
            view.touched.extend(self._candidates())
        else:
            view.download(self._candidates())

    def _admit(self, view: View, packer: StatePacker, allowance: int) -> int:
        """Enter what is waiting, and return the room that is left for state.

        Only interest, a budget or congestion may put an entry off, and then entries get half of
        the room.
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

    def _is_urgent(self, entity: Entity) -> bool:
        """Whether an object may not wait on a congested line."""
        interest = self.view and self.view.interest
        if interest and interest.upward and interest.permits is None:
            return not entity.proposed  # the host has it, and waits for its owner's writes
        return self._expects is not None and self._expects(entity)

    def _named(self) -> list[Entity]:
        """The objects that must arrive for the sake of a letter that is sure to."""
        return [e for x in self.queued_notes if x.delivery != "unreliable" for e in x.named]

    def _spawn_named(self, view: View, packer: StatePacker, tick: int) -> bytes:
        """A frame for the objects that letters name, and that were despawned as they waited.

        It goes ahead of the tick's own, so that the viewer has them alive before it loses them.
        """
        despawned = [e for e in self._named() if not e.alive and view.waiting.has(e)]
        if not despawned or self._per_viewer is None:
            return b""
        packer.begin(tick, self.frames + 1, self.undelivered[0] if self.undelivered else tick)
        view.admit_despawned(despawned)
        self._per_viewer.add_final_rows(tick)
        steps = view.finish()
        return steps and self._next_frame(tick, [], steps)

    def _next_frame(self, tick: int, notes: list[bytes], steps: bytes) -> bytes:
        frame = frame_of(tick, notes, steps)
        self.frames += 1
        self.undelivered.append(tick)
        self.backlog.add(self.frames, len(frame), self._spawn_bytes)
        self._spawn_bytes = 0
        return frame

    def _despawning(self, view: View) -> set[Entity]:
        """The objects that letters are about, and that the viewer is about to see despawned."""
        subjects = (each.about for each in self.queued_notes if each.about is not None)
        return {e for e in subjects if not e.alive and view.holds(e) and view.interest.wants(e)}

    def beat(self) -> list[bytes]:
        """A state packet with nothing but the tick, for a viewer that draws by it."""
        if self.view is None or self._packer is None:
            return []
        if self.view.interest.upward and not self.view.interest.permits:
            return []
        return [self._packer.beat()]

    def parcel(self, tick: int, steps: bytes) -> TickOutput | None:
        """With no steps, this is also how letters are sent between ticks."""
        if not (steps or self.queued_notes or self.large.owed):
            return None
        output, view = TickOutput(), self.view
        if view is not None and view.interest.upward:
            count = _one_frame_of(self.queued_notes)
            queued, self.queued_notes = self.queued_notes[:count], self.queued_notes[count:]
        else:
            queued, self.queued_notes = self.queued_notes, []
        if view is None:
            self._park([each for each in queued if each.patient])
            queued = [each for each in queued if each.about is None]
        notes = [each.note for each in queued if each.delivery == "reliable"]
        if notes or steps:
            output.frame = self._next_frame(tick, notes, steps)
        for each in queued:
            if each.delivery != "reliable":
                needed = self.frames if each.named else 0
                output.asides.append((each.delivery, _aside(needed, each.note)))
        for slot, value in self.large.due(view) if view is not None else ():
            output.large.append((slot, _aside(self.frames, pack_note(value))))
        return output

    def _park(self, queued: list[QueuedNote]) -> None:
        self._parked += queued
        self.parked_bytes += sum(len(each.note) + PARKED_NOTE_COST for each in queued)


def frame_of(tick: int, notes: Sequence[bytes], steps: bytes) -> bytes:
    out = BitWriter()
    out.sized(tick)
    out.small(len(notes), 0)
    for note in notes:
        out.blob(note)
    return out.take() + steps


def _one_frame_of(queued: list[QueuedNote]) -> int:
    """How many of a client's letters go together."""
    totals = accumulate(len(each.note) for each in queued[:MAX_NOTES_UPWARD])
    return max(1, sum(total <= MAX_NOTE_BYTES_UPWARD for total in totals))


def _aside(frame: int, note: bytes) -> bytes:
    out = BitWriter()
    out.sized(frame)
    return out.take() + note
