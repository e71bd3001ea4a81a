"""Items that move between containers. `Secrecy` judges who is sent them, by their stamps."""

from collections import defaultdict
from contextlib import suppress

import replicast as rc
from simulation.actions import MOST_OBJECTS
from simulation.checker import Checker
from simulation.classes import CONTAINING, contents, kind, places_of
from simulation.edits import place
from simulation.script import action


def _stamp(turn, item):
    item.stamp = turn.stamp()
    item.echo = str(item.stamp)


def _edit(turn, container, name, change):
    """The server edits a player's satchel by correcting it."""
    if turn.machine.hosting and kind(container) == "Satchel":
        change(items := list(getattr(container, name)))
        turn.node.correct(container, **{name: items})
    else:
        change(getattr(container, name))


def _put(turn, item, container, name):
    if name == "pocket":
        container.pocket = item
    elif name == "drawers":
        container.drawers[turn.stamp()] = item
    elif name == "safe":
        container.safe.add(item)
    else:
        _edit(turn, container, name, lambda items: items.insert(turn.dice.randrange(3), item))


def _take(turn, item, container, name):
    if name == "pocket":
        container.pocket = None
    elif name == "drawers":
        del container.drawers[next(k for k, it in container.drawers.items() if it is item)]
    else:
        _edit(turn, container, name, lambda items: items.remove(item))


def _free_place(turn, world):
    container = turn.object(*CONTAINING, world=world)
    name = turn.pick(CONTAINING[kind(container)])
    turn.require(name != "pocket" or container.pocket is None)
    return container, name


def _inside(obj):
    """An object and all that it contains."""
    fields = CONTAINING.get(kind(obj), ())
    return [obj, *(each for name in fields for it in contents(obj, name) for each in _inside(it))]


@action(3)
def stock_container(turn):
    world, build = turn.world(), turn.build
    turn.require(len(world) < MOST_OBJECTS)
    loot = [build.Loot(pocket=build.Loot()), build.Loot()]
    made = turn.pick(
        [
            build.Locker(pos=place(turn.dice), shelf=loot[:1], safe={loot[1]}),
            build.Locker(pos=place(turn.dice), drawers=dict(enumerate(loot))),
            build.Satchel(left=loot),
        ]
    )
    turn.say(turn.node.spawn(made, turn.player_or_none(), world=world))


@action(8)
def move_item(turn):
    item = turn.object("Loot")
    target = None if turn.dice.random() < 0.2 else _free_place(turn, item.net.world)
    turn.require(target is None or target[0] not in _inside(item))
    for former in places_of(item):
        _take(turn, item, *former)
    if target is not None:
        _put(turn, item, *target)
    item.lying = target is None
    for each in _inside(item):
        _stamp(turn, each)


@action(1)
def misplace_item(turn):
    """A second place is refused, and so is one inside the item."""
    item = turn.object("Loot")
    container, name = _free_place(turn, item.net.world)
    turn.require(places_of(item) or container in _inside(item))
    turn.require(name != "safe" or item not in container.safe)  # which would change nothing
    with suppress(ValueError):
        _put(turn, item, container, name)
        turn.game.promises[OnePlace].fail(f"{item!r} was put in {container!r} as well")


@action(2)
def trade_container(turn):
    turn.node.give(turn.object("Locker", "Satchel"), turn.player_or_none())


@action(1)
def shuffle_shelf(turn):
    turn.dice.shuffle(turn.object("Locker").shelf)


@action(1)
def destroy_container(turn):
    obj = turn.object(*CONTAINING)
    for each in _inside(obj):
        turn.game.promises.tell("despawning", turn.machine, each)
    turn.node.despawn(obj)


@action(4, by="client")
def repack_satchel(turn):
    satchel = turn.object("Satchel", mine=True)
    source, target = turn.dice.sample([satchel.left, satchel.right], 2)
    turn.require(turn.machine.writes(satchel, "left"))
    source.remove(item := turn.pick([item for item in source if item and item.net.in_view]))
    target.append(item)


class OnePlace(Checker):
    """On the server after each tick, and on each client whenever a handler could look."""

    promise = "one place"

    def ticked(self):
        for world in {player.world: None for player in self.game.server.players}:
            self._check(self.game.host, world)

    def saw(self, machine, event):
        news = not machine.hosting and isinstance(event, rc.Spawned | rc.Changed)
        if news and kind(event.obj) in CONTAINING:
            self._check(machine, machine.node.world)

    def _check(self, machine, world):
        found = defaultdict(list)
        for cls, names in CONTAINING.items():
            for obj in world.all(getattr(machine.build, cls)):
                for item in (it for name in names if obj.net.in_view for it in contents(obj, name)):
                    found[item].append(obj)
        for item in world.all(machine.build.Loot):
            places, name = found[item], f"Loot#{item.net.id} on {machine}"
            container = places[0] if places else None
            if not item.net.in_view:
                continue
            if len(places) + item.lying != 1:
                self.fail(f"{name} is in {len(places) + item.lying} places")
            elif item.net.container is not container:
                self.fail(f"{name} is in {container!r}, and says {item.net.container!r}")
            elif container and item.net.owner is not container.net.owner:
                self.fail(f"{name} has not the owner of its container")
