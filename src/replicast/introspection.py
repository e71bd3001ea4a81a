"""The internal interface through which `tools` and `testing` look inside a node.

Nodes and worlds are public classes, so their parts are private attributes. Only this module reads
those attributes on behalf of the tools. It is not public API. A node's parts are replaced as it
runs, for example when a peer becomes the host, so call these functions each time and keep nothing.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Protocol, cast

from replicast.cluster.zone.zone import Zone
from replicast.kernel.tables.entity import Entity
from replicast.link import Link
from replicast.mesh.peer import Peer
from replicast.mesh.roles.following import FollowerRole
from replicast.nodes.client.api import ClientApi
from replicast.nodes.client.client import Client
from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.nodes.server.manager import HostManager, host_of
from replicast.nodes.server.roster import Roster
from replicast.nodes.server.saves.api import SavingHost
from replicast.nodes.server.server import Server
from replicast.nodes.shared.base import NodeBase
from replicast.nodes.shared.manager import ObjectManager
from replicast.nodes.shared.observers import Observer, Tap
from replicast.nodes.shared.session import Session
from replicast.objects.node import Node
from replicast.objects.player import Player
from replicast.objects.schema import Schema
from replicast.objects.schema_comparison import SharedSchema
from replicast.objects.world import World
from replicast.replication.world_state import WorldState
from replicast.system import NetworkBackend
from replicast.system.stores import OpenStore


class Tappable(Protocol):
    """A stream that shows everything that it sends and receives to `tap`, if that is set."""

    tap: Tap | None


# Any node


def _base(node: Node) -> NodeBase:
    return cast(NodeBase, node)  # the public `Node` is abstract, and this is its one subclass


def manager_of(node: Node) -> ObjectManager:
    """Return the node's current object manager, which has its schema, worlds and dispatcher."""
    return _base(node)._manager


def network_of(node: Node) -> NetworkBackend:
    """Return the network that the node runs on, which also has its clock."""
    return _base(node)._network


def world_state_of(world: World) -> WorldState:
    """Return the tables and entities behind a public `World`."""
    return cast(WorldState, world._world_state)


def description_of(schema: Schema) -> str:
    """Return the JSON description of a schema that nodes exchange when they connect."""
    return schema._description


def require_open(node: Node) -> None:
    """Raise the node's usual error if it has closed."""
    _base(node)._require_open()


def add_observer(node: Node, observer: Observer) -> None:
    """Have the node tell `observer` what it does from now on."""
    _base(node)._observers.append(observer)


def remove_observer(node: Node, observer: Observer) -> None:
    """Have the node stop notifying `observer`. It does nothing if that was not added."""
    if has_observer(node, observer):
        _base(node)._observers.remove(observer)


def has_observer(node: Node, observer: Observer) -> bool:
    """Return whether `observer` has been added to the node and not removed."""
    return observer in _base(node)._observers


# Connections


def streams_of(node: Node) -> list[tuple[Tappable, SharedSchema]]:
    """Return each stream that carries the node's objects or messages, with its shared schema."""
    streams: list[tuple[Tappable, SharedSchema]] = [
        (hosted.session, hosted.agreement) for hosted in hosted_players_of(node).values()
    ]
    if isinstance(node, Client) and node._welcome is not None:
        streams.append((node._session, node._manager.agreement))
    if isinstance(node, Peer):
        mesh, role = node._mesh, node._roles.role
        streams += [(it, it.agreement) for it in mesh.peers.members.values() if it.linked]
        streams += [(line.session, line._agreement) for line in mesh.direct_sessions.values()]
        if isinstance(role, FollowerRole) and role.traffic.host_session is not None:
            streams.append((role.traffic.host_session.session, mesh.client_manager.agreement))
    return streams


def links_of(node: Node) -> dict[int, tuple[Link, Link | Session]]:
    """Return each of the node's links, with the object that counts the bytes on it.

    The key is the id of the player at the other end. A client's link has its own player's id.
    """
    if isinstance(node, Peer):
        return {id: (it.link, it.link) for id, it in node._mesh.peers.members.items() if it.linked}
    sessions = {id: hosted.session for id, hosted in hosted_players_of(node).items()}
    if isinstance(node, Client):
        sessions[manager_of(node).player_id] = node._session
    return {id: (it.link, it) for id, it in sessions.items() if it.link is not None}


# Hosts and their players


def hosted_players_of(node: Node) -> dict[int, HostedPlayer]:
    """Return the players that the node hosts, by id. A node that is not a host has none."""
    manager = manager_of(node)
    return manager.hosted_players if isinstance(manager, HostManager) else {}


def roster_of(server: Server) -> Roster:
    """Return the part of a server that tracks its players."""
    return server._roster


def store_of(node: object) -> OpenStore | None:
    """Return the store that a server or peer has open, or None for any other node."""
    game = node._saved_game if isinstance(node, SavingHost) else None
    return None if game is None else game.store


def players_known_to(hosted: HostedPlayer) -> Iterable[Player]:
    """Return the players that the player's zone lists, including owners in neighbouring zones."""
    return cast(Zone, hosted.world.node)._roster.directory.known


def rules_for(hosted: HostedPlayer, index: int) -> list[object]:
    """Return the visibility rules that the player's host applies to the class with this index."""
    return [each.rule for each in host_of(hosted).rules.registered if index in each.indices]


def find_client(client: Client, servers: Iterable[Server]) -> HostedPlayer | None:
    """Return the record that one of `servers` has of a client's player, or None if none has."""
    welcome = client._welcome
    players = (hosted for server in servers for hosted in hosted_players_of(server).values())
    return next((each for each in players if welcome and each.ticket == welcome.ticket), None)


def find_peer(peer: Peer, peers: Iterable[Peer]) -> HostedPlayer | None:
    """Return the host's record of a peer's player, or None if it follows none of `peers`."""
    mesh, role = peer._mesh, peer._roles.role
    if not isinstance(role, FollowerRole) or not role.has_host:
        return None
    key = mesh.peers.endpoint.public_key
    hosts = (host for host in peers if host.is_host and host._mesh.term == mesh.term)
    pairs = (pair for host in hosts for pair in host._host_role.tick_loop.hosted_players.items())
    return next((each for member, each in pairs if member.key == key and member.reachable), None)


def has_placed(client: ClientApi, key: str) -> bool:
    """Return whether a client or peer has placed a level object with this key."""
    return client._applier.level.has(key)


# Zones


def ghosts_of(zone: Zone) -> Mapping[Entity, str]:
    """Return the zone's ghosts, each with the name of the zone that relays it."""
    return zone._parts.ghosts.sources


def is_shared(zone: Zone, entity: Entity) -> bool:
    """Return whether the zone relays an object to its neighbours regardless of its position."""
    return entity in zone._parts.borders.shared


def border_of(zone: Zone) -> tuple[Iterable[int], float] | None:
    """Return the two axes that the tiles divide and the width of their border; None if untiled."""
    tiles = zone._tiles
    return (tiles._axes, tiles._border) if tiles else None
