"""What the server and the clients do. A new feature is a few more functions here."""

from contextlib import suppress
from types import SimpleNamespace

import replicast as rc
from replicast.nodes.shared.message_codec import queued_note_for
from replicast.replication import notes
from simulation.classes import kind
from simulation.edits import EDITS, large, place, referent
from simulation.script import action

SHIPS = ("Ship", "Scout")
PLACED = (*SHIPS, "Tower", "Gun", "Mine")
OWNABLE = (*PLACED, "Bullet", "Diary")
KEYS = ("gate", 7, ("hatch", 2))  # of each world's doors
MOST_OBJECTS = 40  # in a world

# Lives


def _destination(turn):
    world = turn.world()
    turn.require(len(world) < MOST_OBJECTS)
    return world


@action(10)
def spawn(turn):
    name = turn.dice.choice([*OWNABLE, "Ship", "Gun", "Comet"])
    turn.require(hasattr(turn.build, name))
    obj = getattr(turn.build, name)()
    if name in PLACED:
        obj.pos = place(turn.dice, len(obj.pos))
    if name in SHIPS:
        obj.born = turn.stamp()
    if turn.dice.random() < 0.2:
        obj.net.add(turn.build.Shield())
    turn.say(turn.node.spawn(obj, turn.player_or_none(), world=_destination(turn)))


@action(4)
def despawn(turn):
    obj = turn.object(*OWNABLE, "Door", "Puppet", "Comet", "Rock")
    turn.node.despawn(obj, turn.dice.choice([None, turn.build.Epitaph(of=obj.net.id)]))


@action(1)
def respawn(turn):
    obj = turn.object(*OWNABLE)
    for each in (obj, *obj.net.components):
        turn.game.promises.tell("despawning", turn.machine, each)
    turn.node.despawn(obj)
    turn.game.later(lambda: turn.node.spawn(obj))


@action(2)
def replace_beacons(turn):
    turn.game.light_beacons(turn.world())


@action(3)
def add_component(turn):
    obj, cls = turn.object(*OWNABLE, "Door"), turn.dice.choice(["Shield", "Scope", "Cache"])
    turn.require(obj.net.get(getattr(turn.build, cls)) is None)
    turn.say(obj.net.add(getattr(turn.build, cls)()))


@action(1)
def remove_component(turn):
    turn.node.despawn(turn.object("Shield", "Scope", "Cache"))


@action(1)
def place_door(turn):
    with suppress(ValueError):  # the key is taken
        turn.say(turn.node.place(turn.build.Door(), turn.pick(KEYS), world=turn.world()))


@action(1, by="client")
def load_level(turn):
    turn.machine.load([turn.pick(KEYS)], finish=turn.dice.random() < 0.7)


@action(1)
def spawn_puppet(turn):
    puppet = turn.node.spawn(turn.build.Puppet(), world=_destination(turn))
    turn.machine.figures[puppet] = figure = SimpleNamespace(height=1)
    turn.node.mirror(puppet, figure, poll=turn.dice.random() < 0.5)


@action(2)
def move_figure(turn):
    puppet = turn.object("Puppet")
    turn.machine.figures[puppet].height = turn.stamp()
    turn.node.mark(puppet)


@action(1)
def spawn_rocks(turn):
    count = turn.dice.randrange(8)
    columns = {"x": place(turn.dice, count), "y": place(turn.dice, count)}
    turn.node.spawn_many(turn.build.Rock, columns, world=_destination(turn))


@action(3)
def move_rocks(turn):
    with turn.world().columns(turn.build.Rock) as rocks:
        rocks["x"] += turn.dice.uniform(-9, 9)
        rocks["y"][::2] *= -1


@action(0.5)
def despawn_rocks(turn):
    turn.node.despawn_many(turn.world().all(turn.build.Rock)[::2])


# Writes


def _edit(turn, obj):
    names = [name for name in EDITS if hasattr(obj, name) and turn.machine.writes(obj, name)]
    for name in turn.dice.sample(names, min(len(names), turn.dice.choice([1, 2, 8]))):
        turn.say(name)
        EDITS[name](turn, obj)
    for name in ("chart", "ledger", "tiles"):  # often, so that patches follow each other closely
        if name in names:
            EDITS[name](turn, obj)


@action(30)
def write(turn):
    _edit(turn, turn.object())


@action(2)
def rewrite_what_is_sent_once(turn):
    turn.object(*SHIPS).born = turn.stamp()


@action(20, by="client")
def write_as_owner(turn):
    _edit(turn, turn.object(mine=True))


@action(2)
def move_everything(turn):
    for obj in turn.world():
        if kind(obj) in PLACED and turn.machine.writes(obj, "pos"):
            EDITS["pos"](turn, obj)


# Owners


@action(5)
def give(turn):
    turn.node.give(obj := turn.object(*OWNABLE, "Door"), turn.player_or_none())
    turn.game.promises.tell("giving", obj)


@action(2)
def correct(turn):
    gun, stamp = turn.object("Gun"), turn.stamp()
    values = [{"stamp": stamp, "echo": str(stamp)}, {"log": [stamp]}, {"slow": stamp}]
    turn.node.correct(gun, **turn.pick([*values, {"large": large(stamp, turn.dice)}]))


@action(3, by="client")
def claim(turn):
    turn.game.promises.messages.awaits(turn.node.claim(turn.object("Gun")), (True, False))


@action(2, by="client")
def pass_on(turn):
    turn.node.give(turn.object("Gun", "Bullet", "Mine", "Diary", mine=True), turn.player_or_none())


