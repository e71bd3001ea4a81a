"""Sends one viewer the writes of a tick that is not over, as when its player is kicked.

Waiting for the tick's end would also send what the game writes after the kick, which may be secret.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from replicast.kernel.delta.baselines import TableBaselines
from replicast.kernel.delta.view import View
from replicast.replication.per_viewer import sees_group


@contextmanager
def reading_uncommitted(view: View) -> Iterator[None]:
    """Inside the block, the view's frames get each row as the game has left it."""
    encoders = [encoder for route in view.routes if route is not None for encoder in route.encoders]
    for encoder in encoders:
        encoder.uncommitted = True
    try:
        yield
    finally:
        for encoder in encoders:
            encoder.uncommitted = False


def owe_final_writes(view: View) -> None:
    """Have the despawns of this tick carry the rows that were written just before them."""
    for entity in view.scene.touched:
        for feed in view.feeds_of(entity) if not entity.alive and view.holds(entity) else ():
            if _is_written(feed, feed.alias_of(entity)):
                view.final_lanes.setdefault((entity, feed), set())


def send_reliable_writes(view: View, player: Any) -> None:
    """Write the reliable rows that have been written since the last commit."""
    for feed in [feed for feed in view.feeds if feed.table.reliable]:
        for alias in [alias for alias in range(feed.count) if _is_written(feed, alias)]:
            entity = feed.entity(alias)
            with entity.world_state.manager.guard():  # a rule that raises has not said yes
                group = entity.class_layout.groups[feed.encoder.layout.group]
                if view.interest.upward or sees_group(entity, group, player):
                    view.update(feed, alias)


def _is_written(feed: TableBaselines, alias: int) -> bool:
    row = -1 if alias < 0 or feed.private else feed.row(alias)
    return row >= 0 and feed.table.is_touched(row)
