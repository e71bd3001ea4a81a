"""The page's section "Values": types from their spellings, and their bits.

An enum's value is its member's name, a reference is an id, and a record or vector is a tuple.
"""

import ast
import math
import re
import struct

from .bits import WORD, Reader, Writer, fold, signed, unfold

ITEM_TYPES = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
CODES = dict(zip(ITEM_TYPES.split(), "?bhiqBHIQefd", strict=True))


class Type:
    lanes = 0  # of numbers

    def pack(self, value):
        out = Writer()
        self.write(out, value)
        return out.bytes()

    def unpack(self, data):
        source = Reader(data)
        value = self.read(source)
        source.end()
        return value


class Number(Type):
    """An int or a float, or with more lanes a vector."""

    def __init__(self, integral, lanes=1, members=None, **options):
        self.lanes, self.members = lanes, members
        self.low, self.high = options.get("min", -math.inf), options.get("max", math.inf)
        self.ieee = not integral and "precision" not in options
        self.k = 1 / options["precision"] if "precision" in options else None
        self.range = None
        if not self.ieee and "wrap" in options:
            count = math.ceil(options["wrap"] / options.get("precision", 1) - 1e-9)
            self.k = self.k and count / options["wrap"]
            self.range = 0, count - 1
        elif not self.ieee and "min" in options and "max" in options:
            self.range = signed(self.word(self.low, True)), signed(self.word(self.high, True))

    def word(self, value, bare=False):
        if self.ieee:
            return int.from_bytes(struct.pack("<d", value), "little")
        if self.k:
            return int(math.copysign(int(abs(value * self.k) + 0.5), value)) % WORD
        return (self.members.index(value) if self.members and not bare else value) % WORD

    def value(self, words):
        values = [self._one(word) for word in words]
        return tuple(values) if self.lanes > 1 else values[0]

    def _one(self, word):
        if self.ieee:
            return struct.unpack("<d", word.to_bytes(8, "little"))[0]
        if self.k:
            return min(max(signed(word) / self.k, self.low), self.high)
        return self.members[word] if self.members else signed(word)

    def read_word(self, source):
        if self.ieee:
            return source.bits(32) << 32 if source.flag() else source.bits(64)
        if self.range:
            least, most = self.range
            return (least + source.bits((most - least).bit_length())) % WORD
        return unfold(source.sized()) % WORD

    def read(self, source):
        return self.value([self.read_word(source) for _ in range(self.lanes)])

    def write(self, out, value):
        for word in map(self.word, value if self.lanes > 1 else [value]):
            if self.ieee:
                out.flag(False)
                out.bits(word, 64)
            elif self.range:
                least, most = self.range
                out.bits(signed(word) - least, (most - least).bit_length())
            else:
                out.sized(fold(signed(word)))


class Blob(Type):
    def __init__(self, text):
        self.text = text

    def pack(self, value):
        return value.encode("utf-8", "surrogatepass") if self.text else value

    def unpack(self, data):
        return data.decode("utf-8", "surrogatepass") if self.text else data

    def read(self, source):
        return self.unpack(source.blob())

    def write(self, out, value):
        out.blob(self.pack(value))


class Array(Blob):
    """Its value is a flat tuple of its items."""

    def __init__(self, item_type, *shape):
        self.layout = struct.Struct(f"<{math.prod(map(int, shape))}{CODES[item_type]}")

    def pack(self, value):
        return self.layout.pack(*value)

    def unpack(self, data):
        return self.layout.unpack(data)


class Literal(Type):
    def __init__(self, choices):
        self.choices = choices

    def read(self, source):
        return self.choices[source.small(1)]


class Flags(Type):
    def read(self, source):
        return source.sized()


class Optional(Type):
    def __init__(self, inner):
        self.inner = inner

    def read(self, source):
        return self.inner.read(source) if source.flag() else None

    def write(self, out, value):
        out.flag(value is not None)
        if value is not None:
            self.inner.write(out, value)

    def edit(self, value, source):
        self.inner.edit(value, source)


class Reference(Type):
    def read(self, source):
        return source.small(0) << 27 | source.sized() or None

    def write(self, out, value):
        out.small((value or 0) >> 27, 0)
        out.sized((value or 0) % 2**27)


class Record(Type):
    def __init__(self, parts):
        self.parts = parts

    def read(self, source):
        return tuple(part.read(source) for part in self.parts)

    def write(self, out, value):
        for part, each in zip(self.parts, value, strict=True):
            part.write(out, each)


