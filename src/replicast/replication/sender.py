"""Builds everything that is sent to one viewer in each tick.

`SenderCore` has the work of an ordinary tick, and the layout of frames.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

from replicast.kernel.delta.encoder import DeltaEncoder
from replicast.kernel.delta.packer import StatePacker
from replicast.kernel.delta.priority import SendPrioritizer
from replicast.kernel.delta.view import ClassEncoding, View
from replicast.kernel.delta.viewlog import ViewLog
from replicast.kernel.interest.filter import InterestFilter
from replicast.kernel.sessions.backlog import SpawnBacklog
from replicast.kernel.sessions.sender import SenderCore, TickOutput, aside_of
from replicast.kernel.tables.entity import Entity
from replicast.objects.player import Player
from replicast.objects.schema_comparison import SharedSchema
from replicast.replication.audit import Auditor
from replicast.replication.blob_fields import BlobField
from replicast.replication.download import DownloadWriter, candidates
from replicast.replication.large_values import LargeValues
from replicast.replication.notes import Download, Forgotten, pack_note
from replicast.replication.per_viewer import PerViewerRows
from replicast.replication.retained import FormerView
from replicast.replication.uncommitted import (
    owe_final_writes,
    reading_uncommitted,
    send_reliable_writes,
)
from replicast.replication.world_state import WorldState

AUDIT_BACKLOG = 8  # audits pause while this many frames are undelivered
PARKED_NOTE_COST = 200  # bytes of overhead counted for each note that waits for a view
MAX_NOTES_UPWARD = 1024  # in one frame from a client; further ones go in the next
MAX_NOTE_BYTES_UPWARD = 128 << 10  # in one frame from a client; a larger note goes alone


class QueuedNote(NamedTuple):
    """Holds a packed note that waits to be sent, with the conditions for sending it."""

    note: bytes
    delivery: str = "reliable"
    named: Sequence[Entity] = ()  # the objects that must arrive no later than the note
    about: Entity | None = None  # the note is sent only if the viewer holds this object
    patient: bool = False  # whether it waits for a download to begin, or for `about` to enter


def encodings_for(world_state: WorldState, agreement: SharedSchema) -> list[ClassEncoding | None]:
    """Return the encoders for each local class, or None for a class that the viewer lacks."""
    encodings: list[ClassEncoding | None] = [None] * len(world_state.stores)
    for agreed in agreement.classes:
        tables = world_state.stores[agreed.index].tables
        encoders = [DeltaEncoder(tables[layout.group], layout) for layout in agreed.layouts]
        encodings[agreed.index] = ClassEncoding(agreed.code, agreed.first_table, encoders)
    return encodings


class Sender(SenderCore):
    """Writes the frames, asides and state packets that keep one viewer up to date."""

    queued_notes: list[QueuedNote]
    large: LargeValues
    auditor: Auditor | None
    _deferred: list[QueuedNote]
    _per_viewer: PerViewerRows | None

    def __init__(
        self, prioritizer: SendPrioritizer, expects: Callable[[Entity], bool] | None = None
    ) -> None:
        """`expects` returns whether the viewer needs an object at once, despite congestion."""
        super().__init__(prioritizer, LargeValues(), SpawnBacklog())
        self._parked: list[QueuedNote] = []  # the patient notes that wait for `open`
        self.former_view: FormerView | None = None  # what the next download need not repeat
        self._expects = expects
        self._candidates: Callable[[], list[Entity]] = list
        self._start_download: Callable[[View], DownloadWriter] | None = None
        self._serial = 0  # the number of the next state packet, kept while there is no packer

    @property
    def is_downloading(self) -> bool:
        """Whether the frame with the viewer's download has yet to be written or acknowledged."""
        return self._downloading or self.delivered < self._download_frame

    def post(self, note: tuple[Any, ...]) -> None:
        """Queue a note for the next frame, with no conditions."""
        self.queued_notes.append(QueuedNote(pack_note(note)))

    def open(
        self,
        world_state: WorldState,
        encodings: list[ClassEncoding | None],
        interest: InterestFilter,
        player: Player | None,
        owned: Iterable[Entity] = (),
    ) -> None:
        """Start a new view, so that the next tick sends everything that `interest` wants.

        `owned` is the objects that the player owns.
        """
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
        self._start_download = partial(DownloadWriter, world_state)
        if interest.upward:
            view.touched.extend(world_state.entities.values())
        else:
            self._downloading = True
            self.post(
                Download(tuple(key for key, placed in world_state.keys.items() if placed is None))
            )
        self.queued_notes[:0], self._parked, self.parked_bytes = self._parked, [], 0

    def close(self) -> None:
        """Discard the view. Until `open` is called again, only notes are sent."""
        if self._packer is not None:
            self._serial = self._packer.serial
        self.view = self._packer = self._per_viewer = None
        self.large = LargeValues()
        self.backlog = SpawnBacklog()
        self._deferred = []

    def restart(self) -> None:
        """Number state packets from 0 again, because they are about to use a new connection."""
        self._serial = 0
        if self._packer is not None:
            self._packer.restart(0)

    def owe_large(self, values: BlobField, row: int) -> None:
        """Schedule a value that is too large for a state packet, if the viewer holds its row."""
        entity, view = values.entity(row), self.view
        if view is not None and view.holds(entity):
            for baselines in view.baselines_of(entity):
                if baselines.table is values.table:
                    self.large.owe((entity, baselines, values.offset))
                    self._has_large = True

    def forget_ghost(self, entity: Entity) -> None:
        """Tell the viewer that an object is destroyed, if it keeps that object out of view."""
        if self.view is not None and self.view.ghosts.pop(entity, True) is None:
            self.post(Forgotten(entity.id))

    def take_final_values(self, entity: Entity) -> None:
        """Compute the per-viewer values of an object that is about to be despawned."""
        if (
            self.view is not None
            and self._per_viewer is not None
            and not self.view.interest.sees_all
        ):
            self._per_viewer.take_final_values(entity)
            self._has_final_values = True

    def withdraw(self, entity: Entity, needed: bool) -> bool:
        """Return whether the viewer has, or will get, an object that is being despawned.

        A spawn that is still waiting is cancelled, unless it is `needed` or a queued note names the
        object.
        """
        view = self.view
        if view is None:
            return False
        if not view.waiting.has(entity):
            return view.holds(entity)
        if needed or entity in self._named_objects():
            return True
        view.waiting.discard(entity)
        return False

    def publish_last(self, tick: int, player: Player | None) -> list[TickOutput]:
        """Return the final output, with every reliable write so far, even if it is uncommitted.

        Nothing may be sent after it. On a congested connection, the spawns that no queued note
        names come last, in case time runs out.
        """
        view, packer, per_viewer = self.view, self._packer, self._per_viewer
        if view is None or packer is None or per_viewer is None or self._downloading:
            return []
        outputs, self.large.patience = [], 0
        with reading_uncommitted(view):
            for allowance in (0, -1) if self.backlog.congested else (-1,):
                packer.begin(tick, self.frames + 1, tick)
                despawning = self._despawning(view)
                self.large.hand_over_final(view)
                owe_final_writes(view)
                per_viewer.send_final_values(tick)
                view.review()
                for entity in self._named_objects():
                    view.waiting.hurry(entity)
                view.admit(allowance, False, True)
                per_viewer.publish(tick)
                send_reliable_writes(view, player)
                self._select_queued_notes(view, despawning)
                outputs.append(self.build_output(tick, view.finish()))
        return [output for output in outputs if output is not None]

    def _select_queued_notes(self, view: View, despawning: Container[Entity]) -> None:
        """Drop or defer each note about an object that the viewer does not hold.

        A note about an object in `despawning` is kept, since the viewer held it until this tick.
        """
        queued = self._deferred + self.queued_notes
        self._deferred = [x for x in queued if x.patient and x.about and view.waiting.has(x.about)]
        self.queued_notes = [
            x for x in queued if x.about is None or x.about in despawning or view.holds(x.about)
        ]

    def _audit(self, view: View, allowance: int) -> None:
        if self.auditor is not None and len(self.undelivered) < AUDIT_BACKLOG:
            self.queued_notes += map(QueuedNote, self.auditor.notes(view, self.large, allowance))

    def _download(self, view: View) -> None:
        view.log.opened_at = view.log.opened_at or view.tick
        entities, former, self.former_view = self._candidates(), self.former_view, None
        if former is not None:
            self.queued_notes.insert(0, QueuedNote(pack_note(former.retain(view))))
            entities = [entity for entity in entities if not view.holds(entity)]
        assert self._start_download is not None
        writer = self._download_writer = self._start_download(view)
        if self.rationed or view.interest.sight is not None:
            writer.queue(entities)
        else:
            writer.write(entities)

    def _is_urgent(self, entity: Entity) -> bool:
        """Return whether an object must be sent at once, even on a congested connection."""
        interest = self.view and self.view.interest
        if interest and interest.upward and interest.permits is None:
            return not entity.proposed  # the host has it, and waits for its owner's writes
        return self._expects is not None and self._expects(entity)

    def _named_objects(self) -> list[Entity]:
        """Return the objects that must be sent because a reliable or unordered note names them."""
        return [e for x in self.queued_notes if x.delivery != "unreliable" for e in x.named]

    def _spawn_named(self, view: View, packer: StatePacker, tick: int) -> bytes:
        """Return a frame that spawns the objects which notes name, but were despawned unsent.

        It goes ahead of the tick's own frame, so that the viewer sees them spawn before they
        despawn.
        """
        despawned = [e for e in self._named_objects() if not e.alive and view.waiting.has(e)]
        if not despawned or self._per_viewer is None:
            return b""
        packer.begin(tick, self.frames + 1, self.undelivered[0] if self.undelivered else tick)
        view.admit_despawned(despawned)
        self._per_viewer.add_final_rows(tick)
        steps = view.finish()
        return steps and self._next_frame(tick, [], steps)

    def _despawning(self, view: View) -> set[Entity]:
        """Return the objects that queued notes are about, and that this frame will despawn."""
        subjects = (each.about for each in self.queued_notes if each.about is not None)
        return {e for e in subjects if not e.alive and view.holds(e) and view.interest.wants(e)}

    def _take_notes(self) -> list[QueuedNote]:
        """Remove and return the queued notes that may be sent now."""
        view, queued = self.view, self.queued_notes
        if view is not None and view.interest.upward:
            count = _count_for_one_frame(queued)
            self.queued_notes = queued[count:]
            return queued[:count]
        self.queued_notes = []
        if view is None:
            self._park([each for each in queued if each.patient])
            return [each for each in queued if each.about is None]
        return queued

    def _add_large_values(self, view: View, output: TickOutput) -> None:
        for slot, value in self.large.due(view):
            output.large.append((slot, aside_of(self.frames, pack_note(value))))

    def _park(self, queued: list[QueuedNote]) -> None:
        self._parked += queued
        self.parked_bytes += sum(len(each.note) + PARKED_NOTE_COST for each in queued)


def _count_for_one_frame(queued: list[QueuedNote]) -> int:
    """Return how many of a client's queued notes fit in one frame, which is at least one."""
    totals = accumulate(len(each.note) for each in queued[:MAX_NOTES_UPWARD])
    return max(1, sum(total <= MAX_NOTE_BYTES_UPWARD for total in totals))
