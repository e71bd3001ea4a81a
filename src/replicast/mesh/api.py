"""The methods that a peer runs as a server while it is the host, and otherwise as a client."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

from replicast.mesh.roles.hosting import HostRole
from replicast.mesh.roles.transitions import RoleMachine
from replicast.mesh.state.mesh import MeshState
from replicast.nodes.client.api import ClientApi
from replicast.nodes.server.api import HostApi
from replicast.nodes.server.manager import HostManager
from replicast.nodes.server.roster import Roster
from replicast.nodes.server.saves.api import SavingHost
from replicast.nodes.server.tick_loop import TickLoop
from replicast.nodes.shared import spawn_info
from replicast.nodes.shared.message_codec import check_message_light, check_sendable
from replicast.objects.input import Input, merged
from replicast.objects.message import Message
from replicast.objects.player import Player
from replicast.objects.replica import Replica
from replicast.objects.world import Past, World
from replicast.schema.calls import Reply
from replicast.schema.roles import HOST

_R = TypeVar("_R", bound=Replica)


class PeerApi(SavingHost, ClientApi):
    """The base class of `Peer`, with its methods for objects, messages, inputs and time."""

    _mesh: MeshState
    _roles: RoleMachine

    @property
    def _host_loop(self) -> TickLoop:
        self._manager.require_host("do that")
        return self._mesh.host.tick_loop

    @property
    def _host(self) -> HostManager:
        self._manager.require_host("do that")
        return self._mesh.host

    @property
    def _host_roster(self) -> Roster:
        self._manager.require_host("do that")
        return self._mesh.host.roster

    @property
    def _host_role(self) -> HostRole:
        assert isinstance(self._roles.role, HostRole)
        return self._roles.role

    # Objects

    def spawn(self, obj: _R, owner: Player | None = None, *, world: World | None = None) -> _R:
        """Create an object. If this peer is not the host, its player owns the object."""
        if self._manager.hosting:
            return HostApi.spawn(self, obj, owner, world=world)
        return ClientApi.spawn(self, obj, owner)

    def despawn(self, obj: Replica, message: Message | None = None) -> None:
        """Destroy an object. The host may destroy any object, and other peers only their own."""
        (HostApi.despawn if self._manager.hosting else ClientApi.despawn)(self, obj, message)

    def place(self, obj: _R, key: Hashable, *, world: World | None = None) -> _R:
        """Load a level object. Every peer places its own copy, which takes the host's state."""
        if self._manager.hosting:
            SavingHost.place(self, obj, key, world=world)
            self._applier.level.adopt(spawn_info.key_text(key), obj)  # in case it is replaced
            return obj
        return ClientApi.place(self, obj, key)

    def give(self, obj: Replica, player: Player | None) -> None:
        """Make `player` the object's owner. With None, the object has no owner."""
        (HostApi.give if self._manager.hosting else ClientApi.give)(self, obj, player)

    def claim(self, obj: Replica) -> Reply[bool]:
        """Ask to own an object. The host's claims pass the same checks as any other player's."""
        return (
            self._host_role.own_player.claim(obj) if self._manager.hosting else super().claim(obj)
        )

    def refresh(self, obj: Replica | None = None) -> None:
        """Ask for an object, or the whole world, to be sent again. The host ignores this."""
        if not self._manager.hosting:
            super().refresh(obj)
            for direct in self._mesh.direct_sessions.values():
                direct.ask_again(None if obj is None else obj.net.id)

    def send(self, message: Message, to: Player | Iterable[Player] | None = None) -> None:
        """Send a message directly to one player, to several, or by default to all the others."""
        mesh, manager = self._mesh, self._manager
        if manager.replaying or (manager.predicting and (to or message.__by__ is HOST)):
            return
        if self.reason is None:
            self._require_open()
        check_sendable(message, mesh.schema.classes)
        if message.__by__ is HOST:
            manager.require_host(f"send {type(message).__name__}")
        if not manager.hosting:
            check_message_light(message)
        if to is None and not self._applier.ready:
            self._hold(message)
            return
        if to is None and manager.hosting:
            self._observers.broadcast(message)
        mesh.distribute(message, to, self._roles.role.carry)

    # The timeline

    @property
    def tick(self) -> int:
        """The host's latest tick that this peer knows of."""
        if self._manager.hosting:
            return self._mesh.host.tick_loop.tick
        return max(self._mesh.previous_tick, super().tick)

    @property
    def time(self) -> float:
        """The host's tick at this moment, with a fraction. Other peers estimate it."""
        if not self._manager.hosting:
            return max(self._mesh.previous_tick, super().time)
        return self.tick + min(max(1 - (self._due - self._network.now) / self._dt, 0), 0.999)

    @property
    def drawn_time(self) -> float:
        """The host's tick, with a fraction, at which interpolated objects are shown."""
        return max(0.0, self.time - 1) if self._manager.hosting else super().drawn_time

    def set_input(self, input: Input) -> None:
        """Set the player's input, which holds until the next call. Call it before `update`."""
        super().set_input(input)
        self._input = merged(input, None)
        if self._manager.hosting:
            self._host_role.own_player.sample(self._input)

    def rewind(self, player: Player | None) -> AbstractContextManager[Past]:
        """Return a block in which smooth fields read as `player` saw them.

        Only the host rewinds. On other peers the block changes nothing.
        """
        return (HostApi.rewind if self._manager.hosting else ClientApi.rewind)(self, player)

    def smoothed(self) -> AbstractContextManager[object]:
        """Return a block to draw in, in which the host's smooth fields are interpolated.

        On other peers they always are, so there the block changes nothing.
        """
        if not self._manager.hosting or self._smoothing == "off":
            return nullcontext()
        return self._host_role.tick_loop.drawn_at(self.drawn_time)
