"""Several worlds: moving between them, loading their levels, and spawning from within one."""

import replicast as rc
from simulation.actions import MOST_OBJECTS
from simulation.checker import Checker
from simulation.classes import kind
from simulation.script import action

TRIGGERS = ("method", "call", "on_spawn", "on_change", "on_despawn")


def _move(game, player, world):
    if player.world is not world:
        player.move_to(world)
        game.interest.moved(player)
        game.promises.tell("moving", player)


@action(1)
def move_player(turn):
    player, world = turn.player(), turn.world()
    turn.say(world.name)
    _move(turn.game, player, world)


@action(0.3)
def move_twice(turn):
    """Prefers a player whose client loads each level, and who may not have joined yet."""
    game, players = turn.game, list(turn.game.connected.values())
    player = turn.pick([each for each in players if game.machine_of(each).loading] or players)
    former, due = player.world, turn.node.tick + turn.pick([0, 2, 10])
    _move(game, player, turn.pick([each for each in game.host.worlds if each is not former]))
    turn.say(player, player.world.name)

    def move_again(event):
        if turn.node.tick >= due:
            turn.node.off(move_again)
            others = [each for each in game.host.worlds if each is not player.world]
            _move(game, player, turn.pick(others))

    turn.node.on(rc.Tick)(move_again)


@action(0.3)
def hold_player(turn):
    turn.game.hold(turn.player())


@action(1)
def release_player(turn):
    turn.game.release(turn.pick(list(turn.game.connected.values())))


@action(0.3)
def add_or_remove_world(turn):
    world = turn.node.worlds.get("annex")
    if world is None:
        turn.game.light_beacons(turn.node.add_world("annex"))
    else:
        turn.require(all(player.world is not world for player in turn.game.connected.values()))
        turn.game.promises.authority.retiring(world)
        turn.node.remove_world(world)


@action(2)
def arm_gun(turn):
    """The gun spawns a tower from one of its methods or hooks, and names no world."""
    turn.say(trigger := turn.pick(TRIGGERS))
    gun = turn.build.Gun() if trigger == "on_spawn" else turn.object("Gun")
    world = turn.world() if trigger == "on_spawn" else gun.net.world
    turn.require(len(world) < MOST_OBJECTS)
    turn.game.promises[Worlds].armed[gun] = trigger
    match trigger:
        case "on_spawn":
            turn.node.spawn(gun, world=world)
        case "method":
            gun.trigger("method")
        case "on_despawn" if turn.dice.random() < 0.5:
            turn.node.despawn(gun)


@action(1, by="client")
def call_gun(turn):
    turn.object("Gun").inspect()


class Worlds(Checker):
    promise = "worlds"

    def __init__(self, game):
        super().__init__(game)
        self.armed = {}

    def triggered(self, gun, how):
        server = self.game.server
        if self.armed.get(gun) == how and not server.closed:
            del self.armed[gun]
            if gun.net.world in server.worlds.values():
                tower = server.spawn(self.game.host.build.Tower())
                if tower.net.world is not gun.net.world:
                    self.fail(f"a gun in {gun.net.world} spawned into {tower.net.world}: {how}")

    def saw(self, machine, event):
        match None if machine.hosting else event:
            case rc.Spawned(door) if kind(door) == "Door":
                self._check_level(machine, machine.placed_in[door], "a door that it placed for")
            case rc.Ready() if machine.loading:
                self._check_level(machine, machine.loaded_in, "the world, having loaded")

    def _check_level(self, machine, level, what):
        """A client that has yet to hear of any world is loading the first that it is sent to."""
        here = machine.node.world.name
        if level != here and not (level == "" and machine.moves <= 1):
            self.fail(f"{machine} in {here!r} was sent {what} {level!r}")
