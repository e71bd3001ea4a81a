"""Chooses a host, and decides which side gives way when the parts of a split game meet again.

Between hosts, each peer nominates the peer that joined first, among those that are present. A
candidate becomes the host once all of those have nominated it. A peer accepts `NewTerm` only from
the candidate that it has nominated, so no peer can impose itself.

A term goes on without the peers that were away when it began. They may have gone on too, as a host
does that wakes from a stall. Each peer reports its term in a `Standing`, so each can count the
sides. The larger side prevails, and of two equal ones the newer. Both must reach the same count, so
neither counts a peer that has joined since the split, which the other cannot know. The peers of the
lesser side are *outdated*: they nominate the prevailing host, and nothing that they hold is merged.
"""

from __future__ import annotations

from collections import Counter

from replicast.link import Cause, CloseReason
from replicast.mesh.links.members import Member, PeerTable
from replicast.mesh.state.mesh import MeshState


def _excludes_us(peers: PeerTable, member: Member) -> bool:
    """Return whether a member is in another term, which goes on without this peer."""
    return peers.router.me in member.standing.absent and member.standing[:2] != peers.standing[:2]


def _heard(peers: PeerTable, now: float) -> list[Member]:
    return [member for member in peers if member.reachable and not peers.is_silent(member, now)]


def prevailing_host(mesh: MeshState, now: float) -> int:
    """Return the id of the host of a side that prevails over this peer's, or 0 if none does."""
    peers, hosting = mesh.peers, mesh.world_state.manager.hosting
    allies, sides = list[Member](), Counter[tuple[int, int]]()
    heard = [member for member in _heard(peers, now) if not member.standing.outdated]
    rivals = [it for it in heard if _excludes_us(peers, it) and (it.absent or not hosting)]
    if not rivals:
        return 0
    terms = {member.standing[:2] for member in rivals}
    for member in heard:
        # A follower counts for its host even before that host has told it of the split.
        follows_rival = member.absent and member.standing.live and member.standing[:2] in terms
        if member in rivals or follows_rival:
            sides[member.standing.term, -member.standing.host] += 1
        elif not member.absent and member.standing.host:  # a joiner has no host yet
            allies.append(member)
    best = max((size, *side) for side, size in sides.items())
    rival = -best[2]
    known = sum(rival not in ally.standing.unlinked for ally in allies)
    ours = 0 if mesh.applier.outdated else 1 + known
    return rival if best > (ours, peers.standing.term, -peers.standing.host) else 0


def is_contested(mesh: MeshState, now: float) -> bool:
    """Return whether this host hears another side, so that one of the two is about to give way."""
    peers = mesh.peers
    return any(
        member.absent and member.standing.live and _excludes_us(peers, member)
        for member in _heard(peers, now)
    )


def concede(mesh: MeshState) -> None:
    """Mark this peer as outdated, so that it no longer speaks for the term that it was in."""
    mesh.applier.outdated = True
    for member in mesh.peers.members.values():
        member.absent = False


def exclusion(peers: PeerTable) -> CloseReason | None:
    """Return why an outdated peer has no place in the game that has gone on, if it has none.

    Its account has logged in there, or it joined during the split and its host has gone back alone.
    """
    for member in peers:
        ending = member.link.ending if member.player is peers.host_player else None
        if member.has_replaced_us:
            return CloseReason(Cause.REPLACED, "", True)
        if ending is not None and ending.remote and ending.reason is Cause.EXPIRED:
            return ending
    return None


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
