"""A player, as a game sees one."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING

from replicast.objects.net import as_groups
from replicast.objects.replica import Replica
from replicast.objects.stats import PlayerStats
from replicast.objects.world import World
from replicast.schema.errors import AuthorityError
from replicast.system import format_address
from replicast.system.validation import setting

if TYPE_CHECKING:
    from replicast.nodes.server.hosted_player import HostedPlayer
    from replicast.replication.world_state import WorldState

DEFAULT_MARGIN = 0.05  # of the radius
Account = str | int
LEAST_BUDGET = 500  # bytes a second; keep-alives and acks alone take a few hundred


class Player:
    """Every node knows a player's `id` and `name`. All else is for the server, or a mesh's host."""

    def __init__(self, id: int, name: str) -> None:
        self._id = id
        self._name = name
        self._hosted_player: HostedPlayer | None = None
        self._world_state: WorldState | None = None

    @property
    def id(self) -> int:
        """From 1, and never reused within one game."""
        return self._id

    @property
    def name(self) -> str:
        """As the player typed it: treat it as text that anyone may have written."""
        return self._name

    def __repr__(self) -> str:
        return f"Player({self._id}, {self._name!r})"

    @property
    def _hosted(self) -> HostedPlayer:
        if self._hosted_player is None:
            raise AuthorityError("this node knows a player's id and name; the rest is the host's")
        return self._hosted_player

    # The connection

    @property
    def token(self) -> str:
        """What they gave as `token=` on joining."""
        return self._hosted.hello.token

    @property
    def account(self) -> Account | None:
        """What they were admitted as, with `admit(account=)`. Other players are never told it."""
        return self._hosted.account

    @property
    def address(self) -> str:
        """The "host:port" that their packets come from."""
        return format_address(self._hosted.link.address)

    @property
    def connected(self) -> bool:
        """False once they have left, and during a grace period."""
        return self._hosted.link.ending is None and not self._hosted.gone

    @property
    def stats(self) -> PlayerStats:
        """Their connection as it stands now."""
        hosted_player = self._hosted
        session, link = hosted_player.session, hosted_player.link
        sent, received, backlog = (
            session.bytes_sent,
            session.bytes_received,
            session.channels.queued,
        )
        return PlayerStats(sent, received, link.rtt, link.loss, hosted_player.refused, backlog)

    @property
    def budget(self) -> float | None:
        """The most bytes a second to send them, or None for all that the network takes."""
        return self._hosted.session.budget

    @budget.setter
    def budget(self, budget: float | None) -> None:
        checked = None if budget is None else setting("a budget", budget, LEAST_BUDGET)
        self._hosted.session.set_budget(checked)

    def kick(self, reason: str = "") -> None:
        """Disconnect them, after all that is reliable and has been written until now."""
        if not (host := self._hosted.host).node_state.closed:
            host.roster.kick(self._hosted, str(reason))

    # Joining, and worlds

    def hold(self) -> None:
        """Put off their next download until `release`, for at most the host's `load_timeout`.

        Messages still go both ways, so hold only a player whom you already trust.
        """
        self._hosted.held = True

    def release(self) -> None:
        """Undo `hold`."""
        self._hosted.held = False

    @property
    def ready(self) -> bool:
        """Whether the download of their world is known to have arrived."""
        return self._hosted.ready

    @property
    def world(self) -> World:
        """The world that they are in."""
        return self._hosted.world_state.world

    def move_to(self, world: World) -> None:
        """Move them to another world. What they own in this one is treated as if they had left."""
        self._hosted.host.roster.move(self._hosted, world)

    # Interest

    def see_around(self, obj: Replica, radius: float, *, margin: float | None = None) -> None:
        """Add a viewpoint that follows `obj`, or change its radius.

        From then on they see objects that have a position only near a viewpoint. One comes into
        view within `radius`, and leaves `margin` further out: by default a twentieth of it.
        """
        setting("radius", radius, 0, 1e150)
        margin = radius * DEFAULT_MARGIN if margin is None else setting("margin", margin, 0, 1e150)
        self._hosted.interest_settings.see_around(self._hosted.host.entity_of(obj), radius, margin)

    def sees(self, obj: Replica) -> bool:
        """Whether they held `obj`, or had been sent it, as of the last tick."""
        if not isinstance(obj, Replica):
            raise TypeError(f"expected a replica, not {type(obj).__name__}")
        return self._hosted.sees(obj.__entity__)

    def stop_seeing_around(self, obj: Replica) -> None:
        """Remove the viewpoint that follows `obj`."""
        self._hosted.interest_settings.stop_seeing_around(obj)

    @property
    def groups(self) -> frozenset[Hashable]:
        """An object that has groups is seen only by the players who are in one of them."""
        return self._hosted.interest_settings.interest.groups

    @groups.setter
    def groups(self, groups: Iterable[Hashable]) -> None:
        self._hosted.interest_settings.set_groups(as_groups(groups))
