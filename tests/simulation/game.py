"""Plays one script on a server and its clients, with the checkers looking on."""

import logging
import traceback
from collections import deque
from contextlib import contextmanager
from random import Random

import replicast as rc
from replicast.testing import Network
from replicast.testing.network import SkewedClock
from simulation import (
    actions,
    admission,
    closing,
    containers,
    disconnects,
    faults,
    floats,
    lives,
    logins,
    once,
    quotas,
    requests,
    script,
    timing,
    worlds,
)
from simulation.checker import Broken, Planted
from simulation.classes import BUILDS
from simulation.edits import place
from simulation.interest import Interest
from simulation.machine import Machine
from simulation.outages import Outages
from simulation.promises import Promises
from simulation.racing import Course
from simulation.turn import Turn, brief

ADDRESS = "server:7777"
STEP = 1 / 40  # seconds
LONGEST_LULL = 120  # seconds, besides those that a backlog needs
SLOWEST = 1000  # bytes a second of backlog that the least budget clears, through a lull's loss
DEFAULTS = {"timeout": 10, "grace": 30}  # as documented; a quarter of the servers are given neither
CHECKERS = (
    *timing.CHECKERS,
    *admission.CHECKERS,
    *closing.CHECKERS,
    *faults.CHECKERS,
    *lives.CHECKERS,
    containers.OnePlace,
    disconnects.Disconnects,
    floats.FiniteNumbers,
    once.SentOnce,
    quotas.Quotas,
    requests.Requests,
    worlds.Worlds,
)


def play(seed, lines=None, *, like=None, trace=None, options=None):
    """Raises Broken. With `like`, an earlier game, this one must send the same datagrams.

    `options` are for the server, in place of those that the seed chooses.
    """
    game = Game(seed, like, trace, options or {})
    with _errors_logged_to(game):
        try:
            game.play(script.write(seed) if lines is None else lines)
        except Broken:
            raise
        except Exception as error:
            raise Broken("no crash", f"{error!r}\n{traceback.format_exc()}", game) from error
    return game


