"""How each field is changed. A field's name means the same in every class that has it."""

import math
import struct
import zlib
from dataclasses import replace
from random import Random

import numpy as np

import replicast as rc
from simulation.classes import Cell, Mood, Order, Plan, Wait, kind

SIZE = 100  # of the map, each way from the middle
RISING = ("stamp", "slow", "sure", "throttle")  # the fields that only ever get a new stamp


def place(dice, dimensions=2):
    return [dice.uniform(-SIZE, SIZE) for _ in range(dimensions)]


def large(stamp, dice):
    return large_of(stamp, 4 * dice.choice([1, 200, 251, 700, 6000]))


def large_of(stamp, size):
    """A stamp, and noise that follows from it, which neither a patch nor compression shortens."""
    return struct.pack("<I", stamp) + Random(stamp).randbytes(size - 4)


def is_sealed(data):
    """Whether a value is empty, or begins with the checksum of the rest as its writer left it."""
    return not any(data) or data[:4] == struct.pack("<I", zlib.crc32(data[4:]))


def _splice(turn, data):
    dice, body = turn.dice, bytearray(data[4:])
    if not body or dice.random() < 0.1:
        body = bytearray(dice.choice([5, 300, 1500, 1500, 70_000]))
    for _ in range(dice.choice([1, 1, 20])):
        at, size = dice.randrange(len(body) + 1), dice.choice([1, 1, 1, 40])
        body[at : at + dice.choice([size, size, 0, 3])] = dice.randbytes(size)
    return struct.pack("<I", zlib.crc32(body)) + body


def _tiles(turn, obj):
    dice, tiles = turn.dice, obj.tiles
    at, tile = (dice.randrange(24), dice.randrange(24)), dice.randrange(9)
    match dice.randrange(6):
        case 0:
            obj.tiles = np.full((24, 24), tile, np.uint16)
        case 1:
            obj.tiles += 1
        case 2:
            np.add(tiles[at[0]], tile, out=tiles[at[0]])
        case 3:
            tiles.T[at[0], 2:] = tile
        case _:
            tiles[at] = tile
    cells = obj.tiles.reshape(-1)
    cells[:2].view("<u4")[0] = zlib.crc32(cells[2:])


def referent(turn, obj):
    targets = [o for o in obj.net.world if kind(o) in ("Ship", "Scout", "Gun")]
    return turn.dice.choice([None, *targets])


def _stamp(turn, obj):
    obj.stamp = turn.stamp()
    obj.echo = str(obj.stamp)


def _move(turn, obj):
    if turn.dice.random() < 0.3:
        obj.pos = place(turn.dice, len(obj.pos))
    else:
        obj.pos = [each + turn.dice.uniform(-5, 5) for each in obj.pos]
    _stamp(turn, obj)


def _edit_list(dice, items, item):
    at = dice.randrange(len(items) + 1)
    match dice.randrange(8):
        case 0 if items:
            items.pop(at - 1)
        case 1 if items:
            items[at - 1] = item
        case 2:
            items.insert(at, item)
        case 3:
            items[at : at + 2] = [item] * dice.randrange(4)
        case 4:
            items.reverse()
        case 5:
            list.insert(items, at, item)  # past the subclass, as heapq does
        case _:
            items.append(item)


def _log(turn, obj):
    if turn.dice.random() < 0.1:
        obj.log = range_of(turn.dice)
    else:
        _edit_list(turn.dice, obj.log, turn.dice.randrange(1000))


def range_of(dice):
    return list(range(dice.choice([0, 3, 900])))


def _hold(turn, obj):
    key = turn.dice.choice("abc")
    if turn.dice.random() < 0.2:
        dict.pop(obj.hold, key, None)
        dict.update(obj.hold, {turn.dice.choice("abc"): [3]})
    elif key not in obj.hold:
        obj.hold[key] = [1, 2]
    elif turn.dice.random() < 0.2:
        del obj.hold[key]
    else:
        _edit_list(turn.dice, obj.hold[key], turn.dice.randrange(1000))


