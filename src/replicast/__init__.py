"""Typed object replication for multiplayer games."""

import typing as _typing
from collections.abc import Iterator as _Iterator
from types import ModuleType as _ModuleType

from replicast.nodes.shared import inspection as _inspection
from replicast.objects.columns import Columns
from replicast.objects.fields import field, local
from replicast.objects.input import Input, predict
from replicast.objects.message import Message
from replicast.objects.net import Net
from replicast.objects.reflection import FieldInfo, fields
from replicast.objects.replica import Component, DespawnReason, Replica, SpawnReason
from replicast.objects.schema import Schema
from replicast.objects.world import Past, World
from replicast.schema.calls import Reply, call
from replicast.schema.codecs import Codec, Reader, Writer
from replicast.schema.errors import AuthorityError, CallError, SchemaError
from replicast.schema.options import Field
from replicast.schema.roles import AUTHORITY, EVERYONE, HOST, OWNER
from replicast.schema.vectors import Quat, Vec2, Vec3
from replicast.system import Conditions
from replicast.system.invites import ANY_KEY
from replicast.system.stores import StoreError

# Importing the package loads what declares a game's classes. The rest is loaded when first named,
# so that a client, say, never pays for the server or the mesh.
if _typing.TYPE_CHECKING:
    from replicast.link import Cause
    from replicast.mesh.peer import Peer
    from replicast.nodes.client.client import Client
    from replicast.nodes.server.server import Server
    from replicast.nodes.shared.lan_discovery import LanBrowser, LanGame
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
        SaveFailed,
        Spawned,
        Tick,
        Unmatched,
        ViewChanged,
        Violation,
    )
    from replicast.objects.node import Node
    from replicast.objects.player import Player
    from replicast.objects.requests import JoinRequested, OwnerRequested, SpawnRequested
    from replicast.objects.stats import PlayerStats, Stats
    from replicast.timeline.interpolation import Smoothing
else:  # type checkers would take a `__getattr__` to allow any name

    def __getattr__(name: str) -> object:
        for module in _later_modules() if name in __all__ else ():
            if hasattr(module, name):
                return globals().setdefault(name, getattr(module, name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


def _later_modules() -> _Iterator[_ModuleType]:
    """Load the modules of the remaining names in turn, from the lowest layer up.

    These are import statements, so that PyInstaller and the like can find the modules.
    """
    from replicast.objects import events, node, player, requests, stats

    yield from (events, node, player, requests, stats)
    from replicast.nodes.client import client
    from replicast.nodes.shared import lan_discovery
    from replicast.timeline import interpolation

    yield from (interpolation, client, lan_discovery)
    from replicast.nodes.server import server

    yield server
    from replicast.mesh import peer

    yield peer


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
    "FieldInfo",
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
    "SaveFailed",
    "Schema",
    "SchemaError",
    "Server",
    "Smoothing",
    "SpawnReason",
    "SpawnRequested",
    "Spawned",
    "Stats",
    "StoreError",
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
    "fields",
    "local",
    "predict",
]


def _open_inspector(node: "Node", address: _typing.Literal[True] | str) -> str:
    from replicast.tools import Inspector  # loaded only if a node is made with `inspect=`

    return (Inspector(node) if address is True else Inspector(node, address)).url


_inspection.open_inspector = _open_inspector
