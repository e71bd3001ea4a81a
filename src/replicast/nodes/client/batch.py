"""The effects of one of the host's frames that must wait until the whole frame has been read."""

from __future__ import annotations

from dataclasses import dataclass, field

from replicast.kernel.delta.decoder import DeltaDecoder
from replicast.kernel.tables.column import Column
from replicast.kernel.tables.entity import Entity
from replicast.nodes.client.manager import ClientManager
from replicast.objects import events
from replicast.objects.replica import DespawnReason, SpawnReason
from replicast.replication import notes
from replicast.replication.blob_fields import BlobField
from replicast.replication.world_state import store_of


@dataclass
class FrameBatch:
    """Collects the spawns, despawns and events of one frame while it is being read."""

    manager: ClientManager
    spawns: dict[Entity, SpawnReason] = field(default_factory=dict)
    events: list[events.Event] = field(default_factory=list)
    leaving: dict[Entity, tuple[DespawnReason, str]] = field(default_factory=dict)
    entered: set[Entity] = field(default_factory=set)
    still_mine: set[Entity] = field(default_factory=set)  # resent, but local writes are kept
    lost_rows: dict[tuple[Entity, int], DeltaDecoder] = field(default_factory=dict)
    unlisted: dict[int, None] = field(default_factory=dict)  # players that a new zone has not named
    retained: notes.Retained | None = None
    download: notes.Download | None = None

    def finish(self, may_keep: bool) -> list[Entity]:
        """Remove the objects and rows that the frame withdrew, and return the removed objects.

        With `may_keep`, an object that leaves the view is kept if its class asks for that.
        """
        gone = self._retire(may_keep)
        for (entity, _), decoder in self.lost_rows.items():
            if entity.alive and not entity.kept:
                self._revert(entity, decoder.layout.columns)
        for entity in self.entered.difference(self.spawns):  # a former host knew these values
            for group in entity.class_layout.groups if entity.alive else ():
                if group.group_options.host_only and not self.manager.agreement.has_host_fields:
                    self._revert(entity, group.columns)
        return gone

    def _retire(self, may_keep: bool) -> list[Entity]:
        gone = []
        for entity, (reason, _) in self.leaving.items():
            whole = entity.parent if entity.parent in self.leaving else entity
            keeps = may_keep and whole is not None and store_of(whole).kept
            if keeps and reason is DespawnReason.OUT_OF_VIEW and whole and whole.alive:
                entity.kept = True
                self.manager.set_rights(entity, False)
                self.events.append(events.ViewChanged(entity.body, False))
            elif entity.alive:
                gone += self.manager.remove(entity, reason)
        for entity in self.entered:
            for part in entity.parts or ():
                if part.alive and part.kept:  # its object is back without it
                    gone += self.manager.remove(part, DespawnReason.OUT_OF_VIEW)
        return gone

    def _revert(self, entity: Entity, columns: list[Column]) -> None:
        """Reset the fields that this player may no longer see to their defaults."""
        table = store_of(entity).tables[columns[0].group]
        old = self.manager.report.changes.setdefault(entity, {})
        for column in columns:
            make = entity.class_layout.defaults.get(column.name)
            if make is None:
                continue
            former, default = column.load(table, entity.row), column.kind.check(make())
            values = table.blobs[column.offset]
            if isinstance(values, BlobField):
                values.start(entity.row, default)
            else:
                column.store(table, entity.row, default)
            if not column.kind.equal(former, default):
                old.setdefault(column.name, former)
