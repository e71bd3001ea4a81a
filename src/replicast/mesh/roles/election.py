"""Chooses a host, and decides which side gives way when the parts of a split game meet again.

Between hosts, each peer nominates the peer that joined first, among those that are present. A
candidate becomes the host once all of those have nominated it. A peer accepts `NewTerm` only from
the candidate that it has nominated, so no peer can impose itself.

A term goes on without the peers that were away when it began. They may have gone on too, as a host
does that wakes from a stall. Each peer reports its term in a `Standing`, so each can count the
sides. The larger side prevails, and of two equal ones the newer. The peers of the other side are
*outdated*: they nominate the prevailing host, and nothing that they hold is merged.
"""

from __future__ import annotations

from collections import Counter

from replicast.mesh.links.members import Member, PeerTable
from replicast.mesh.state.mesh import MeshState


def _excludes_us(peers: PeerTable, member: Member) -> bool:
    """Return whether a member is in another term, which goes on without this peer."""
    return peers.router.me in member.standing.absent and member.standing[:2] != peers.standing[:2]


def prevailing_host(mesh: MeshState, now: float) -> int:
    """Return the id of the host of a side that prevails over this peer's, or 0 if none does."""
    peers, hosting = mesh.peers, mesh.world_state.manager.hosting
    ours, sides = int(not mesh.applier.outdated), Counter[tuple[int, int]]()
    for member in peers:
        if not member.reachable or peers.is_silent(member, now) or member.standing.outdated:
            continue
        if _excludes_us(peers, member) and (member.absent or not hosting):
            sides[member.standing.term, -member.standing.host] += 1
        elif not member.absent and not mesh.applier.outdated:
            ours += 1
    best = max(((size, *side) for side, size in sides.items()), default=None)
    return -best[2] if best and best > (ours, peers.standing.term, -peers.standing.host) else 0


def concede(mesh: MeshState) -> None:
    """Mark this peer as outdated, so that it no longer speaks for the term that it was in."""
    mesh.applier.outdated = True
    for member in mesh.peers.members.values():
        member.absent = False


def electorate(mesh: MeshState, now: float) -> list[Member]:
    """Return the members who take part in this peer's election: none that has a lesser host."""
    peers, outdated = mesh.peers, mesh.applier.outdated
    return [
        member
        for member in peers
        if peers.is_present(member, now)
        and (outdated or not (member.standing.live and _excludes_us(peers, member)))
    ]


def candidate(mesh: MeshState, successor: int, now: float) -> Member | None:
    """Return the member to nominate, or None if this peer itself ranks first.

    A host that is still there comes first, then the `successor` that a host has named, and then the
    rest in the order of their joining. Outdated peers come last.
    """
    peers, outdated = mesh.peers, mesh.applier.outdated
    members = [member for member in electorate(mesh, now) if not member.absent]
    sitting = prevailing_host(mesh, now) if outdated else peers.standing.host
    for member in members:
        if member.id == sitting and member.claims_to_host:
            return member
    ranked = [(each.standing.outdated, each.id != successor, each.id) for each in members]
    best = min([*ranked, (outdated, mesh.me.id != successor, mesh.me.id)])
    return peers.members.get(best[2])
