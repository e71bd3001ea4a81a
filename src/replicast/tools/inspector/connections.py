"""Where each kind of node keeps its connections. They come and go, so this is asked afresh."""

from __future__ import annotations

from typing import NamedTuple, Protocol

from replicast.link import Link
from replicast.mesh.peer import Peer
from replicast.mesh.roles.following import FollowerRole
from replicast.nodes.client.client import Client
from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.nodes.server.manager import HostManager
from replicast.nodes.shared.base import Node
from replicast.nodes.shared.observers import Tap
from replicast.nodes.shared.session import Session
from replicast.objects.negotiation import SharedSchema


class Tappable(Protocol):
    tap: Tap | None


class ConnectionMeter(NamedTuple):
    rtt: float
    loss: float
    sent: float  # bytes, or in a history bytes a second
    received: float


def hosted_players_of(node: Node) -> dict[int, HostedPlayer]:
    manager = node._manager
    return manager.roster.hosted_players if isinstance(manager, HostManager) else {}


def streams_of(node: Node) -> list[tuple[Tappable, SharedSchema]]:
    """All that carries objects and messages, with the agreement that it is written under."""
    streams: list[tuple[Tappable, SharedSchema]] = [
        (hosted_player.session, hosted_player.agreement)
        for hosted_player in hosted_players_of(node).values()
    ]
    if isinstance(node, Client) and node._welcome is not None:
        streams.append((node._session, node._manager.agreement))
    if isinstance(node, Peer):
        mesh = node._mesh
        streams += [(it, it.agreement) for it in mesh.circle.members.values() if it.linked]
        streams += [(line.session, line._agreement) for line in mesh.sidelines.values()]
        if isinstance(mesh.role, FollowerRole) and mesh.role.traffic.host_session is not None:
            streams.append((mesh.role.traffic.host_session.session, mesh.client_manager.agreement))
    return streams


def meters_of(node: Node) -> dict[int, ConnectionMeter]:
    """By the player at the other end, or for a client by its own."""
    if isinstance(node, Peer):
        members = node._mesh.circle.members
        return {id: _meter(it.link, it.link) for id, it in members.items() if it.linked}
    sessions = {id: hosted_player.session for id, hosted_player in hosted_players_of(node).items()}
    if isinstance(node, Client):
        sessions[node._manager.player_id] = node._session
    return {id: _meter(it.link, it) for id, it in sessions.items() if it.link is not None}


def _meter(link: Link, totals: Link | Session) -> ConnectionMeter:
    return ConnectionMeter(link.rtt, link.loss, totals.bytes_sent, totals.bytes_received)
