"""A player's place on the server: their session, where they are, and how much they may send."""

from __future__ import annotations

import logging
import math
from collections.abc import Hashable
from typing import TYPE_CHECKING, NamedTuple

from replicast.kernel.bits import Malformed
from replicast.kernel.tables.entity import Entity
from replicast.link import Cause, Channels, Link
from replicast.nodes.server.frame_slicer import FrameSlicer
from replicast.nodes.server.inputs import InputApplier
from replicast.nodes.server.interest import InterestSettings
from replicast.nodes.server.validation import ClientValidator
from replicast.nodes.shared import spawn_info
from replicast.nodes.shared.hello import ClientHello
from replicast.nodes.shared.session import Session
from replicast.objects.events import Violation
from replicast.objects.negotiation import SharedSchema
from replicast.objects.player import Account, Player
from replicast.replication.sender import Sender
from replicast.replication.weights import Quota
from replicast.replication.world_state import WorldState
from replicast.schema.kinds.composites import SERIAL_BITS
from replicast.system.token_bucket import TokenBucket
from replicast.transport.addresses import origin_of

if TYPE_CHECKING:
    from replicast.nodes.server.manager import HostManager

log = logging.getLogger(__name__)

MAX_UPWARD = 32 << 20  # bytes of one frame from a client, and of all that waits to be applied
BURST = 5  # seconds' worth of `message_rate` that a player may send at once
WORK_PER_UPDATE = 500  # so that one player's burst does not hold up a tick
TICK_SHARE = 0.5  # of a tick's length, likewise, for work that is slower than it counts
FLOOD_PATIENCE = 30.0  # seconds that a player may stay throttled
REFUSAL_COST = 10
WEIGHT_PER_MESSAGE = 64
TICKET_ID_BYTES = 8  # of a ticket, which name the player and stay the same from login to login
TICKET_SECRET_BYTES = 16
TRAILING_BEATS = 3  # so that a client can tell an object that has stopped from a lost packet


class Identity(NamedTuple):
    """What the host knows of who a player is, beyond their hello."""

    host: str  # that they joined from
    account: Account | None = None


