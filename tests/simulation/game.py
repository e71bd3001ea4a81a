"""Plays one script on a server and its clients, with the checkers looking on."""

import logging
import traceback
from collections import deque
from contextlib import contextmanager
from random import Random

import replicast as rc
from replicast.testing import Network
from simulation import actions, faults, floats, lives, script, timing
from simulation.classes import BUILDS
from simulation.edits import place
from simulation.interest import Interest
from simulation.machine import Machine
from simulation.promises import Broken, Planted, Promises
from simulation.racing import Course
from simulation.turn import Turn, brief

ADDRESS = "server:7777"
STEP = 1 / 40  # seconds
LONGEST_LULL = 120  # seconds, besides those that a backlog needs
SLOWEST = 1000  # bytes a second of backlog that the least budget clears, through a lull's loss


def play(seed, lines=None, *, like=None, trace=None):
    """Raises Broken. With `like`, an earlier game, this one must send the same datagrams."""
    game = Game(seed, like, trace)
    with _errors_logged_to(game):
        try:
            game.play(script.write(seed) if lines is None else lines)
        except Broken:
            raise
        except Exception as error:
            raise Broken("no crash", f"{error!r}\n{traceback.format_exc()}", game) from error
    return game


class Game:
    def __init__(self, seed, like, trace):
        self.seed = seed
        self.dice = dice = Random(f"game {seed}")
        self.net = Network(seed=seed, step=STEP)
        self.interest = Interest()
        self.writers = [None]  # the machine that took each stamp
        self.connected = {}  # the server's players by name, with those who have yet to join
        self.departed = set()  # players whose objects have been seen to
        self.updating = False
        self.failure = None
        self.limits = {
            "tick_rate": dice.choice([10, 20, 30, 60]),
            "timeout": dice.choice([1.5, 10]),
            "grace": dice.choice([0, 6]),
            "audit": dice.choice([None, 0.1, 0.5]),
            "max_players": 4,
            "max_owned": 12,
            "backlog": 1 << 20,
        }
        self._trace = trace
        self._machines = {}
        self._for_the_tick = deque()
        checkers = *timing.CHECKERS, *lives.CHECKERS, *faults.CHECKERS, floats.FiniteNumbers
        self.promises = Promises(self, like, checkers)
        self.course = Course(self)
        build = dice.choice(BUILDS)
        self.server = rc.Server(build.schema, ADDRESS, network=self.net, **self.limits)
        self.host = self._machines["server"] = Machine(self, "server", self.server, build)

    # Machines

    @property
    def machines(self):
        return [machine for machine in self._machines.values() if machine.running]

    @property
    def clients(self):
        return self.machines[1:]

    def machine_of(self, player):
        return self._machines[player.name]

    def add_client(self, dice):
        name, build, replicates = f"client-{len(self._machines)}", self.host.build, True
        clock = self.net.skewed(rate=dice.choice([1, 1, 0.99, 1.01]), offset=dice.uniform(-9, 9))
        if dice.random() < 0.15:
            node = self.server.local_client(name)
        else:
            build, replicates = dice.choice(BUILDS), dice.random() < 0.95
            options = {"loading": dice.random() < 0.2, "timeout": self.limits["timeout"]}
            node = rc.Client(
                build.schema, ADDRESS, name=name, replicate=replicates, network=clock, **options
            )
        cheats = dice.random() < 0.25
        machine = Machine(
            self, name, node, build, cheats=cheats, replicates=replicates, clock=clock
        )
        if dice.random() < 0.7:
            machine.load(actions.KEYS)
        self._machines[name] = machine
        return machine

    # The server's own code

    def _open(self):
        server, build = self.server, self.host.build
        server.rule(build.Scout)(self.interest.passes)
        server.rule(build.Rock, rate=5)(self.interest.passes)
        server.on(rc.SpawnRequested)(lambda request: not request.obj.dud)
        server.on(rc.OwnerRequested)(self._judge_claim)
        server.on(rc.Connected)(lambda e: self.connected.update({e.player.name: e.player}))
        for parting in (rc.Left, rc.Abandoned):
            server.on(parting)(lambda event: self.connected.pop(event.player.name))
        server.on(rc.Despawned)(lambda event: self.interest.despawned(event.obj, server.players))
        server.on(rc.Joined)(self._welcome)
        server.on(rc.Tick)(self._tick)
        for world in (server.world, server.add_world("cellar")):
            self.light_beacons(world)
            server.place(build.Door(), actions.KEYS[0], world=world)
        probe = server.spawn(build.Puppet(), world=server.add_world("backstage"))
        server.mirror(probe, _EndOfTick(self.promises))

    def _judge_claim(self, request):
        if request.obj.stamp % 2:
            request.grant()

    def _welcome(self, event):
        for cls in (self.host.build.Ship, self.host.build.Gun):
            self.equip(event.player, cls(pos=place(Random(event.player.id))))

    def equip(self, player, obj):
        if player in self.server.players:  # an earlier handler of Joined may have kicked them
            self.server.spawn(obj, player)

    def _tick(self, event):
        while self._for_the_tick:
            self._for_the_tick.popleft()()

    def later(self, function):
        """Run something in the server's next `Tick` handler."""
        self._for_the_tick.append(function)

    def light_beacons(self, world):
        cls, pair = self.host.build.Beacon, self.stamp(self.host)
        self.promises.authority.retiring(world)
        self.server.despawn_many(world.all(cls))
        one = self.server.spawn(cls(pair=pair), world=world)
        one.twin = self.server.spawn(cls(pair=pair, twin=one), world=world)
        self.server.tie(one, one.twin)

    def stamp(self, machine):
        self.writers.append(machine)
        return len(self.writers) - 1

    # Watching

    def note(self, *things):
        if self._trace:
            self._trace(f"{self.net.now:7.3f} {self.server.tick:4}", *map(brief, things))

    def observe(self, machine, event):
        if not isinstance(event, rc.Tick):
            self.note("   ", machine, event)
        self.promises.tell("saw", machine, event)
        if machine.turns and self.dice.random() < 0.5:
            turns, machine.turns = machine.turns, []
            for turn in turns:
                turn.take()
        if machine.raises and isinstance(event, rc.Spawned | rc.Changed | rc.Message):
            machine.raises = False
            raise self.promises.one_thread.plant()

    def fail(self, promise, detail):
        """Raised once the step is over, since a server may only log what a handler raises."""
        self.failure = self.failure or Broken(promise, detail, self)

    # Playing

    def play(self, lines):
        self._open()
        self.course.open(self.seed % 3 == 0 and any(line.action == "press_keys" for line in lines))
        faults.change_conditions(self.net, self.dice)
        lines = deque(lines)
        for act in range(script.ACTS):
            while len(self.clients) < 2:
                self.add_client(self.dice)
            for step in range(script.STEPS):
                while lines and lines[0][:2] == (act, step):
                    Turn(self, lines.popleft()).schedule()
                self._step()
            self._lull()

    def _step(self):
        connected, self.updating = set(self.connected.values()), True
        try:
            self.net.run(STEP)
        except Planted as error:
            self.promises.one_thread.surfaced(error)
        finally:
            self.updating = False
        self.departed |= connected - set(self.connected.values())
        self.promises.tell("stepped")
        if self.failure:
            raise self.failure

    def _lull(self):
        """Writes stop and packets get through, though some are still lost."""
        self.note("a lull begins")
        self.net.heal()
        self.course.running = False
        self.net.loss, self.net.bandwidth = min(self.net.loss, 0.2), None
        backlog = max((player.stats.backlog for player in self.connected.values()), default=0)
        deadline, calm = self.net.now + LONGEST_LULL + backlog / SLOWEST, 0
        while calm < 2:  # once may be by chance, with a write still on its way
            for machine in self.machines:
                machine.resume()
                machine.turns.clear()
            for machine in self.clients:
                machine.load(actions.KEYS)
                machine.keyboard.let_go()
            for player in self.connected.values():
                player.release()
            for _ in range(12):
                self._step()
            unmet = self.promises.first_unmet()
            calm = 0 if unmet or self._for_the_tick else calm + 1
            if unmet and self.net.now > deadline:
                raise Broken(*unmet, self)
        self.course.running = True


class _EndOfTick:
    """A mirror's target is read after all of a tick's handlers, just before it is sent."""

    def __init__(self, promises):
        self._promises = promises

    @property
    def height(self):
        self._promises.tell("ticked")
        return 0


@contextmanager
def _errors_logged_to(game):
    class Handler(logging.Handler):
        def emit(self, record):
            error = record.exc_info and record.exc_info[1]
            if isinstance(error, Planted):
                game.promises.one_thread.surfaced(error)
            elif record.levelno >= logging.ERROR:
                details = traceback.format_exception(error) if error else []
                game.fail("no crash", "\n".join([repr(error), record.getMessage(), *details]))

    logger, handler = logging.getLogger("replicast"), Handler()
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
