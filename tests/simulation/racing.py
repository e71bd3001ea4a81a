"""The action game within the game: keys, racers, their flares, and a buoy that never stops."""

import replicast as rc
from simulation.classes import kind
from simulation.edits import place
from simulation.script import action

RACERS = ("Racer", "Kart")
FLARE_LIFE = 0.6  # seconds
MOST_RACERS = 6  # in a world
BERTH_TICKS = 40  # between a buoy's teleports: more than a record's timing can count


class Course:
    """The server's part."""

    def __init__(self, game):
        self.running = True  # False in a lull
        self.phases = {0: 0.0}  # every buoy's, at the end of each tick
        self._game = game
        self._lit_at = {}

    def open(self, busy):
        """A busy game has buoys, and a racer for everyone. It takes longer to play."""
        server, build = self._game.server, self._game.host.build
        server.on(rc.Tick)(self._tick)
        if busy:
            for world in self._game.host.worlds:
                server.spawn(build.Buoy(), world=world)
            server.on(rc.Joined)(lambda event: self._game.equip(event.player, build.Racer()))

    def _tick(self, event):
        server, build = self._game.server, self._game.host.build
        phase = self.phases[event.tick] = self.phases[event.tick - 1] + self.running
        for world in self._game.host.worlds:
            for buoy in world.all(build.Buoy):
                buoy.phase = phase
                if buoy.moves != (moves := int(phase // BERTH_TICKS)):
                    buoy.berth, buoy.moves, buoy.pairs = moves, moves, moves // 2
                    buoy.net.teleport()
            for flare in world.all(build.Flare):
                age = event.tick - self._lit_at.setdefault(flare, event.tick)
                if age * event.dt > FLARE_LIFE:
                    server.despawn(flare)


class Keyboard:
    """A client's part. Each input carries a stamp, so that the server can tell their order."""

    def __init__(self, machine):
        self.presses = 0
        self._machine = machine
        self._push = None

    def push(self, push, fire=False):
        machine, self._push = self._machine, push
        n = machine.game.stamp(machine)
        if fire:
            self.presses += 1
            machine.node.set_input(machine.build.Keys(n=n, push=push, fire=True))
        machine.node.set_input(machine.build.Keys(n=n, push=push))

    def let_go(self):
        if self._push:
            self.push(0)


@action(3)
def spawn_racer(turn):
    world = turn.world()
    turn.require(len(world.all(turn.build.Racer)) < MOST_RACERS)
    racer = getattr(turn.build, turn.pick(RACERS))(pos=place(turn.dice))
    turn.say(turn.node.spawn(racer, turn.player_or_none(), world=world))


@action(1)
def despawn_racer(turn):
    turn.node.despawn(turn.object(*RACERS, "Flare"))


@action(2)
def give_racer(turn):
    turn.node.give(turn.object(*RACERS, "Flare"), turn.player_or_none())


@action(2)
def hide_or_show_racer(turn):
    player = turn.player()
    obj = turn.object(*RACERS, "Flare", world=player.world)
    turn.say(shown := turn.pick([False, True]))
    (turn.node.show if shown else turn.node.hide)(obj, player)
    turn.game.interest.of(player).pins[obj.net.id] = shown


@action(3)
def upset_racer(turn):
    """What no client can predict."""
    racer = turn.object(*RACERS)
    racer.fuel = turn.pick([0, 1, 9])
    if turn.dice.random() < 0.5:
        racer.pos = place(turn.dice)
        racer.net.teleport()


@action(12, by="client")
def press_keys(turn):
    push, fire = turn.pick([0, -1, 1, turn.dice.uniform(-1, 1)]), turn.dice.random() < 0.5
    turn.say(push, fire)
    turn.machine.keyboard.push(push, fire)


@action(1, by="client")
def change_smoothing(turn):
    turn.say(smoothing := turn.pick(["interpolate", "interpolate", "ease", "off"]))
    turn.node.smoothing = smoothing


@action(1, by="client")
def change_prediction(turn):
    turn.say(prediction := turn.dice.random() < 0.7)
    turn.node.prediction = prediction


@action(0.5, by="fate")
def jump_clock(turn):
    machine = turn.pick([each for each in turn.game.clients if not each.local])
    turn.say(machine, seconds := turn.pick([-100, -0.2, 0.2, 1]))
    machine.clock.jump(seconds)
    turn.game.outages.lose_contact(turn.node, machine.node, max(seconds, 0))


def racers_of(world):
    return [obj for obj in world if kind(obj) in RACERS]
