"""Joins the game's start-up code to the objects and worlds that a store has already restored.

A store is loaded in a node's constructor, before the game can call `place`, `add_world` or
`register`. So those calls take over what was restored, and the same code runs at every start.
"""

from __future__ import annotations

from collections.abc import Iterable

from replicast.kernel.tables.entity import Entity
from replicast.nodes.server.manager import HostManager
from replicast.objects.class_layout import layout_of
from replicast.objects.replica import Replica, SpawnReason
from replicast.objects.respawn import renew
from replicast.replication.world_state import WorldState, store_of, world_state_of


class RestoredObjects:
    """Remembers what was restored and that the game has not yet asked for."""

    def __init__(self, host: HostManager, entities: list[Entity]) -> None:
        self._host = host
        self._unannounced = entities
        self._worlds = {each.name: each for each in host.world_states[1:]}
        self._keys = {each: dict(each.keys) for each in host.world_states}
        self._added_at: dict[WorldState, int] = {}  # the tick in which the game added each world
        self._first_tick = host.node.tick
        host.dispatcher.later(self._announce)

    def _announce(self) -> None:
        """Run the hooks of the restored objects, now that the game has added its handlers."""
        entities, self._unannounced = self._unannounced, []
        with self._host.dispatcher.at_once():
            for entity in entities:
                self._host.dispatcher.spawned(entity, SpawnReason.DOWNLOADED)

    def claim_world(self, name: object) -> WorldState | None:
        """Return the restored world with this name, the first time that it is asked for."""
        world_state = self._worlds.pop(name, None) if isinstance(name, str) else None
        if world_state is None or world_state not in self._host.world_states:
            return None
        self._added_at[world_state] = self._host.node.tick
        return world_state

    def bind(self, obj: Replica, world_state: WorldState, key: str) -> bool:
        """Make `obj` the restored level object with this key, or return False if there is none.

        A key that had been destroyed stays so while its world is being set up.
        """
        host, keys = self._host, self._keys.get(world_state, {})
        if key not in keys or not layout_of(obj.__entity__).options.saved:
            return False
        if (entity := keys[key]) is None:
            del keys[key]
            return host.node.tick == self._added_at.get(world_state, self._first_tick)
        if not entity.alive:
            del keys[key]
            return False
        if store_of(entity).index != host.factory.index_of(type(obj)):
            classes = f"a {layout_of(entity).name}, not a {type(obj).__name__}"
            raise ValueError(f"the saved object with the key {key} is {classes}; despawn it first")
        del keys[key]
        _replace_bodies([(entity, renew(obj))])
        return True

    def remake(self, cls: type[Replica]) -> None:
        """Make the restored objects of a class again, with the maker that has been registered."""
        index, placed = self._host.factory.index_of(cls), self._placed()
        entities = [e for e in self._unannounced if e.alive and store_of(e).index == index]
        _replace_bodies((e, self._host.factory.make(index)) for e in entities if e not in placed)

    def _placed(self) -> set[Entity | None]:
        return {e for it, left in self._keys.items() for k, e in it.keys.items() if k not in left}


def _replace_bodies(pairs: Iterable[tuple[Entity, Entity]]) -> None:
    """Give each spawned entity the Python object of an unspawned one, and repoint references."""
    worlds: dict[WorldState, None] = {}
    for entity, donor in pairs:
        world_state, former = world_state_of(entity), entity.body
        world_state.references.retire(entity, destroyed=False)
        entity.class_layout, entity.locals = donor.class_layout, donor.locals
        entity.attach_replica(donor.body)
        world_state.members[store_of(entity).index][entity] = entity.body
        store_of(entity).watched |= type(entity.body).on_change is not Replica.on_change
        former.__constructor__.blank(former)  # which is now an unspawned object
        world_state.references.replaced(entity)
        worlds[world_state] = None
    for world_state in worlds:
        world_state.changes += 1
        world_state.references.relink({})
