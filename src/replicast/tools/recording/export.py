"""Exports a recording as JSON Lines: one line that describes it, then one line for each event."""

from __future__ import annotations

import json
import os
from typing import Any, Final, TextIO

from replicast.introspection import manager_of
from replicast.objects import events
from replicast.objects.message import Message
from replicast.tools.json_values import plain_fields
from replicast.tools.recording.playback import Playback

VERSION: Final = 1  # of these lines, whatever the recording's is
EXPORTED = (
    *(events.Joined, events.Left, events.Spawned, events.Changed),
    *(events.OwnerChanged, events.Despawned, Message),
)


def export_json(path: str | os.PathLike[str], out: TextIO) -> None:
    """Write the recording at `path` to `out` as JSON Lines. It needs none of the game's code."""
    with Playback(path) as playback:
        header = {
            "event": "recording",
            "version": VERSION,
            "tick_rate": playback.tick_rate,
            "first_tick": playback.first_tick,
            "last_tick": playback.last_tick,
            "complete": playback.damage is None,
            "schema": json.loads(playback._file.header)["description"],
        }
        lines = [header]
        for kind in EXPORTED:
            manager_of(playback).dispatcher.add(
                kind, None, lambda event: lines.append({"tick": playback.tick, **_describe(event)})
            )
        manager_of(playback).watch_changes()
        while not playback.ended:
            playback._skip_to_next_record()
            playback.step()
            out.writelines(json.dumps(line, allow_nan=False) + "\n" for line in lines)
            lines.clear()


def _describe(event: Any) -> dict[str, Any]:
    match event:
        case events.Joined(player):
            return {"event": "joined", "player": player.id, "name": player.name}
        case events.Left(player, reason):
            return {"event": "left", "player": player.id, "cause": reason.cause.value}
        case Message():
            return {"event": "message", **_message(event)}
    obj = event.obj
    which = {"id": obj.net.id, "class": type(obj).__name__}
    owner = obj.net.owner and obj.net.owner.id
    match event:
        case events.Spawned():
            part = {"parent": obj.net.parent.net.id} if obj.net.parent is not None else {}
            fields = plain_fields(obj)
            return {"event": "spawned", **which, **part, "owner": owner, "fields": fields}
        case events.Changed():
            return {"event": "changed", **which, "fields": plain_fields(obj, event.old)}
        case events.OwnerChanged():
            return {"event": "owner_changed", **which, "owner": owner}
    farewell = {} if event.message is None else {"message": _message(event.message)}
    return {"event": "despawned", **which, "reason": event.reason.value, **farewell}


def _message(message: Message) -> dict[str, Any]:
    return {"class": type(message).__name__, "fields": plain_fields(message)}