@action(4, by="client")
def shoot(turn):
    turn.require(turn.node.ready and turn.machine.replicates)
    turn.require(len(turn.node.world) < MOST_OBJECTS)
    cls = turn.pick([turn.build.Bullet, turn.build.Mine])
    turn.say(turn.machine.spawn(cls(dud=turn.dice.random() < 0.2, log=[1])))


@action(2, by="client")
def despawn_as_owner(turn):
    bullet = turn.object("Bullet", "Mine", mine=True)
    turn.node.despawn(bullet, turn.dice.choice([None, turn.build.Epitaph(of=bullet.net.id)]))


@action(1, by="client")
def overstep(turn):
    """What a client has no right to do raises where it is tried."""
    node, beacon = turn.node, turn.object("Beacon")
    attempts = [
        lambda: setattr(beacon, "pair", 0),
        lambda: node.despawn(beacon),
        lambda: node.give(beacon, node.player),
        lambda: node.spawn(turn.build.Tower()),
        lambda: node.send(turn.build.Decree()),
    ]
    with suppress(rc.AuthorityError):
        turn.pick(attempts)()
        turn.game.promises.authority.fail(f"{turn.machine} was not stopped")


@action(0.5, by="client")
def cheat(turn):
    """The same from a client with its own checks taken out, which only private parts can play."""
    turn.require(turn.machine.cheats)
    manager, beacon = turn.node._manager, turn.object("Beacon")
    manager.sender.post(notes.Despawn(beacon.net.id, None))
    manager.sender.post(notes.Give(beacon.net.id, turn.node.player.id))
    manager.sender.queued_notes.append(queued_note_for(turn.build.Decree(), manager.agreement))


# Messages and calls


def _send(turn, world, player):
    cls = turn.pick([turn.build.Letter, turn.build.Letter, turn.build.Parcel, turn.build.Rumour])
    about = referent(turn, turn.pick(list(world)))
    padding = bytes(turn.pick([0, 0, 0, 900, 5000]))
    message = cls(n=turn.stamp(), about=about, padding=padding)
    turn.say(kind(message), message.n, about)
    turn.game.promises.messages.sent(turn.machine, player, message)
    return message


@action(6)
def send(turn):
    player = turn.player()
    turn.node.send(_send(turn, player.world, player), to=player)


@action(6, by="client")
def send_to_server(turn):
    turn.require(turn.node.ready)
    turn.node.send(_send(turn, turn.node.world, turn.node.player))


def _call(turn):
    ship, n = turn.object(*SHIPS), turn.stamp()
    turn.game.promises.messages.awaits(turn.pick([ship.ask_host, ship.ask_owner])(n), [-n])
    if ship.net.mine or turn.node is turn.game.server:
        turn.pick([ship.steer, ship.flash])(turn.stamp())


@action(2)
def call(turn):
    _call(turn)


@action(3, by="client")
def call_as_client(turn):
    _call(turn)


@action(1, by="client")
def refresh(turn):
    turn.node.refresh(obj := turn.object() if turn.dice.random() < 0.7 else None)
    turn.game.promises.tell("refreshing", turn.machine, obj)


@action(0.5)
def raise_in_a_handler(turn):
    turn.pick(turn.game.machines).raises = True


# Interest


@action(3)
def see_around(turn):
    player = turn.player()
    anchor = turn.object(*SHIPS, world=player.world)
    radius, margin = turn.pick([0, 20, 60, 150]), turn.pick([0, 3, 30])
    turn.say(radius, margin)
    player.see_around(anchor, radius, margin=margin)
    turn.game.interest.of(player).look_from(anchor, radius, margin)
    turn.game.interest.limited.add(player.id)


@action(1)
def stop_seeing_around(turn):
    player = turn.player()
    viewpoints = turn.game.interest.of(player).viewpoints
    player.stop_seeing_around(anchor := turn.pick(list(viewpoints or ())))
    del viewpoints[anchor]


@action(4)
def hide_or_show(turn):
    player, server = turn.player(), turn.node
    obj = turn.object(*OWNABLE, "Door", "Puppet", "Shield", world=player.world)
    turn.say(shown := turn.pick([False, False, True, None]))
    {False: server.hide, True: server.show, None: server.reset_visibility}[shown](obj, player)
    turn.game.interest.of(player).pins[obj.net.id] = shown


@action(2)
def group_object(turn):
    turn.object(*OWNABLE).net.groups = turn.dice.sample(["red", "blue"], turn.dice.randrange(3))


@action(1)
def group_player(turn):
    turn.player().groups = turn.dice.sample(["red", "blue"], turn.dice.randrange(3))


@action(1)
def shift_fog(turn):
    turn.game.interest.fog += 1


@action(2)
def tie(turn):
    one = turn.object(*PLACED)
    other = turn.object(*PLACED, world=one.net.world)
    turn.node.tie(one, other)
    turn.game.interest.tie(one, other)


@action(1)
def untie(turn):
    turn.node.untie(obj := turn.object(*PLACED))
    turn.game.interest.untie(obj)


@action(1)
def set_budget(turn):
    player = turn.player()
    player.budget = turn.pick([None, 3000, 20_000])
    turn.say(player.budget)
    turn.game.interest.limited.add(player.id)


@action(1)
def set_priority(turn):
    turn.object().net.priority = turn.pick([0.1, 1, 50])


@action(0.5, by="client")
def forget_kept(turn):
    obj = turn.object("Tower", "Mine")
    turn.require(not obj.net.in_view)
    turn.node.despawn(obj)
