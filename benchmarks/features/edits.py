"""What one edit in a tick costs, in a field of 5,000 entries and in one of 50,000.

On the simulated network, the server makes one edit at a random place in each tick, and the client
has a `Changed` handler that reads the edited entry. A list's item is replaced; a dictionary loses a
key and gains one, in turn; one list in a dictionary of lists is appended to; and one byte of a
`bytes` field differs. The two sizes take turns. A figure is the mean CPU time of a tick, with the
game's edit or handler, in the best of five runs of 100 ticks.
"""

import math
import random
import time
from collections.abc import Callable
from typing import Any

import replicast as rc
from replicast.testing import Network

from ..check import RunFailed
from ..figures import MICROSECONDS, Baseline, Figure, Sample, Times

SMALL, LARGE = 5_000, 50_000
TURNS, TICKS, TICK_RATE = 5, 100, 30


class Store(rc.Replica):
    place: int = 0
    numbers: list[int] = rc.field(default_factory=list)
    prices: dict[int, int] = rc.field(default_factory=dict)
    shelves: dict[int, list[int]] = rc.field(default_factory=dict)
    data: bytes = b""


def edit_list(store: Store, at: int, tick: int) -> None:
    store.numbers[at] = -tick


def edit_dict(store: Store, at: int, tick: int) -> None:
    if tick % 2:
        store.prices.pop(at, None)
    else:
        store.prices[-tick] = at


def edit_shelf(store: Store, at: int, tick: int) -> None:
    store.shelves[at].append(tick)


def edit_bytes(store: Store, at: int, tick: int) -> None:
    data = store.data
    store.data = data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]


FIELDS: dict[str, tuple[str, Callable[[int], Any], Callable[[Store, int, int], None]]] = {
    "numbers": ("list", lambda size: list(range(size)), edit_list),
    "prices": ("dict", lambda size: dict.fromkeys(range(size), 1), edit_dict),
    "shelves": ("dict of lists", lambda size: {at: [at] for at in range(size)}, edit_shelf),
    "data": ("bytes", bytes, edit_bytes),
}
FIGURES = [
    Figure(
        "edits",
        f"{side} CPU: {title} of {LARGE:,}",
        f"{name}_{side}_{LARGE}",
        MICROSECONDS,
        Baseline(f"{SMALL:,}", metric=f"{name}_{side}_{SMALL}"),
        first=Times(1.5),
    )
    for name, (title, _, _) in FIELDS.items()
    for side in ("server", "client")
]
SCHEMA = rc.Schema("edits", [Store])


class Game:
    """A server and a client, and one object whose field `name` has `size` entries."""

    def __init__(self, name: str, size: int, seed: int) -> None:
        self.name, self.size, self.chance = name, size, random.Random(seed)
        _, make, self.edit = FIELDS[name]
        self.net = Network(seed=seed)
        self.server = rc.Server(SCHEMA, "server:1", network=self.net, tick_rate=TICK_RATE)
        self.client = rc.Client(SCHEMA, "server:1", network=self.net)
        self.store = self.server.spawn(Store(**{name: make(size)}))
        self.net.run_until(lambda: self.client.world.all(Store), timeout=30)
        self.net.run(1)
        self.client.on(rc.Changed)(self._changed)
        self.edits = self.heard = 0

    def _changed(self, event: rc.Changed[Store]) -> None:
        if self.name in event.old:
            value, at = getattr(event.obj, self.name), event.obj.place
            self.seen = value.get(at) if isinstance(value, dict) else value[at]
            self.heard += 1

    def play(self) -> dict[str, float]:
        """Return each side's mean CPU time for a tick."""
        server = client = 0.0
        for _ in range(TICKS):
            self.edits += 1
            at = self.chance.randrange(self.size)
            self.net.advance(1 / TICK_RATE)
            began = time.process_time()
            self.store.place = at
            self.edit(self.store, at, self.edits)
            self.server.update()
            sent = time.process_time()
            self.client.update()
            server += sent - began
            client += time.process_time() - sent
        return {"server": server / TICKS, "client": client / TICKS}

    def finish(self) -> None:
        self.net.run(2)
        (copy,) = self.client.world.all(Store)
        if not self.heard or getattr(copy, self.name) != getattr(self.store, self.name):
            raise RunFailed(f"the client's {self.name} did not follow the server's")
        self.client.close()
        self.server.close()


def measure(seed: int) -> Sample:
    sample: Sample = {}
    for name in FIELDS:
        games = [Game(name, size, seed) for size in (SMALL, LARGE)]
        for game in games * TURNS:
            for side, seconds in game.play().items():
                metric = f"{name}_{side}_{game.size}"
                sample[metric] = min(seconds, sample.get(metric, math.inf))
        for game in games:
            game.finish()
    return sample
