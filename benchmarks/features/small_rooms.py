"""Many small games on one server, beside real `@colyseus/core` rooms over `ws`.

A room has 4 players at 30 Hz, each with a predicted ship, and 8 drones that the game moves in every
tick and 8 crates at rest. Every player sends a new input in every tick. In replicast a room is a
world. Each server has a process, its clients share another, and they talk over loopback. The four
servers take turns of 10 ticks, and a figure is the median turn. Server CPU includes the game and
the system calls. One process cannot update 1,000 clients 30 times a second, so each side is stepped
a tick at a time, clock and all. A run counts only if the inputs were applied, and every client ends
with its room's positions.

Worlds at rest have a room's objects and no players. Bytes from a player are UDP payload, from one
room on the real clock, whose nodes are updated 120 times a second.
"""

import statistics
import sys
import time
from contextlib import ExitStack

import replicast as rc

from .. import small_rooms as game
from ..check import RunFailed
from ..contenders import COLYSEUS, REPLICAST
from ..figures import BYTES, MICROSECONDS, Baseline, Figure, Sample, Times
from ..processes import COLYSEUS_FOLDER, install_colyseus, start_process
from ..workloads import PRECISION, TICK_RATE

RUNS = 1  # which is already the median of many turns
FEW, MANY, WORLDS = 25, 250, 1000
TURN, TURNS, BRIEF_TURNS = 10, 15, 3
WARM_UP = {REPLICAST: 250, COLYSEUS: 7500}  # ticks of a room; Node compiles as it runs
JOIN_WAVE, JOIN_TICKS, SETTLING_TICKS = 200, 300, 12
MOST_MISSED = 0.02  # of the inputs


def _figure(
    title: str, metric: str, of: tuple[str, str] | None = None, most: float | None = None
) -> Figure:
    baseline = of and Baseline(of[0], metric=of[1])
    return Figure("small_rooms", title, metric, MICROSECONDS, baseline, tuned=most and Times(most))


FIGURES = [
    _figure("a room's tick, of 25", "replicast/25", ("Colyseus", "colyseus/25"), 1),
    _figure("a room's tick, of 250", "replicast/250", ("Colyseus", "colyseus/250"), 1),
    _figure("the same, against 25 rooms", "replicast/250", ("25 rooms", "replicast/25"), 1.2),
    _figure("a Colyseus room's tick, of 25", "colyseus/25"),
    _figure("a Colyseus room's tick, of 250", "colyseus/250"),
    _figure("a client's update", "replicast/client"),
    _figure("a tick of 1,000 worlds at rest", "at rest", ("no worlds", "empty"), 1.5),
    Figure("small_rooms", "sent to a player, per tick", "replicast/bytes", BYTES),
    Figure("small_rooms", "sent to a Colyseus player, per tick", "colyseus/bytes", BYTES),
    Figure("small_rooms", "sent by a player, per tick", "up", BYTES, tuned=45),
]


