"""Keeps a ghost's values from overtaking those that a visibility rule reads.

A rule runs in the zone of the player, on a ghost. An object's field groups travel apart, so the
ghost could get a secret before the value that makes the rule hide it. The object's own zone cannot
know what the rule will read. So only the *lead* group of an outermost object, the one with its
position, travels by itself. Any other change goes in a reliable frame, together with that group.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from replicast.kernel.containers import IntList
from replicast.kernel.tables.entity import ClassTables, Entity
from replicast.kernel.tables.table import Table
from replicast.objects.hierarchy import holders_of
from replicast.replication.world_state import WorldState, store_of


class RuleInputs:
    """Sends the changes to objects that a rule covers, and to what they hold, in the order made.

    `is_sent(root)` says whether a neighbour holds an outermost object. `resend(entity, root)` sends
    all of an object to the neighbours that hold `root`.
    """

    def __init__(
        self,
        world_state: WorldState,
        is_sent: Callable[[Entity], bool],
        resend: Callable[[Entity, Entity], None],
    ) -> None:
        self._world_state = world_state
        self._is_sent = is_sent
        self._resend = resend

    def before_commit(self) -> None:
        """Have this tick's commit take the writes that a field's rate would hold back."""
        for entity, table, root in self._covered(lambda table: table.touched_rows()):
            table.hurry(entity.row)
            if _has_rule(store := store_of(root)) and (lead := _lead_of(store)) is not None:
                lead.hurry(root.row)

    def after_commit(self) -> None:
        """Resend each covered object that has changed, with the one whose lead group rules it."""
        due: dict[Entity, Entity] = {}
        for entity, _, root in self._covered(lambda table: table.changed):
            due[entity] = root
            if _has_rule(store_of(root)):
                due[root] = root
        for entity, root in due.items():
            if entity.alive:
                self._resend(entity, root)

    def _covered(
        self, rows_of: Callable[[Table], IntList]
    ) -> Iterator[tuple[Entity, Table, Entity]]:
        """Yield the object, table and outermost object of each row that must not travel alone."""
        stores = self._world_state.stores
        for store in stores if any(map(_has_rule, stores)) else ():
            ruled, entities = _has_rule(store), store.entities
            for table in store.tables:
                rows, alone = rows_of(table), not ruled or table is _lead_of(store)
                for row in rows.items[: rows.size]:
                    entity = entities[row]
                    if entity is None or (alone and not entity.parent and not entity.inside):
                        continue
                    holders = holders_of(entity)
                    if self._is_sent(holders[-1]) and any(_has_rule(store_of(h)) for h in holders):
                        yield entity, table, holders[-1]


def _has_rule(store: ClassTables) -> bool:
    """Return whether a function of the game decides who sees a class, or some of its fields."""
    return store.ruled or store.personal


def _lead_of(store: ClassTables) -> Table | None:
    return store.axes[0][0] if store.axes else next(iter(store.tables), None)
