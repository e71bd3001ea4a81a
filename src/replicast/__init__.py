"""Typed object replication for multiplayer games."""

from typing import Literal as _Literal

from replicast.link import Cause
from replicast.mesh.peer import Peer
from replicast.nodes.client.client import Client
from replicast.nodes.server.server import Server
from replicast.nodes.shared import observers as _observers
from replicast.nodes.shared.lan_discovery import LanBrowser, LanGame
from replicast.objects.columns import Columns
from replicast.objects.events import (
    Abandoned,
    Changed,
    Connected,
    Despawned,
    Disconnected,
    Diverged,
    Event,
    HostChanged,
    Interrupted,
    Joined,
    Left,
    Moved,
    OwnerChanged,
    Ready,
    Reason,
    Restored,
    Resumed,
    RoomFailed,
    RoomOpened,
    Spawned,
    Tick,
    Unmatched,
    ViewChanged,
    Violation,
)
from replicast.objects.fields import field, local
from replicast.objects.input import Input, predict
from replicast.objects.message import Message
from replicast.objects.net import Net
from replicast.objects.node import Node
from replicast.objects.player import Player
from replicast.objects.replica import Component, DespawnReason, Replica, SpawnReason
from replicast.objects.requests import JoinRequested, OwnerRequested, SpawnRequested
from replicast.objects.schema import Schema
from replicast.objects.stats import PlayerStats, Stats
from replicast.objects.world import Past, World
from replicast.schema.calls import Reply, call
from replicast.schema.codecs import Codec, Reader, Writer
from replicast.schema.errors import AuthorityError, CallError, SchemaError
from replicast.schema.options import Field
from replicast.schema.roles import AUTHORITY, EVERYONE, HOST, OWNER
from replicast.schema.vectors import Quat, Vec2, Vec3
from replicast.system import Conditions
from replicast.system.invites import ANY_KEY
from replicast.timeline.interpolation import Smoothing

__version__ = "0.1.0"

__all__ = [
    "ANY_KEY",
    "AUTHORITY",
    "EVERYONE",
    "HOST",
    "OWNER",
    "Abandoned",
    "AuthorityError",
    "CallError",
    "Cause",
    "Changed",
    "Client",
    "Codec",
    "Columns",
    "Component",
    "Conditions",
    "Connected",
    "DespawnReason",
    "Despawned",
    "Disconnected",
    "Diverged",
    "Event",
    "Field",
    "HostChanged",
    "Input",
    "Interrupted",
    "JoinRequested",
    "Joined",
    "LanBrowser",
    "LanGame",
    "Left",
    "Message",
    "Moved",
    "Net",
    "Node",
    "OwnerChanged",
    "OwnerRequested",
    "Past",
    "Peer",
    "Player",
    "PlayerStats",
    "Quat",
    "Reader",
    "Ready",
    "Reason",
    "Replica",
    "Reply",
    "Restored",
    "Resumed",
    "RoomFailed",
    "RoomOpened",
    "Schema",
    "SchemaError",
    "Server",
    "Smoothing",
    "SpawnReason",
    "SpawnRequested",
    "Spawned",
    "Stats",
    "Tick",
    "Unmatched",
    "Vec2",
    "Vec3",
    "ViewChanged",
    "Violation",
    "World",
    "Writer",
    "call",
    "field",
    "local",
    "predict",
]


def _open_inspector(node: Node, address: _Literal[True] | str) -> str:
    from replicast.tools import Inspector  # loaded only if a node is made with `inspect=`

    return (Inspector(node) if address is True else Inspector(node, address)).url


_observers.open_inspector = _open_inspector
