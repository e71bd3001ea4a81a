"""Computes the rows that differ by viewer: fields with a `visible` or `per_viewer` function.

The functions may depend on anything, so they are run again whenever their group's rate is due. An
object's final values are computed as it is despawned, since the game may then reuse the object.
"""

from __future__ import annotations

from typing import Any

from replicast.kernel.delta.baselines import TableBaselines
from replicast.kernel.delta.encoder import DeltaEncoder
from replicast.kernel.delta.view import View
from replicast.kernel.tables.column import Column
from replicast.kernel.tables.entity import Entity
from replicast.kernel.tables.table import Table
from replicast.objects.class_layout import ClassLayout, FieldGroup
from replicast.objects.player import Player
from replicast.replication.containment.access import ContentsAccess
from replicast.replication.world_state import WorldState, store_of
from replicast.replication.wrapping.compression import CompressionBudget
from replicast.replication.wrapping.packed_values import PackedValues
from replicast.schema.declarations import require_finished
from replicast.schema.roles import EVERYONE, OWNER


class _ComputedBlobs(PackedValues):
    """Holds one viewer's values of one blob field. They are sent, and never received."""

    def __init__(
        self, layout: ClassLayout, name: str, table: Table, budget: CompressionBudget
    ) -> None:
        super().__init__(layout, name, table, budget)
        self._uncommitted: dict[int, bytes] = {}

    def assign(self, row: int, value: Any) -> None:
        """Store a computed value, and encode it at once for the next commit."""
        self._uncommitted[row] = self.kind.pack(value)
        self.values[row] = value
        self.table.touch_blob(row, self.offset)

    def commit(self, row: int) -> bool:
        """Commit the value that was last assigned, and return whether its bytes changed."""
        return self.commit_packed(row, self._uncommitted.pop(row))


class PerViewerRows:
    """Runs the game's per-viewer functions for one viewer, and updates that viewer's rows."""

    def __init__(self, world_state: WorldState, view: View, player: Player | None) -> None:
        self.large: list[tuple[Entity, TableBaselines, int]] = []  # too large for a state packet
        self.final: dict[Entity, dict[TableBaselines, list[Any]]] = {}  # despawned objects' rows
        self._world_state = world_state
        self._view = view
        self._player = player
        self._private: list[TableBaselines] = []
        self._groups_by_store: dict[int, list[tuple[TableBaselines, FieldGroup]]] = {}
        layouts, interest = world_state.class_layouts, view.interest
        ruled = (
            callable(it.fields[c.name].options.visible) for it in layouts for c in it.containing
        )
        if not interest.upward and not interest.sees_all and any(ruled):
            interest.access = ContentsAccess(view, self._sees)

    def publish(self, tick: int) -> None:
        """Add, update or drop each row that is due in this tick, as the functions now decide."""
        view = self._view
        new_rows: list[tuple[Entity, TableBaselines, FieldGroup]] = []
        written: list[tuple[Entity, TableBaselines]] = []
        for entity in view.personal:
            for baselines, group in self._groups_of(entity):
                alias = baselines.alias_of(entity)
                jumped = baselines.private and baselines.table.timed and _teleported(entity, tick)
                if jumped and alias >= 0:
                    baselines.table.jump(alias)
                elif alias >= 0 and not _is_due(baselines, alias, tick):
                    continue
                if not self._sees(entity, group):
                    if alias >= 0:
                        view.drop_row(entity, baselines)
                elif alias < 0:
                    new_rows.append((entity, baselines, group))
                elif (
                    baselines.private
                    and baselines.row(alias) >= 0
                    and (values := self._compute(entity, baselines, group)) is not None
                ):
                    with self._world_state.manager.guard():  # a codec may refuse a value
                        _fill(baselines, alias, values)
                        written.append((entity, baselines))
        for baselines in self._private:
            baselines.table.commit(tick, True)
        for entity, baselines in written:
            self._collect_large(entity, baselines, tick)
        for entity, baselines, group in new_rows:
            if (values := self._compute(entity, baselines, group)) is not None:
                self._add_row(entity, baselines, values, tick)

    def take_final_values(self, entity: Entity) -> None:
        """Compute and keep the viewer's values of an object that is about to be despawned."""
        view, rows = self._view, {}
        if view.interest.access is not None:
            view.interest.access.ask_finally(entity)
        waiting = view.waiting.has(entity)
        for baselines, group in (
            self._groups_of(entity) if waiting or entity in view.personal else ()
        ):
            alias = baselines.alias_of(entity)
            updated = alias >= 0 and baselines.row(alias) >= 0
            if (updated or (waiting and alias < 0)) and self._sees(entity, group):
                values = self._compute(entity, baselines, group, snapshot=True)
                if values is not None:
                    rows[baselines] = values
        if rows:
            self.final[entity] = rows

    def add_final_rows(self, tick: int) -> None:
        """Add the kept rows of objects that entered the view after they were despawned."""
        for entity, rows in self.final.items():
            for baselines in list(rows) if entity in self._view.personal else ():
                if baselines.alias_of(entity) < 0:
                    self._add_row(entity, baselines, rows.pop(baselines), tick)

    def send_final_values(self, tick: int) -> None:
        """Write the kept values to the frame, before the view drops the despawned objects."""
        view = self._view
        final, self.final = self.final, {}
        for entity, rows in final.items():
            if entity not in view.personal or not view.interest.wants(entity):
                continue
            for baselines, values in rows.items():
                alias = baselines.alias_of(entity)
                if baselines.private:
                    before = {it: it.committed(alias) for it in _packed_values(baselines)}
                    _fill_and_commit(baselines, alias, values, tick)
                    view.final_offsets.setdefault((entity, baselines), set()).update(
                        it.offset for it, data in before.items() if it.committed(alias) != data
                    )
                view.send_final(entity, baselines, alias)

    def _add_row(
        self, entity: Entity, baselines: TableBaselines, values: list[Any], tick: int
    ) -> None:
        with self._world_state.manager.guard():  # a codec may refuse a value
            if baselines.private:
                _fill_and_commit(baselines, baselines.next_alias(), values, tick)
            self._view.add_row(entity, baselines)

    def _groups_of(self, entity: Entity) -> list[tuple[TableBaselines, FieldGroup]]:
        """Return the baselines and the group for each per-viewer group of the object's class."""
        index = store_of(entity).index
        if index not in self._groups_by_store:
            encoding = self._view.encodings[index]
            assert encoding is not None
            groups = self._world_state.class_layouts[index].groups
            self._groups_by_store[index] = [
                (
                    self._make_baselines(
                        entity, code, encoder, group := groups[encoder.layout.group]
                    ),
                    group,
                )
                for code, encoder in enumerate(encoding.encoders, encoding.first_table)
                if encoder.table.personal
            ]
        return self._groups_by_store[index]

    def _make_baselines(
        self, entity: Entity, code: int, encoder: DeltaEncoder, group: FieldGroup
    ) -> TableBaselines:
        if not group.group_options.computed:
            return self._view.baselines_for(entity, code, encoder)
        table = self._world_state.make_table(group)
        for column in group.columns:
            if column.kind.form == "blob":
                budget = self._world_state.compression
                blobs = _ComputedBlobs(entity.class_layout, column.name, table, budget)
                table.keep_blobs(column.offset, blobs)
        baselines = TableBaselines(
            code, DeltaEncoder(table, encoder.layout), store_of(entity), self._view.horizon, True
        )
        self._view.add_baselines(baselines)
        self._private.append(baselines)
        return baselines

    def _sees(self, entity: Entity, group: FieldGroup) -> bool:
        with self._world_state.manager.guard():  # a rule that raises hides the group
            return sees_group(entity, group, self._player)
        return False

    def _compute(
        self, entity: Entity, baselines: TableBaselines, group: FieldGroup, snapshot: bool = False
    ) -> list[Any] | None:
        """Return a private row's values, [] for a shared row, or None if a function raises."""
        with self._world_state.manager.guard():
            columns = baselines.encoder.layout.columns if baselines.private else ()
            values = [c.kind.check(value_for(entity, group, c.name, self._player)) for c in columns]
            return list(map(_snapshot, columns, values)) if snapshot else values
        return None

    def _collect_large(self, entity: Entity, baselines: TableBaselines, tick: int) -> None:
        row = baselines.alias_of(entity)
        for blobs in _packed_values(baselines):
            if blobs.needs_own_message(row) and baselines.table.stamp(row, blobs.offset) == tick:
                self.large.append((entity, baselines, blobs.offset))


