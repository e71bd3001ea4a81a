"""The host's side of the direct sessions, which decides what each owner sends to each viewer."""

from __future__ import annotations

from collections.abc import Iterable

from replicast.kernel.tables.entity import Entity
from replicast.kernel.tables.table import Table
from replicast.mesh.links import protocol
from replicast.mesh.links.members import Member
from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.nodes.shared.manager import family
from replicast.replication.world_state import store_of


def written_directly(owner: HostedPlayer) -> list[Entity]:
    """Return the objects and components that have rows which `owner` sends directly."""
    return [each for entity in owner.owned for each in family(entity) if _direct_tables(each)]


def changed_directly(entity: Entity, since: int) -> bool:
    """Return whether a row that its owner sends directly changed after its spawn and `since`."""
    row, since = entity.row, max(entity.born, since)
    return any(t.is_touched(row) or t.history.newest(row) > since for t in _direct_tables(entity))


def _direct_tables(entity: Entity) -> list[Table]:
    tables = store_of(entity).tables if entity.delegated else ()
    return [table for table in tables if table.right & entity.delegated and table.goes_straight()]


class DirectGrants:
    """Tells each owner which of its objects each viewer sees, whenever that changes."""

    def __init__(self) -> None:
        # The epoch of each object that is granted, by viewer, then owner, then object id.
        self._granted: dict[HostedPlayer, dict[HostedPlayer, dict[int, int]]] = {}
        self._frames: dict[HostedPlayer, int] = {}

    def review(self, hosted_players: dict[Member, HostedPlayer]) -> None:
        """Send the grants that have changed in the tick that has just run.

        Only viewers that were sent a frame are checked, since only a frame changes what one holds.
        """
        changed = [
            g for g in hosted_players.values() if g.session.sender.frames != self._frames.get(g, 0)
        ]
        for member, owner in hosted_players.items() if changed else ():
            entities = written_directly(owner)
            for viewer in changed:
                if viewer is not owner and (message := self._news(owner, viewer, entities)):
                    member.tell(message)
        for viewer in changed:
            self._frames[viewer] = viewer.session.sender.frames

    def _news(
        self, owner: HostedPlayer, viewer: HostedPlayer, entities: Iterable[Entity]
    ) -> protocol.DirectGrant | None:
        granted = self._granted.setdefault(viewer, {})
        before = granted.get(owner)
        now = granted[owner] = {e.id: e.epoch for e in entities if viewer.sees(e)}
        if now == before:
            return None
        added = tuple((id, epoch) for id, epoch in now.items() if (before or {}).get(id) != epoch)
        revoked = tuple(id for id in before or () if id not in now)
        return protocol.DirectGrant(viewer.player.id, before is None, added, revoked)

    def forget(self, hosted_player: HostedPlayer) -> None:
        """Discard the grants in which a departed player was the owner or the viewer."""
        self._granted.pop(hosted_player, None)
        self._frames.pop(hosted_player, None)
        for by_owner in self._granted.values():
            by_owner.pop(hosted_player, None)
