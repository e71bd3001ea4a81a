"""Alters a script: which cues it has, or one number or blob at any depth in one of them.

Frames are packed to the bit, so a changed byte turns all that follows into noise. But the kernel's
source can be watched as it reads real traffic, which shows where each value lies, and in what code.
"""

import contextlib
import re
from typing import NamedTuple
from unittest.mock import patch

from fuzz.duel.script import Cue, Kind
from replicast.kernel import COMPILED
from replicast.kernel.bits import BitReader, BitWriter

EDGES = [1 << n for n in (0, 1, 2, 3, 4, 5, 8, 16, 24, 31, 32, 40, 41, 53, 55, 59, 60, 62, 63, 64)]
REALS = [0x7FF0 << 48, 0xFFF0 << 48, 0x7FF8 << 48, (0x7FF0 << 48) - 1, 0xFFE0 << 48, 1, 1 << 63]
JSON = [b"null", b"1e999", b"-1", b'""', b'"\\ud800"', b"[]", b"[[]]", b"[{}]", b"{}", b'{"x":[1]}']
JSON_VALUE = re.compile(rb'"[^"]*"|\[[^][]*\]|\{[^{}]*\}')
LONGEST_HEADER = 3  # bytes before a frame or a note
MOST_LAYOUTS = 100_000


class Value(NamedTuple):
    code: str  # the method that reads it, or "padding"
    arguments: tuple[int, ...]
    value: int | bytes


LAYOUTS: dict[bytes, list[Value]] = {}
SEEN: dict[str, list[Value]] = {}  # in real traffic, by code


@contextlib.contextmanager
def watching():
    """Learn the layout of all that is read meanwhile. A compiled kernel cannot be watched."""
    readings, reading_of, depth = [], {}, 0

    def load(source, data, real=BitReader.load):
        reading_of[source] = []
        readings.append((bytes(data), reading_of[source]))
        real(source, data)

    def watched(code, real):
        def read(source, *arguments):
            nonlocal depth
            depth += 1
            try:
                value = real(source, *arguments)
            finally:
                depth -= 1
            if not depth and source in reading_of:
                values = reading_of[source]
                aligns = code == "bits" and arguments[0] < 8 and not value and not source.left % 8
                after_notes = values and values[-1].code in ("blob", "small")
                values.append(
                    Value("padding" if aligns and after_notes else code, arguments, value)
                )
            return value

        return read

    with contextlib.ExitStack() as patches:
        if not COMPILED:
            codes = {
                c: watched(c, getattr(BitReader, c)) for c in ("bits", "small", "sized", "blob")
            }
            patches.enter_context(patch.multiple(BitReader, load=load, **codes))
        yield
    for data, values in readings:
        if values and data not in LAYOUTS and write(values) == data:
            LAYOUTS[data] = values
            for value in dict.fromkeys(values):
                SEEN.setdefault(value.code, []).append(value)


def write(values):
    out = BitWriter()
    for code, arguments, value in values:
        if code == "padding":
            out.bits(0, -out.size % 8)
        else:
            getattr(out, code)(value, *arguments)
    return out.take()


def alter_bytes(data, random):
    for start in range(LONGEST_HEADER + 1):
        if (values := LAYOUTS.get(data[start:])) and random.random() < 0.9:
            values = _alter_values(values, random)
            altered = write(values)
            if len(LAYOUTS) < MOST_LAYOUTS and values:
                LAYOUTS.setdefault(altered, values)
            return data[:start] + altered
    at = random.randrange(len(data) + 1)
    before, byte, after = data[:at], data[at : at + 1], data[at + 1 :]
    flipped = bytes(each ^ 1 << random.randrange(8) for each in byte)
    middle = random.choice([flipped, flipped, random.randbytes(1), b"", b"\0", b"\xff" * 9 + byte])
    return before + middle + after if random.random() < 0.9 else before


def _alter_values(values, random):
    weights = [1 + len(LAYOUTS.get(each.value, ())) for each in values]
    (at,) = random.choices(range(len(values)), weights)
    before, (code, arguments, value), after = values[:at], values[at], values[at + 1 :]
    if random.random() < 0.1:
        return before + values[max(0, at + random.randint(-12, 12)) :]  # some skipped or repeated
    if code == "blob":
        other = random.choice(SEEN[code]).value
        value = alter_bytes(value, random) if random.random() < 0.7 else other
    elif code != "padding":
        width = arguments[0] if code == "bits" else 64
        value = _alter_number(value, code, width, random) % (1 << width)
    return [*before, Value(code, arguments, value), *after]


def _alter_number(value, code, width, random):
    if width == 1:
        return value ^ 1
    if code == "bits" and width in (32, 64) and random.random() < 0.6:
        return random.choice(REALS) >> 64 - width
    near = random.choice([value, value, random.choice(EDGES), random.choice(SEEN[code]).value, 0])
    return near + random.choice([-2, -1, 1, 2, 4] if near == value else [-2, -1, 0, 0])


def _alter_json(text, random):
    start = random.randrange(len(text) + 1)
    if not (found := JSON_VALUE.search(text, start)):
        return alter_bytes(text, random)
    other = random.choice(random.choice([JSON, JSON_VALUE.findall(text)]))
    return text[: found.start()] + other + text[found.end() :]


def alter(cues, random, stock):
    """`stock` is another script, to draw on."""
    sent = [at for at, cue in enumerate(cues) if cue.kind > Kind.MOVE]
    place, how = random.randint(0, len(cues)), random.random()
    if how < 0.15 or not sent:
        cues.insert(place, random.choice([cue for cue in stock if cue.kind]))
    elif how < 0.18:
        cues.insert(place, Cue(Kind.UPDATE, bytes([random.choice([1, 8, 40, 255])])))
    elif how < 0.23:
        cues.insert(place, Cue(Kind.MOVE, random.randbytes(1)))
    elif how < 0.33:
        cue = cues.pop(random.choice(sent))
        cues[place:place] = random.choice([[], [cue], [cue, cue]])
    else:
        (at,) = random.choices(sent, [min(len(cues[at].data), 40) + 1 for at in sent])
        kind, content = cues[at]
        alter_content = _alter_json if kind is Kind.DESCRIPTION else alter_bytes
        cues[at] = Cue(kind, alter_content(content, random))