def _packed_values(baselines: TableBaselines) -> list[PackedValues]:
    return [blobs for blobs in baselines.table.blobs if isinstance(blobs, PackedValues)]


def _snapshot(column: Column, value: Any) -> Any:
    """Return a checked value in a form that later changes and respawns cannot alter."""
    kind = column.kind
    return kind.unpack(kind.pack(value)) if kind.polled or kind.has_references else value


def _fill(baselines: TableBaselines, row: int, values: list[Any]) -> None:
    baselines.table.reserve(row)
    for column, value in zip(baselines.encoder.layout.columns, values, strict=True):
        column.store(baselines.table, row, value)
    baselines.table.touch(row)


def _fill_and_commit(baselines: TableBaselines, row: int, values: list[Any], tick: int) -> None:
    """Fill a row and commit all of its fields now, without waiting for the table's commit."""
    _fill(baselines, row, values)
    baselines.table.close(row)
    baselines.table.commit_new(row, tick)


def _is_due(baselines: TableBaselines, alias: int, tick: int) -> bool:
    """Return whether a row's functions must be run in this tick.

    A download commits a slow group between its usual ticks. The visibility rule is then run early
    too, so that no value is sent on the strength of an outdated answer.
    """
    return tick % baselines.table.period == 0 or (not baselines.private and baselines.behind(alias))


def _teleported(entity: Entity, tick: int) -> bool:
    return any(table.jumped_at[entity.row] == tick for table in store_of(entity).tables)


def writes_group(entity: Entity, group: FieldGroup, player: Player | None) -> bool:
    """Return whether `player` owns the object and has authority over this group of fields."""
    return entity.player is player and bool(entity.delegated & group.group_options.right)


def sees_group(entity: Entity, group: FieldGroup, player: Player | None) -> bool:
    """Return whether `player` may see a group of fields. A rule never hides it from its writer."""
    visible = group.group_options.visible
    if callable(visible):
        writes = writes_group(entity, group, player)
        return writes or bool(require_finished(visible(entity.body, player)))
    return visible is EVERYONE or (visible is OWNER and entity.player is player)


def value_for(entity: Entity, group: FieldGroup, name: str, player: Player | None) -> Any:
    """Return a field's value for `player`: from `per_viewer` if it has that, or else as stored.

    The player who writes the field always gets the stored value.
    """
    layout: ClassLayout = entity.class_layout
    compute = layout.fields[name].options.per_viewer
    if compute is None or writes_group(entity, group, player):
        return getattr(entity.body, name)
    return require_finished(compute(entity.body, player))
