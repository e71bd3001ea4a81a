"""The queries that the page can make. Their arguments are text, and a bad one raises ValueError."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Final

from replicast.introspection import hosted_players_of, manager_of
from replicast.objects.node import Node
from replicast.objects.player import Player
from replicast.tools.inspector import objects
from replicast.tools.inspector.history import PHASES, StatsHistory
from replicast.tools.inspector.traffic import Flow, Traffic
from replicast.tools.recording.playback import Playback

MOST_FIELDS: Final = 8  # of one class, in the list of where bytes go
LEAST_RATE: Final = 0.5  # bytes a second


class Queries:
    """Answers the inspector page's queries about one node."""

    def __init__(self, node: Node, history: StatsHistory, traffic: Traffic) -> None:
        self._node = node
        self._history = history
        self._traffic = traffic

    def answer(self, question: str, arguments: Mapping[str, str]) -> objects.Answer:
        """Return a generator that computes the answer in steps. Run it on the node's thread."""
        get, hosted_players = arguments.get, hosted_players_of(self._node)
        world_states = manager_of(self._node).world_states
        world_state = next((it for it in world_states if it.name == get("world")), world_states[0])
        player = int(get("player", "0"))
        hosted = hosted_players.get(player)
        match question:
            case "overview":
                return self._overview(player)
            case "objects":
                search = get("query", ""), get("sight", ""), int(get("skip", "0"))
                return (yield from objects.table(world_state, hosted, *search))
            case "object":
                id = int(get("id", ""))
                entity = next(
                    (each.entities[id] for each in world_states if id in each.entities), None
                )
                return entity and objects.detail(entity, hosted, list(hosted_players.values()))
            case "map":
                upward = 2 if get("upward") == "2" else 1
                return (yield from objects.chart(world_state, hosted, upward))
            case "play" if isinstance(self._node, Playback):
                if "speed" in arguments:
                    self._node.speed = float(arguments["speed"])
                if "tick" in arguments:
                    self._node.seek(int(arguments["tick"]))
                return None
        raise ValueError(f"there is no question {question!r:.80}")

    def _overview(self, chosen: int) -> dict[str, Any]:
        node, manager, history = self._node, manager_of(self._node), self._history
        waiting = [
            hosted.player for hosted in hosted_players_of(node).values() if not hosted.joined
        ]
        readings = history.players.get(chosen)
        return {
            "game": manager.schema.name,
            "kind": type(node).__name__,
            "address": node.address,
            "hosting": manager.hosting,
            "tick": node.tick,
            "objects": sum(len(world_state.entities) for world_state in manager.world_states),
            "worlds": [world_state.name for world_state in manager.world_states],
            "classes": [cls.__name__ for cls in manager.schema.classes],
            "players": [self._player(player) for player in (*node.players, *waiting)],
            "overall": list(history.overall),
            "chosen": None if readings is None else list(readings),
            "phase_names": PHASES,
            "phases": list(history.phases),
            "traffic": {
                "sent": _by_class(self._traffic.sent),
                "received": _by_class(self._traffic.received),
            },
            "recording": _playback_status(node) if isinstance(node, Playback) else None,
        }

    def _player(self, player: Player) -> dict[str, Any]:
        readings = self._history.players.get(player.id)
        latest = readings[-1]._asdict() if readings else {}
        about = {"id": player.id, "name": player.name, **latest}
        hosted = hosted_players_of(self._node).get(player.id)
        if hosted is None:
            return about
        state = "away" if not player.connected else None if player.ready else "joining"
        return {**about, "world": hosted.world_state.name, "state": state}


def _playback_status(playback: Playback) -> dict[str, Any]:
    return {
        "first": playback.first_tick,
        "last": playback.last_tick,
        "tick_rate": playback.tick_rate,
        "speed": playback.speed,
        "complete": playback.damage is None,
    }


def _by_class(flow: Flow) -> list[dict[str, Any]]:
    """Return a flow's byte rates grouped by class, with the highest rate first."""
    classes: dict[str, dict[str, Any]] = {}
    for (name, field), rate in sorted(flow.rates().items(), key=lambda pair: -pair[1]):
        entry = classes.setdefault(name, {"name": name, "rate": 0.0, "fields": []})
        entry["rate"] += rate
        if len(entry["fields"]) < MOST_FIELDS and rate >= LEAST_RATE:
            entry["fields"].append((field, rate))
    return sorted((it for it in classes.values() if it["fields"]), key=lambda it: -it["rate"])
