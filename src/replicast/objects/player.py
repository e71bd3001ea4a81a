"""The `Player` class, through which a game identifies and controls one player."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from typing import Protocol

from replicast.kernel.tables.entity import Entity
from replicast.link import Link
from replicast.objects.net import as_groups
from replicast.objects.replica import Replica
from replicast.objects.stats import PlayerStats
from replicast.objects.world import World
from replicast.schema.errors import AuthorityError
from replicast.system import format_address
from replicast.system.validation import setting

DEFAULT_MARGIN = 0.05  # of the radius
Account = str | int
LEAST_BUDGET = 500  # bytes a second; keep-alives and acks alone take a few hundred


class PlayerControl(Protocol):
    """What a `Player` needs from the node that hosts it. Only a host's players have one."""

    account: Account | None
    link: Link
    away_until: float
    gone: bool
    held: bool
    budget: float | None
    groups: frozenset[Hashable]

    @property
    def token(self) -> str:
        """The token that the client gave when it joined."""

    @property
    def stats(self) -> PlayerStats:
        """The current figures of the player's connection."""

    @property
    def ready(self) -> bool:
        """Whether the client has acknowledged the download of its world."""

    @property
    def world(self) -> World:
        """The world that the player is in."""

    def kick(self, detail: str) -> None:
        """Disconnect the player, and show them `detail`."""

    def move_to(self, world: object) -> None:
        """Move the player to another of the host's worlds."""

    def sees(self, entity: Entity) -> bool:
        """Return whether the object is in the player's view."""

    def see_around(self, obj: object, radius: float, margin: float) -> None:
        """Add a viewpoint that follows `obj`, or change its radius."""

    def stop_seeing_around(self, obj: object) -> None:
        """Remove the viewpoint that follows `obj`."""


class Player:
    """One player of a game.

    Every node knows a player's `id` and `name`. The other members work only on the server or a
    mesh's host, and raise AuthorityError elsewhere.
    """

    def __init__(self, id: int, name: str) -> None:
        self._id = id
        self._name = name
        self._hosted_player: PlayerControl | None = None
        self._world_state: object = None  # only compared, by `World.players`

    @property
    def id(self) -> int:
        """The player's number. Ids start at 1, and are never reused within one game."""
        return self._id

    @property
    def name(self) -> str:
        """The name that the player gave. Anyone may have written it, so do not trust it."""
        return self._name

    def __repr__(self) -> str:
        return f"Player({self._id}, {self._name!r})"

    @property
    def _hosted(self) -> PlayerControl:
        if self._hosted_player is None:
            raise AuthorityError("this node knows a player's id and name; the rest is the host's")
        return self._hosted_player

    # The connection

    @property
    def token(self) -> str:
        """The text that the player gave as `token=` when they joined."""
        return self._hosted.token

    @property
    def account(self) -> Account | None:
        """The account given to `admit(account=)`, or None. Other players are never told it."""
        return self._hosted.account

    @property
    def address(self) -> str:
        """The "host:port" that the player's packets come from."""
        return format_address(self._hosted.link.address)

    @property
    def connected(self) -> bool:
        """Whether the player is connected.

        It is False during a grace period and after they leave.
        """
        hosted = self._hosted
        return hosted.link.ending is None and hosted.away_until == math.inf and not hosted.gone

    @property
    def stats(self) -> PlayerStats:
        """The current figures of the player's connection, such as its round-trip time."""
        return self._hosted.stats

    @property
    def budget(self) -> float | None:
        """The most bytes a second to send to the player, or None for no fixed limit."""
        return self._hosted.budget

    @budget.setter
    def budget(self, budget: float | None) -> None:
        """Set the limit, to at least 500 bytes a second, or remove it with None."""
        self._hosted.budget = None if budget is None else setting("a budget", budget, LEAST_BUDGET)

    def kick(self, reason: str = "") -> None:
        """Disconnect the player and show them `reason`.

        Reliable data that was written before the kick is delivered first.
        """
        self._hosted.kick(str(reason))

    # Joining, and worlds

    def hold(self) -> None:
        """Delay the player's next download until `release`, for at most the host's `load_timeout`.

        Messages still go both ways, so hold only a player whom you already trust.
        """
        self._hosted.held = True

    def release(self) -> None:
        """Let the download of a held player begin."""
        self._hosted.held = False

    @property
    def ready(self) -> bool:
        """Whether the player's client has acknowledged the download of its world."""
        return self._hosted.ready

    @property
    def world(self) -> World:
        """The world that the player is in."""
        return self._hosted.world

    def move_to(self, world: World) -> None:
        """Move the player to another world.

        The objects that they own in the old world are treated as if the player had left.
        """
        self._hosted.move_to(world)

    # Interest

    def see_around(self, obj: Replica, radius: float, *, margin: float | None = None) -> None:
        """Add a viewpoint that follows `obj`, or change its radius.

        From then on, the player sees an object that has a position only near a viewpoint. The
        object comes into view within `radius`, and leaves it `margin` further out. The default
        margin is a twentieth of the radius.
        """
        setting("radius", radius, 0, 1e150)
        margin = radius * DEFAULT_MARGIN if margin is None else setting("margin", margin, 0, 1e150)
        self._hosted.see_around(obj, radius, margin)

    def sees(self, obj: Replica) -> bool:
        """Return whether the player had `obj`, or had been sent it, as of the last tick."""
        if not isinstance(obj, Replica):
            raise TypeError(f"expected a replica, not {type(obj).__name__}")
        return self._hosted.sees(obj.__entity__)

    def stop_seeing_around(self, obj: Replica) -> None:
        """Remove the viewpoint that follows `obj`."""
        self._hosted.stop_seeing_around(obj)

    @property
    def groups(self) -> frozenset[Hashable]:
        """The player's visibility groups.

        An object that has groups is seen only by the players who are in one of them.
        """
        return self._hosted.groups

    @groups.setter
    def groups(self, groups: Iterable[Hashable]) -> None:
        """Replace the player's visibility groups."""
        self._hosted.groups = as_groups(groups)
