"""A game of items and containers that any authority can play at random, and its checkers.

The game writes into each item who may see it, in the same tick as it moves the item. So a copy on
any node says whether it has leaked, whatever migrations and handoffs came in between.
"""

import replicast as rc
from replicast.replication.containment.fields import ContainerField

EVERYONE, NOBODY = -1, 0  # any other audience is a player's id


class Item(rc.Replica, delivery="reliable"):
    audience: int = EVERYONE
    lying: bool = False
    holds: int = 0  # in its fields that everyone may see
    pocket: "list[Item | None]" = rc.field(default_factory=list, contains=True)


class Hero(rc.Replica, position="pos", orphans="host", delivery="reliable"):
    pos: rc.Vec2 = rc.Vec2(50, 50)
    holds: int = 0
    locked: bool = True
    hand: Item | None = rc.field(default=None, contains=True)
    belt: dict[int, Item | None] = rc.field(default_factory=dict, contains=True)
    pack: list[Item | None] = rc.field(default_factory=list, contains=True, visible=rc.OWNER)
    vault: list[Item | None] = rc.field(default_factory=list, contains=True, visible=rc.HOST)
    chest: set[Item] = rc.field(
        default_factory=set, contains=True, visible=lambda hero, player: not hero.locked
    )


SCHEMA = rc.Schema("inventory", [Item, Hero])
FIELDS = {Item: ("pocket",), Hero: ("hand", "belt", "pack", "vault", "chest")}
PUBLIC = ("pocket", "hand", "belt")
MOST_ITEMS = 20


def equipped():
    return Hero(hand=Item(pocket=[Item()]), pack=[Item()], chest={Item(), Item(pocket=[Item()])})


def contents(container, name):
    value = getattr(container, name)
    items = value.values() if name == "belt" else [value] if name == "hand" else value
    return sorted((item for item in items if item and item.net.alive), key=lambda it: it.net.id)


def places(world):
    """The containers and fields that name each item."""
    found = {item: [] for item in world.all(Item)}
    for container in [*world.all(Hero), *world.all(Item)]:
        for name in FIELDS[type(container)]:
            for item in contents(container, name):
                found.setdefault(item, []).append((container, name))
    return found


def _inside(obj):
    held = (it for name in FIELDS[type(obj)] for it in contents(obj, name))
    return [obj, *(each for item in held for each in _inside(item))]


def _take(item, container, name):
    if name == "hand":
        container.hand = None
    elif name == "belt":
        del container.belt[next(key for key, it in container.belt.items() if it is item)]
    else:
        getattr(container, name).remove(item)


def _put(item, container, name):
    if name == "hand":
        container.hand = item
    elif name == "belt":
        container.belt[max(container.belt, default=0) + 1] = item
    else:
        (container.chest.add if name == "chest" else getattr(container, name).append)(item)


def act(node, dice):
    """Do one thing to the node's own objects, and then label them all."""
    world, roll = node.world, dice.randrange(12)
    if not (heroes := world.all(Hero)):
        return
    hero, items = dice.choice(heroes), world.all(Item)
    target = dice.choice([hero, hero, *items[:2]])
    name = dice.choice(FIELDS[type(target)])
    item = dice.choice(items) if items and (roll or len(items) >= MOST_ITEMS) else Item()
    if roll == 1:
        hero.locked = not hero.locked
    elif roll == 2:
        hero.pack.reverse()
    elif roll == 3 and item.net.alive and len(items) > MOST_ITEMS // 2:
        node.despawn(item)
    elif target not in _inside(item) and (name != "hand" or target.hand is None):
        for former in places(world).get(item, ()):
            _take(item, *former)
        item.lying = roll == 4 and item.net.alive
        if not item.lying:
            _put(item, target, name)
    label(world)


def label(world):
    for root in [*world.all(Hero), *(item for item in world.all(Item) if item.lying)]:
        _label(root, EVERYONE)


def _label(obj, audience):
    obj.holds = _public_count(obj)
    if isinstance(obj, Item):
        obj.audience = audience
    for name in FIELDS[type(obj)]:
        inner = audience
        if name == "pack":
            inner = obj.net.owner.id if obj.net.owner else NOBODY
        elif name == "vault" or (name == "chest" and obj.locked):
            inner = NOBODY
        for item in contents(obj, name):
            _label(item, inner)


def _public_count(obj):
    return sum(len(contents(obj, name)) for name in FIELDS[type(obj)] if name in PUBLIC)


def check_places(world):
    """Each item that a node has is in exactly one place, and shares its container's owner."""
    for item, found in places(world).items():
        assert len(found) + item.lying == 1, f"{item!r} is not in one place: {found}"
        container = found[0][0] if found else None
        assert item.net.container is container, f"{item!r} is not in one place with {container!r}"
        assert not found or item.net.owner is container.net.owner, f"{item!r} has another owner"
    for obj in [*world.all(Hero), *world.all(Item)]:
        assert _public_count(obj) == obj.holds, f"{obj!r} has items that are not in one place"


def check_secrets(node):
    for item in node.world.all(Item):
        assert item.audience in (EVERYONE, node.player.id), f"{item!r} has leaked to {node.player}"


def forget_received_contents(monkeypatch):
    """Sabotage: a node that takes containers over does not work out what is in them."""
    real = ContainerField.watch

    def watch(field, row):
        (super(ContainerField, field).watch if row in field.shadows else real.__get__(field))(row)

    monkeypatch.setattr(ContainerField, "watch", watch)


def open_every_container(monkeypatch):
    """Sabotage: everyone who sees a container sees all that is in it."""
    real = ContainerField._place

    def place(field, row):
        found = real(field, row)
        found.shared = True
        return found

    monkeypatch.setattr(ContainerField, "_place", place)
