"""The rows that the game decides viewer by viewer: fields with a rule, or a value for each viewer.

They are worked out every tick at their group's rate, so that a rule may depend on anything.
An object's final ones are worked out as it is despawned, since the game may then use it again.
"""

from __future__ import annotations

from typing import Any

from replicast.kernel.delta.baselines import TableBaselines
from replicast.kernel.delta.encoder import DeltaEncoder
from replicast.kernel.delta.view import View
from replicast.kernel.tables.column import Column
from replicast.kernel.tables.entity import Entity
from replicast.kernel.tables.table import Blobs, Table
from replicast.objects.class_layout import FieldGroup
from replicast.replication.world_state import WorldState, store_of
from replicast.schema.declarations import require_finished
from replicast.schema.roles import OWNER


class _Computed(Blobs):
    """One viewer's values of one field. They are only ever sent, and always whole."""

    def __init__(self, column: Column, table: Table) -> None:
        super().__init__()
        self._column = column
        self._table = table
        self._uncommitted: dict[int, bytes] = {}

    def assign(self, row: int, value: Any) -> None:
        self._uncommitted[row] = self._column.kind.pack(value)
        self.values[row] = value
        self._table.touch_blob(row, self._column.lane)

    def commit(self, row: int) -> bool:
        before, self.packed[row] = self.packed[row], self._uncommitted.pop(row)
        return before != self.packed[row]


class PerViewerRows:
    def __init__(self, world_state: WorldState, view: View, player: Any) -> None:
        self.large: list[
            tuple[Entity, TableBaselines, int]
        ] = []  # lanes whose new value must travel apart
        self.final: dict[
            Entity, dict[TableBaselines, list[Any]]
        ] = {}  # the rows seen of the despawned
        self._world_state = world_state
        self._view = view
        self._player = player
        self._private: list[TableBaselines] = []
        self._feeds_by_store: dict[int, list[tuple[TableBaselines, FieldGroup]]] = {}

    def publish(self, tick: int) -> None:
        view = self._view
        joining: list[tuple[Entity, TableBaselines, FieldGroup]] = []
        written: list[tuple[Entity, TableBaselines]] = []
        for entity in view.personal:
            for feed, group in self._feeds(entity):
                alias = feed.alias_of(entity)
                jumped = feed.private and feed.table.timed and _teleported(entity, tick)
                if jumped and alias >= 0:
                    feed.table.jump(alias)
                elif alias >= 0 and not _is_due(feed, alias, tick):
                    continue
                if not self._sees(entity, group):
                    if alias >= 0:
                        view.drop_row(entity, feed)
                elif alias < 0:
                    joining.append((entity, feed, group))
                elif (
                    feed.private
                    and feed.row(alias) >= 0
                    and (values := self._compute(entity, feed, group)) is not None
                ):
                    with self._world_state.manager.guard():  # a codec may refuse a value
                        _fill(feed, alias, values)
                        written.append((entity, feed))
        for feed in self._private:
            feed.table.commit(tick, True)
        for entity, feed in written:
            self._note_large(entity, feed, tick)
        for entity, feed, group in joining:
            if (values := self._compute(entity, feed, group)) is not None:
                self._add_row(entity, feed, values, tick)

    def take_final_values(self, entity: Entity) -> None:
        """Work out what the viewer is to have of an object that is about to be despawned."""
        view, rows = self._view, {}
        waiting = view.waiting.has(entity)
        for feed, group in self._feeds(entity) if waiting or entity in view.personal else ():
            alias = feed.alias_of(entity)
            updated = alias >= 0 and feed.row(alias) >= 0
            if (updated or (waiting and alias < 0)) and self._sees(entity, group):
                values = self._compute(entity, feed, group, snapshot=True)
                if values is not None:
                    rows[feed] = values
        if rows:
            self.final[entity] = rows

    def add_final_rows(self, tick: int) -> None:
        """Complete the despawned objects that have only just entered the view."""
        for entity, rows in self.final.items():
            for feed in list(rows) if entity in self._view.personal else ():
                if feed.alias_of(entity) < 0:
                    self._add_row(entity, feed, rows.pop(feed), tick)

    def send_final_values(self, tick: int) -> None:
        """Write them to the frame, before the view drops the objects that were despawned."""
        view = self._view
        final, self.final = self.final, {}
        for entity, rows in final.items():
            if entity not in view.personal or not view.interest.wants(entity):
                continue
            for feed, values in rows.items():
                alias = feed.alias_of(entity)
                if feed.private:
                    before = [blobs and blobs.packed[alias] for blobs in feed.table.blobs]
                    _fill_afresh(feed, alias, values, tick)
                    view.final_lanes.setdefault((entity, feed), set()).update(
                        lane
                        for lane, blobs in enumerate(feed.table.blobs)
                        if blobs and blobs.packed[alias] != before[lane]
                    )
                view.send_final(entity, feed, alias)

    def _add_row(self, entity: Entity, feed: TableBaselines, values: list[Any], tick: int) -> None:
        with self._world_state.manager.guard():  # a codec may refuse a value
            if feed.private:
                _fill_afresh(feed, feed.next_alias(), values, tick)
            self._view.add_row(entity, feed)

    def _feeds(self, entity: Entity) -> list[tuple[TableBaselines, FieldGroup]]:
        """Those of its class's personal groups."""
        index = store_of(entity).index
        if index not in self._feeds_by_store:
            route = self._view.routes[index]
            assert route is not None
            groups = self._world_state.class_layouts[index].groups
            self._feeds_by_store[index] = [
                (self._feed(entity, code, encoder, group := groups[encoder.layout.group]), group)
                for code, encoder in enumerate(route.encoders, route.first_table)
                if encoder.table.personal
            ]
        return self._feeds_by_store[index]

    def _feed(
        self, entity: Entity, code: int, encoder: DeltaEncoder, group: FieldGroup
    ) -> TableBaselines:
        if not group.group_options.computed:
            return self._view.feed_for(entity, code, encoder)
        table = self._world_state.make_table(group)
        for column in group.columns:
            if column.kind.form == "blob":
                table.keep_blobs(column.lane, _Computed(column, table))
        feed = TableBaselines(
            code, DeltaEncoder(table, encoder.layout), store_of(entity), self._view.horizon, True
        )
        self._view.add_feed(feed)
        self._private.append(feed)
        return feed

    def _sees(self, entity: Entity, group: FieldGroup) -> bool:
        with self._world_state.manager.guard():  # a rule that raises has not said yes
            return sees_group(entity, group, self._player)
        return False

    def _compute(
        self, entity: Entity, feed: TableBaselines, group: FieldGroup, snapshot: bool = False
    ) -> list[Any] | None:
        """The values of a private row, or None if a function fails. A shared row needs none."""
        with self._world_state.manager.guard():
            columns = feed.encoder.layout.columns if feed.private else ()
            values = [c.kind.check(value_for(entity, group, c.name, self._player)) for c in columns]
            return list(map(_snapshot, columns, values)) if snapshot else values
        return None

    def _note_large(self, entity: Entity, feed: TableBaselines, tick: int) -> None:
        row = feed.alias_of(entity)
        for lane, blobs in enumerate(feed.table.blobs):
            data = None if blobs is None else blobs.packed[row]
            changed = data is not None and feed.table.stamp(row, lane) == tick
            if changed and data and self._world_state.travels_apart(feed.table, data):
                self.large.append((entity, feed, lane))


