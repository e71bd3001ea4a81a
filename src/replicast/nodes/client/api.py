"""What a game can ask of a node that plays in another's world: a client, or a peer."""

from __future__ import annotations

import logging
from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Final, TypeVar, get_args

from replicast.link import Cause, CloseReason
from replicast.nodes.client.applier import FrameApplier
from replicast.nodes.client.manager import ClientManager
from replicast.nodes.shared import spawn_info
from replicast.nodes.shared.base import Node
from replicast.nodes.shared.message_codec import check_message_light, check_sendable, copy_of
from replicast.objects import events
from replicast.objects.input import Input, merged
from replicast.objects.message import Message
from replicast.objects.player import Player
from replicast.objects.replica import Replica
from replicast.objects.schema import Schema
from replicast.replication import notes
from replicast.schema.calls import Reply
from replicast.schema.errors import AuthorityError
from replicast.schema.roles import HOST
from replicast.system import Conditions, NetworkBackend
from replicast.timeline.inputs import INPUT_WEIGHT
from replicast.timeline.interpolation import Smoothing
from replicast.timeline.lag_compensation import Past

log = logging.getLogger(__name__)

MAX_EARLY_MESSAGES: Final = 10_000  # sent before the host has answered
_R = TypeVar("_R", bound=Replica)


class ClientApi(Node):
    prediction = True
    """Whether its own objects move ahead of the host. It can be changed at any time."""

    _client_manager: ClientManager
    _follower: FrameApplier

    def __init__(
        self, schema: Schema, network: NetworkBackend | None, conditions: Conditions | None
    ) -> None:
        super().__init__(schema, network, conditions)
        self._smoothing: Smoothing = "interpolate"
        self._input: Input | None = None  # set before the host has answered
        self._early: list[Message] = []  # and sent before then
        self._reason: events.Reason | None = None

    @property
    def ready(self) -> bool:
        return self._follower.ready and not self.closed

    @property
    def player(self) -> Player:
        """Its own player, once a host has admitted it."""
        if self._client_manager.player is None:
            raise RuntimeError("this node has no player yet; update it until it is ready")
        return self._client_manager.player

    @property
    def players(self) -> Sequence[Player]:
        return tuple(self._follower.player_list.players.values())

    @property
    def reason(self) -> events.Reason | None:
        """Why it is disconnected, or None."""
        return self._reason

    # The timeline

    @property
    def tick(self) -> int:
        if presentation := self._client_manager.presentation:
            return presentation.playout.scout.tick
        return self._follower.tick

    @property
    def time(self) -> float:
        """The host's tick at this very moment, as far as it can tell. It never goes back."""
        presentation = self._client_manager.presentation
        return (
            presentation.clock.present
            if presentation and presentation.clock.started
            else float(self.tick)
        )

    @property
    def drawn_time(self) -> float:
        """The host's tick that the objects which it does not predict are shown at."""
        return (
            self._client_manager.presentation.shown
            if self._client_manager.presentation
            else float(self.tick)
        )

    @property
    def smoothing(self) -> Smoothing:
        """How smooth fields are drawn: "interpolate", "ease" or "off". Change it at any time."""
        return self._smoothing

    @smoothing.setter
    def smoothing(self, smoothing: Smoothing) -> None:
        if smoothing not in get_args(Smoothing):
            raise ValueError(f"smoothing is one of {get_args(Smoothing)}, not {smoothing!r}")
        self._smoothing = smoothing

    def set_input(self, input: Input) -> None:
        """Say what the player is doing, in every frame before `update`. It holds until the next."""
        if not isinstance(input, Input) or type(input) not in self._client_manager.schema.classes:
            raise TypeError(f"{type(input).__name__} is not an Input that the Schema lists")
        check_message_light(input, INPUT_WEIGHT)
        presentation = self._client_manager.presentation
        if presentation is not None:
            presentation.sample(merged(input, None))
        else:
            self._input = merged(input, None)

    def rewind(self, player: Player | None) -> AbstractContextManager[Past]:
        """Changes nothing, since this node shows the past already. It lets code be shared."""
        return nullcontext(Past(self.world, self.drawn_time, lambda entity: not entity.kept))

    # Objects

    def spawn(self, obj: _R, owner: Player | None = None) -> _R:
        """Create an object of its own, at once. If the host refuses it, it is despawned."""
        self._require_open()
        if self._client_manager.presentation is not None and self._client_manager.predicting:
            self._client_manager.presentation.spawn(obj, owner)
            return obj
        if owner is not None and owner is not self._client_manager.player:
            raise AuthorityError("a player owns what they spawn; give() it away afterwards")
        self._client_manager.spawn(obj)
        return obj

    def despawn(self, obj: Replica, message: Message | None = None) -> None:
        """Destroy an object that it owns, or drop one that it has kept out of view."""
        if self._client_manager.predicting:
            return  # the host's despawn will come
        if message is not None:
            self._check_sendable(message)
        self._client_manager.despawn(self._client_manager.entity_of(obj), message)

    def place(self, obj: _R, key: Hashable) -> _R:
        """Offer a level object of its own, to be bound to the host's with the same key."""
        self._follower.level.place(obj, spawn_info.key_text(key), self._follower.downloaded)
        return obj

    def give(self, obj: Replica, player: Player | None) -> None:
        """Pass an object that it owns to another player, or with None to the host."""
        if self._client_manager.predicting:
            return
        if player is not None and not isinstance(player, Player):
            raise TypeError(f"give takes a Player or None, not {type(player).__name__}")
        self._client_manager.give(self._client_manager.entity_of(obj), player)

    def claim(self, obj: Replica) -> Reply[bool]:
        """Ask to own an object. The reply says whether the host granted it."""
        return self._client_manager.claim(self._client_manager.entity_of(obj))

    def refresh(self, obj: Replica | None = None) -> None:
        """Ask for an object, or the whole world, afresh. What remains is updated in place."""
        self._client_manager.sender.post(
            notes.Refresh(0 if obj is None else self._client_manager.entity_of(obj).id)
        )

    # For the two kinds

    def _check_sendable(self, message: Message) -> None:
        check_sendable(message, self._client_manager.schema.classes)
        if message.__by__ is HOST:
            raise AuthorityError(f"only the host may send {type(message).__name__}")
        check_message_light(message)

    def _hold(self, message: Message) -> None:
        if len(self._early) >= MAX_EARLY_MESSAGES:
            raise RuntimeError(f"{MAX_EARLY_MESSAGES:,} messages are waiting for a connection")
        self._early.append(copy_of(message, None))

    def _warn_of_unsent(self) -> None:
        if self._early and self._reason is None:
            log.warning(
                "closed before it had connected; %d messages were not sent", len(self._early)
            )

    def _dispatch_ticks(self, due: int) -> None:
        dispatcher = self._client_manager.dispatcher
        if dispatcher.handlers(events.Tick) and self.ready:
            for _ in range(due):
                dispatcher.dispatch(events.Tick(self.tick, self._dt))

    def _disconnect(self, ending: CloseReason) -> None:
        if self._reason is None:
            self._reason = events.Reason(ending.detail, ending.reason)
            self._closing = True
            dispatcher = self._client_manager.dispatcher
            quiet = dispatcher.handlers(events.Disconnected) or ending.reason is Cause.CLOSED
            log.log(logging.INFO if quiet else logging.WARNING, "disconnected: %s", self._reason)
            dispatcher.dispatch(events.Disconnected(self._reason))
