"""Answers the page's queries about objects: the table, one object's details, and the map.

The table and the map are generators that yield wherever the game may continue, so that a world of
any size is scanned a little at a time. An object may be despawned at any such point.
"""

from __future__ import annotations

import json
import math
from array import array
from collections.abc import Generator
from typing import Any, Final

from replicast.kernel.tables.entity import ClassTables, Entity
from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.objects.class_layout import layout_of
from replicast.replication.world_state import WorldState, store_of
from replicast.tools.inspector.search import brief, compile_search
from replicast.tools.inspector.visibility import explain, is_host_player, label, withheld

Answer = Generator[None, None, Any]

STRIDE: Final = 512  # objects between yields
PAGE: Final = 50
SUMMARY_FIELDS: Final = 8
MOST_VIEWERS: Final = 50  # players whose visibility is explained for one object
LONGEST_VALUE: Final = 400  # characters


def table(
    world_state: WorldState, hosted: HostedPlayer | None, query: str, sight: str, skip: int
) -> Answer:
    """Return a page of the objects that match `query`, after skipping the first `skip`.

    If `sight` is "seen" or "hidden", only the objects that the player does or does not see match.
    """
    searches = [
        compile_search(query, *pair)
        for pair in zip(world_state.class_layouts, world_state.stores, strict=True)
    ]
    rows: list[dict[str, Any]] = []
    for index, entity in enumerate(list(world_state.entities.values())):
        if index % STRIDE == 0:
            yield
        tests = searches[entity.store.index] if entity.alive and entity.store else None
        if tests is None or not all(test(entity) for test in tests):
            continue
        if hosted and sight and hosted.sees(entity) != (sight == "seen"):
            continue
        if (skip := skip - 1) < 0:
            if len(rows) == PAGE:
                return {"rows": rows, "more": True}
            rows.append(_row(entity, hosted))
            yield
    return {"rows": rows, "more": False}


def _row(entity: Entity, hosted: HostedPlayer | None) -> dict[str, Any]:
    names = list(layout_of(entity).columns)[:SUMMARY_FIELDS]
    return {
        "id": str(entity.id),  # which may not fit in a JavaScript number
        "class": layout_of(entity).name,
        "owner": entity.player and (entity.player.name or f"player {entity.owner}"),
        "fields": [[name, brief(_value(entity, name), 40)] for name in names],
        **(explain(entity, hosted) if hosted else {}),
    }


def _value(entity: Entity, name: str) -> Any:
    column = layout_of(entity).columns[name]
    return column.load(store_of(entity).tables[column.group], entity.row)


def detail(
    entity: Entity, hosted: HostedPlayer | None, hosted_players: list[HostedPlayer]
) -> dict[str, Any]:
    """Return all of an object's fields, and which players see it, starting with `hosted`."""
    notes = withheld(entity, hosted) if hosted else {}
    viewers = sorted(hosted_players, key=lambda each: each is not hosted)[:MOST_VIEWERS]
    related = filter(None, [entity.holder(), *(entity.parts or ()), *(entity.tie or ())])
    return _row(entity, None) | {
        "fields": [
            {
                "name": name,
                "value": brief(_value(entity, name), LONGEST_VALUE),
                "type": column.kind.describe(),
                "note": notes.get(name),
            }
            for name, column in layout_of(entity).columns.items()
        ],
        "related": [[str(e.id), label(e)] for e in related if e.alive and e is not entity][:PAGE],
        "viewers": [
            {"name": it.player.name, "id": it.player.id} | explain(entity, it) for it in viewers
        ],
    }


def chart(world_state: WorldState, hosted: HostedPlayer | None, upward: int) -> Answer:
    """Return the map as bytes: the size of a JSON header, the header, then each class's arrays.

    The arrays are indexed by row. They hold ids (0 for a free row), two coordinates, and 1 for each
    row that the player holds. `upward` is the axis to draw upward, where a class has it.
    """
    stores = [store for store in world_state.stores if store.axes and store.entities]
    counts = {store: len(store.entities) for store in stores}
    usual = bytearray([hosted is not None and is_host_player(hosted)])
    held = {store: usual * (-(-count // 8) * 8) for store, count in counts.items()}
    view = hosted.session.sender.view if hosted and hosted.world_state is world_state else None
    for index, entity in enumerate(view.held() if view else ()):
        if index % (4 * STRIDE) == 0:
            yield
        if entity and entity.store and entity.row < counts.get(entity.store, 0):
            held[entity.store][entity.row] = 1
    arrays: list[bytes | bytearray] = []
    for store, count in counts.items():
        ids = array("Q")
        for start in range(0, count, 8 * STRIDE):
            some = store.entities[start : min(count, start + 8 * STRIDE)]
            ids.extend([e.id if e is not None and e.alive else 0 for e in some])
            yield
        arrays += [ids.tobytes(), _axis(store, 0, count), _axis(store, upward, count), held[store]]
    sight = hosted.interest_settings.interest.sight if hosted and view else None
    points = [(p.x, (p.y, p.z)[upward - 1], p.radius) for p in sight.viewpoints] if sight else []
    header = {
        "classes": [
            [world_state.class_layouts[store.index].name, count] for store, count in counts.items()
        ],
        "viewpoints": [point for point in points if all(map(math.isfinite, point))],
        "solid": any(len(store.axes) == 3 for store in stores),
    }
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return b"".join([len(text).to_bytes(8, "little"), text, *arrays])


def _axis(store: ClassTables, axis: int, count: int) -> bytes:
    table, offset = store.axes[min(axis, len(store.axes) - 1)]
    return memoryview(table.reals)[offset : count * table.width : table.width].tobytes()