def _snapshot(column: Column, value: Any) -> Any:
    """A checked value in a form that later changes and respawns cannot alter."""
    kind = column.kind
    return kind.unpack(kind.pack(value)) if kind.polled or kind.has_references else value


def _fill(feed: TableBaselines, row: int, values: list[Any]) -> None:
    feed.table.reserve(row)
    for column, value in zip(feed.encoder.layout.columns, values, strict=True):
        column.store(feed.table, row, value)
    feed.table.touch(row)


def _fill_afresh(feed: TableBaselines, row: int, values: list[Any], tick: int) -> None:
    """Fill a row and commit all of it, outside the table's own commit."""
    _fill(feed, row, values)
    feed.table.close(row)
    feed.table.commit_new(row, tick)


def _is_due(feed: TableBaselines, alias: int, tick: int) -> bool:
    """A download flushes a slow group between its ticks, and no value may go on a stale answer."""
    return tick % feed.table.period == 0 or (not feed.private and feed.behind(alias))


def _teleported(entity: Entity, tick: int) -> bool:
    return any(table.jumped_at[entity.row] == tick for table in store_of(entity).tables)


def writes_group(entity: Entity, group: FieldGroup, player: Any) -> bool:
    return entity.player is player and bool(entity.delegated & group.group_options.right)


def sees_group(entity: Entity, group: FieldGroup, player: Any) -> bool:
    visible = group.group_options.visible
    if callable(visible):
        writes = writes_group(entity, group, player)
        return writes or bool(require_finished(visible(entity.body, player)))
    return visible is not OWNER or entity.player is player


def value_for(entity: Entity, group: FieldGroup, name: str, player: Any) -> Any:
    compute = entity.class_layout.fields[name].options.per_viewer
    if compute is None or writes_group(entity, group, player):
        return getattr(entity.body, name)
    return require_finished(compute(entity.body, player))
