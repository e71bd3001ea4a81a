"""Loads a saved game into a node that never ticks and has no socket, for the inspector to show."""

from __future__ import annotations

import os
from typing import Any, Final

from replicast.introspection import manager_of, roster_of, world_state_of
from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.nodes.server.manager import HostManager
from replicast.nodes.server.saves.loading import departed_player
from replicast.nodes.server.saves.restoring import Restorer
from replicast.nodes.server.server import Server
from replicast.nodes.shared import spawn_info
from replicast.nodes.shared.negotiator import SchemaNegotiator
from replicast.objects.schema import Schema
from replicast.schema.errors import SchemaError
from replicast.storage.save_file import SaveFile
from replicast.storage.snapshots import ObjectSnapshot
from replicast.storage.stored_values import stored_spec
from replicast.testing import Network
from replicast.tools.recording.saved_schema import stand_in
from replicast.tools.saves.reader import ListedObject, objects_of, open_save

OFFLINE: Final = "offline accounts"  # the world that shows their objects


def view_save(path: str | os.PathLike[str]) -> Server:
    """Return a server that holds a save's objects. The file is only read, and may be in use."""
    with open_save(path) as file:
        objects = list(objects_of(file))
        try:
            schema = _schema_for(file, objects)
        except (SchemaError, ValueError, TypeError, LookupError):
            raise file.damaged("its classes cannot be read") from None
        server = Server(schema, network=Network())
        host, roster = manager_of(server), roster_of(server)
        assert isinstance(host, HostManager)
        agreement, restorer = SchemaNegotiator(schema).agreement(b""), Restorer(host)
        worlds: dict[str, list[ObjectSnapshot]] = {}
        owners: dict[int, HostedPlayer] = {}
        for each in objects:
            worlds.setdefault(OFFLINE if each.offline else each.world, []).append(each.snapshot)
            if (id := each.snapshot.owner) and id not in owners:
                name = each.owner or str(each.account)
                owners[id] = departed_player(roster.services, agreement, id, name, each.account)
        for name, snapshots in worlds.items():
            world = world_state_of(server.worlds.get(name) or server.add_world(name))
            restorer.install(restorer.decode(snapshots)[0], world, lambda it: owners.get(it.owner))
    return server


def _schema_for(file: SaveFile, objects: list[ListedObject]) -> Schema:
    """Return stand-ins for the classes that the objects have, and rename their values to match."""
    described = file.header["schema"]["classes"]
    classes: dict[str, dict[str, Any]] = {}
    attributes: dict[tuple[str, str], str] = {}
    for each in objects:
        snapshot = each.snapshot
        component = bool(spawn_info.parent_in(snapshot.extra))
        fields = classes.setdefault(each.cls, {"component": component, "fields": {}})["fields"]
        for stored in snapshot.fields:
            spelled, _, text = stored.partition(": ")
            if (each.cls, stored) not in attributes:
                name = spelled.partition(",")[0]
                name = attributes[each.cls, stored] = name + f"_{len(fields)}" * (name in fields)
                about = {"group": 0, "delivery": "reliable", "smooth": False}
                fields[name] = {"kind": stored_spec(text), **about}
        snapshot.fields = {attributes[each.cls, it]: data for it, data in snapshot.fields.items()}
    for name, spec in classes.items():
        position = described.get(name, {}).get("options", {}).get("position")
        parts = [position] if isinstance(position, str) else position or [None]
        spec["position"] = position if all(part in spec["fields"] for part in parts) else None
    return stand_in({"description": file.header["schema"], "replicas": classes, "messages": {}})
