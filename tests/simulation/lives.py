"""The ends of lives: objects that are used again at once, and more bullets than a line carries."""

from collections import Counter, deque

import replicast as rc
from simulation.actions import OWNABLE, SHIPS
from simulation.checker import Checker
from simulation.classes import kind
from simulation.edits import EDITS, RISING
from simulation.script import action

FINAL = ("stamp", "slow", "sure", "health", "mood", "order", "large", "log", "hold", "tags", "dial")
FINAL += ("chart", "ledger", "tiles")
NARROW = 30_000  # bytes a second
BARRAGE = 4  # seconds
OVERLOAD = 4  # times what the line carries


def _edit(turn, objects, names):
    for obj, its_names in zip(objects, names, strict=True):
        for name in turn.dice.sample(its_names, min(len(its_names), 12)):
            EDITS[name](turn, obj)


def _despawn_amid_writes(turn, obj):
    """Write, despawn and write again, all within one tick."""
    objects, promises = [obj, *obj.net.components], turn.game.promises
    names = [
        [n for n in EDITS if hasattr(each, n) and turn.machine.writes(each, n) and n != "cloak"]
        for each in objects
    ]
    _edit(turn, objects, names)
    for each in objects:
        promises.tell("despawning", turn.machine, each)
    turn.node.despawn(obj)
    _edit(turn, objects, names)


@action(3)
def recycle(turn):
    _despawn_amid_writes(turn, obj := turn.object(*turn.pick([OWNABLE, SHIPS])))
    turn.game.interest.despawned(obj, turn.node.players)  # while it has its former id
    if turn.dice.random() < 0.7:
        turn.say(turn.node.spawn(obj, turn.player_or_none(), world=obj.net.world))


@action(1, by="client")
def recycle_as_owner(turn):
    _despawn_amid_writes(turn, turn.object("Bullet", "Mine", mine=True))


@action(0.1)
def barrage(turn):
    """For a few seconds the lines are narrow, and a short-lived object is spawned in each tick."""
    game, server, world = turn.game, turn.node, turn.player().world
    turn.require(not any(each.all(turn.build.Spark) for each in turn.machine.worlds))
    rate, number, live = game.limits["tick_rate"], turn.stamp(), deque()
    ballast = turn.dice.randbytes(OVERLOAD * NARROW // rate)
    last_tick = server.tick + BARRAGE * rate

    def fire(event):
        firing = event.tick <= last_tick and world in server.worlds.values()
        game.net.bandwidth = NARROW if firing else None
        game.interest.limited.update(player.id for player in world.players)
        if firing:
            live.append(
                server.spawn(turn.build.Spark(ballast=ballast, barrage=number), world=world)
            )
        while len(live) > (rate // 2 if firing else 0):
            if (spark := live.popleft()).net.alive:
                server.despawn(spark)
        if not firing:
            server.off(fire)

    server.on(rc.Tick)(fire)


def _final_values(machine, obj):
    """Those that the node writes itself, in a form that later edits do not change."""
    names = (name for name in FINAL if hasattr(obj, name) and machine.writes(obj, name))
    return {name: _plain(getattr(obj, name)) for name in names}


def _plain(value):
    if hasattr(value, "tobytes"):
        value = value.tobytes()
    if isinstance(value, set | dict):
        value = sorted(value.items() if isinstance(value, dict) else value)
    return repr(value)


class FinalValues(Checker):
    """A node that may see an object as it is despawned must end with the values of that moment."""

    promise = "whole ticks"

    def __init__(self, game):
        super().__init__(game)
        self._final = {}  # the server's, by id
        self._last_stamps = {}  # at each despawn, by id and node
        self._ending = []
        self._witnesses = set()  # clients and ids

    def despawning(self, machine, obj):
        self._last_stamps.setdefault((obj.net.id, machine), len(self.game.writers) - 1)
        if machine.hosting:
            world, interest = obj.net.world, self.game.interest
            self._final[obj.net.id] = _final_values(machine, obj)
            plain = not (obj.net.parent or obj).net.groups and not obj.net.groups
            plain &= not {obj.net.id, (obj.net.parent or obj).net.id} & interest.ties.keys()
            for player, client in self._players():
                if plain and player.world is world and interest.sees(player, obj):
                    self._ending.append((player, client, obj.net.id))

    def ticked(self):
        """A player's viewpoints count as they are at the end of the tick."""
        for player, client, id in self._ending:
            if self.game.interest.of(player).viewpoints is None:
                self._witnesses.add((client, id))
        self._ending.clear()

    def saw(self, machine, event):
        if not isinstance(event, rc.Despawned) or (obj := event.obj).net.alive:
            return
        for name in filter(lambda name: hasattr(obj, name), RISING):
            writer = self.game.writers[stamp := getattr(obj, name)]
            if writer is not machine and stamp > self._last_stamps.get((obj.net.id, writer), stamp):
                self.fail(f"{kind(obj)}#{obj.net.id}.{name} on {machine} is from after its despawn")
        destroyed = event.reason is rc.DespawnReason.DESTROYED
        if destroyed and (machine, obj.net.id) in self._witnesses and not obj.net.owner:
            for name, value in self._final[obj.net.id].items():
                if (ended := _plain(getattr(obj, name))) != value:
                    what = f"{kind(obj)}#{obj.net.id}.{name}"
                    self.fail(f"{what} ended on {machine} as {ended:.40}, and not {value:.40}")


class NarrowLines(Checker):
    """A client that gets most of a barrage has had it queued, and its messages behind it."""

    promise = "messages"

    def __init__(self, game):
        super().__init__(game)
        self._sparks = Counter()

    def saw(self, machine, event):
        if not isinstance(event, rc.Spawned) or kind(event.obj) != "Spark":
            return
        if not (machine.hosting or machine.local or event.reason is rc.SpawnReason.DOWNLOADED):
            self._sparks[key := (machine, event.obj.barrage)] += 1
            if self._sparks[key] > 0.75 * BARRAGE * self.game.limits["tick_rate"]:
                self.fail(f"{machine} was sent {self._sparks[key]} sparks, long after their end")


CHECKERS = (FinalValues, NarrowLines)
