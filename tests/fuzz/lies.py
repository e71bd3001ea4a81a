"""Inputs that alter one value deep in real traffic, which is then encoded and sealed as usual.

Most of what replicast reads is packed to the bit, compressed, signed or summed, so a changed byte
seldom gets past the outermost check. An input of these targets is a *plot* instead:

    plot   lies, one after another
    lie    a topic:1, which time that it comes up:1, dice:14

The target plays a fixed scene, and offers its plot each value that is about to be sent or stored.
The dice choose a way down through the value, and what to put there.
"""

import contextlib
import dataclasses
import enum
import logging
import math
from collections import Counter
from random import Random

LIE = 16  # bytes
MOST_LIES = 6
EVERY_TIME = 192  # an occasion from here up means "from then on"

EDGES = [0, 1, 2, 3, 4, 5, -1, 64, 1 << 12, 1 << 16, 1 << 20, 1 << 24, 1 << 31, 1 << 32, 1 << 40]
EDGES += [1 << 48, 1 << 60, 1 << 62, 1 << 63, 1 << 64, -(1 << 63)]
REALS = [0.0, -1.0, 0.5, 1e-3, 1e-300, 1e3, 1e18, 1e150, 1e308, -1e308, math.inf, math.nan]
TEXTS = ["", " ", "net", "_x", "0", "-1", "nan", "inf", "1e999", "\0", "\ud800", "²", "{}", "[x]"]
TEXTS += ["a:1", "a:0", "[::1]:1", "9" * 5000]
MOST = (1 << 63) - 1  # where bytes belong, a lesser number would be taken for a size to allocate
STRANGERS = [0, 1, 2, MOST, b"", "", (1, 1), (2, True), ("", 1), (0, b"x"), (MOST, b"")]
JSON = [None, True, 0, -1, 1.5, math.nan, 10**30, "", "x", [], [[]], [None], ["x"], {}, {"x": None}]


class Dice:
    """`fields` are loaded: they are the choices at the first records on the way down."""

    def __init__(self, data, fields):
        self._rolls, self.fields = iter(data), iter(fields)

    def below(self, count):
        return next(self._rolls, 0) % count

    def among(self, choices):
        return choices[self.below(len(choices))]


class Plot:
    """`topics` are the names of what it may be offered, or of deep parts, as in "PeerInfo.name".

    `insides` says how to read and write the bytes of a field, as in "HandoffOut.transfer". With
    `untyped`, as for JSON, a value may become one of another type.
    """

    def __init__(self, data, topics, insides=None, untyped=False):
        lies = [data[at : at + LIE] for at in range(0, len(data) - LIE + 1, LIE)][:MOST_LIES]
        self._lies = [(topics[lie[0] % len(topics)], lie[1], lie[2:]) for lie in lies]
        self._insides, self._untyped, self._offered = insides or {}, untyped, Counter()

    def tell(self, topic, value, seal=lambda value: value):
        """`seal(value)`, with any lies that are due, unless they cannot even be encoded."""
        count, told = self._offered[topic], value
        self._offered[topic] += 1
        with contextlib.suppress(Exception):
            for about, occasion, rolls in self._lies:
                name, *fields = about.split(".")
                if name == topic and _is_due(occasion, count):
                    told = self._alter(told, Dice(rolls, fields))
            return seal(told)
        return seal(value)

    def _alter(self, value, dice, inside=None):
        if self._untyped and (value is None or dice.below(8) == 7):
            return dice.among(JSON)
        if isinstance(value, bytes) and inside and dice.below(8) < 7:
            read, write = inside
            return write(self._alter(read(value), dice))
        if field_names(value):
            return self._alter_record(value, dice)
        if isinstance(value, dict):
            pairs = self._alter_items(list(value.items()), dice, self._alter_entry)
            return dict(pairs)
        if isinstance(value, tuple | list | set | frozenset):
            items = sorted(value, key=repr) if isinstance(value, set | frozenset) else list(value)
            return type(value)(self._alter_items(items, dice, lambda *it: self._alter(*it, inside)))
        return _scalar(value, dice)

    def _alter_record(self, record, dice):
        named = isinstance(record, tuple)
        name = next(dice.fields, None) or dice.among(field_names(record))
        inside = self._insides.get(f"{type(record).__name__}.{name}")
        change = {name: self._alter(getattr(record, name), dice, inside)}
        return record._replace(**change) if named else dataclasses.replace(record, **change)

    def _alter_entry(self, pair, dice):
        key, value = pair
        if dice.below(8) == 7:
            return _scalar(key, dice), value
        return key, self._alter(value, dice)

    def _alter_items(self, items, dice, alter):
        if not items:
            return [dice.among(JSON if self._untyped else STRANGERS)]
        at, how = dice.below(len(items)), dice.below(16)
        before, item, after = items[:at], items[at], items[at + 1 :]
        if how < 4:
            return [before + after, before, [item, *before, *after], [*items, item]][how]
        return [*items, alter(item, dice)] if how == 4 else [*before, alter(item, dice), *after]


