"""Finds the match that a peer should join, and makes sure that a host started it.

The host announces its match's id through the mesh, and each later host keeps that announcement.
A host may crash when its start has reached only some peers. So each peer also publishes, in
advance, a hash of the id that it would start a match with. An id that fits the hash of a host
that has left or stalled can have come only from that host.
"""

from __future__ import annotations

import hashlib
from collections.abc import Iterable

from replicast.lockstep.sync.peers import MatchPeers
from replicast.lockstep.sync.protocol import UNDER_WAY, PeerStatus
from replicast.mesh.state.announcement import Announcement


def commitment_to(match: bytes) -> bytes:
    """Return a hash that identifies a match's id without revealing it."""
    return hashlib.blake2b(match, digest_size=16, person=b"replicast match").digest()


class MatchDiscovery:
    """Announces the host's match, and ignores any match that no host has started."""

    def __init__(self, peers: MatchPeers, announcement: Announcement, made_on_host: bool) -> None:
        self._peers = peers
        self._announcement = announcement
        self._supersedes = made_on_host  # such a `Match` replaces the one that was announced
        self._commitments: dict[int, bytes] = {}  # of the hosts that this peer has had, by id
        self._stalled: set[int] = set()  # those of them that were replaced for their silence

    def update(self, host: int, away: Iterable[int] = ()) -> None:
        """Announce this peer's match if it is the host, and otherwise note the host's hash."""
        peers = self._peers
        self._stalled.update(id for id in away if id in self._commitments and id != host)
        if host != peers.id:
            if not peers.status.match and (status := peers.statuses.get(host)):
                self._commitments[host] = status.commitment
        elif peers.status.match or self._supersedes:
            self._announcement.publish(peers.status.match)
        self._supersedes = False

    def offer(self) -> PeerStatus | None:
        """Return the status of a member whose match this peer should join, if there is one."""
        members, statuses = self._peers.members, self._peers.statuses
        present = members.keys() - self._stalled
        departed = [it for host, it in self._commitments.items() if host not in present]
        for status in filter(None, map(statuses.get, members)):
            announced = status.match == self._announcement.value
            under_way = status.match and status.phase in UNDER_WAY
            if under_way and (announced or commitment_to(status.match) in departed):
                return status
        return None
