"""What a game can ask of a node that decides: a server, or a peer while it is the host."""

from __future__ import annotations

import inspect
from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import AbstractContextManager
from typing import Any, TypeGuard, TypeVar

from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.nodes.server.manager import HostManager
from replicast.nodes.server.visibility_rules import VisibilityRules
from replicast.nodes.shared import spawn_info
from replicast.nodes.shared.base import NodeBase
from replicast.nodes.shared.message_codec import check_sendable, queued_note_for
from replicast.objects.message import Message
from replicast.objects.negotiation import SharedSchema
from replicast.objects.player import Player
from replicast.objects.replica import DespawnReason, Replica
from replicast.objects.world import Past, World
from replicast.replication.sender import QueuedNote
from replicast.replication.world_state import WorldState
from replicast.schema.declarations import unfit_to_handle
from replicast.system.validation import setting

_R = TypeVar("_R", bound=Replica)
_Rule = Callable[[_R, Player], bool]


class HostApi(NodeBase):
    _rules: VisibilityRules
    _has_worlds = False  # whether it has ever had more than one

    @property
    @abstractmethod
    def _host(self) -> HostManager:
        """Raises AuthorityError on a node that is not the host at present."""

    # Objects

    def spawn(self, obj: _R, owner: Player | None = None, *, world: World | None = None) -> _R:
        """Create `obj` for all who may see it.

        It goes in `world`, else in its owner's, else in the world of the object whose method or
        hook is spawning it, else in the first.
        """
        world_state, hosted_player = self._destination(owner, world)
        self._host.check_spawnable(obj)
        self._host.spawn(obj, world_state, hosted_player)
        return obj

    def spawn_many(
        self,
        cls: type[_R],
        columns: Mapping[str, Iterable[Any]],
        owner: Player | None = None,
        *,
        world: World | None = None,
    ) -> list[_R]:
        """Spawn an object for each row of `columns`, arrays or lists by field: all, or none."""
        world_state, hosted_player = self._destination(owner, world)
        lists = {name: _as_list(name, values) for name, values in columns.items()}
        if len(lengths := {len(values) for values in lists.values()}) > 1:
            raise ValueError(f"the columns must have one length, not {sorted(lengths)}")
        objects = [
            cls(**dict(zip(lists, row, strict=True))) for row in zip(*lists.values(), strict=True)
        ]
        for obj in objects[:1]:
            self._host.check_spawnable(obj)
        for obj in objects:
            self._host.spawn(obj, world_state, hosted_player)
        return objects

    def place(self, obj: _R, key: Hashable, *, world: World | None = None) -> _R:
        """Spawn a level object, which players bind to the one that they place with the same key."""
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
        host, hosted_player = self._host, self._present(owner)
        if world is not None:
            return host.world_state_of(world), hosted_player
        if hosted_player is not None:
            return hosted_player.world_state, hosted_player
        return (_world_state_of_caller(host) if self._has_worlds else None) or host.world_states[
            0
        ], None

    def _present(self, player: Player | None) -> HostedPlayer | None:
        hosted_player = None if player is None else self._host.hosted_player_of(player)
        if hosted_player is not None and hosted_player.gone:
            raise ValueError(f"{player!r} has left, and can be given nothing")
        return hosted_player

    def despawn(self, obj: Replica, message: Message | None = None) -> None:
        """Destroy `obj` everywhere. `message` arrives with the `Despawned` event."""
        entity = self._host.entity_of(obj)
        if message is not None:
            check_sendable(message, self._manager.schema.classes)
        self._host.despawn(entity, DespawnReason.DESTROYED, message)

    def despawn_many(self, objects: Iterable[Replica]) -> None:
        """Despawn each of them: all, or if one is not spawned here, none."""
        for entity in [self._host.entity_of(obj) for obj in objects]:
            if entity.alive:
                self._host.despawn(entity, DespawnReason.DESTROYED)

    def give(self, obj: Replica, player: Player | None) -> None:
        """Make `player` its owner, or with None, nobody. It stops counting against its maker."""
        entity = self._host.entity_of(obj)
        if entity.parent is not None:
            raise ValueError(
                f"{entity.class_layout.name} is a component; give the object that has it"
            )
        self._host.give(entity, self._present(player))
        self._host.charge(entity, None)

    def correct(self, obj: Replica, /, **values: Any) -> None:
        """Overrule an owner: set fields, whoever has authority, and drop its writes in flight."""
        self._host.correct(self._host.entity_of(obj), values)

    def send(self, message: Message, to: Player | Iterable[Player] | None = None) -> None:
        """Send to one player, to several, or to all who have joined."""
        self._require_open()
        check_sendable(message, self._manager.schema.classes)
        if to is None:
            self._observers.broadcast(message)
        players = self.players if to is None else to if _is_many(to) else [to]
        queued_notes: dict[SharedSchema, QueuedNote | None] = {}
        for hosted_player in [
            self._host.hosted_player_of(player) for player in dict.fromkeys(players)
        ]:
            if hosted_player.agreement not in queued_notes:
                queued_notes[hosted_player.agreement] = queued_note_for(
                    message, hosted_player.agreement
                )
            if (
                queued_note := queued_notes[hosted_player.agreement]
            ) is not None and not hosted_player.gone:
                hosted_player.session.sender.queued_notes.append(queued_note)

    # Interest

    def hide(self, obj: Replica, player: Player) -> None:
        """Keep `obj` from a player who does not own it, wherever it is."""
        self._pin(obj, player, False)

    def show(self, obj: Replica, player: Player) -> None:
        """Let a player see `obj`, wherever it is."""
        self._pin(obj, player, True)

    def reset_visibility(self, obj: Replica, player: Player) -> None:
        """Undo `hide` or `show`."""
        self._pin(obj, player, None)

    def _pin(self, obj: Replica, player: Player, shown: bool | None) -> None:
        self._host.pin(self._host.entity_of(obj), self._host.hosted_player_of(player), shown)

    def tie(self, *objects: Replica) -> None:
        """Have objects appear, update and leave together, with any already tied to them."""
        self._host.tie([self._host.entity_of(obj) for obj in objects])

    def untie(self, obj: Replica) -> None:
        """Take one object out of its tie."""
        entity = self._host.entity_of(obj)
        entity.world_state.untie(entity)

    def rule(self, cls: type[_R], *, rate: float | None = None) -> Callable[[_Rule[_R]], _Rule[_R]]:
        """A decorator for `(obj, player) -> bool`, which must pass objects of `cls` to be seen.

        It is asked for each new object and player, when a field that it read of the object changes,
        after `reconsider`, and `rate` times a second.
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
        """Ask the rules again in this tick: about one object, one player, both, or everything."""
        host = self._host
        entity = None if obj is None else host.entity_of(obj)
        host.rules.reconsider(entity, None if player is None else host.hosted_player_of(player))

    # The past

    def rewind(self, player: Player | None) -> AbstractContextManager[Past]:
        """Inside the block, smooth fields read as that player saw them when they last acted.

        With None, as for an object that the host steers, they read as they are.
        """
        return self._host.tick_loop.rewind(
            None if player is None else self._host.hosted_player_of(player)
        )


def _world_state_of_caller(host: HostManager) -> WorldState | None:
    """The world of the nearest of the host's objects that has a method running.

    The call stack is read because a game calls most methods directly, without the node's knowing.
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
