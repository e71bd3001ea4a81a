"""Makes one world's tables from its schema, and commits them in each tick."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

from replicast.kernel.containers import IntList
from replicast.kernel.delta.decoder import ReceivedChanges
from replicast.kernel.interest.grid import Grid
from replicast.kernel.interest.proximity import AreaOfInterest
from replicast.kernel.lifecycle import WorldObjects
from replicast.kernel.tables.column import Column
from replicast.kernel.tables.entity import ClassTables, Entity
from replicast.kernel.tables.table import Table
from replicast.objects.class_layout import ClassLayout, FieldGroup, layout_of
from replicast.objects.columns import ColumnSource
from replicast.objects.net import NetManager
from replicast.objects.replica import Replica
from replicast.objects.schema import Schema
from replicast.objects.world import World
from replicast.replication.array_fields import ArrayField
from replicast.replication.blob_fields import BlobField
from replicast.replication.containment.fields import ContainerField
from replicast.replication.containment.index import Containment
from replicast.replication.containment.rules import ContentsManager
from replicast.replication.references import References
from replicast.replication.referring_fields import ReferringBlobField
from replicast.replication.weights import WeightMeter
from replicast.replication.wrapping.compression import CompressionBudget
from replicast.schema.errors import AuthorityError
from replicast.schema.roles import ALL_RIGHTS, INHERITED_RIGHT, OWNER, OWNER_RIGHT


class WorldOwner(NetManager, ContentsManager, Protocol):
    """What a `WorldState` needs from the object manager of its node."""

    report: ReceivedChanges
    player_id: int

    def guard(self) -> AbstractContextManager[object]:
        """Return a context for game code, which defers any exception until the update ends."""


class WorldState(WorldObjects):
    """Holds one world's objects and tables. `World` is the game's view of it."""

    manager: WorldOwner
    references: References[BlobField]
    fields: list[list[BlobField]]

    def __init__(self, schema: Schema, name: str, manager: WorldOwner, tick_rate: float) -> None:
        super().__init__()
        self.manager = manager
        self.name = name
        self.removed = False
        self.class_layouts = schema._class_layouts
        self.window = _window_at(tick_rate)
        self.meter = WeightMeter()
        self.compression = CompressionBudget()
        self.references = References(self.entities, self.departing, self)
        self.containment = Containment(self.entities, self.scene, manager, manager.guard)
        self.keys: dict[str, Entity | None] = {}  # level objects by key; None once destroyed
        self.despawn_listeners: list[Callable[[Entity], None]] = []  # called before each despawn
        self.before_commit: Callable[[], None] | None = None  # for a store to see the written rows
        self.sights: list[AreaOfInterest] = []
        self.sights_changed = False
        self.tick_rate = tick_rate
        for layout in self.class_layouts:
            self._add_class(layout)
        self._tables = [table for store in self.stores for table in store.tables]
        self._all_fields = [field for fields in self.fields for field in fields]
        self._inspected = [f for f in self._all_fields if f.kind.editable or f.kind.polled]
        self._arrays = [[f for f in fields if isinstance(f, ArrayField)] for fields in self.fields]
        self._has_arrays = any(self._arrays)
        self._column_indices: dict[type, ColumnSource] = {}
        self.world = World(self)

    def _add_class(self, layout: ClassLayout) -> None:
        store = ClassTables(len(self.stores), [self.make_table(group) for group in layout.groups])
        store.columns = list(layout.columns.values())
        store.personal = any(group.group_options.personal for group in layout.groups)
        store.always_visible = layout.options.always_visible
        store.owner_only = layout.options.visible is OWNER
        store.kept = layout.options.keep
        store.axes = [(store.tables[group], offset) for group, offset in layout.axes]
        manager = self.manager
        shared = self.references, self.meter, self.compression, manager.report, manager.guard
        fields = [
            _field_class(layout, column)(layout, store, column, *shared, self.refusal_to_write)
            for group in layout.groups
            for column in group.columns
            if column.kind.form == "blob"
        ]
        for field in fields:
            field.table.keep_blobs(field.offset, field)
            if isinstance(field, ContainerField):
                field.contain(self.containment, layout.fields[field.name].targets)
                self.references.after_relink = self.containment.relink
            field.plain = _is_plain(field, layout)
        self.add_store(store, fields)

    def make_table(self, group: FieldGroup) -> Table:
        """Create an empty table for a group of fields, configured by the group's options."""
        options, table = group.group_options, Table(group.quantizers, self.window)
        table.right = options.right
        table.period = self._period_of(group)
        table.reliable = options.delivery == "reliable"
        table.once = options.delivery == "once"
        table.owner_only = options.visible is OWNER
        table.personal = options.personal or options.host_only
        table.timed = any(column.smooth for column in group.columns)
        table.relayed = self.manager.hosting
        return table

    def set_tick_rate(self, tick_rate: float) -> None:
        """Adopt a new tick rate. A client learns it from its server before it has any objects."""
        self.tick_rate = tick_rate
        self.window = _window_at(tick_rate)
        for layout, store in zip(self.class_layouts, self.stores, strict=True):
            for group, table in zip(layout.groups, store.tables, strict=True):
                table.window, table.period = self.window, self._period_of(group)

    def _period_of(self, group: FieldGroup) -> int:
        rate = group.group_options.rate
        return max(1, round(self.tick_rate / rate)) if rate else 1

    def is_held_by(self, manager: WorldOwner) -> bool:
        """Return whether this is one of that manager's worlds, and has not been removed."""
        return self.manager is manager and not self.removed

    def set_manager(self, manager: WorldOwner) -> None:
        """Switch managers when the node becomes the host, or stops being the host.

        The caller must then call `delegate` for each object.
        """
        self.manager = manager
        self.containment.set_manager(manager)
        for table in self._tables:
            table.relayed = manager.hosting
        self.scene.grid, self.scene.ties = None, 0
        for entity in self.entities.values():
            entity.tie = entity.groups = None

    def delegate(self, entity: Entity, to_owner: bool) -> None:
        """Set which of an object's fields this node may write, and which its owner may.

        `to_owner` says whether the object has an owner who is present to write them.
        """
        self.catch_up(entity)  # check earlier changes against the earlier rights
        entity.delegated = delegable(entity) if to_owner else 0
        if self.manager.hosting:
            entity.rights = ALL_RIGHTS & ~entity.delegated
        else:
            entity.rights = entity.delegated
        for field in self._arrays[store_of(entity).index] if self._has_arrays else ():
            field.follow_rights(entity.row)

    def untie(self, entity: Entity) -> None:
        """Take an object out of its tie (objects that are seen together), and recheck them all."""
        tie = entity.tie or [entity]
        self.scene.touched += tie
        tie.remove(entity)
        entity.tie = None
        if len(tie) == 1:
            tie[0].tie = None
            self.scene.ties -= 1

    def _untie_despawned(self) -> None:
        """Remove the despawned objects from the ties of the live ones.

        A live object's visibility must no longer depend on them. They keep their own ties, so that
        the viewers who saw them see them despawn.
        """
        despawned = {entity: entity.tie for entity in self._spent if entity.tie is not None}
        for tie in {id(tie): tie for tie in despawned.values()}.values():
            self.scene.touched += tie
            living = [member for member in tie if member not in despawned]
            for member in living:
                member.tie = living if len(living) > 1 else None
            self.scene.ties -= len(living) < 2

    # Ticks

    def inspect(self) -> None:
        """Find the changes that the game made in place to blob fields, and record them."""
        for field in self._inspected:
            field.inspect()

    def commit(self, tick: int, everything: bool) -> None:
        """Commit this tick's writes. With `everything`, include groups whose rate is not due."""
        self.compression.begin_tick()
        self.inspect()
        if self.containment.unfinished:
            self.containment.finish()
        if self.scene.ties:
            self._untie_despawned()
        self.prepare_commit(tick)
        if self.before_commit is not None:
            self.before_commit()
        for table in self._tables:
            table.commit(tick, everything)
        if self.sights_changed:
            self._fit_grid()
        if self.scene.grid is not None:
            for store in self.stores:
                self.scene.grid.follow(store)

    def large_values(self) -> list[tuple[BlobField, int]]:
        """Return and forget the committed fields and rows that are too large for a state packet."""
        found: list[tuple[BlobField, int]] = []
        for field in self._all_fields:
            if field.large:
                found += [(field, row) for row in field.large]
                field.large.clear()
        return found

    def _fit_grid(self) -> None:
        """Rebuild the grid if its cell size is far from half of the median viewpoint radius.

        Smaller cells need more lookups, and larger cells hold more objects that are out of range.
        """
        self.sights_changed = False
        radii = [
            point.radius for sight in self.sights for point in sight.viewpoints if point.radius
        ]
        side = sorted(radii)[(len(radii) - 1) // 2] / 2 if radii else None
        grid = self.scene.grid
        if grid is not None and (side is None or side / 3 < grid.side < side * 3):
            return
        self.scene.grid = grid = Grid(side or 1.0)
        for store in self.stores:
            if store.axes:
                rows = IntList()
                for row in range(len(store.entities)):
                    rows.push(row)
                grid.place(store, rows)
        for sight in self.sights:
            sight.invalidate()

    def column_index(self, cls: type[Replica]) -> ColumnSource:
        """Return what copies the fields of a class's objects to and from NumPy arrays."""
        try:
            from replicast.replication.numpy_columns import ColumnIndex  # NumPy is optional
        except ImportError as error:
            raise ImportError("columns() needs NumPy: pip install numpy") from error
        index = self._column_indices.get(cls)
        if index is None or index.changes != self.changes:
            index = self._column_indices[cls] = ColumnIndex(self, cls, self.world.all(cls))
        return index

    def refusal_to_write(self, entity: Entity, name: str) -> AuthorityError:
        """Return the error for a write to a field that this node has no authority over."""
        label = f"{layout_of(entity).name}.{name}"
        if self.manager.hosting:
            advice = "the host overrules it with correct()"
            return AuthorityError(f"{label} is written by its owner, {entity.player!r}; {advice}")
        advice = "send a message or make a call, or own it and declare authority=rc.OWNER"
        return AuthorityError(f"this node has no authority over {label}; {advice}")


def _field_class(layout: ClassLayout, column: Column) -> type[BlobField]:
    if column in layout.containing:
        return ContainerField
    if column.kind.has_arrays:
        return ArrayField
    return ReferringBlobField if column.kind.has_references else BlobField


def container_fields(entity: Entity) -> list[ContainerField]:
    """Return the fields with `contains=True` of a spawned object's class."""
    fields = world_state_of(entity).fields[store_of(entity).index]
    return [field for field in fields if isinstance(field, ContainerField)]


def delegable(entity: Entity) -> int:
    """Return the bit mask of the rights that an object's owner gets, when it has an owner."""
    rights = OWNER_RIGHT
    if entity.parent is not None and layout_of(entity.parent).options.authority is OWNER:
        rights |= INHERITED_RIGHT
    layout: ClassLayout = entity.class_layout
    return rights & layout.rights


def world_state_of(entity: Entity) -> WorldState:
    """Return `entity.world_state` with its type. The entity must have been spawned."""
    world_state: WorldState = entity.world_state
    return world_state


def store_of(entity: Entity) -> ClassTables:
    """Return the tables of an entity's class. The entity must still have a row in them."""
    assert entity.store is not None
    return entity.store


def position_of(entity: Entity) -> list[float]:
    """Return an object's two or three coordinates, or [] if its class has no position."""
    return [
        table.reals[entity.row * table.width + offset] for table, offset in store_of(entity).axes
    ]


def _window_at(tick_rate: float) -> int:
    """Return the number of ticks for which a baseline is kept."""
    return max(16, round(tick_rate))


def _is_plain(field: BlobField, layout: ClassLayout) -> bool:
    """Return whether a field's values never change in place, and no player is charged for them."""
    kind = field.kind
    spawned_by_players = layout.options.owner_spawn or layout.options.authority is OWNER
    tracked = kind.editable or kind.polled or kind.has_references or kind.has_keys
    return not (tracked or field.limited or spawned_by_players)