def _tags(turn, obj):
    toggled = set(turn.dice.sample("abcdef", 2))
    if turn.dice.random() < 0.3:
        set.symmetric_difference_update(obj.tags, toggled)
    else:
        obj.tags ^= toggled


def _dial(turn, obj):
    obj.dial.turns += 1


def _cloak(turn, obj):
    obj.cloak = turn.dice.randrange(3)
    turn.node.reconsider(obj)


def _tilt(turn, obj):
    angle = turn.dice.uniform(0, math.tau)
    obj.tilt = rc.Quat(0, math.sin(angle), 0, math.cos(angle))


def _plan(dice, depth=3):
    step = dice.choice([Cell(1, 0), Wait(1, 0), Mood.ANGRY, 0.5])
    return Plan(step, tuple(_plan(dice, depth - 1) for _ in range(dice.randrange(depth))))


def _deed(turn, _=None):
    build, dice = turn.build, turn.dice
    item = build.Item(dice.choice(list(build.Stance)), dice.randrange(3))
    if hasattr(item, "wear"):
        return dice.choice([0, 7, Cell(1, 0), Wait(1, 0), item, replace(item, wear=0.5)])
    return dice.choice([0, 7, Cell(1, 0), item])


VALUES = {
    **dict.fromkeys(["dossier", "gold", "coins"], lambda turn, _: turn.stamp()),
    "plan": lambda turn, _: turn.dice.choice([None, _plan(turn.dice)]),
    "goal": lambda turn, obj: turn.dice.choice([referent(turn, obj), (1, 2), "home"]),
    "stance": lambda turn, _: turn.dice.choice(list(turn.build.Stance)),
    "deed": _deed,
    **dict.fromkeys([*RISING, "secret", "password", "paint"], lambda turn, _: turn.stamp()),
    "heading": lambda turn, _: turn.dice.uniform(-720, 720),
    "health": lambda turn, _: turn.dice.choice([0, 50, 100]),  # often back to what it was
    "mass": lambda turn, _: turn.dice.choice([0.0, -0.0, 0.1, 1e300, math.inf, math.nan]),
    "charge": lambda turn, obj: turn.dice.choice([0.5, obj.charge - 1]),  # which may be infinite
    "docked": lambda _, obj: not obj.docked,
    "mood": lambda turn, _: turn.dice.choice(list(Mood)),
    "bounty": lambda turn, _: turn.dice.choice([None, 0, -(2**63), 2**63 - 1]),
    "order": lambda turn, _: turn.dice.choice([None, Order("go", turn.stamp())]),
    "cell": lambda turn, _: Cell(turn.dice.randrange(3), turn.dice.randrange(3)),
    "large": lambda turn, _: large(turn.stamp(), turn.dice),
    "chart": lambda turn, obj: _splice(turn, obj.chart),
    "ledger": lambda turn, obj: _splice(turn, obj.ledger),
    "target": referent,
    "team": lambda turn, _: turn.dice.randrange(2),
    "face": lambda turn, _: turn.dice.choice(["", "é", "mask" * 400]),
    "motto": lambda turn, _: turn.dice.choice(["", "onward", "on" * 900]),
}


def _assignment(name):
    return lambda turn, obj: setattr(obj, name, VALUES[name](turn, obj))


EDITS = {name: _assignment(name) for name in VALUES} | {
    "stamp": _stamp,
    "pos": _move,
    "tilt": _tilt,
    "dial": _dial,
    "tiles": _tiles,
    "cloak": _cloak,
    "log": _log,
    "hold": _hold,
    "tags": _tags,
    "deeds": lambda turn, obj: _edit_list(turn.dice, obj.deeds, _deed(turn)),
    "shots": lambda turn, obj: obj.shots.append(turn.dice.random()),
    "plans": lambda turn, obj: _edit_list(turn.dice, obj.plans, turn.stamp()),
    "escorts": lambda turn, obj: _edit_list(turn.dice, obj.escorts, referent(turn, obj)),
}