class Game:
    def __init__(self, seed, like, trace, chosen):
        self.seed = seed
        self.dice = dice = Random(f"game {seed}")
        self.net = Network(seed=seed, step=STEP)
        self.outages = Outages(self.net)
        self.interest = Interest()
        self.writers = [None]  # the machine that took each stamp
        self.connected = {}  # the server's players by id, with those who have yet to join
        self.departed = set()  # players whose objects have been seen to
        self.held, self.ever_held = set(), set()
        self.server_turns = 0
        self.updating = self.had_long_pause = False
        self.failure = None
        options = {
            "tick_rate": dice.choice([10, 20, 30, 60]),
            "timeout": dice.choice([1.5, 10]),
            "grace": dice.choice([0, 6]),
            "audit": dice.choice([None, 0.1, 0.5]),
            "max_players": 4,
            "max_per_address": dice.choice([None, 1, 2]),
            "load_timeout": dice.choice([600, 600, 1.5]),
            "max_owned": dice.choice([4, 12]),
            "max_weight": dice.choice([1 << 18, 1 << 18, 400]),
            "backlog": 1 << 20,
        }
        self.has_defaults = seed % 4 == 0
        if self.has_defaults:
            del options["timeout"], options["grace"]
        options |= chosen
        self.limits = DEFAULTS | options
        self._waiting_until = 0.0
        self._trace = trace
        self._machines = {}
        self._for_the_tick = deque()
        self.promises = Promises(self, like, CHECKERS)
        self.logins = logins.LoginService(self)
        self.course = Course(self)
        build = dice.choice(BUILDS)
        self.server = rc.Server(build.schema, ADDRESS, network=self.net, **options)
        self.server.on(rc.Connected)(self._connect)
        self.host = self._machines["server"] = Machine(self, "server", self.server, build)

    # Machines

    @property
    def machines(self):
        return [machine for machine in self._machines.values() if machine.running]

    @property
    def clients(self):
        return [machine for machine in self.machines if not machine.hosting]

    def machine_of(self, player):
        """The client of a server's player's latest login, or the one behind a `JoinRequested`."""
        return self._machines[player.token]

    def first_machine_of(self, player):
        """A player keeps the name of the client that they joined with."""
        return self._machines[player.name]

    def add_client(self, dice, login):
        name, build, replicates = f"client-{len(self._machines)}", self.host.build, True
        network = self.net
        if login.host is not None:
            network = logins.AtHost(network, login.host.format(len(self._machines)))
        clock = SkewedClock(network, dice.choice([1, 1, 0.99, 1.01]), dice.uniform(-9, 9))
        options = {"name": name, "token": name, "loading": dice.random() < 0.25}
        invite = self.server.invite
        if login.answer == "wrong key":
            invite = f"{ADDRESS}#{dice.randbytes(32).hex()}"
        if dice.random() < 0.15 and login.answer != "wrong key":
            node = self.server.local_client(**options)
        else:
            build, replicates = dice.choice(BUILDS), dice.random() < 0.95
            options |= {"replicate": replicates, "timeout": self.limits["timeout"]}
            node = rc.Client(build.schema, invite, network=clock, **options)
        traits = {"loading": options["loading"], "cheats": dice.random() < 0.25}
        machine = self._machines[name] = Machine(
            self, name, node, build, login=login, replicates=replicates, clock=clock, **traits
        )
        if dice.random() < 0.7:
            machine.load(actions.KEYS)
        greeting = build.Letter(n=self.stamp(machine))  # which waits until it has been admitted
        self.promises.messages.sent(machine, None, greeting)
        node.send(greeting)
        return machine

    def wait_until(self, time):
        """Put off the end of this act's lull."""
        self._waiting_until = max(self._waiting_until, time)

    # The server's own code

    def _open(self):
        server, build = self.server, self.host.build
        server.rule(build.Scout)(self.interest.passes)
        server.rule(build.Rock, rate=5)(self.interest.passes)
        self.logins.open()
        self.promises[requests.Requests].open()
        for parting in (rc.Left, rc.Abandoned):
            server.on(parting)(lambda event: self.connected.pop(event.player.id))
        server.on(rc.Despawned)(self._despawned)
        server.on(rc.Joined)(self._welcome)
        server.on(rc.Tick)(self._tick)
        for world in (server.world, server.add_world("cellar")):
            self.light_beacons(world)
            server.place(build.Door(), actions.KEYS[0], world=world)
        probe = server.spawn(build.Puppet(), world=server.add_world("backstage"))
        server.mirror(probe, _EndOfTick(self.promises))

    def _despawned(self, event):
        if not event.obj.net.alive:  # or else it has been spawned again, with another id
            self.interest.despawned(event.obj, self.server.players)

    def _connect(self, event):
        player = self.connected[event.player.id] = event.player
        self.first_machine_of(player).login.player = self.machine_of(player).login.player = player

    def kick(self, player):
        self.promises.tell("kicking", player)
        player.kick("out")

    def hold(self, player):
        player.hold()
        self.held.add(player)
        self.ever_held.add(player)

    def release(self, player):
        player.release()
        self.held.discard(player)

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
                self.add_client(self.dice, logins.plain_login(self, self.dice))
            for step in range(script.STEPS):
                while lines and lines[0][:2] == (act, step):
                    Turn(self, lines.popleft()).schedule()
                self._step()
            self._lull()
        closing.close_server(self)
        while not self.server.closed or self.promises[closing.Closing].pending:
            self._step()

    def _step(self):
        connected, self.updating = set(self.connected.values()), True
        try:
            self.net.run(STEP)
        except Planted as error:
            self.promises.one_thread.surfaced(error)
        finally:
            self.updating = False
        self._sample_faults()
        self.departed |= connected - set(self.connected.values())
        if self.server.closed:
            self.promises[closing.Closing].stepped()
        else:
            self.promises.tell("stepped")
        if self.failure:
            raise self.failure

    def _sample_faults(self):
        """A client that has ended counts for as long as the server may be waiting for it."""
        waited_for = map(self.machine_of, self.connected.values())
        clients = dict.fromkeys([*self.clients, *waited_for])
        self.outages.sample((self.server, client.node) for client in clients)

    def _lull(self):
        """Writes stop and packets get through, though some are still lost."""
        self.note("a lull begins")
        self.outages.heal()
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
                self.release(player)
            self.logins.settle()
            for _ in range(12):
                self._step()
            if self.net.now < self._waiting_until + 12 * STEP:
                deadline, calm = deadline + 12 * STEP, 0
                continue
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
            elif logins.decide_later.__name__ in str(error):
                pass  # a handler has returned that coroutine on purpose
            elif record.levelno >= logging.ERROR:
                details = traceback.format_exception(error) if error else []
                game.fail("no crash", "\n".join([repr(error), record.getMessage(), *details]))

    logger, handler = logging.getLogger("replicast"), Handler()
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
