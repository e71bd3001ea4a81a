"""A client's process. It flies one hawk, which patrols by itself or follows the mouse."""

import logging
import time
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Final

import replicast as rc
from replicast.demos import DemoError
from replicast.demos.display import try_window
from replicast.demos.swarm.flocking import roam
from replicast.demos.swarm.game import FLOCKS, SCHEMA, TIMEOUT, Hawk
from replicast.demos.swarm.reports import Reporter, ViewReport

if TYPE_CHECKING:
    from replicast.demos.swarm.window import Window

log = logging.getLogger(__name__)

AGILITY: Final = 6.0  # how fast a hawk closes on its aim, as a share of the distance a second
PACE: Final = 1.8  # a patrolling hawk's speed, relative to a flock's


def play(pipe: Connection, name: str, conditions: rc.Conditions, windowed: bool) -> None:
    """Join with the invite that arrives on the pipe, and fly until the director closes the pipe."""
    window = try_window(lambda: _window(name), log.warning) if windowed else None
    invite: str = pipe.recv()
    with rc.Client(SCHEMA, invite, name=name, timeout=TIMEOUT, conditions=conditions) as client:
        reporter, hawks = Reporter(pipe, client), list[Hawk]()

        @client.on(rc.Spawned, Hawk)
        def adopt(event: rc.Spawned[Hawk]) -> None:
            if event.obj.net.mine:
                hawks.append(event.obj)

        @client.on(rc.Tick)
        def fly(tick: rc.Tick) -> None:
            patrol = roam(time.perf_counter() * PACE, FLOCKS + client.player.id % 16)
            aim = (window and window.pointer()) or (patrol.real, patrol.imag)
            for hawk in hawks if reporter.playing else ():
                hawk.pos = hawk.pos.lerp(aim, AGILITY * tick.dt)

        client.on(rc.Disconnected)(lambda event: None)  # reported below, so it need not be logged
        while not client.closed:
            if window is not None:
                window.show(client)
                reporter.viewing = ViewReport.CLOSED if window.closed else ViewReport.OPEN
            reporter.update()
        raise DemoError(client.reason)


def _window(name: str) -> "Window":
    from replicast.demos.swarm.window import Window

    return Window(f"replicast swarm: what {name} sees")
