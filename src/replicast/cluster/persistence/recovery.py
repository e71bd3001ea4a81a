"""Rebuilds a zone's state from the last good checkpoint in its log and the records after it.

The log always has two checkpoints and every record between them. If the newer one is damaged,
recovery starts from the older one, and no handoff is undone.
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
    """The state that a worker reads from a zone's log when it takes the zone over."""

    contents: Transfer = field(default_factory=Transfer)
    sent: dict[str, int] = field(default_factory=dict)
    received: dict[str, int] = field(default_factory=dict)
    outbox: list[HandoffOut] = field(default_factory=list)
    setup_ids: dict[str, int] = field(default_factory=dict)
    destroyed: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    checkpoint: int = 0  # the entry number of the checkpoint that it was read from
    intact: bool = False  # whether the last holder stopped right there, so that nothing is lost


def recover(zone: str, entries: list[LogEntry], schema: Schema) -> RecoveredState:
    """Rebuild a zone's state from its log's entries.

    Raises ClusterError if damage to the log could lose or duplicate anything.
    """
    writes = list(writes_in(entries))
    bases = [
        i for i, write in enumerate(writes) if write.kind in (EntryKind.CHECKPOINT, EntryKind.FINAL)
    ]
    for index in reversed(bases):
        try:
            state = _from_checkpoint(writes[index], schema)
        except Malformed as error:
            log.error("checkpoint %d of %r is damaged: %s", writes[index].number, zone, error)
            continue
        for write in writes[index + 1 :]:
            _replay(state, write)
        state.intact = index + 1 == len(writes) and is_release(header_of(entries[-1]))
        _tidy(state, schema)
        return state
    if any(write.kind is not EntryKind.BEAT for write in writes):
        raise ClusterError("every checkpoint in its log is damaged; the log is left as it is")
    return RecoveredState()


def _from_checkpoint(write: Write, schema: Schema) -> RecoveredState:
    if write.data is None:
        raise Malformed("it does not match its checksum")
    summary, outbox, transfers = ZoneCheckpoint.unpack(unstamped(write.data, "its checkpoint"))
    agree(schema, summary.schema, "in its checkpoint")
    if not all(id > 0 for _, id in summary.setup_ids):
        raise Malformed("an id is out of range")
    state = RecoveredState(
        sent=dict(summary.sent),
        received=dict(summary.received),
        outbox=outbox,
        setup_ids=dict(summary.setup_ids),
        destroyed=summary.destroyed,
        sources=summary.sources,
        checkpoint=write.number,
    )
    for transfer in transfers:
        _add(state.contents, Transfer.unpack(transfer))
    return state


def _replay(state: RecoveredState, write: Write) -> None:
    if write.kind not in (EntryKind.RECORDS, None):
        return
    try:
        if write.data is None:
            raise Malformed("it does not match its checksum")
        for record in split(write.data):
            _apply(state, RECORDS.unpack(unstamped(record, "a record in its log")))
    except Malformed as error:
        damage = f"entry {write.number} of its log is damaged ({error}), and may be a handoff"
        raise ClusterError(f"{damage}; the log is left as it is") from None


def _apply(state: RecoveredState, record: HandoffOut | HandoffIn | PlayerLeft) -> None:
    if isinstance(record, PlayerLeft):
        state.contents.players.pop(record.player, None)
    elif isinstance(record, HandoffOut):
        _take_out(state.contents, Transfer.unpack(record.transfer))
        state.sent[record.zone] = record.number
        state.outbox.append(record)
    else:
        _take_out(state.contents, transfer := Transfer.unpack(record.transfer))
        _add(state.contents, transfer)
        if record.zone:
            state.received[record.zone] = record.number


def _add(contents: Transfer, transfer: Transfer) -> None:
    contents.tick = max(contents.tick, transfer.tick)
    contents.snapshots |= transfer.snapshots
    contents.players |= transfer.players
    contents.owners |= transfer.owners
    contents.accounts |= transfer.accounts
    contents.shared |= transfer.shared


def _take_out(contents: Transfer, transfer: Transfer) -> None:
    """Remove a transfer's players and objects, with any components that those objects had."""
    contents.tick = max(contents.tick, transfer.tick)
    gone = transfer.snapshots
    contents.snapshots = {
        id: snapshot
        for id, snapshot in contents.snapshots.items()
        if id not in gone and not (snapshot.extra and parent_in(snapshot.extra) in gone)
    }
    contents.shared -= gone.keys()
    for id in transfer.players:
        contents.players.pop(id, None)


def _tidy(state: RecoveredState, schema: Schema) -> None:
    contents = state.contents
    known = {class_layout.name for class_layout in schema._class_layouts}
    for name in sorted({snapshot.cls for snapshot in contents.snapshots.values()} - known):
        advice = "run a build that has the class, and despawn them there first"
        raise ClusterError(
            f"it holds objects of the class {name}, which this build lacks; {advice}"
        )
    if not state.intact:
        players = contents.players.items()
        contents.players = {id: each._replace(connection=None) for id, each in players}
