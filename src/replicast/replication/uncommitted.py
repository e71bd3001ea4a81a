"""Sends one viewer the writes of a tick that is not over, as when its player is kicked.

Waiting for the tick's end would also send what the game writes after the kick, which may be secret.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from replicast.kernel.delta.baselines import TableBaselines
from replicast.kernel.delta.view import View
from replicast.objects.class_layout import layout_of
from replicast.objects.player import Player
from replicast.replication.per_viewer import sees_group
from replicast.replication.world_state import world_state_of


@contextmanager
def reading_uncommitted(view: View) -> Iterator[None]:
    """Make the view encode each row's current values inside the block, not the committed ones."""
    encoders = [
        encoder
        for encoding in view.encodings
        if encoding is not None
        for encoder in encoding.encoders
    ]
    for encoder in encoders:
        encoder.uncommitted = True
    try:
        yield
    finally:
        for encoder in encoders:
            encoder.uncommitted = False


def owe_final_writes(view: View) -> None:
    """Make this tick's despawns carry the rows that the game wrote just before them."""
    for entity in view.scene.touched:
        for baselines in (
            view.baselines_of(entity) if not entity.alive and view.holds(entity) else ()
        ):
            if _is_written(baselines, baselines.alias_of(entity)):
                view.final_offsets.setdefault((entity, baselines), set())


def send_reliable_writes(view: View, player: Player | None) -> None:
    """Write the reliable rows that have been written since the last commit."""
    for baselines in [baselines for baselines in view.feeds if baselines.table.reliable]:
        for alias in [alias for alias in range(baselines.count) if _is_written(baselines, alias)]:
            entity = baselines.entity(alias)
            with world_state_of(entity).manager.guard():  # a rule that raises hides the row
                group = layout_of(entity).groups[baselines.encoder.layout.group]
                if view.interest.upward or sees_group(entity, group, player):
                    view.update(baselines, alias)


def _is_written(baselines: TableBaselines, alias: int) -> bool:
    row = -1 if alias < 0 or baselines.private else baselines.row(alias)
    return row >= 0 and baselines.table.is_touched(row)
