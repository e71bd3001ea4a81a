"""Rebuilds a zone's state from the records in its log."""

from __future__ import annotations

from replicast.cluster.bus.base import ClusterError, LogEntry
from replicast.cluster.persistence import first_log_format
from replicast.cluster.persistence.config import agree
from replicast.cluster.persistence.log import EntryKind, header_of, is_release, writes_in
from replicast.cluster.persistence.log_store import KINDS, read_log
from replicast.cluster.persistence.records import (
    DEPARTED,
    INBOX,
    OUTBOX,
    PLAYERS,
    PROGRESS,
    RETURNS,
    SETUP,
    SHARED,
    Progress,
    RecoveredState,
    Setup,
    Transfer,
    ZoneDelivery,
)
from replicast.cluster.persistence.setup_objects import renamed_ids
from replicast.kernel.bits import Malformed
from replicast.objects.schema import Schema
from replicast.schema.records import unpack
from replicast.storage.changes import Contents, records_in
from replicast.storage.stored_names import class_stored_as
from replicast.storage.world_changes import destroyed_keys_in, objects_in


def recover(zone: str, entries: list[LogEntry], schema: Schema) -> RecoveredState:
    """Rebuild a zone's state from its log's entries.

    Raises ClusterError or Malformed if this build cannot run it, or if damage to the log could lose
    or duplicate anything.
    """
    writes = list(writes_in(entries))
    if all(write.kind is EntryKind.BEAT for write in writes):
        return RecoveredState()
    if any(write.kind in KINDS for write in writes):
        contents, base = read_log(zone, writes)
        state = _state_in(contents, schema)
        state.base = base
    else:
        state = first_log_format.read(zone, writes, schema)
    state.intact = is_release(header_of(entries[-1])) and writes[-1].data is not None
    _require_classes(state, schema)
    if not state.intact:
        state.contents.drop_sessions()
    return state


def _state_in(contents: Contents, schema: Schema) -> RecoveredState:
    setup = unpack(Setup, records_in(contents, SETUP).get(0, b""))
    agreement = agree(schema, setup.schema, "in its checkpoint")
    progress = unpack(Progress, records_in(contents, PROGRESS).get(0, b""))
    if not all(id > 0 for _, id in setup.ids):
        raise Malformed("the id of an object that its setup spawned is out of range")
    inbox, outbox = (
        [unpack(ZoneDelivery, data) for _, data in sorted(records_in(contents, space).items())]
        for space in (INBOX, OUTBOX)
    )
    departed = records_in(contents, DEPARTED).items()
    state = RecoveredState(
        Transfer(progress.tick),
        sent=dict(progress.sent),
        received=dict(progress.received) | {each.zone: each.number for each in inbox},
        outbox=outbox,
        inbox=inbox,
        departed={id: zone.decode(errors="replace") for id, zone in departed},
        setup_ids=renamed_ids(setup.ids, agreement.our_names),
        destroyed=destroyed_keys_in(contents),
        returns=records_in(contents, RETURNS),
        sources=progress.sources,
    )
    stored = state.contents
    for _, snapshot, owner_name, remark in objects_in(contents):
        stored.snapshots[snapshot.id] = snapshot
        if snapshot.owner:
            stored.owners[snapshot.owner] = owner_name
        if remark == SHARED:
            stored.shared.add(snapshot.id)
    for data in records_in(contents, PLAYERS).values():
        stored.add(Transfer.unpack(data))
    return state


def _require_classes(state: RecoveredState, schema: Schema) -> None:
    stored = {snapshot.cls for snapshot in state.contents.snapshots.values()}
    for name in sorted(it for it in stored if not class_stored_as(it, schema._class_layouts)):
        advice = "run a build that has the class, and despawn them there first"
        raise ClusterError(
            f"it holds objects of the class {name}, which this build lacks; {advice}"
        )
