"""One node, with the game's own code for it."""

from contextlib import suppress
from types import SimpleNamespace

import replicast as rc
from simulation.classes import kind
from simulation.racing import Keyboard
from simulation.requests import PROPOSED_HEALTH

EVENTS = (
    *(rc.Tick, rc.Connected, rc.Joined, rc.Left, rc.Abandoned, rc.Interrupted, rc.Resumed),
    *(rc.Ready, rc.Moved, rc.Disconnected, rc.Violation, rc.Diverged, rc.Message),
    *(rc.Spawned, rc.Changed, rc.Despawned, rc.OwnerChanged, rc.ViewChanged),
)


class Machine:
    def __init__(
        self,
        game,
        name,
        node,
        build,
        *,
        login=None,
        loading=False,
        cheats=False,
        replicates=True,
        clock=None,
    ):
        self.game, self.name, self.node, self.build = game, name, node, build
        self.hosting = isinstance(node, rc.Server)
        self.local = node.address == "local"
        self.login = login
        self.loading = loading
        self.cheats = cheats
        self.replicates = replicates
        self.clock = clock
        self.keyboard = Keyboard(self)
        self.crashed = False
        self.paused_until = 0.0  # before which nothing resumes it
        self.made = set()  # the objects that it has spawned as a player
        self.moves = 0
        self.placed_in = {}  # for each door: the world's name, or "" before it had heard of any
        self.loaded_in = None  # the same, for its last `loaded()`
        self._level_known = False
        self.raises = False  # in its next handler
        self.figures = {}  # what each puppet mirrors
        self.turns = []  # to be taken in its next handler
        self._pool = []
        node.machine = self
        for event in (rc.Ready, rc.Moved):
            node.on(event)(self._arrive)
        for event in EVENTS:
            node.on(event)(lambda event: game.observe(self, event))
        if not self.hosting:
            node.register(build.Puppet, lambda: self._pool.pop() if self._pool else build.Puppet())
            node.on(rc.Spawned, build.Puppet)(self._dress)
            node.on(rc.Despawned, build.Puppet)(lambda event: self._pool.append(event.obj))

    def __repr__(self):
        return self.name

    @property
    def running(self):
        return not self.crashed and not self.node.closed

    @property
    def worlds(self):
        worlds = self.node.worlds.values() if self.hosting else [self.node.world]
        return [world for world in worlds if world.name != "backstage"]

    def _dress(self, event):
        if event.obj.net.alive:
            self.figures[event.obj] = figure = SimpleNamespace(height=None)
            self.node.mirror(event.obj, figure)

    def _arrive(self, event):
        self._level_known = True
        self.moves += isinstance(event, rc.Moved)

    def load(self, keys, finish=True):
        level = self.node.world.name if self._level_known else ""
        for key in keys:
            with suppress(ValueError):  # it is placed already
                self.placed_in[self.node.place(self.build.Door(), key)] = level
        if finish and not self.node.ready:
            self.node.loaded()
            self.loaded_in = level

    def spawn(self, obj):
        """Spawn a bullet or a mine as a player, with a value for a field that is the server's."""
        obj.health = PROPOSED_HEALTH
        self.made.add(obj)
        return self.node.spawn(obj)

    def writes(self, obj, name):
        """Whether this node has authority over a field, going by the classes' declarations."""
        whole = obj.net.parent if kind(obj) in ("Shield", "Cache") else obj
        by_owners = ("Gun", "Bullet", "Mine", "Diary", "Scope", "Satchel")
        owners = kind(whole) in by_owners and name != "health"
        if not owners and name != "throttle":
            return self.hosting
        if not self.hosting:
            return obj.net.mine and obj.net.in_view
        owner = obj.net.owner
        if owner is None or owner in self.game.departed:
            return True
        return owner.world is not obj.net.world or not self.game.machine_of(owner).replicates

    @property
    def paused(self):
        return self.game.net.is_paused(self.node)

    def pause(self):
        self.game.net.pause(self.node)

    def stay_paused(self, seconds):
        """Keep actions and lulls from resuming it early."""
        self.paused_until = self.game.net.now + seconds
        self.game.wait_until(self.paused_until)

    def resume(self):
        if self.game.net.now >= self.paused_until:
            self.game.net.resume(self.node)

    def crash(self):
        self.crashed = True
        self.game.net.crash(self.node)
