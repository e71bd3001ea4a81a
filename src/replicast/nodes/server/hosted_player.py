"""A host's state for one player: their session, world, objects and rate limit."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import NamedTuple, cast

from replicast.kernel.delta.priority import SendPrioritizer
from replicast.kernel.tables.entity import Entity
from replicast.link import Channels, Link
from replicast.nodes.server.interest import InterestSettings
from replicast.nodes.server.limits import HostLimits
from replicast.nodes.shared import spawn_info
from replicast.nodes.shared.hello import ClientHello
from replicast.nodes.shared.session import Session
from replicast.objects.player import Account, Player
from replicast.objects.schema_comparison import SharedSchema
from replicast.objects.stats import PlayerStats
from replicast.objects.world import World
from replicast.replication import notes
from replicast.replication.sender import Sender
from replicast.replication.weights import Quota
from replicast.replication.world_state import WorldState
from replicast.schema.kinds.composites import SERIAL_BITS
from replicast.system import NetworkBackend
from replicast.system.token_bucket import TokenBucket
from replicast.transport.addresses import origin_of

MAX_UPWARD = 32 << 20  # bytes of one frame from a client, and of all that waits to be applied
BURST = 5  # seconds' worth of `message_rate` that a player may send at once
WORK_PER_UPDATE = 500  # messages, so that one player's burst does not hold up a tick
TICK_SHARE = 0.5  # the most of a tick's time for one player's read, however few messages it has
FLOOD_PATIENCE = 30.0  # seconds that a player may stay throttled
REFUSAL_COST = 10  # messages that a violation counts as
WEIGHT_PER_MESSAGE = 64
TICKET_ID_BYTES = 8  # the part of a ticket that names the player, and stays the same across logins
TICKET_SECRET_BYTES = 16
USUAL_DELAY = 2  # ticks by which a client is assumed to draw late, until it reports its delay
TRAILING_BEATS = 3  # ticks sent after the last change, so that a stop is not taken for a loss


class Identity(NamedTuple):
    """What the host knows of who a player is, beyond their hello."""

    host: str  # the IP address that they joined from
    account: Account | None = None


@dataclass(frozen=True, kw_only=True)
class HostServices:
    """The settings and callbacks that a `HostedPlayer` needs from its host."""

    limits: HostLimits
    network: NetworkBackend
    first_world: WorldState
    prioritizer: SendPrioritizer
    has_motion: bool  # whether the schema has a field that clients interpolate
    entity_of: Callable[[object], Entity]
    report_violation: Callable[[Player, str], None]
    kick: Callable[[HostedPlayer, str], None]
    move: Callable[[HostedPlayer, object], None]


class HostedPlayer:
    """A host's state for one player. It implements `PlayerControl` for the game's `Player`."""

    # The kernel reads these for each player in each tick, and reaches a slot sooner than a key.
    __slots__ = (
        "__dict__",
        "__weakref__",
        "gone",
        "joined",
        "link",
        "owned",
        "session",
        "view_delay",
        "world_state",
    )

    link: Link

    def __init__(
        self,
        services: HostServices,
        player: Player,
        hello: ClientHello,
        agreement: SharedSchema,
        identity: Identity,
        channels: Channels | None = None,
    ) -> None:
        self._services = services
        self.player = player
        self.joined_from, self.account = identity
        self.limits = services.limits
        self.ticket = services.network.entropy(TICKET_ID_BYTES + TICKET_SECRET_BYTES)
        self.owned: dict[Entity, None] = {}
        self.gifts: set[Entity] = set()  # those of `owned` that other players gave them
        self.quota = Quota(self.limits.max_weight)
        self.last_made = player.id << SERIAL_BITS  # the id of their client's last spawn
        self.joined = False
        self.has_stored_objects = False  # whether they have been given what their account had
        self.gone = False
        self.held = False
        self.away_until = math.inf  # the end of a grace period
        self.refused = 0
        rate = self.limits.message_rate
        self._credit = TokenBucket(rate, rate * BURST, services.network.now)
        self._caught_up_at = self._deadline = services.network.now
        player._hosted_player = self
        self.world_state = services.first_world
        self.start_session(hello, agreement, channels)
        self.enter(self.world_state)

    def start_session(
        self, hello: ClientHello, agreement: SharedSchema, channels: Channels | None = None
    ) -> None:
        """Set up the state that belongs to one client.

        A login that takes the player over calls this again.
        """
        self.hello, self.agreement, self.loading = hello, agreement, hello.loading
        channels = channels or Channels(backlog=self.limits.backlog, max_incoming=MAX_UPWARD)
        self.session = Session(
            channels, Sender(self._services.prioritizer, self._expects), MAX_UPWARD
        )
        self.session.trailing_beats = TRAILING_BEATS if self._services.has_motion else 0
        self.unconfirmed_moves = 0  # while there are any, the client's data is for a former world
        self.wants_world = False  # whether the client has asked to download its world again
        self.refreshed_at = -math.inf  # when such a download last began
        self.view_delay: float | None = None  # ticks by which the client's screen is behind

    @property
    def quota_keys(self) -> list[Hashable]:
        """The keys by which the player would be recognized if they joined again."""
        if self.account is not None:
            return [("account", self.account)]
        keys: list[Hashable] = [("origin", origin_of(self.joined_from))]
        return [*keys, ("token", self.hello.token)] if self.hello.token else keys

    def disown(self, entity: Entity) -> None:
        """Remove an object from those that the player owns."""
        self.owned.pop(entity, None)
        self.gifts.discard(entity)

    def enter(self, world_state: WorldState) -> None:
        """Put the player in a world, with fresh interest settings."""
        self.world_state = self.player._world_state = world_state
        self.interest_settings = InterestSettings(world_state, self.session.sender, self.player.id)

    def attach(self, link: Link) -> None:
        """Continue the session over `link`, which ends any grace period."""
        self.link, link.owner = link, self
        self.away_until = math.inf
        self.session.attach(link)

    def plays_in(self, world_state: WorldState) -> bool:
        """Return whether the player is present in that world, and is sent its objects."""
        return self.world_state is world_state and not self.gone and self.hello.replicate

    def writes_in(self, world_state: WorldState) -> bool:
        """Return whether the client writes its objects in that world, and takes their calls."""
        return self.plays_in(world_state)

    def sees(self, entity: Entity) -> bool:
        """Return whether the object is in the player's view."""
        view = self.session.sender.view
        return view is not None and view.holds(entity)

    def _expects(self, entity: Entity) -> bool:
        """Return whether the client predicted the object, or needs it to write or steer it."""
        if entity.id >> SERIAL_BITS == self.player.id:
            return entity.epoch > 0  # until it is corrected or given, its maker writes it anyway
        if entity.player is self.player and (entity.delegated or entity.class_layout.control):
            return True
        return spawn_info.causer_in(entity.extra) == self.player.id

    @property
    def ready(self) -> bool:
        """Whether the client has acknowledged the download of its world."""
        if not self.hello.replicate:  # there is nothing to wait for
            return self.joined and not self.gone
        sender = self.session.sender
        return sender.view is not None and not sender.is_downloading

    @property
    def may_download(self) -> bool:
        """Whether the player can be sent their world: they are neither held nor loading."""
        return not self.held and not self.loading

    def viewed_tick(self, tick: int) -> float:
        """Return the tick on the player's screen at the host's `tick`, within `max_rewind`."""
        rate, delay = self.limits.tick_rate, self.view_delay
        if delay is None:
            delay = self.link.rtt * rate + USUAL_DELAY
        return max(0.0, tick - min(max(delay, 0), self.limits.max_rewind * rate))

    def confirm_spawn(self, entity: Entity) -> bool:
        """Return whether the client knows the outcome of an accepted spawn, or has now been told.

        A client learns of the acceptance when the object enters its view. If the object is
        despawned or given away before that, the client is sent `Denied`.
        """
        sender = self.session.sender
        if sender.view is not None and sender.view.holds(entity):
            return True
        theirs = entity.alive and entity.player is self.player and not entity.is_concealed()
        if theirs and self.writes_in(entity.world_state):
            return False
        sender.post(notes.Denied(entity.id, "the host despawned it, or gave it away"))
        return True

    # The rate limit

    def start_reading(self, now: float) -> float:
        """Add the credit earned since the last read, and return how many messages to apply now."""
        if now - self._credit.refilled_at > 1:
            self._caught_up_at = now
        self._credit.refill(now)
        self._deadline = self._services.network.now + TICK_SHARE / self.limits.tick_rate
        return min(self._credit.tokens, WORK_PER_UPDATE)

    def is_late(self) -> bool:
        """Return whether the current read has used up its share of a tick's time."""
        return self._services.network.now > self._deadline

    def is_flooding(self, now: float) -> bool:
        """After a read, return whether too much is still unread, or has been for too long."""
        if not self.session.inbox:
            self._caught_up_at = now
            return False
        return self.session.inbox_bytes > MAX_UPWARD or now - self._caught_up_at > FLOOD_PATIENCE

    def spend(self, messages: float) -> None:
        """Count a number of messages against the rate limit."""
        self._credit.spend(messages)

    def charge(self, weight: int) -> None:
        """Count heavy values as many messages, because other players may have to read them too."""
        self._credit.spend(weight / WEIGHT_PER_MESSAGE)

    def refuse(self, detail: str) -> None:
        """Count and report something that the player had no right to send."""
        self.refused += 1
        self._credit.spend(REFUSAL_COST)
        self._services.report_violation(self.player, detail)

    # The rest of `PlayerControl`

    @property
    def token(self) -> str:
        """The token that the client gave when it joined."""
        return self.hello.token

    @property
    def world(self) -> World:
        """The world that the player is in."""
        return self.world_state.world

    @property
    def stats(self) -> PlayerStats:
        """The current figures of the player's connection."""
        session, link = self.session, self.link
        sent, received = session.bytes_sent, session.bytes_received
        backlog = session.channels.queued
        return PlayerStats(sent, received, link.rtt, link.loss, self.refused, backlog)

    @property
    def budget(self) -> float | None:
        """The most bytes a second to send to the player, or None for no limit."""
        return self.session.budget

    @budget.setter
    def budget(self, budget: float | None) -> None:
        """Set the limit on the bytes a second that the player is sent."""
        self.session.set_budget(budget)

    @property
    def groups(self) -> frozenset[Hashable]:
        """The visibility groups that the player is in."""
        return self.interest_settings.interest.groups

    @groups.setter
    def groups(self, groups: frozenset[Hashable]) -> None:
        """Replace the player's visibility groups."""
        self.world_state.manager.check_groups(groups)
        self.interest_settings.set_groups(groups)

    def kick(self, detail: str) -> None:
        """Have the host disconnect the player."""
        self._services.kick(self, detail)

    def move_to(self, world: object) -> None:
        """Have the host move the player to another world."""
        self._services.move(self, world)

    def see_around(self, obj: object, radius: float, margin: float) -> None:
        """Add a viewpoint that follows `obj`, or change its radius."""
        self.interest_settings.see_around(self._services.entity_of(obj), radius, margin)

    def stop_seeing_around(self, obj: object) -> None:
        """Remove the viewpoint that follows `obj`."""
        self.interest_settings.stop_seeing_around(obj)


def as_hosted(player: Player) -> HostedPlayer:
    """Return the host's state for a player. Raises AuthorityError if this node is not the host."""
    return cast(HostedPlayer, player._hosted)


def owner_of(entity: Entity) -> HostedPlayer | None:
    """Return the host's state for the player who owns an object, or None if no player does."""
    return cast("HostedPlayer | None", entity.player and entity.player._hosted_player)
