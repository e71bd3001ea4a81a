"""Reads a zone's log of version 1, which has whole checkpoints and the records between them.

A checkpoint is compressed, and holds a summary, the unacknowledged outgoing handoffs, and then
transfers. The log has two checkpoints. If the newer one is damaged, reading starts from the older
one, and no handoff is undone.
"""

from __future__ import annotations

import logging
import zlib
from typing import Final, NamedTuple, Self

from replicast.cluster.bus.base import ClusterError
from replicast.cluster.persistence.config import agree
from replicast.cluster.persistence.log import EntryKind, Write
from replicast.cluster.persistence.log_store import damaged
from replicast.cluster.persistence.records import RecoveredState, Transfer, ZoneDelivery
from replicast.cluster.persistence.setup_objects import renamed_ids
from replicast.cluster.persistence.versioning import unstamped
from replicast.kernel.bits import Malformed
from replicast.nodes.shared.spawn_info import parent_in
from replicast.objects.schema import Schema
from replicast.objects.schema_comparison import Counterpart
from replicast.schema.records import TaggedUnion, unpack
from replicast.storage.framing import split

log = logging.getLogger(__name__)


class HandoffOut(NamedTuple):
    """The log record that commits a handoff. Handoffs to each zone are numbered from 1."""

    zone: str
    number: int
    transfer: bytes


class HandoffIn(NamedTuple):
    """The log record of a received handoff, which lets the sending zone forget it.

    If `zone` is empty, it records a new player.
    """

    zone: str
    number: int
    transfer: bytes


class PlayerLeft(NamedTuple):
    """The log record of a player who has left the game."""

    player: int


RECORDS: Final = TaggedUnion(HandoffOut, HandoffIn, PlayerLeft)


class Summary(NamedTuple):
    """The part of a checkpoint that describes the zone itself, apart from objects and players."""

    schema: bytes
    sent: tuple[tuple[str, int], ...]  # by zone, the number of the last handoff
    received: tuple[tuple[str, int], ...]
    setup_ids: tuple[tuple[str, int], ...]  # the id of each object that `setup` spawns
    destroyed: tuple[str, ...]  # the keys of level objects
    sources: tuple[str, ...]  # the zones that were relaying to it


class ZoneCheckpoint(NamedTuple):
    """A zone's whole state: its summary, unacknowledged handoffs and packed transfers."""

    summary: Summary
    outbox: list[HandoffOut]
    transfers: list[bytes]

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        """Decompress and decode a checkpoint, or raise Malformed."""
        try:
            summary, outbox, *transfers = split(zlib.decompress(data))
        except (zlib.error, ValueError) as error:
            raise Malformed(str(error)) from None
        return cls(
            unpack(Summary, summary), [unpack(HandoffOut, d) for d in split(outbox)], transfers
        )


def read(zone: str, writes: list[Write], schema: Schema) -> RecoveredState:
    """Rebuild a zone's state, or raise ClusterError if damage could lose or duplicate anything."""
    for index, base in reversed(list(enumerate(writes))):
        if base.kind not in (EntryKind.CHECKPOINT, EntryKind.FINAL):
            continue
        try:
            state = _from_checkpoint(base, schema)
        except Malformed as error:
            log.error("checkpoint %d of %r is damaged: %s", base.number, zone, error)
            continue
        for write in writes[index + 1 :]:
            _replay(state, write)
        if index + 1 < len(writes):
            state.contents.drop_sessions()
        return state
    raise ClusterError("every checkpoint in its log is damaged; the log is left as it is")


def _from_checkpoint(write: Write, schema: Schema) -> RecoveredState:
    if write.data is None:
        raise Malformed("it does not match its checksum")
    summary, outbox, transfers = ZoneCheckpoint.unpack(unstamped(write.data, "its checkpoint"))
    # This format stores no types, so they may differ no more than between two zones.
    agreement = agree(schema, summary.schema, "in its checkpoint", Counterpart.ZONE)
    if not all(id > 0 for _, id in summary.setup_ids):
        raise Malformed("an id is out of range")
    state = RecoveredState(
        sent=dict(summary.sent),
        received=dict(summary.received),
        outbox=[ZoneDelivery(*handoff, b"") for handoff in outbox],
        setup_ids=renamed_ids(summary.setup_ids, agreement.our_names),
        destroyed=summary.destroyed,
        sources=summary.sources,
        base=write.number,
    )
    for transfer in transfers:
        state.contents.add(Transfer.unpack(transfer))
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
        raise damaged(write, error) from None


def _apply(state: RecoveredState, record: HandoffOut | HandoffIn | PlayerLeft) -> None:
    if isinstance(record, PlayerLeft):
        state.contents.players.pop(record.player, None)
    elif isinstance(record, HandoffOut):
        _take_out(state.contents, Transfer.unpack(record.transfer))
        state.sent[record.zone] = record.number
        state.outbox.append(ZoneDelivery(*record, b""))
    else:
        _take_out(state.contents, transfer := Transfer.unpack(record.transfer))
        state.contents.add(transfer)
        if record.zone:
            state.received[record.zone] = record.number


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
