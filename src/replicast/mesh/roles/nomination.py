"""Packs all that a peer holds for the next host."""

from __future__ import annotations

from replicast.mesh.links import protocol
from replicast.mesh.links.members import Member, PeerTable
from replicast.mesh.state.merge import Stamp, held_objects
from replicast.mesh.state.mesh import MeshState
from replicast.mesh.state.offline_accounts import pack_records
from replicast.schema.kinds.composites import LAST_SERIAL, SERIAL_BITS


def make_nomination(mesh: MeshState, frame_tick: int, stamp: Stamp) -> protocol.Nomination:
    """Return this peer's state, which is as new as the host's frame of `frame_tick`."""
    world_state, revocations = mesh.world_state, mesh.visibility.revocations
    entities = list(world_state.entities.values())
    hosting = world_state.manager.hosting
    players = mesh.host.roster.players if hosting else mesh.player_list.players.values()
    was_host = mesh.peers.host_player is mesh.me
    serial = next(mesh.client_manager.node_state.serials, LAST_SERIAL)
    return protocol.Nomination(
        term=mesh.term,
        tick=max(mesh.tick, mesh.node.tick) + 1,
        frame_tick=frame_tick,
        last_player=mesh.last_player,
        players=tuple((player.id, player.name) for player in players),
        joinable=mesh.joinable,
        interest=mesh.interest,
        last_made=mesh.me.id << SERIAL_BITS | serial,
        proposed=tuple(entity.id for entity in entities if entity.proposed),
        tombstones=mesh.tombstones.all(),
        destroyed_keys=tuple(key for key, placed in world_state.keys.items() if placed is None),
        held=held_objects((entity for entity in entities if not entity.proposed), stamp),
        account_proof=mesh.account_proof,
        visibility=mesh.visibility.all(),
        revocations=tuple(protocol.GroupsRevoked(*each) for each in revocations.items()),
        proofs=tuple((each.id, each.account_proof) for each in mesh.peers if each.account_proof),
        despawned=mesh.tombstones.own.among(mesh.tombstones),
        offline=pack_records(mesh.host.account_records.all()) if was_host else (),
    )


def likely_successors(peers: PeerTable, candidates: list[Member]) -> list[Member]:
    """Return the candidate that will be elected, after any silent ones that rank before it."""
    successors = []
    for member in sorted(candidates, key=lambda each: each.id):
        if member.reachable and not member.absent:
            successors.append(member)
            if member.id in peers.router.heard or peers.router.is_relayed(member.id):
                break
    return successors
