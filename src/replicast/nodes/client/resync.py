"""Objects of which a follower's copy has gone wrong, and asking the host for them afresh."""

from __future__ import annotations

from replicast.kernel.tables.entity import Entity
from replicast.nodes.client.manager import ClientManager
from replicast.objects import events
from replicast.replication import notes
from replicast.replication.audit import checksum
from replicast.replication.receiver import Receiver


class ResyncRequests:
    def __init__(self, client_manager: ClientManager) -> None:
        self.awaited: set[int] = set()  # by id, so that each is asked for once
        self._client_manager = client_manager

    def ask(self, entity: Entity) -> None:
        if entity.alive and entity.id not in self.awaited:
            self.awaited.add(entity.id)
            self._client_manager.sender.post(notes.Refresh(entity.id))

    def take_report(self) -> None:
        """Ask for the objects whose values were refused, or could not be put in place."""
        report = self._client_manager.report
        self._client_manager.node.stats.refused += len(report.refused)
        for entity in (*report.unplaced, *(entity for entity, _ in report.refused)):
            self.ask(entity)
        report.refused.clear()
        report.unplaced.clear()

    def audit(self, note: notes.Audit, receiver: Receiver) -> None:
        found = receiver.row_of(note.target, note.table)
        if found is None or found[1].newest(found[2]) > receiver.frame_tick:
            return  # newer state has overtaken the audit
        entity, decoder, _ = found
        for column, expected in zip(decoder.layout.columns, note.checksums, strict=False):
            if expected not in (None, checksum(entity, column, lambda e: e.alive and not e.kept)):
                self._client_manager.dispatcher.dispatch(events.Diverged(entity.body, column.name))
                self.ask(entity)