class Rooms:
    """One contender's server and clients, playing in a number of rooms."""

    def __init__(self, stack: ExitStack, contender: str, rooms: int) -> None:
        self.contender, self.rooms, self.players = contender, rooms, rooms * game.PLAYERS
        self.server, self.clients = (
            stack.enter_context(start_process(side, self._command(side)))
            for side in ("server", "clients")
        )
        self.turns: list[Sample] = []
        self._join(self.server.ask("listen", rooms))
        self.play(max(TURN, WARM_UP[contender] // rooms), paced=False)

    def _command(self, side: str) -> list[str]:
        if self.contender == COLYSEUS:
            return ["node", str(COLYSEUS_FOLDER / f"small_rooms_{side}.js")]
        return [sys.executable, "-m", game.__name__, side]

    def _join(self, address: str) -> None:
        connected = 0
        for _ in range(JOIN_TICKS):
            if self.clients.ask("ready") == self.players:
                return
            if wave := min(JOIN_WAVE, self.players - connected):
                self.clients.ask("connect", address, wave)
                connected += wave
            self.play(1, paced=False)
        raise RunFailed(f"some of {self.players} clients were not ready in {JOIN_TICKS} ticks")

    def play(self, ticks: int, *, paced: bool) -> None:
        for _ in range(ticks):
            due = time.monotonic() + 1 / TICK_RATE
            self.server.ask("play")
            self.clients.ask("update")
            time.sleep(max(0, due - time.monotonic()) if paced else 0)

    def take_turn(self) -> None:
        """Play some ticks, and keep what they cost."""
        before = self._totals()
        self.play(TURN, paced=True)
        self.turns.append({name: it - before[name] for name, it in self._totals().items()})

    def _totals(self) -> Sample:
        return {**self.server.ask("totals"), "client": self.clients.ask("totals")["cpu"]}

    def per_tick(self, metric: str) -> float:
        return statistics.median(turn[metric] for turn in self.turns) / TURN

    def check(self) -> None:
        missed = statistics.mean(turn["missed"] for turn in self.turns) / TURN / self.players
        if missed > MOST_MISSED:
            raise RunFailed(f"{self.contender} missed {missed:.0%} of the inputs")
        self.server.ask("stop")
        self.clients.ask("stop")
        self.play(SETTLING_TICKS, paced=True)
        truth, count = self.server.ask("dump"), 2 * (game.PLAYERS + game.DRONES + game.CRATES)
        for number, held in enumerate(self.clients.ask("dump")):
            pairs = list(zip(held, truth[number // game.PLAYERS], strict=False))
            if len(pairs) != count or any(abs(a - b) > PRECISION for a, b in pairs):
                raise RunFailed(f"{self.contender}'s client {number} does not hold its room")


def race(contenders: list[str], sizes: list[int], turns: int) -> Sample:
    with ExitStack() as stack:
        games = [Rooms(stack, who, rooms) for rooms in sizes for who in contenders]
        for _ in range(turns):
            for each in games:
                each.take_turn()
        sample = {}
        for each in games:
            each.check()
            sample[f"{each.contender}/{each.rooms}"] = each.per_tick("cpu") / each.rooms
            for metric in ("bytes", "client"):
                sample.setdefault(
                    f"{each.contender}/{metric}", each.per_tick(metric) / each.players
                )
    return sample


def at_rest(ticks: int) -> Sample:
    with (
        rc.Server(game.SCHEMA, "127.0.0.1:0") as empty,
        rc.Server(game.SCHEMA, "127.0.0.1:0") as full,
    ):
        for n in range(WORLDS):
            game.furnish(full, str(n))
        costs: dict[rc.Server, list[float]] = {empty: [], full: []}
        for _ in range(ticks):
            for server, spent in costs.items():
                time.sleep(0.5 / TICK_RATE)
                began = time.process_time()
                server.step()
                spent.append(time.process_time() - began)
        return {"empty": statistics.median(costs[empty]), "at rest": statistics.median(costs[full])}


def bytes_up(ticks: int) -> float:
    with ExitStack() as stack:
        server = stack.enter_context(rc.Server(game.SCHEMA, "127.0.0.1:0", tick_rate=TICK_RATE))
        game.Game(server, 1)
        clients = [
            stack.enter_context(rc.Client(game.SCHEMA, server.address, name=str(n)))
            for n in range(game.PLAYERS)
        ]

        def play(ticks: int) -> tuple[int, int]:
            end = server.tick + ticks
            while server.tick < end:
                server.update()
                for number, client in enumerate(clients):
                    client.set_input(game.steer_for(number, server.tick))
                    client.update()
                time.sleep(1 / 120)
            return server.tick, server.stats.bytes_received

        (began, before), (ended, after) = play(TICK_RATE), play(ticks)
        if not all(client.ready for client in clients):
            raise RunFailed("a client on the real clock was not ready")
        return (after - before) / (ended - began) / len(clients)


def measure(seed: int, turns: int = TURNS) -> Sample:
    contenders = [REPLICAST] if install_colyseus() else [REPLICAST, COLYSEUS]
    ticks = turns * TURN
    return {**race(contenders, [FEW, MANY], turns), **at_rest(ticks), "up": bytes_up(2 * ticks)}


def measure_briefly(seed: int) -> Sample:
    return measure(seed, BRIEF_TURNS)
