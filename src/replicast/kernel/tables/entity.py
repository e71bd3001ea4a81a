"""What replicast knows about an object, apart from its values."""

from __future__ import annotations

from typing import Any, Final
from weakref import ref

from replicast.kernel.containers import IntList
from replicast.kernel.tables.table import Table

IN_ROW: Final = object()  # in `loose`: the despawned object's value is still in its row
_constructed = 0  # how many entities this process has made


class ClassTables:
    """The tables of one class in one world. An object has the same row in all of them."""

    def __init__(self, index: int, tables: list[Table]) -> None:
        self.index = index
        self.tables = tables
        self.entities: list[Entity | None] = []  # by row
        self.columns: list[Any] = []  # each field's `Column`, in the order of `Entity.loose`
        self.personal = False  # whether any of its tables is filled per viewer
        self.watched = False  # whether a handler wants the old values of received changes
        self.always_visible = False
        self.ruled = False  # whether the game has a visibility rule for the class
        self.owner_only = False
        self.kept = False  # whether viewers keep its objects when they leave view
        self.axes: list[tuple[Table, int]] = []  # the table and offset of each coordinate
        self.reads: IntList | None = None  # if set, gets the row and column index of each read
        self.before_write: Any = None  # during a rewind: called before a write to a smooth field


class Contents:
    """The objects in one `contains=True` field of one container, and who may see that field."""

    def __init__(self, container: Entity | None, label: str) -> None:
        self.container = container
        self.label = label
        self.members: dict[Entity, None] = {}
        self.group = 0  # the index of the field's group in its class
        self.shared = False  # with none of these three, no player sees the field
        self.owner_only = False
        self.ruled = False
        self.conceals = True  # whether even the container's owner may be unable to see it


class Entity:
    """The library's record of one object, from before its spawn until after its despawn.

    An object that is spawned again gets a new entity.
    """

    def __init__(self, class_layout: Any, loose: list[Any]) -> None:
        global _constructed
        _constructed += 1
        self.class_layout = class_layout
        self.replica: Any = None  # `body`, until `let_go`
        self._weak_replica: Any = None  # and from then on
        self.loose = loose  # its values, while it is not spawned
        self.locals: dict[str, Any] | None = None
        self.world_state: Any = None
        self.store: ClassTables | None = None
        self.row = -1
        self.scene_index = -1  # its index among all the objects of its world
        self.id = 0
        self.origin = 0  # in a match: an identifier that a rollback does not change
        self.order = _constructed  # rises with each spawn, and until then with each construction
        self.born = 0  # the tick at which its spawn was published
        self.alive = False
        self.despawn_reason = 0  # why it was despawned
        self.reason_shared = False  # whether it was despawned only because its parent was
        self.player: Any = None
        self.owner = 0  # the player's id
        self.epoch = 0  # rises whenever the owner's earlier writes become invalid
        self.delegated = 0  # the rights that its owner has, and the host therefore lacks
        self.held_rights = 0
        self.proposed = False  # made on this client, and not yet accepted
        self.kept = False  # out of view, and left with its last known state
        self.given = False  # whether its owner changed in this tick
        self.extra = b""  # what else a spawn must say: a level object's key, a component's parent
        self.visibility = b""  # in a mesh: who may see it, for the host that comes next
        self.parent: Entity | None = None
        self.parts: list[Entity] | None = None
        self.contents: list[Contents] | None = None  # one for each field that contains
        # Where it is. If it is no longer a member there, it is still seen so until the tick ends.
        self.inside: Contents | None = None
        self.tie: list[Entity] | None = None
        self.groups: frozenset[Any] | None = None
        self.final_groups: frozenset[Any] | None = None  # those that it was despawned with
        self.weight: float = class_layout.options.priority

    @property
    def body(self) -> Any:
        """The replica that the game holds. It is None if the game has dropped a despawned one."""
        return self.replica if self._weak_replica is None else self._weak_replica()

    @property
    def rights(self) -> int:
        """The bit mask of the field groups that this node may write."""
        return self.held_rights

    @rights.setter
    def rights(self, rights: int) -> None:
        self.held_rights = rights
        self._update_replica(self.replica)

    def set_row(self, store: ClassTables | None, row: int) -> None:
        """Record which tables and row hold the object's values. None means that `loose` does."""
        self.store, self.row = store, row
        self._update_replica(self.replica)

    def holder(self) -> Entity | None:
        """Return the parent or container that this object is seen with, or None."""
        return self.parent if self.inside is None else self.inside.container

    def root(self) -> Entity:
        """Return the outermost object that this one is seen with, which may be itself."""
        root, holder = self, self.holder()
        while holder is not None:
            root, holder = holder, holder.holder()
        return root

    def is_seen_with(self, other: Entity) -> bool:
        """Return whether `other` is this object, or holds it at any depth."""
        holder: Entity | None = self
        while holder is not None and holder is not other:
            holder = holder.holder()
        return holder is not None

    def is_concealed(self) -> bool:
        """Return whether it is inside a field that its own owner may be unable to see."""
        each: Entity | None = self
        while each is not None:
            inside = each.inside
            if inside is not None and inside.container is not None and each not in inside.members:
                return False  # it has been taken out
            if inside is not None and inside.conceals:
                return True
            each = each.holder()
        return False

    def site(self) -> Entity:
        """Return the outermost holder that has a position, or else this object."""
        site, holder = self, self.holder()
        while holder is not None:
            if holder.store is not None and holder.store.axes:
                site = holder
            holder = holder.holder()
        return site

    def end(self) -> None:
        """Mark the object despawned. Its row keeps the final values, and writes go to `loose`."""
        self.alive = False
        self.final_groups = self.groups
        if self.inside is not None:
            self.inside.members.pop(self, None)
        self.loose = [IN_ROW] * len(self.class_layout.columns)
        self._update_replica(self.replica)

    def attach_replica(self, replica: ReplicaBase) -> None:
        """Link this entity with the replica that the game holds, in both directions."""
        self.replica, self._weak_replica = replica, None
        replica.__attach__(self)
        self._update_replica(replica)

    def let_go(self) -> None:
        """Refer only weakly to the replica, so that it is freed as soon as the game drops it.

        An object and its components stay together, because the game can reach each from the other.
        """
        if self.replica is not None and self.parent is None and not self.parts:
            self.replica, self._weak_replica = None, ref(self.replica)

    def _update_replica(self, replica: ReplicaBase | None) -> None:
        if replica is not None and replica.__entity__ is self:
            replica.__locate__(self.store if self.alive else None, self.row, self.held_rights)


class ReplicaBase:
    """The base class of every replica, with the attributes that compiled descriptors read directly.

    The object's tables, row and rights are copied here from its entity, which saves a memory access
    on every read and write of a field.
    """

    __slots__ = ("__entity__", "__rights__", "__row__", "__store__", "__weakref__")

    def __attach__(self, entity: Entity) -> None:
        self.__entity__ = entity

    def __locate__(self, store: ClassTables | None, row: int, rights: int) -> None:
        self.__store__ = store
        self.__row__ = row
        self.__rights__ = rights
