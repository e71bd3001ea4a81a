"""From a zone's log to what the zone holds: the last good checkpoint, and the records since.

The log always has two checkpoints and every record between them. So a damaged checkpoint costs only
time: the one before it does, and no handoff is undone.
"""

from __future__ import annotations

import logging
from dataclasses import dataclass, field

from replicast.cluster.bus.base import ClusterError, LogEntry
from replicast.cluster.persistence.config import agree
from replicast.cluster.persistence.log import EntryKind, Write, header_of, is_release, writes_in
from replicast.cluster.persistence.records import (
    RECORDS,
    HandoffIn,
    HandoffOut,
    PlayerLeft,
    Transfer,
    ZoneCheckpoint,
)
from replicast.cluster.persistence.versioning import unstamped
from replicast.kernel.bits import Malformed
from replicast.nodes.shared.spawn_info import parent_in
from replicast.objects.schema import Schema
from replicast.storage.framing import split

log = logging.getLogger(__name__)


@dataclass(slots=True)
class RecoveredState:
    """All that a zone's next holder inherits."""

    contents: Transfer = field(default_factory=Transfer)
    sent: dict[str, int] = field(default_factory=dict)
    received: dict[str, int] = field(default_factory=dict)
    outbox: list[HandoffOut] = field(default_factory=list)
    founders: dict[str, int] = field(default_factory=dict)
    destroyed: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    checkpoint: int = 0  # the number of the one that it is from
    intact: bool = False  # whether the last holder stopped right there, so that nothing is lost


def recover(zone: str, entries: list[LogEntry], schema: Schema) -> RecoveredState:
    """Raises ClusterError rather than lose or double anything."""
    writes = list(writes_in(entries))
    bases = [
        i for i, write in enumerate(writes) if write.kind in (EntryKind.CHECKPOINT, EntryKind.FINAL)
    ]
    for index in reversed(bases):
        try:
            estate = _from_checkpoint(writes[index], schema)
        except Malformed as error:
            log.error("checkpoint %d of %r is damaged: %s", writes[index].number, zone, error)
            continue
        for write in writes[index + 1 :]:
            _replay(estate, write)
        estate.intact = index + 1 == len(writes) and is_release(header_of(entries[-1]))
        _tidy(estate, schema)
        return estate
    if any(write.kind is not EntryKind.BEAT for write in writes):
        raise ClusterError("every checkpoint in its log is damaged; the log is left as it is")
    return RecoveredState()


def _from_checkpoint(write: Write, schema: Schema) -> RecoveredState:
    if write.data is None:
        raise Malformed("it does not match its checksum")
    summary, outbox, parcels = ZoneCheckpoint.unpack(unstamped(write.data, "its checkpoint"))
    agree(schema, summary.schema, "in its checkpoint")
    if not all(id > 0 for _, id in summary.founders):
        raise Malformed("an id is out of range")
    estate = RecoveredState(
        sent=dict(summary.sent),
        received=dict(summary.received),
        outbox=outbox,
        founders=dict(summary.founders),
        destroyed=summary.destroyed,
        sources=summary.sources,
        checkpoint=write.number,
    )
    for parcel in parcels:
        _add(estate.contents, Transfer.unpack(parcel))
    return estate


def _replay(estate: RecoveredState, write: Write) -> None:
    if write.kind not in (EntryKind.RECORDS, None):
        return
    try:
        if write.data is None:
            raise Malformed("it does not match its checksum")
        for record in split(write.data):
            _apply(estate, RECORDS.unpack(unstamped(record, "a record in its log")))
    except Malformed as error:
        damage = f"entry {write.number} of its log is damaged ({error}), and may be a handoff"
        raise ClusterError(f"{damage}; the log is left as it is") from None


def _apply(estate: RecoveredState, record: HandoffOut | HandoffIn | PlayerLeft) -> None:
    if isinstance(record, PlayerLeft):
        estate.contents.travellers.pop(record.player, None)
    elif isinstance(record, HandoffOut):
        _take_out(estate.contents, Transfer.unpack(record.parcel))
        estate.sent[record.zone] = record.number
        estate.outbox.append(record)
    else:
        _take_out(estate.contents, parcel := Transfer.unpack(record.parcel))
        _add(estate.contents, parcel)
        if record.zone:
            estate.received[record.zone] = record.number


def _add(contents: Transfer, parcel: Transfer) -> None:
    contents.tick = max(contents.tick, parcel.tick)
    contents.snapshots |= parcel.snapshots
    contents.travellers |= parcel.travellers
    contents.owners |= parcel.owners
    contents.accounts |= parcel.accounts
    contents.shared |= parcel.shared


def _take_out(contents: Transfer, parcel: Transfer) -> None:
    """With the components that those objects had at the checkpoint, and have lost since."""
    contents.tick = max(contents.tick, parcel.tick)
    gone = parcel.snapshots
    contents.snapshots = {
        id: snapshot
        for id, snapshot in contents.snapshots.items()
        if id not in gone and not (snapshot.extra and parent_in(snapshot.extra) in gone)
    }
    contents.shared -= gone.keys()
    for id in parcel.travellers:
        contents.travellers.pop(id, None)


def _tidy(estate: RecoveredState, schema: Schema) -> None:
    contents = estate.contents
    known = {class_layout.name for class_layout in schema._class_layouts}
    for name in sorted({snapshot.cls for snapshot in contents.snapshots.values()} - known):
        advice = "run a build that has the class, and despawn them there first"
        raise ClusterError(
            f"it holds objects of the class {name}, which this build lacks; {advice}"
        )
    if not estate.intact:
        travellers = contents.travellers.items()
        contents.travellers = {id: each._replace(conversation=None) for id, each in travellers}
