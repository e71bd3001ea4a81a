"""State that goes straight between two peers, neither of which is the host.

The host still says what exists, who owns it and who sees it. So an owner sends a viewer only what
the host has permitted, and the viewer takes a row only while the host's word has the sender owning
the object under the same epoch. Either may learn of a change first; a row waits, unbound, for the
host's word to catch up.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from replicast.kernel.bits import Malformed
from replicast.kernel.delta.decoder import DeltaDecoder
from replicast.kernel.interest.filter import InterestFilter
from replicast.kernel.tables.column import Column
from replicast.kernel.tables.entity import Entity
from replicast.mesh.links import multiplexing, protocol
from replicast.mesh.links.members import Member
from replicast.mesh.state.merge import owners_stamp
from replicast.mesh.state.sliced_playout import SlicedPlayout
from replicast.nodes.server.hosted_player import (
    MAX_UPWARD,
    TICK_SHARE,
    TRAILING_BEATS,
    WORK_PER_UPDATE,
)
from replicast.nodes.server.validation import NOTE_WEIGHT
from replicast.nodes.shared.session import Session
from replicast.replication import notes
from replicast.replication.receiver import ReceivedObject, SpawnRecord
from replicast.replication.sender import MAX_NOTE_BYTES_UPWARD, MAX_NOTES_UPWARD, Sender, routes_for
from replicast.replication.world_state import delegable, store_of
from replicast.timeline.interpolation import Interpolation
from replicast.timeline.playout import DelayedReceiver

if TYPE_CHECKING:
    from replicast.mesh.state.mesh import MeshState


class DirectSession(DelayedReceiver):
    """Both directions. As a receiver, it is its own rights and its own listener."""

    def __init__(self, mesh: MeshState, member: Member) -> None:
        super().__init__(mesh.world_state, member.agreement, self, MAX_NOTES_UPWARD)
        self.most_note_bytes, self.most_note_weight = MAX_NOTE_BYTES_UPWARD, NOTE_WEIGHT
        self.from_player = True
        self.playout = playout = SlicedPlayout(
            mesh.world_state, member.agreement, self, self._is_late
        )
        self.screen = Interpolation(playout, member.agreement, self, mesh.constitution.tick_rate)
        lane = member.trunk.open(multiplexing.SIDELINE)
        self.session = Session(lane.channels, Sender(mesh.client_manager.prioritizer), MAX_UPWARD)
        self.session.attach(lane)
        self.session.trailing_beats = TRAILING_BEATS if mesh.schema._has_motion else 0
        self._mesh = mesh
        self._member = member
        self._permits: dict[int, int] = {}
        self._epochs: dict[int, int] = {}  # of the objects held, as their sender has them
        self._entered: list[int] = []
        self._postponed: dict[int, None] = {}  # the objects whose rows wait for the host's copy
        self._doubted: dict[int, int] = {}  # by id: the barrier behind which its rows are fresh
        self._barriers = 0
        self._deadline = math.inf
        self._void = False  # whether its rows are from before one of the two was the host

    # Sending

    def permit(self, word: protocol.DirectGrant) -> None:
        sender, before = self.session.sender, dict(self._permits)
        for id in list(self._permits) if word.whole else word.revoked:
            self._permits.pop(id, None)
        self._permits.update(word.granted)
        if sender.view is None and self._permits:
            interest = InterestFilter(self._member.id, True)
            interest.permits = self._permits
            sender.open(
                self._world_state, routes_for(self._world_state, self._agreement), interest, None
            )
            sender.post(notes.Download(()))
        for id, _ in sorted(before.items() ^ self._permits.items()):
            if entity := self._world_state.entities.get(id):
                self.resend(entity)

    def resend(self, entity: Entity) -> None:
        if self.session.sender.view is not None:
            self.session.sender.view.refresh(entity)

    def suspend(self) -> None:
        """One of the two has become the host, or has been it until now."""
        self.session.sender.close()
        self._permits.clear()
        self.catch_up()
        self._mesh.ledger.close_line(self)
        self.abandon()

    def abandon(self) -> None:
        """Leave the objects as they were last presented, and write them no more."""
        self.screen.restore()
        self._void = True
        for id in self.holdings:
            self.review(id)

    # Receiving

    def receive(self, allowed: float = WORK_PER_UPDATE) -> None:
        """Begin this update's share of time, which presenting then has the rest of."""
        session, playout = self.session, self.playout
        share = TICK_SHARE / self._mesh.constitution.tick_rate if allowed < math.inf else math.inf
        self._deadline = self._mesh.network.now + share
        session.collect()
        if session.inbox and (not playout.behind or allowed == math.inf):
            session.deliver(playout, playout, allowed, self._is_late)
        if session.inbox_bytes > MAX_UPWARD:
            raise Malformed("more state has come than can be applied")

    def _is_late(self) -> bool:
        return self._mesh.network.now > self._deadline

    def catch_up(self, allowed: float = math.inf) -> None:
        """Apply what has arrived, without waiting for its time to be drawn."""
        with self._mesh.blaming(self._member):
            self.receive(allowed)
            self.screen.restore()
            self.screen.present(math.inf)

    def ask_again(self, only: int | None) -> None:
        for id in self.holdings:
            if only in (None, id):
                self.session.sender.post(notes.Refresh(id))

    def doubt(self, id: int) -> None:
        """The host has sent an object that the owner may have been sending already: under the last
        host, or before it went out of view.

        What is on its way could be older than the host's copy, so it must first come afresh.
        """
        self._barriers = self._doubted[id] = self._barriers + 1
        self.session.sender.post(notes.Barrier(self._barriers, (id,)))

    def newest(self, entity: Entity, column: Column) -> Any:
        """Return the last value of a numeric field to have arrived, unless it may be refused."""
        value = None if column.kind.form == "blob" else self.playout.newest(entity, column)
        return None if value is None or column.kind.non_finite(value) else value

    def review(self, id: int) -> None:
        """Bind an object's rows or let them go, as the host's word now has it.

        Rows that are refused get a second try, once the host's copy has been applied. They may only
        be repeating an infinity that the host wrote.
        """
        refused = self._world_state.manager.report.refused
        before = len(refused)
        self._bind_if_allowed(id)
        if len(refused) > before:
            del refused[before:]
            self._bind_rows(self.holdings[id], None)
            self._postponed[id] = None

    def _bind_if_allowed(self, id: int) -> None:
        holding = self.holdings.get(id)
        if holding is None:
            return
        entity = self._world_state.entities.get(id)
        if entity is not None and not self._may_write(entity, holding):
            entity = None
        if entity is not holding.entity:
            self._bind_rows(holding, entity)

    def _bind_rows(self, holding: ReceivedObject, entity: Entity | None) -> None:
        holding.entity = entity
        for code, alias in holding.aliases.items():
            self.row_added(holding.id, code, alias, entity)
            if entity is None:
                self.decoder(code).unbind(alias)
            else:
                self.decoder(code).bind_late(alias, entity)

    def _may_write(self, entity: Entity, holding: ReceivedObject) -> bool:
        if (
            self._void
            or self._world_state.manager.hosting
            or entity.kept
            or entity.id in self._doubted
        ):
            return False
        if entity.owner != self._member.id or entity.epoch != self._epochs[entity.id]:
            return False
        tables = [self.decoder(code).table for code in holding.aliases]
        rightful = store_of(entity).index == holding.agreed.index and all(
            table.goes_straight() and table.right & delegable(entity) for table in tables
        )
        if not rightful:
            self._mesh.refuse(
                self._member, f"a write to a {entity.class_layout.name} without the right"
            )
        return rightful

    # As its own rights

    def make_decoder(self, code: int) -> DeltaDecoder:
        decoder = super().make_decoder(code)
        decoder.kept = {}
        return decoder

    def _drop_row(self, holding: ReceivedObject, code: int) -> None:
        if holding.entity is not None and holding.entity.alive:
            decoder = self.decoder(code)
            tick = decoder.newest(holding.aliases[code])
            self._mesh.ledger.close_row(holding.entity, decoder.layout.group, owners_stamp(tick))
        super()._drop_row(holding, code)

    def enter(self, entry: SpawnRecord) -> None:
        self._epochs[entry.id] = entry.epoch
        self._entered.append(entry.id)

    def bind(self, entity: Entity, decoder: DeltaDecoder, alias: int) -> None:
        raise Malformed("only the host adds a row to an object")

    def unbind(self, entity: Entity, decoder: DeltaDecoder) -> None:
        """The values stand."""

    def leave(self, id: int, fate: int) -> None:
        del self._epochs[id]

    def change_owner(self, id: int, owner: int) -> None:
        raise Malformed("only the host says who owns an object")

    def early_note(self, note: Any) -> None:
        if not isinstance(note, notes.Download):
            raise Malformed(f"only the host sends {type(note).__name__}")
        self.reset()
        self._epochs.clear()
        self._void = False

    # As its own listener

    def frame(self, data: bytes) -> int:
        return sum(1 for _ in self.apply_frame(data))

    def apply_frame(self, data: bytes) -> Iterator[object]:
        """Yields wherever it could wait for another update."""
        self.frames += 1
        packed, steps = self.open_frame(data)
        yield from steps
        for note in packed:
            self.note(self.unpack(note))
            yield None
        while self._entered:
            self.review(self._entered.pop())
            yield None

    def note(self, note: Any) -> None:
        match note:
            case notes.Refresh(id) | notes.Barrier(_, (id,)):
                if entity := self._world_state.entities.get(id):
                    self.resend(entity)
                if isinstance(note, notes.Barrier):
                    self.session.sender.post(notes.Barrier(note.number, ()))
            case notes.Barrier(number, ()):
                while self._doubted and next(iter(self._doubted.values())) <= number:
                    self._entered.append(id := next(iter(self._doubted)))
                    del self._doubted[id]
            case _:
                raise Malformed(f"a peer does not send {type(note).__name__} with its state")

    def flush(self) -> None:
        manager = self._mesh.manager
        report = manager.report
        while self._postponed:
            self._bind_if_allowed(self._postponed.popitem()[0])
        for _, detail in report.refused:
            self._mesh.refuse(self._member, detail)
        for entity in dict.fromkeys(report.unplaced):
            self.session.sender.post(notes.Refresh(entity.id))
        report.refused.clear()
        report.unplaced.clear()
        if report.changes:
            manager.dispatch_changes()
        if manager.dispatcher.queue:
            manager.dispatcher.drain()
