"""The final check, in which the host sends its world as JSON and each player compares their own.

When the host ends the game, it pauses first, and every field must come to match. A player who
leaves a running game can compare only what arrives in order with a reliable message: the objects,
their owners and the reliable fields.
"""

import json
from typing import Final

import replicast as rc
from replicast.demos.arena.game import CLASSES, ROUNDED, match_in
from replicast.demos.comparison import Snapshot, differences, snapshot

LOCAL: Final = {"cues", "beams_shown"}
RELIABLE: Final = {
    *("net.owner", "crowd", "winner", "name", "hue", "score", "kills", "deaths"),
    *("who", "text", "made", "item", "holder"),
}
PERIOD: Final = 6  # ticks between copies
MAX_FAULTS: Final = 5


class Leaving(rc.Message):
    """Asks the host for copies of its world, because the sender is about to leave."""


class Truth(rc.Message, by=rc.HOST):
    """The host's world as JSON.

    `final` is true if the game is paused, so every field must match.
    """

    world: str
    final: bool


class Verdict(rc.Message):
    """The differences that a player found, and how many values it compared."""

    faults: list[str] = rc.field(max_length=MAX_FAULTS)
    values: int
    final: bool


SCHEMA: Final = rc.Schema("arena", [*CLASSES, Leaving, Truth, Verdict])


class HostCheck:
    """Sends the host's world to players, and collects their verdicts.

    Create it after the rules, so that it sees the end of each tick.
    """

    def __init__(self, node: rc.Node) -> None:
        self.verdicts: dict[rc.Player, Verdict] = {}
        self._node = node
        self._leaving: set[rc.Player] = set()
        node.on(Leaving)(self._on_leaving)
        node.on(Verdict)(self._on_verdict)
        node.on(rc.Tick)(self._on_tick)

    def remove(self) -> None:
        """Unregister the handlers, when the node is no longer the host."""
        for handler in self._on_leaving, self._on_verdict, self._on_tick:
            self._node.off(handler)

    def pause(self) -> None:
        """Pause the match, which starts the final comparison with every player."""
        match_in(self._node.world).paused = True

    def passed(self, player: rc.Player) -> bool:
        """Return whether a player's latest final verdict has no faults."""
        return player in self.verdicts and not self.verdicts[player].faults

    def _on_leaving(self, message: Leaving) -> None:
        if message.net.sender:
            self._leaving.add(message.net.sender)

    def _on_verdict(self, verdict: Verdict) -> None:
        if verdict.net.sender and verdict.final:
            self.verdicts[verdict.net.sender] = verdict

    def _on_tick(self, tick: rc.Tick) -> None:
        node, final = self._node, match_in(self._node.world).paused
        self._leaving.intersection_update(node.players)
        asked = [player for player in node.players if final or player in self._leaving]
        if asked and tick.tick % PERIOD == 0:
            node.send(Truth(world=to_json(node.world), final=final), asked)


class PlayerCheck:
    """Compares a player's world with each copy that the host sends.

    `verdict` is the latest result.
    """

    def __init__(self, node: rc.Node) -> None:
        self.verdict: Verdict | None = None
        self._node = node
        node.on(Truth)(self._compare)

    def ask(self) -> None:
        """Ask the host to start sending copies of its world."""
        self._node.send(Leaving())

    def _compare(self, message: Truth) -> None:
        truth: Snapshot = {
            label: {name: it for name, it in fields.items() if message.final or name in RELIABLE}
            for label, fields in json.loads(message.world).items()
        }
        source = "the host" if isinstance(self._node, rc.Peer) else "the server"
        faults = list(differences(json.loads(to_json(self._node.world)), truth, ROUNDED, source))
        values = sum(map(len, truth.values()))
        self.verdict = Verdict(faults=faults[:MAX_FAULTS], values=values, final=message.final)
        self._node.send(self.verdict)


def to_json(world: rc.World) -> str:
    """Return the world's replicated fields as JSON, with references written as ids."""
    return json.dumps(snapshot(world, skip=LOCAL), default=lambda replica: replica.net.id)
