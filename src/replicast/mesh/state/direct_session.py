"""Object state that goes directly between two peers, neither of which is the host.

The host still decides what exists, who owns it and who sees it. An owner sends a viewer only the
objects that the host has granted. The viewer accepts a row only while the host names the sender as
the object's owner, under the same epoch. Either peer may learn of a change first, so a row waits,
unbound, until the host's update arrives.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from replicast.kernel.bits import NO_LIMIT, Malformed
from replicast.kernel.delta.decoder import DeltaDecoder
from replicast.kernel.interest.filter import InterestFilter
from replicast.kernel.tables.column import Column
from replicast.kernel.tables.entity import Entity
from replicast.mesh.links import multiplexing, protocol
from replicast.mesh.links.members import Member
from replicast.mesh.state.merge import FieldVersions, owners_stamp
from replicast.mesh.state.sliced_playout import SlicedPlayout
from replicast.nodes.client.manager import ClientManager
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
from replicast.replication.sender import (
    MAX_NOTE_BYTES_UPWARD,
    MAX_NOTES_UPWARD,
    Sender,
    encodings_for,
)
from replicast.replication.weights import Quota
from replicast.replication.world_state import delegable, store_of
from replicast.timeline.interpolation import Interpolation
from replicast.timeline.playout import DelayedReceiver


class DirectSession(DelayedReceiver):
    """Sends this peer's objects to one other follower, and applies that follower's objects.

    It also serves as the `Rights` and the `Listener` of its own receiver.
    """

    def __init__(
        self,
        manager: ClientManager,
        member: Member,
        versions: FieldVersions,
        settings: protocol.MeshSettings,
        refuse: Callable[[Member, str], None],
        blaming: Callable[[Member], AbstractContextManager[None]],
    ) -> None:
        world_state, agreement = manager.world_state, member.agreement
        super().__init__(world_state, agreement, self, MAX_NOTES_UPWARD)
        self.most_note_bytes, self.most_note_weight = MAX_NOTE_BYTES_UPWARD, NOTE_WEIGHT
        self.from_player = True
        sublink = member.mux.open(multiplexing.DIRECT)
        self.session = session = Session(sublink.channels, Sender(manager.prioritizer), MAX_UPWARD)
        session.attach(sublink)
        session.trailing_beats = TRAILING_BEATS if manager.schema._has_motion else 0
        self.playout = playout = SlicedPlayout(
            world_state,
            agreement,
            self,
            self.apply_frame,
            self.note,
            session.defer,
            self._is_late,
        )
        self.interpolation = Interpolation(playout, agreement, self, settings.tick_rate)
        self._manager = manager
        self._network = manager.network
        self._versions = versions
        self._time_share = TICK_SHARE / settings.tick_rate  # seconds in each update
        self._quota = Quota(settings.max_weight)
        self._refuse = refuse
        self._blaming = blaming
        self._member = member
        self._grants: dict[int, int] = {}
        self._epochs: dict[int, int] = {}  # of the objects held, as their sender has them
        self._entered: list[int] = []
        self._postponed: dict[int, None] = {}  # the objects whose rows wait for the host's copy
        self._resyncing: dict[int, int] = {}  # by object id: the barrier that ends its resync
        self._barriers = 0
        self._deadline = math.inf
        self._stale = False  # whether its rows predate a suspension, and must be ignored

    # Sending

    def apply_grant(self, message: protocol.DirectGrant) -> None:
        """Start and stop sending objects to the other peer, as the host's grant says."""
        sender, before = self.session.sender, dict(self._grants)
        for id in list(self._grants) if message.whole else message.revoked:
            self._grants.pop(id, None)
        self._grants.update(message.granted)
        if sender.view is None and self._grants:
            interest = InterestFilter(self._member.id, True)
            interest.permits = self._grants
            sender.open(
                self._world_state, encodings_for(self._world_state, self._agreement), interest, None
            )
            sender.post(notes.Download(()))
        for id, _ in sorted(before.items() ^ self._grants.items()):
            if entity := self._world_state.entities.get(id):
                self.resend(entity)

    def resend(self, entity: Entity) -> None:
        """Send an object to the other peer again in full, if it is granted."""
        if self.session.sender.view is not None:
            self.session.sender.view.refresh(entity)

    def stop_sending(self) -> None:
        """Forget the host's grants. The next ones start the other peer afresh."""
        self.session.sender.close()
        self._grants.clear()

    def suspend(self) -> None:
        """Stop sending, apply what has arrived, and record how new each row is.

        This is done when either peer starts or stops being the host, or the other peer leaves.
        """
        self.stop_sending()
        self.catch_up()
        self._versions.close_session(self)
        self.abandon()

    def abandon(self) -> None:
        """Leave the objects as they were last presented, and stop writing to them."""
        self.interpolation.restore()
        self._stale = True
        for id in self.received:
            self.review(id)

    # Receiving

    def receive(self, allowed: float = WORK_PER_UPDATE) -> None:
        """Read what has arrived, within this update's time share. Presenting gets the rest."""
        session, playout = self.session, self.playout
        self._deadline = self._network.now + self._time_share if allowed < math.inf else math.inf
        session.collect()
        if session.inbox and (not playout.behind or allowed == math.inf):
            session.deliver(playout, playout, allowed, self._is_late)
        if session.inbox_bytes > MAX_UPWARD:
            raise Malformed("more state has come than can be applied")

    @contextmanager
    def _charged(self) -> Iterator[None]:
        """Return a block in which the values that are applied count towards `max_weight`."""
        meter = self._world_state.meter
        former, meter.account = meter.account, self._quota
        try:
            yield
        finally:
            meter.account = former

    def read_state(self, data: bytes, frames: int = NO_LIMIT) -> None:
        """Apply a state packet, and refuse the rows that would pass the sender's quota."""
        with self._charged():
            super().read_state(data, frames)

    def take_aside(self) -> Any:
        """Return the next aside, or apply a large value if it is within the sender's quota."""
        with self._charged():
            return super().take_aside()

    def _is_late(self) -> bool:
        return self._network.now > self._deadline

    def catch_up(self, allowed: float = math.inf) -> None:
        """Apply what has arrived, without waiting for the interpolation delay."""
        with self._blaming(self._member):
            self.receive(allowed)
            self.interpolation.restore()
            self.interpolation.present(math.inf)

    def ask_again(self, only: int | None) -> None:
        """Ask the other peer to resend the object with the id `only`, or with None all."""
        for id in self.received:
            if only in (None, id):
                self.session.sender.post(notes.Refresh(id))

    def resync(self, id: int) -> None:
        """Ignore the owner's rows for an object until the owner has sent it again in full.

        This is for an object that the host has just sent, and that the owner may have been sending
        already: under the previous host, or before it went out of view. Rows still in flight could
        be older than the host's copy.
        """
        self._barriers = self._resyncing[id] = self._barriers + 1
        self.session.sender.post(notes.Barrier(self._barriers, (id,)))

    def newest(self, entity: Entity, column: Column) -> Any:
        """Return the last value of a numeric field to have arrived, unless it may be refused."""
        value = None if column.kind.form == "blob" else self.playout.newest(entity, column)
        return None if value is None or column.kind.non_finite(value) else value

    def review(self, id: int) -> None:
        """Bind or unbind an object's rows, according to the owner that the host now names.

        Rows that are refused get a second try once the host's copy has been applied, because they
        may only be repeating an infinity that the host wrote.
        """
        refused = self._world_state.manager.report.refused
        before = len(refused)
        self._bind_if_allowed(id)
        if len(refused) > before:
            del refused[before:]
            self._bind_rows(self.received[id], None)
            self._postponed[id] = None

    def _bind_if_allowed(self, id: int) -> None:
        holding = self.received.get(id)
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
                with self._charged():
                    self.decoder(code).bind_late(alias, entity)

    def _may_write(self, entity: Entity, holding: ReceivedObject) -> bool:
        if (
            self._stale
            or self._world_state.manager.hosting
            or entity.kept
            or entity.id in self._resyncing
        ):
            return False
        if entity.owner != self._member.id or entity.epoch != self._epochs[entity.id]:
            return False
        tables = [self.decoder(code).table for code in holding.aliases]
        rightful = store_of(entity).index == holding.agreed.index and all(
            table.goes_straight() and table.right & delegable(entity) for table in tables
        )
        if not rightful:
            self._refuse(self._member, f"a write to a {entity.class_layout.name} without the right")
        return rightful

    # The `Rights` interface

    def make_decoder(self, code: int) -> DeltaDecoder:
        """Return a decoder that keeps the values of unbound rows, so they can be bound later."""
        decoder = super().make_decoder(code)
        decoder.kept = {}
        return decoder

    def _drop_row(self, holding: ReceivedObject, code: int) -> None:
        if holding.entity is not None and holding.entity.alive:
            decoder = self.decoder(code)
            tick = decoder.newest(holding.aliases[code])
            self._versions.close_row(holding.entity, decoder.layout.group, owners_stamp(tick))
        super()._drop_row(holding, code)

    def enter(self, entry: SpawnRecord) -> None:
        """Note the sender's epoch for an object. Its rows are bound at the end of the frame."""
        self._epochs[entry.id] = entry.epoch
        self._entered.append(entry.id)

    def bind(self, entity: Entity, decoder: DeltaDecoder, alias: int) -> None:
        """Raise `Malformed`, because only the host may add a row to an object."""
        raise Malformed("only the host adds a row to an object")

    def unbind(self, entity: Entity, decoder: DeltaDecoder) -> None:
        """Do nothing, so that the object keeps the row's last values."""

    def leave(self, id: int, reason_code: int) -> None:
        """Forget an object that the other peer no longer sends. Only the host despawns it."""
        del self._epochs[id]

    def change_owner(self, id: int, owner: int) -> None:
        """Raise `Malformed`, because only the host may change an object's owner."""
        raise Malformed("only the host says who owns an object")

    def early_note(self, note: Any) -> None:
        """Start afresh on a `Download`, which is the only early note that a peer may send."""
        if not isinstance(note, notes.Download):
            raise Malformed(f"only the host sends {type(note).__name__}")
        self.reset()
        self._epochs.clear()
        self._stale = False

    # The `Listener` interface

    def frame(self, data: bytes) -> int:
        """Apply a whole frame, and return how many steps that took."""
        return sum(1 for _ in self.apply_frame(data))

    def apply_frame(self, data: bytes) -> Iterator[object]:
        """Apply a frame, and yield at each point where the rest could wait for an update."""
        self.frames += 1
        packed, steps = self.open_frame(data)
        more = True
        while more:
            with self._charged():
                more = next(steps, False)
            yield None
        for note in packed:
            self.note(self.unpack(note))
            yield None
        while self._entered:
            self.review(self._entered.pop())
            yield None

    def note(self, note: Any) -> None:
        """Resend an object on request, or handle the echo of one of this session's barriers."""
        match note:
            case notes.Refresh(id) | notes.Barrier(_, (id,)):
                if entity := self._world_state.entities.get(id):
                    self.resend(entity)
                if isinstance(note, notes.Barrier):
                    self.session.sender.post(notes.Barrier(note.number, ()))
            case notes.Barrier(number, ()):
                while self._resyncing and next(iter(self._resyncing.values())) <= number:
                    self._entered.append(id := next(iter(self._resyncing)))
                    del self._resyncing[id]
            case _:
                raise Malformed(f"a peer does not send {type(note).__name__} with its state")

    def flush(self) -> None:
        """Report refused rows, ask again for unplaced objects, and dispatch the changes."""
        manager = self._manager
        report = manager.report
        while self._postponed:
            self._bind_if_allowed(self._postponed.popitem()[0])
        for _, detail in report.refused:
            self._refuse(self._member, detail)
        for entity in dict.fromkeys(report.unplaced):
            self.session.sender.post(notes.Refresh(entity.id))
        report.refused.clear()
        report.unplaced.clear()
        if report.changes:
            manager.dispatch_changes()
        if manager.dispatcher.queue:
            manager.dispatcher.drain()
