"""The `Atlas`, which describes a game to the workers of a cluster."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Final

from replicast.cluster.shared.tiles import Tiles
from replicast.cluster.zone.services import TILED_WORLD
from replicast.cluster.zone.zone import Zone
from replicast.nodes.server.limits import HostLimits
from replicast.objects.schema import Schema
from replicast.system.validation import setting

MAX_NAME: Final = 100  # characters


class Atlas:
    """Lists a game's zones and their settings. A worker calls `setup(zone)` when it starts a zone.

    - `tiles` cuts a map into zones, and `zones` names others, such as dungeons and lobbies.
    - `start` is the zone that a client joins if it names none. By default it is the first.
    - `lease` is the seconds for which a zone must be silent before a standby takes it over.
    - `checkpoint` is the most seconds between checkpoints, and about the most that a crash loses.
    - The other options are those of a `Server`, and apply to each zone. The default `timeout` is
      shorter, because it is how soon a client looks for another gateway.
    """

    def __init__(
        self,
        schema: Schema,
        setup: Callable[[Zone], object],
        *,
        tiles: Tiles | None = None,
        zones: Iterable[str] = (),
        start: str | None = None,
        lease: float = 3.0,
        checkpoint: float = 10.0,
        tick_rate: float = 30,
        max_players: int = 256,
        max_per_address: int | None = None,
        timeout: float = 5.0,
        grace: float = 30.0,
        load_timeout: float = 600.0,
        message_rate: float = 2000,
        max_owned: int = 10_000,
        max_weight: int = 1 << 18,
        backlog: int = 64 << 20,
        max_rewind: float = 0.5,
        audit: float | None = None,
    ) -> None:
        if not isinstance(schema, Schema) or not callable(setup):
            raise TypeError("an Atlas takes a Schema, then a function that sets a zone up")
        if isinstance(zones, str):
            raise TypeError(f"zones is a collection of names, as in [{zones!r}]")
        self.schema = schema
        self.tiles = tiles
        self.zones = _checked([*(tiles.names if tiles else ()), *zones])
        self._start = self.zones[0] if start is None else start
        if self._start not in self.zones:
            raise ValueError(f"start is {start!r}, which is not one of the zones")
        self._setup = setup
        self._lease = float(setting("lease", lease, 0.2, 3600))
        self._checkpoint = float(setting("checkpoint", checkpoint, 0.1, 86_400))
        self._limits = HostLimits(
            tick_rate=setting("tick_rate", tick_rate, 1, 1000),
            max_players=max_players,
            max_per_address=max_per_address,
            max_owned=max_owned,
            max_weight=max_weight,
            message_rate=message_rate,
            backlog=backlog,
            timeout=timeout,
            load_timeout=load_timeout,
            max_rewind=max_rewind,
            grace=setting("grace", grace, 1, 1e9),
            audit=audit,
        ).checked()

    def __repr__(self) -> str:
        return f"<Atlas of {self.schema.name!r} with {len(self.zones)} zones>"


def _checked(names: list[str]) -> tuple[str, ...]:
    if not names:
        raise ValueError("an Atlas needs tiles, or the names of zones")
    for name in names:
        if not isinstance(name, str) or not 0 < len(name) <= MAX_NAME or not name.isprintable():
            raise ValueError(f"a zone's name is 1 to {MAX_NAME} printable characters, not {name!r}")
    if len(set(names)) < len(names) or (TILED_WORLD in names and "0,0" in names):
        raise ValueError(
            f"each zone needs a name of its own, and {TILED_WORLD!r} is the tiles' world"
        )
    return tuple(names)
