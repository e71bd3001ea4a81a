"""The methods that a game can call on a server, or on a peer while it is the host."""

from __future__ import annotations

import inspect
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Any, TypeGuard, TypeVar

from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.nodes.server.manager import HostManager
from replicast.nodes.server.tick_loop import TickLoop
from replicast.nodes.server.visibility_rules import VisibilityRules
from replicast.nodes.shared import spawn_info
from replicast.nodes.shared.base import NodeBase
from replicast.nodes.shared.message_codec import check_sendable, queued_note_for
from replicast.objects.hierarchy import hierarchy, require_outside
from replicast.objects.message import Message
from replicast.objects.player import Player
from replicast.objects.replica import DespawnReason, Replica
from replicast.objects.schema_comparison import SharedSchema
from replicast.objects.world import Past, World
from replicast.replication.containment.rules import EntryCheck
from replicast.replication.sender import QueuedNote
from replicast.replication.world_state import WorldState, world_state_of
from replicast.schema.declarations import unfit_to_handle
from replicast.system.validation import setting

_R = TypeVar("_R", bound=Replica)
_Rule = Callable[[_R, Player], bool]


class HostApi(NodeBase):
    """The base class of nodes that can have authority over a game: `Server` and `Peer`."""

    _rules: VisibilityRules
    _has_worlds = False  # whether it has ever had more than one

    @property
    @abstractmethod
    def _host(self) -> HostManager:
        """The object manager. Raises AuthorityError on a node that is not the host at present."""

    @property
    @abstractmethod
    def _host_loop(self) -> TickLoop:
        """The tick loop. Raises AuthorityError on a node that is not the host at present."""

    # Objects

    def spawn(self, obj: _R, owner: Player | None = None, *, world: World | None = None) -> _R:
        """Add `obj` to the game, send it to every player who may see it, and return it.

        It goes in `world` if that is given, and otherwise in its owner's world. With neither, it
        goes in the world of the object whose method or hook is spawning it, or else in the first
        world.
        """
        world_state, hosted = self._destination(owner, world)
        self._host.check_spawnable(obj)
        self._host.spawn(obj, world_state, hosted)
        return obj

    def spawn_many(
        self,
        cls: type[_R],
        columns: Mapping[str, Iterable[Any]],
        owner: Player | None = None,
        *,
        world: World | None = None,
    ) -> list[_R]:
        """Spawn one object of `cls` for each row of `columns`, and return the objects.

        `columns` maps field names to arrays or lists of equal length. If any value is invalid,
        nothing is spawned.
        """
        world_state, hosted = self._destination(owner, world)
        lists = {name: _as_list(name, values) for name, values in columns.items()}
        if len(lengths := {len(values) for values in lists.values()}) > 1:
            raise ValueError(f"the columns must have one length, not {sorted(lengths)}")
        objects = [
            cls(**dict(zip(lists, row, strict=True))) for row in zip(*lists.values(), strict=True)
        ]
        for obj in objects[:1]:
            self._host.check_spawnable(obj)
        entries = EntryCheck(self._host)
        for obj in objects if objects and objects[0].__entity__.class_layout.containing else ():
            entries.spawning(obj.__entity__)
        for obj in objects:
            self._host.spawn(obj, world_state, hosted)
        return objects

    def place(self, obj: _R, key: Hashable, *, world: World | None = None) -> _R:
        """Spawn a level object under `key`, and return it.

        Each client binds it to the object that the client itself placed with the same key.
        """
        world_state, _ = self._destination(None, world)
        self._host.check_spawnable(obj)
        if world_state.keys.get(text := spawn_info.key_text(key)) is not None:
            raise ValueError(f"an object is already placed with the key {key!r}")
        self._host.spawn(obj, world_state, None, text)
        return obj

    def _destination(
        self, owner: Player | None, world: World | None
    ) -> tuple[WorldState, HostedPlayer | None]:
        self._require_open()
        host, hosted = self._host, self._present(owner)
        if world is not None:
            return host.world_state_of(world), hosted
        if hosted is not None:
            return hosted.world_state, hosted
        callers = _world_state_of_caller(host) if self._has_worlds else None
        return callers or host.world_states[0], None

    def _present(self, player: Player | None) -> HostedPlayer | None:
        hosted = None if player is None else self._host.hosted_player_of(player)
        if hosted is not None and hosted.gone:
            raise ValueError(f"{player!r} has left, and can be given nothing")
        return hosted

    def despawn(self, obj: Replica, message: Message | None = None) -> None:
        """Destroy `obj` everywhere. `message` arrives with the `Despawned` event."""
        entity = self._host.entity_of(obj)
        if message is not None:
            check_sendable(message, self._manager.schema.classes)
        self._host.despawn(entity, DespawnReason.DESTROYED, message)

    def despawn_many(self, objects: Iterable[Replica]) -> None:
        """Despawn several objects.

        If any of them is not spawned on this node, none is despawned.
        """
        for entity in [self._host.entity_of(obj) for obj in objects]:
            if entity.alive:
                self._host.despawn(entity, DespawnReason.DESTROYED)

    def give(self, obj: Replica, player: Player | None) -> None:
        """Make `player` the owner of `obj`, or with None leave it without an owner.

        The object no longer counts against the `max_owned` of the player who spawned it.
        """
        entity = self._host.entity_to_give(obj)
        self._host.give(entity, self._present(player))
        for each in hierarchy(entity):
            self._host.charge(each, None)

    def correct(self, obj: Replica, /, **values: Any) -> None:
        """Set fields of `obj`, whoever has authority over them.

        Writes that the owner has already sent, and that have not arrived, are dropped.
        """
        self._host.correct(self._host.entity_of(obj), values)

    def send(self, message: Message, to: Player | Iterable[Player] | None = None) -> None:
        """Send a message to one player, to several, or by default to all who have joined."""
        self._require_open()
        check_sendable(message, self._manager.schema.classes)
        if to is None:
            self._observers.broadcast(message)
        players = self.players if to is None else to if _is_many(to) else [to]
        queued_notes: dict[SharedSchema, QueuedNote | None] = {}
        for hosted in [self._host.hosted_player_of(player) for player in dict.fromkeys(players)]:
            if hosted.agreement not in queued_notes:
                queued_notes[hosted.agreement] = queued_note_for(message, hosted.agreement)
            if (queued_note := queued_notes[hosted.agreement]) is not None and not hosted.gone:
                hosted.session.sender.queued_notes.append(queued_note)

    # Interest

    def hide(self, obj: Replica, player: Player) -> None:
        """Hide `obj` from a player, wherever it is. An object's owner always sees it."""
        self._pin(obj, player, False)

    def show(self, obj: Replica, player: Player) -> None:
        """Let a player see `obj`, however far it is from their viewpoints."""
        self._pin(obj, player, True)

    def reset_visibility(self, obj: Replica, player: Player) -> None:
        """Undo `hide` or `show` for this object and player."""
        self._pin(obj, player, None)

    def _pin(self, obj: Replica, player: Player, shown: bool | None) -> None:
        self._host.pin(self._host.entity_of(obj), self._host.hosted_player_of(player), shown)

    def tie(self, *objects: Replica) -> None:
        """Make objects appear, update and leave a player's view together.

        Objects that are already tied to any of them become part of the same tie.
        """
        entities = [self._host.entity_of(obj) for obj in objects]
        for entity in entities:
            require_outside(entity, "tied")
        self._host.tie(entities)

    def untie(self, obj: Replica) -> None:
        """Remove one object from its tie. The other objects stay tied."""
        entity = self._host.entity_of(obj)
        world_state_of(entity).untie(entity)

    def rule(self, cls: type[_R], *, rate: float | None = None) -> Callable[[_Rule[_R]], _Rule[_R]]:
        """Return a decorator that registers a visibility rule, `(obj, player) -> bool`, for `cls`.

        A player sees an object of `cls` only if the rule returns true. The rule is evaluated for
        each new object and player, when a field of the object that it read changes, after
        `reconsider`, and `rate` times a second.
        """
        if not isinstance(cls, type):
            raise TypeError("a rule is for a class, as in @node.rule(Ship)")
        interval = None if rate is None else 1 / setting("rate", rate, 1e-6)

        def register(rule: _Rule[_R]) -> _Rule[_R]:
            if fault := unfit_to_handle(rule, "obj", "player"):
                raise TypeError(f"a rule for {cls.__name__} {fault}")
            self._rules.add(cls, rule, interval)
            return rule

        return register

    def reconsider(self, obj: Replica | None = None, player: Player | None = None) -> None:
        """Evaluate the visibility rules again in this tick.

        Give an object, a player or both to limit it to those.
        """
        host = self._host
        entity = None if obj is None else host.entity_of(obj)
        host.rules.reconsider(entity, None if player is None else host.hosted_player_of(player))

    # Lag compensation

    def rewind(self, player: Player | None) -> AbstractContextManager[Past]:
        """Return a context manager in which smooth fields read as `player` last saw them.

        Use it for lag compensation. With None, as for an object that the host steers, the fields
        keep their present values.
        """
        return self._host_loop.rewind(
            None if player is None else self._host.hosted_player_of(player)
        )


def _world_state_of_caller(host: HostManager) -> WorldState | None:
    """Return the world of the innermost of the host's objects that has a method running.

    The call stack is read because a game calls most methods directly, and not through the node.
    """
    frame = inspect.currentframe()
    while frame is not None:
        code = frame.f_code
        if code.co_argcount and code.co_varnames[0] == "self":
            obj = frame.f_locals.get("self")
            world_state: WorldState | None = (
                obj.__entity__.world_state if isinstance(obj, Replica) else None
            )
            if world_state is not None and world_state.manager is host:
                return world_state
        frame = frame.f_back
    return None


def _is_many(value: object) -> TypeGuard[Iterable[Any]]:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def _as_list(name: str, values: Any) -> list[Any]:
    if not _is_many(values):
        raise TypeError(f"the column {name!r} needs a value for each object, not {values!r:.40}")
    return list(values.tolist() if hasattr(values, "tolist") else values)