class HostedPlayer:
    link: Link

    def __init__(
        self,
        host: HostManager,
        player: Player,
        hello: ClientHello,
        agreement: SharedSchema,
        identity: Identity,
        channels: Channels | None = None,
    ) -> None:
        self.host = host
        self.player = player
        self.joined_from, self.account = identity
        self.limits = host.roster.limits
        self.ticket = host.network.entropy(TICKET_ID_BYTES + TICKET_SECRET_BYTES)
        self.owned: dict[Entity, None] = {}
        self.gifts: set[Entity] = set()  # those of `owned` that other players gave them
        self.quota = Quota(self.limits.max_weight)
        self.last_made = player.id << SERIAL_BITS  # the id of their client's last spawn
        self.joined = False
        self.gone = False
        self.held = False
        self.away_until = math.inf  # the end of a grace period
        self.refused = 0
        rate = self.limits.message_rate
        self._credit = TokenBucket(rate, rate * BURST, host.network.now)
        self._caught_up_at = self._deadline = host.network.now
        player._hosted_player = self
        self.world_state = host.world_states[0]
        self.start_session(hello, agreement, channels)
        self.enter(self.world_state)

    def start_session(
        self, hello: ClientHello, agreement: SharedSchema, channels: Channels | None = None
    ) -> None:
        """Set up all that belongs to one client, which an account's next login replaces."""
        self.hello, self.agreement, self.loading = hello, agreement, hello.loading
        channels = channels or Channels(backlog=self.limits.backlog, max_incoming=MAX_UPWARD)
        self.session = Session(channels, Sender(self.host.prioritizer, self._expects), MAX_UPWARD)
        self.session.trailing_beats = TRAILING_BEATS if self.host.schema._has_motion else 0
        self.validator = ClientValidator(self)
        self._frame_slicer = FrameSlicer(self)
        self.controls = InputApplier(self)

    @property
    def quota_keys(self) -> list[Hashable]:
        """What they would be known by if they joined again."""
        if self.account is not None:
            return [("account", self.account)]
        keys: list[Hashable] = [("origin", origin_of(self.joined_from))]
        return [*keys, ("token", self.hello.token)] if self.hello.token else keys

    def disown(self, entity: Entity) -> None:
        """Strike an object from what they own."""
        self.owned.pop(entity, None)
        self.gifts.discard(entity)

    def enter(self, world_state: WorldState) -> None:
        self.world_state = self.player._world_state = world_state
        self.interest_settings = InterestSettings(world_state, self.session.sender, self.player.id)

    def attach(self, link: Link) -> None:
        self.link, link.owner = link, self
        self.away_until = math.inf
        self.session.attach(link)

    def plays_in(self, world_state: WorldState) -> bool:
        return self.world_state is world_state and not self.gone and self.hello.replicate

    def writes_in(self, world_state: WorldState) -> bool:
        """Whether they are there to write, and be called on, what they own in that world."""
        return self.plays_in(world_state)

    def sees(self, entity: Entity) -> bool:
        view = self.session.sender.view
        return view is not None and view.holds(entity)

    def _expects(self, entity: Entity) -> bool:
        """Whether they predicted the object, or cannot write or steer it until it arrives."""
        if entity.id >> SERIAL_BITS == self.player.id:
            return entity.epoch > 0  # until it is corrected or given, its maker writes it anyway
        if entity.player is self.player and (entity.delegated or entity.class_layout.control):
            return True
        return spawn_info.causer_in(entity.extra) == self.player.id

    @property
    def ready(self) -> bool:
        if not self.hello.replicate:  # there is nothing to wait for
            return self.joined and not self.gone
        sender = self.session.sender
        return sender.view is not None and not sender.is_downloading

    @property
    def may_download(self) -> bool:
        return not self.held and not self.loading

    def receive(self, now: float) -> None:
        """Apply what they have sent, as far as their rate allows."""
        session, rate = self.session, self.limits.message_rate
        if not self.joined and self.may_download:
            return  # `Joined` is about to come, and must come first
        if now - self._credit.refilled_at > 1:
            self._caught_up_at = now
        self._credit.refill(now)
        try:
            allowed = min(self._credit.tokens, WORK_PER_UPDATE)
            self._deadline = self.host.network.now + TICK_SHARE / self.limits.tick_rate
            spent = session.deliver(self._frame_slicer, self._frame_slicer, allowed, self._is_late)
            self._credit.spend(spent)
        except Malformed as error:
            self.refuse(str(error))
            self.validator.abandon()
            self.host.roster.dismiss(self, Cause.PROTOCOL, f"the protocol was broken: {error}")
            return
        if not session.inbox:
            self._caught_up_at = now
        elif session.inbox_bytes > MAX_UPWARD or now - self._caught_up_at > FLOOD_PATIENCE:
            detail = f"the player kept sending more than {rate:g} messages a second"
            self.host.roster.dismiss(self, Cause.FLOOD, detail)

    def _is_late(self) -> bool:
        return self.host.network.now > self._deadline

    def charge(self, weight: int) -> None:
        """Heavy values count as many messages, since other players may have to read them too."""
        self._credit.spend(weight / WEIGHT_PER_MESSAGE)

    def refund(self) -> None:
        """What was just applied has a limit of its own, and does not count as a message."""
        self._credit.spend(-1)

    def refuse(self, detail: str) -> None:
        """Count and report something that they had no right to send."""
        log.debug("refused from %r: %s", self.player, detail)
        self.refused += 1
        self.host.node.stats.refused += 1
        self._credit.spend(REFUSAL_COST)
        self.host.dispatcher.dispatch(Violation(self.player, detail))
