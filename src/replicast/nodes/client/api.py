"""The public methods that a client and a peer share, since both play in a world with a host."""

from __future__ import annotations

import logging
from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Final, TypeVar, get_args

from replicast.link import Cause, CloseReason
from replicast.nodes.client.applier import FrameApplier
from replicast.nodes.client.manager import ClientManager
from replicast.nodes.shared import spawn_info
from replicast.nodes.shared.base import NodeBase
from replicast.nodes.shared.message_codec import check_message_light, check_sendable, copy_of
from replicast.objects import events
from replicast.objects.input import Input, merged
from replicast.objects.message import Message
from replicast.objects.player import Player
from replicast.objects.replica import Replica
from replicast.objects.schema import Schema
from replicast.objects.world import Past
from replicast.replication import notes
from replicast.schema.calls import Reply
from replicast.schema.errors import AuthorityError
from replicast.schema.roles import HOST
from replicast.system import Conditions, NetworkBackend
from replicast.timeline.inputs import INPUT_WEIGHT
from replicast.timeline.interpolation import Smoothing

log = logging.getLogger(__name__)

MAX_EARLY_MESSAGES: Final = 10_000  # sent before the host has answered
_R = TypeVar("_R", bound=Replica)


class ClientApi(NodeBase):
    """The base class of `Client` and `Peer`: a node that has a player in a host's world."""

    prediction = True
    """Whether this player's objects are predicted ahead of the host. Change it at any time."""

    _client_manager: ClientManager
    _applier: FrameApplier

    def __init__(
        self, schema: Schema, network: NetworkBackend | None, conditions: Conditions | None
    ) -> None:
        super().__init__(schema, network, conditions)
        self._smoothing: Smoothing = "interpolate"
        self._input: Input | None = None  # set before the host has answered
        self._early: list[Message] = []  # messages sent before the host has answered
        self._reason: events.Reason | None = None

    @property
    def ready(self) -> bool:
        """Whether the node has downloaded the world and is still open."""
        return self._applier.ready and not self.closed

    @property
    def player(self) -> Player:
        """This node's own player. Raises RuntimeError until a host has admitted it."""
        if self._client_manager.player is None:
            raise RuntimeError("this node has no player yet; update it until it is ready")
        return self._client_manager.player

    @property
    def players(self) -> Sequence[Player]:
        """All the players in the game, including this node's, in the order in which they joined."""
        return tuple(self._applier.player_list.players.values())

    @property
    def reason(self) -> events.Reason | None:
        """Why the node was disconnected, or None if it has not been."""
        return self._reason

    # The timeline

    @property
    def tick(self) -> int:
        """The newest tick that has arrived from the host."""
        if presentation := self._applier.presentation:
            return presentation.playout.lookahead.tick
        return self._applier.tick

    @property
    def time(self) -> float:
        """An estimate of the host's current tick, with a fraction. It never decreases."""
        presentation = self._applier.presentation
        if presentation and presentation.clock.started:
            return presentation.clock.present
        return float(self.tick)

    @property
    def drawn_time(self) -> float:
        """The host's tick, with a fraction, at which objects that are not predicted are shown."""
        presentation = self._applier.presentation
        return presentation.shown if presentation else float(self.tick)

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
        """Set the player's current input, which applies until the next call.

        Call it in every frame, before `update`.
        """
        if not isinstance(input, Input) or type(input) not in self._client_manager.schema.classes:
            raise TypeError(f"{type(input).__name__} is not an Input that the Schema lists")
        check_message_light(input, INPUT_WEIGHT)
        presentation = self._applier.presentation
        if presentation is not None:
            presentation.sample(merged(input, None))
        else:
            self._input = merged(input, None)

    def rewind(self, player: Player | None) -> AbstractContextManager[Past]:
        """Return a context manager that changes nothing, so that host code also runs here.

        This node already shows other objects as they were in the past.
        """
        return nullcontext(Past(self.world, self.drawn_time, lambda entity: not entity.kept))

    # Objects

    def spawn(self, obj: _R, owner: Player | None = None) -> _R:
        """Spawn an object that this node's player owns, and return it.

        The object appears here at once. If the host refuses it, it is despawned again.
        """
        self._require_open()
        if self._applier.presentation is not None and self._client_manager.predicting:
            self._applier.presentation.spawn(obj, owner)
            return obj
        if owner is not None and owner is not self._client_manager.player:
            raise AuthorityError("a player owns what they spawn; give() it away afterwards")
        self._client_manager.spawn(obj)
        return obj

    def despawn(self, obj: Replica, message: Message | None = None) -> None:
        """Destroy an object that this player owns, or drop one that was kept while out of view."""
        if self._client_manager.predicting:
            return  # the host's despawn will come
        if message is not None:
            self._check_sendable(message)
        self._client_manager.despawn(self._client_manager.entity_of(obj), message)

    def place(self, obj: _R, key: Hashable) -> _R:
        """Register a level object loaded here, to be bound to the host's with the same key."""
        self._applier.level.place(obj, spawn_info.key_text(key), self._applier.downloaded)
        return obj

    def give(self, obj: Replica, player: Player | None) -> None:
        """Give an object that this player owns to another player, or with None to the host."""
        if self._client_manager.predicting:
            return
        if player is not None and not isinstance(player, Player):
            raise TypeError(f"give takes a Player or None, not {type(player).__name__}")
        self._client_manager.give(self._client_manager.entity_of(obj), player)

    def claim(self, obj: Replica) -> Reply[bool]:
        """Ask the host for ownership of an object. The reply says whether it was granted."""
        return self._client_manager.claim(self._client_manager.entity_of(obj))

    def refresh(self, obj: Replica | None = None) -> None:
        """Ask the host to resend an object, or with None the whole world.

        Objects that still exist are updated in place.
        """
        self._client_manager.sender.post(
            notes.Refresh(0 if obj is None else self._client_manager.entity_of(obj).id)
        )

    # For Client and Peer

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