class Union(Type):
    """A value is its member's name and that member's value."""

    def __init__(self, members):
        self.members = members

    def read(self, source):
        name, kind = self.members[source.bits((len(self.members) - 1).bit_length())]
        return name, kind.read(source)


class Recursive(Type):
    def __init__(self, name, records):
        self.name, self.records = name, records

    def read(self, source):
        source.flag()
        return self.records[self.name].read(source)


class Collection(Type):
    def __init__(self, make, item):
        self.make, self.item = make, item

    def read(self, source):
        items = []
        for _ in range(source.small(1)):
            before = source.at
            items.append(self.item.read(source))
            if source.at == before:
                source.flag()
        return self.make(items)

    def edit(self, value, source):
        edit = {list: self._edit_list, dict: self._edit_dict, set: self._edit_set}[self.make]
        edit(value, source.bits(2), source)

    def _edit_list(self, value, code, source):
        if code == 0:
            self.item.edit(value[source.small(3)], source)
        elif code == 1:
            start = source.small(3)
            stop = start + source.small(0)
            value[start:stop] = self.read(source)
        else:
            value += self.read(source)

    def _edit_dict(self, value, code, source):
        key, item = self.item.parts
        if code == 0:
            item.edit(value[key.read(source)], source)
        elif code == 1:
            value.update([self.item.read(source)])
        elif code == 2:
            del value[key.read(source)]
        else:
            value.clear()

    def _edit_set(self, value, code, source):
        if code == 1:
            value -= self.read(source)
            value |= self.read(source)
        else:
            value.clear()


TOKEN = re.compile(r"""b?'(?:\\.|[^'\\])*'|b?"(?:\\.|[^"\\])*"|[\w.+-]+|\S""")
LANES = {"int": 1, "float": 1, "Vec2": 2, "Vec3": 3, "Quat": 4}
COLLECTIONS = {"tuple": tuple, "list": list, "set": set, "frozenset": frozenset}


def parse(spelling):
    """The type at the start of a spelling."""
    return _type([*TOKEN.findall(spelling), ""])


def _type(tokens, records=None):
    name = tokens.pop(0)
    if name == "(":
        kind = Record([part for _, part in _named(tokens, records)])
    elif name == "@":
        kind = Recursive(tokens.pop(0), records)
    elif name == "union" and _took(tokens, "("):
        kind = Union(_named(tokens, records))
    elif name == "recursive" and _took(tokens, "("):
        records = {}
        records.update(_named(tokens, records))
        kind = Recursive(next(iter(records)), records)
    else:
        inner = _listed(tokens, "]", lambda it: _type(it, records)) if _took(tokens, "[") else []
        options = _listed(tokens, ")", _option) if _took(tokens, "(") else []
        kind = _made(name, inner, options)
    return Optional(kind) if _took(tokens, "|") and _took(tokens, "None") else kind


def _made(name, inner, options):
    if name in LANES:
        values = {key: ast.literal_eval(value) for key, value in options}
        return Number(name == "int", LANES[name], **values)
    if name in ("bool", "enum"):
        members = [key for key, _ in options] or [False, True]
        return Number(True, 1, members, min=0, max=len(members) - 1)
    if name == "Fixed":
        return Number(False, precision=2**-32)
    if name in ("str", "bytes", "codec"):
        return Blob(name == "str")
    if name == "array":
        return Array(*(key for key, _ in options))
    if name == "literal":
        return Literal([ast.literal_eval(key) for key, _ in options])
    if name == "dict":
        return Collection(dict, Record(inner))
    if name == "tuple" and inner[-1] is not ...:
        return Record(inner)
    if name in COLLECTIONS:
        return Collection(COLLECTIONS[name], inner[0])
    return {"flags": Flags(), "ref": Reference(), "...": ...}[name]


def _took(tokens, token):
    return tokens[0] == token and tokens.pop(0)


def _listed(tokens, end, read):
    items = []
    while not _took(tokens, end):
        items.append(read(tokens))
        _took(tokens, ",")
    return items


def _named(tokens, records):
    return _listed(tokens, ")", lambda it: (it.pop(0), _took(it, ":") and _type(it, records)))


def _option(tokens):
    return tokens.pop(0), _took(tokens, "=") and tokens.pop(0)
