"""Turns stored snapshots back into a host's objects, with the ids that they had."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from replicast.kernel.bits import Malformed
from replicast.kernel.tables.column import Column
from replicast.kernel.tables.entity import Entity
from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.nodes.server.interest import restore_ties, restore_visibility
from replicast.nodes.server.manager import HostManager
from replicast.nodes.shared import spawn_info
from replicast.objects.replica import Replica
from replicast.objects.respawn import renew
from replicast.replication.world_state import WorldState, store_of
from replicast.storage.snapshots import ObjectSnapshot
from replicast.storage.stored_fields import CACHED_FORMS
from replicast.storage.stored_names import Recode, class_stored_as, fields_stored_as
from replicast.storage.stored_values import decode_value


class _Form(NamedTuple):
    """Says how to read the snapshots that have the same class and names."""

    class_index: int
    plain: list[tuple[str, Column, Recode]]
    referring: list[tuple[str, Column, Recode]]
    unknown: list[str]


class DecodedObject(NamedTuple):
    """A snapshot whose values have all been decoded and checked."""

    snapshot: ObjectSnapshot
    form: _Form
    values: list[Any]  # of the form's plain fields


class Restorer:
    """Decodes snapshots, which changes nothing, and adds them to a world, which cannot fail."""

    def __init__(self, host: HostManager) -> None:
        self._host = host
        self._layouts = host.world_states[0].class_layouts
        self._form_of = lru_cache(CACHED_FORMS)(self._find_form)

    def _find_form(self, cls: str, names: tuple[str, ...]) -> _Form | None:
        if (layout := class_stored_as(cls, self._layouts)) is None:
            return None
        matched = fields_stored_as(names, layout)
        fields = [(name, column, recode) for name, (column, recode) in matched.items()]
        return _Form(
            self._layouts.index(layout),
            [each for each in fields if not each[1].kind.has_references],
            [each for each in fields if each[1].kind.has_references],
            [name for name in names if name not in matched],
        )

    def decode(
        self, snapshots: Iterable[ObjectSnapshot]
    ) -> tuple[list[DecodedObject], list[ObjectSnapshot]]:
        """Return the objects to restore, and those that this build lacks, or raise `Malformed`.

        A class that is no longer saved is in neither list. An object comes before its components.
        """
        decoded, unknown = [], []
        wholes, dropped = set(), set()
        for snapshot in snapshots:
            fields, parent = snapshot.fields, spawn_info.parent_in(snapshot.extra)
            form = self._form_of(snapshot.cls, tuple(fields))
            if parent in dropped or (form and not self._layouts[form.class_index].options.saved):
                dropped.add(snapshot.id)
            elif form is None or (parent and parent not in wholes):
                unknown.append(snapshot)
            elif bool(parent) != self._layouts[form.class_index].is_component:
                unknown.append(snapshot)  # another class has taken its name
            elif snapshot.id <= 0 or snapshot.id in wholes or (parent and snapshot.tie):
                raise Malformed(f"object {snapshot.id} has an impossible id or tie")
            else:
                for name, column, recode in form.referring:
                    column.kind.unpack(recode(fields[name]))
                values = [decode_value(c.kind, recode(fields[n])) for n, c, recode in form.plain]
                decoded.append(DecodedObject(snapshot, form, values))
                if not parent:
                    wholes.add(snapshot.id)
        return decoded, unknown

    def install(
        self,
        objects: list[DecodedObject],
        world_state: WorldState,
        owner_of: Callable[[ObjectSnapshot], HostedPlayer | None],
        bodies: Mapping[int, Replica] | None = None,
    ) -> list[Entity]:
        """Add objects to a world, with no events. `bodies` has Python objects to use again."""
        host, entities = self._host, []
        for snapshot, form, values in objects:
            entity = self._new_entity(form.class_index, bodies.get(snapshot.id) if bodies else None)
            for (_, column, _), value in zip(form.plain, values, strict=True):
                entity.loose[column.index] = value
            extra, parent = snapshot.extra, None
            if key := extra and spawn_info.key_in(extra):
                world_state.keys[key] = entity
            elif (
                extra and (parent := world_state.entities.get(spawn_info.parent_in(extra))) is None
            ):
                extra = b""  # the input that caused it is long past
            host.adopt(entity, world_state, form.class_index, snapshot.id, extra, parent)
            host.assign(entity, owner_of(snapshot))
            entity.epoch = snapshot.epoch + (entity.player is not None)
            if snapshot.groups or snapshot.priority != 1:
                restore_visibility(entity, snapshot.groups, snapshot.priority)
            if form.unknown:
                host.stored_fields.unknown[entity] = {n: snapshot.fields[n] for n in form.unknown}
            world_state.publish(entity)
            entities.append(entity)
        self._link(objects, entities, world_state)
        return entities

    def _new_entity(self, index: int, body: Replica | None) -> Entity:
        if body is None:
            return self._host.make(index)
        entity = renew(body)
        entity.loose, entity.parts = body.__constructor__.defaults(), None
        return entity

    def _link(
        self, objects: list[DecodedObject], entities: list[Entity], world_state: WorldState
    ) -> None:
        """Set the references and ties, now that all the objects are there."""
        host, ties = self._host, []
        for (snapshot, form, _), entity in zip(objects, entities, strict=True):
            for name, column, recode in form.referring:
                field: Any = store_of(entity).tables[column.group].blobs[column.offset]
                field.receive(entity.row, field.parse(recode(snapshot.fields[name]), False), None)
                if entity.row not in field.partial:  # as if the game had assigned it
                    field.drop_shadow(entity.row)
            if snapshot.tie:
                ties.append((entity, snapshot.tie))
        world_state.references.relink({})
        restore_ties(ties, host.tie)
        for entity in entities if host.rules.registered else ():
            host.rules.reconsider(entity, None)
