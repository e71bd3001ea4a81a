"""Every change of a peer's role.

    from          to            when
                  Reign         it starts a game                                    found
                  Entrance      it joins one                                        join
    Entrance      Allegiance    the host has let it in                              follow
    either        Entrance      the host fails before this peer has the world       rejoin
    Allegiance    Reign         the host has gone, and the others have pledged      take_over
    Reign         Allegiance    it has handed over                                  step_down

To follow one host after another is no change of role.
"""

from __future__ import annotations

from collections.abc import Iterable

from replicast.link import CloseReason
from replicast.mesh.links import protocol
from replicast.mesh.links.members import Member
from replicast.mesh.roles.following import FollowerRole, outlives
from replicast.mesh.roles.host_migration import HostMigration
from replicast.mesh.roles.hosting import HostRole
from replicast.mesh.roles.joining import JoiningRole, Pins
from replicast.mesh.state.mesh import MeshState
from replicast.nodes.shared.hello import ClientHello
from replicast.objects import events
from replicast.objects.player import Player
from replicast.system import Address


class RoleMachine:
    def __init__(self, mesh: MeshState, hello: ClientHello) -> None:
        self._mesh = mesh
        self._hello = hello
        self._pins: Pins = None

    def found(self) -> None:
        mesh = self._mesh
        mesh.become(Player(1, self._hello.name), mesh.constitution)
        mesh.role = reign = HostRole(mesh, 0)
        reign.roster.seat(reign.resident)
        mesh.follower.ready = mesh.follower.downloaded = True
        mesh.host.dispatcher.dispatch(events.Joined(mesh.me))
        mesh.host.dispatcher.dispatch(events.Ready())

    def join(self, lead: Address, key: bytes | None, pinned: bool) -> None:
        """With `pinned`, the hello goes only to the peer at `lead` and those it vouches for."""
        self._pins = {lead: key} if pinned else None
        self._mesh.role = JoiningRole(self._mesh, self._hello, [lead], self._pins, again=False)

    def follow(self, host: Member, founding: protocol.NewTerm) -> None:
        self._mesh.role = allegiance = FollowerRole(self._mesh)
        allegiance.follow(host, founding)

    def rejoin(self, ending: CloseReason, leads: Iterable[Address]) -> None:
        mesh, leads = self._mesh, list(leads)
        if not outlives(ending):
            mesh.disconnect(ending)
            return
        if self._pins is not None:
            known = {mesh.circle.real_address(it): it.key for it in mesh.circle.members.values()}
            self._pins |= known
            leads = list(dict.fromkeys([*leads, *known]))
        mesh.circle.dissolve("the host changed during the join")
        mesh.sidelines.clear()
        mesh.host_player = None
        mesh.role = JoiningRole(mesh, self._hello, leads[1:] + leads[:1], self._pins, again=True)

    def take_over(self, pledge: protocol.Nomination) -> None:
        HostMigration(self._mesh, pledge).complete(self._mesh.network.now)

    def step_down(self, heir: Member) -> None:
        self._mesh.role = FollowerRole(self._mesh, heir.id)
