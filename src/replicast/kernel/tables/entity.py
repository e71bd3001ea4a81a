"""What replicast knows about an object, apart from its values."""

from __future__ import annotations

from typing import Any, Final

from replicast.kernel.containers import IntList
from replicast.kernel.tables.table import Table

IN_ROW: Final = object()  # among a despawned object's loose values: not written since the despawn


class ClassTables:
    """The tables of one class in one world. An object has the same row in all of them."""

    def __init__(self, index: int, tables: list[Table]) -> None:
        self.index = index
        self.tables = tables
        self.entities: list[Entity | None] = []  # by row
        self.personal = False  # whether any table is
        self.watched = False  # whether anyone asks what a received change replaced
        self.always_visible = False
        self.ruled = False  # whether the game's own rule must pass its objects
        self.owner_only = False
        self.kept = False  # whether viewers keep its objects when they leave view
        self.axes: list[tuple[Table, int]] = []  # the table and lane of each coordinate
        self.reads: IntList | None = None  # if set, gets the row and column index of each read
        self.before_write: Any = None  # while rewound: is given each smooth column and row written


class Entity:
    """One life of one object, from before its spawn to after its despawn."""

    def __init__(self, class_layout: Any, loose: list[Any]) -> None:
        self.class_layout = class_layout
        self.body: Any = None
        self.loose = loose  # its values, while it is not spawned
        self.locals: dict[str, Any] | None = None
        self.world_state: Any = None  # its world
        self.store: ClassTables | None = None
        self.row = -1
        self.seat = -1  # its place among all the objects of its world
        self.id = 0
        self.origin = 0  # in a match: a name that a rollback does not change
        self.order = 0  # rises with each spawn
        self.born = 0  # the tick at which its spawn was published
        self.alive = False
        self.fate = 0  # why it was despawned
        self.fate_shared = False  # whether it was despawned only because its object was
        self.player: Any = None
        self.owner = 0  # the player's id
        self.epoch = 0  # rises whenever the owner's writes so far stop counting
        self.delegated = 0  # the rights that its owner has, and the host therefore lacks
        self.held_rights = 0
        self.proposed = False  # made on this client, and not yet accepted
        self.kept = False  # out of view, and left with its last known state
        self.given = False  # whether its owner changed in this tick
        self.extra = b""  # what else a spawn must say: a level object's key, a component's parent
        self.terms = b""  # in a mesh: who may see it, for the host that comes next
        self.parent: Entity | None = None
        self.parts: list[Entity] | None = None
        self.tie: list[Entity] | None = None
        self.groups: frozenset[Any] | None = None
        self.final_groups: frozenset[Any] | None = None  # those that it was despawned with
        self.weight: float = class_layout.options.priority

    @property
    def rights(self) -> int:
        """Those that this node has."""
        return self.held_rights

    @rights.setter
    def rights(self, rights: int) -> None:
        self.held_rights = rights
        self._brief(self.body)

    def lodge(self, store: ClassTables | None, row: int) -> None:
        """Its values are now in that row of that store, or with None, `loose`."""
        self.store, self.row = store, row
        self._brief(self.body)

    def end(self) -> None:
        """End its life. The row keeps the final values, and later writes go to `loose`."""
        self.alive = False
        self.final_groups = self.groups
        self.loose = [IN_ROW] * len(self.class_layout.columns)
        self._brief(self.body)

    def embody(self, body: ReplicaBase) -> None:
        self.body = body
        body.__embody__(self)
        self._brief(body)

    def _brief(self, body: ReplicaBase | None) -> None:
        if body is not None and body.__entity__ is self:
            body.__brief__(self.store if self.alive else None, self.row, self.held_rights)


class ReplicaBase:
    """The base of every replica: the attributes that compiled descriptors reach directly.

    Where its values are, and the rights to them, are copied from its entity. That
    spares each read and write a trip to memory.
    """

    __slots__ = ("__entity__", "__rights__", "__row__", "__store__", "__weakref__")

    def __embody__(self, entity: Entity) -> None:
        self.__entity__ = entity

    def __brief__(self, store: ClassTables | None, row: int, rights: int) -> None:
        self.__store__ = store
        self.__row__ = row
        self.__rights__ = rights
