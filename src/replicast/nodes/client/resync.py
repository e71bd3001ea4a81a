"""Finds the objects whose local copy is wrong, and asks the host to send them again."""

from __future__ import annotations

from replicast.kernel.delta.translator import Translator
from replicast.kernel.tables.entity import Entity
from replicast.nodes.client.manager import ClientManager
from replicast.objects import events
from replicast.replication import notes
from replicast.replication.audit import checksum
from replicast.replication.receiver import Receiver


class ResyncRequests:
    """Asks the host to resend objects, with at most one request outstanding for each."""

    def __init__(self, manager: ClientManager) -> None:
        self.awaited: set[int] = set()  # by id, so that each is asked for once
        self._manager = manager

    def ask(self, entity: Entity) -> None:
        """Ask the host to resend an object, unless that has been asked already."""
        if entity.alive and entity.id not in self.awaited:
            self.awaited.add(entity.id)
            self._manager.sender.post(notes.Refresh(entity.id))

    def request_reported(self) -> None:
        """Ask for the objects whose received values were refused or could not be applied."""
        report = self._manager.report
        self._manager.node.stats.refused += len(report.refused)
        for entity in (*report.unplaced, *(entity for entity, _ in report.refused)):
            self.ask(entity)
        report.refused.clear()
        report.unplaced.clear()

    def audit(self, note: notes.Audit, receiver: Receiver) -> None:
        """Compare a row with the host's checksums. On a mismatch, report it and resync."""
        found = receiver.row_of(note.target, note.table)
        if found is None or found[1].newest(found[2]) > receiver.frame_tick:
            return  # newer state has overtaken the audit
        entity, decoder, _ = found
        for column, expected in zip(decoder.layout.columns, note.checksums, strict=False):
            if isinstance(decoder.table.blobs[column.offset], Translator):
                continue  # the host's checksum is of a type that differs
            if expected not in (None, checksum(entity, column, lambda e: e.alive and not e.kept)):
                self._manager.dispatcher.dispatch(events.Diverged(entity.body, column.name))
                self.ask(entity)
