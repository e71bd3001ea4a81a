"""Assembles the parts with which a server, a mesh's host or a zone runs a game."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from replicast.nodes.server.limits import HostLimits
from replicast.nodes.server.manager import HostManager
from replicast.nodes.server.requests import RequestHandler
from replicast.nodes.server.roster import Roster
from replicast.nodes.server.tick_loop import TickLoop

_Loop = TypeVar("_Loop", bound=TickLoop)


def build_host(
    host: HostManager,
    limits: HostLimits,
    place: str,
    make_loop: Callable[[HostManager, Roster], _Loop],
    requests: type[RequestHandler] = RequestHandler,
) -> tuple[Roster, _Loop]:
    """Return an empty roster and a tick loop for a manager that already has its first world.

    `place` is the name in "the server is full". `requests` is the class that handles each client's
    notes. A peer calls this for each of its terms as the host, so earlier players are forgotten.
    """
    host.hosted_players.clear()
    host.occupied_worlds.clear()
    host.accepted.clear()
    roster = Roster(host, limits, place, requests)
    return roster, make_loop(host, roster)