def field_names(value):
    """The fields of a dataclass or a named tuple. Any other value has none."""
    if dataclasses.is_dataclass(value):
        return list(value.__dataclass_fields__)
    return getattr(value, "_fields", ())


def _is_due(occasion, count):
    """Early occasions are the likelier, since many topics have only one or two."""
    nth = (0, 0, 0, 1, 1, 2, 3, occasion // 8)[occasion % 8]
    return count == nth or (occasion >= EVERY_TIME and count > nth)


def _scalar(value, dice):
    if isinstance(value, enum.Enum):
        return dice.among(list(type(value)))
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return dice.among([dice.among(EDGES), value]) + dice.among([0, -1, 1, -1, 2, -3, 30, 600])
    if isinstance(value, float):
        return dice.among(REALS)
    if isinstance(value, str):
        damaged = _damage(value.encode(errors="replace"), dice).decode("latin-1")
        return dice.among([damaged, dice.among(TEXTS)])
    if isinstance(value, bytes):
        return _damage(value, dice)
    return dice.among([True, 0, 1, MOST, -1.0, math.nan, b"", b"\xff", "", ()])  # for None


def _damage(data, dice):
    at = (dice.below(256) * 256 + dice.below(256)) % (len(data) or 1)
    before, byte, after, other = data[:at], data[at : at + 1], data[at + 1 :], dice.below(256)
    flipped = before + bytes(each ^ 1 << other % 8 for each in byte) + after
    replaced = before + bytes([other]) + after
    filled = before + b"\xff" * min(8, len(after) + 1) + after[7:]
    return dice.among([flipped, flipped, replaced, filled, before, b"", data + bytes([other])])


def plots(topics):
    """The truth, and then one lie on each topic."""
    yield b""
    for number, topic in enumerate(topics):
        yield bytes([number, 0]) + Random(topic).randbytes(LIE - 2)


def mutate(data, random):
    """Another lie, or another ending to one. A scene is dear, so no run should be wasted."""
    lies = [data[at : at + LIE] for at in range(0, len(data) - LIE + 1, LIE)]
    kept = random.sample(lies, random.randint(0, min(len(lies), 2)))
    start = random.choice([b"", *lies])[: random.randrange(8)]
    fresh = [start + random.randbytes(LIE - len(start)), random.randbytes(LIE)]
    return b"".join(kept + fresh)


class _Alarm(logging.Handler):
    def __init__(self):
        super().__init__()
        self.errors = []

    def emit(self, record):
        if record.exc_info:
            self.errors.append(record.exc_info[1])


@contextlib.contextmanager
def nothing_swallowed():
    """Raises any exception that replicast caught and only logged. The rest of the log is muted."""
    log, alarm = logging.getLogger("replicast"), _Alarm()
    log.addHandler(alarm)
    try:
        yield
    finally:
        log.removeHandler(alarm)
    for error in alarm.errors:
        raise error
