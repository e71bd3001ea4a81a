"""Numbers, vectors, enums, strings and bytes."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Mapping, Sequence, Set
from typing import Any

from replicast.kernel.bits import BitReader, BitWriter
from replicast.kernel.tables.quantizer import Quantizer
from replicast.schema.errors import SchemaError
from replicast.schema.kinds.base import MAX_BYTES, Kind, LengthPrefixed, NonFinite
from replicast.schema.options import Options


def _limits(options: Options) -> str:
    names = ("min", "max", "precision", "wrap")
    given = {name: value for name in names if (value := getattr(options, name)) is not None}
    shown = (f"{name}={int(value) if value % 1 == 0 else value}" for name, value in given.items())
    return f"({', '.join(shown)})" if given else ""


class _Number(Kind):
    def __init__(self, label: str, name: str, scale: Quantizer, lanes: int = 1) -> None:
        super().__init__(label)
        self._name = name
        self._scale = scale
        self.scales = [scale] * lanes
        self.finite = scale.finite

    def describe(self) -> str:
        return self._name

    def _read_word(self, source: BitReader) -> int:
        word = self._scale.read(source)
        if not self._scale.admits(word):
            raise self.malformed("is out of range")
        return word


class Integer(_Number):
    form = "integer"
    exact = hashes_apart = True

    def __init__(self, label: str, options: Options) -> None:
        if options.precision is not None:
            raise SchemaError(f"{label}: precision rounds floats, and an int is always exact")
        if any(
            limit is not None and limit % 1 for limit in (options.min, options.max, options.wrap)
        ):
            raise SchemaError(f"{label}: an int's min, max and wrap must be whole numbers")
        try:
            scale = Quantizer(label, True, options.min, options.max, None, options.wrap)
        except OverflowError:
            raise SchemaError(f"{label}: an int's range must fit in 64 signed bits") from None
        super().__init__(label, "int" + _limits(options), scale)

    def check(self, value: Any) -> int:
        return self._scale.check_int(value)

    def write(self, out: BitWriter, value: int) -> None:
        self._scale.write(out, value % 2**64)

    def read(self, source: BitReader) -> int:
        return self._scale.int_of(self._read_word(source))


def _real_scale(label: str, options: Options) -> Quantizer:
    if options.precision and options.wrap and not 1 < options.wrap / options.precision < 2**50:
        raise SchemaError(f"{label}: precision must divide wrap into 2 to 2**50 steps")
    limits = options.min, options.max, options.precision, options.wrap
    return Quantizer(label, False, *limits, options.finite)


class Real(_Number):
    form = "real"

    def __init__(self, label: str, options: Options) -> None:
        super().__init__(label, "float" + _limits(options), _real_scale(label, options))

    def check(self, value: Any) -> float:
        return self._scale.check_real(value)

    def write(self, out: BitWriter, value: float) -> None:
        self._scale.write(out, self._scale.word_of(value))

    def read(self, source: BitReader) -> float:
        return self._scale.real_of(self._read_word(source))

    def plain(self, value: float, identify: Callable[[Any], object]) -> object:
        return self._scale.word_of(value)

    def non_finite(self, value: float) -> list[NonFinite]:
        if not self.finite or math.isfinite(value):
            return []
        return [NonFinite(self.label, str(value))]


class Vector(_Number):
    form = "vector"

    def __init__(self, label: str, vector: type[tuple[float, ...]], options: Options) -> None:
        name = vector.__name__ + _limits(options)
        super().__init__(label, name, _real_scale(label, options), len(vector()))
        self.vector = vector
        self.breadth = len(self.scales)

    def check(self, value: Any) -> tuple[float, ...]:
        wanted = len(self.scales)
        sized = hasattr(value, "__len__") and getattr(value, "ndim", 1) == 1
        if not sized or isinstance(value, str | bytes | Mapping | Set):
            raise self.wrong_type(f"a sequence of {wanted} numbers", value)
        if len(value) != wanted:
            raise ValueError(f"{self.label} takes {wanted} numbers, not {len(value)}")
        return tuple.__new__(self.vector, map(self._scale.check_real, value))

    def write(self, out: BitWriter, value: tuple[float, ...]) -> None:
        for part in value:
            self._scale.write(out, self._scale.word_of(part))

    def read(self, source: BitReader) -> tuple[float, ...]:
        parts = [self._scale.real_of(self._read_word(source)) for _ in self.scales]
        return tuple.__new__(self.vector, parts)

    def plain(self, value: tuple[float, ...], identify: Callable[[Any], object]) -> object:
        return tuple(map(self._scale.word_of, value))

    def non_finite(self, value: tuple[float, ...]) -> list[NonFinite]:
        if not self.finite or all(map(math.isfinite, value)):
            return []
        parts = enumerate(value)
        return [NonFinite(self.label, str(it), (at,)) for at, it in parts if not math.isfinite(it)]


class Choice(_Number):
    """A bool or an enum, sent as its place among the members."""

    form = "choice"
    exact = hashes_apart = True

    def __init__(self, label: str, cls: type) -> None:
        self.members: tuple[Any, ...] = tuple(cls) if issubclass(cls, enum.Enum) else (False, True)
        if not self.members:
            raise SchemaError(f"{label}: the enum {cls.__name__} has no members")
        names = "bool" if cls is bool else f"enum({', '.join(m.name for m in self.members)})"
        super().__init__(label, names, Quantizer(label, True, 0, len(self.members) - 1))
        self.cls = cls
        self._indices = {id(member): index for index, member in enumerate(self.members)}

    def index(self, value: Any) -> int:
        index = self._indices.get(id(value))
        if index is not None:
            return index
        if self.cls is bool and getattr(value, "dtype", None) == "bool" and value.shape == ():
            return int(value)  # NumPy's
        raise self.wrong_type(f"a {self.cls.__name__}", value)

    def check(self, value: Any) -> Any:
        return self.members[self.index(value)]

    def write(self, out: BitWriter, value: Any) -> None:
        self._scale.write(out, self.index(value))

    def read(self, source: BitReader) -> Any:
        return self.members[self._read_word(source)]

    def plain(self, value: Any, identify: Callable[[Any], object]) -> object:
        return self.index(value)


class OneOf(Kind):
    """A `Literal`, sent as its place among the alternatives."""

    exact = True

    def __init__(self, label: str, values: Sequence[Any]) -> None:
        super().__init__(label)
        self._values = values
        self._indices = {(type(value), value): index for index, value in enumerate(values)}

    def describe(self) -> str:
        return f"literal({', '.join(map(repr, self._values))})"

    def check(self, value: Any) -> Any:
        if not any(type(value) is type(each) and value == each for each in self._values):
            choices = ", ".join(map(repr, self._values))
            raise ValueError(f"{self.label} must be one of {choices}, not {value!r:.80}")
        return value

    def write(self, out: BitWriter, value: Any) -> None:
        out.small(self._indices[type(value), value], 1)

    def read(self, source: BitReader) -> Any:
        return self._values[source.below(len(self._values), 1)]


class Flags(Kind):
    """An `enum.Flag`, whose values are combinations of members."""

    def __init__(self, label: str, cls: type[enum.Flag]) -> None:
        super().__init__(label)
        self._cls = cls

    def describe(self) -> str:
        return f"flags({', '.join(f'{member.name}={member.value}' for member in self._cls)})"

    def check(self, value: Any) -> enum.Flag:
        if not isinstance(value, self._cls):
            raise self.wrong_type(f"a {self._cls.__name__}", value)
        if not 0 <= value.value < 2**64:
            raise ValueError(f"{self.label} takes flags that fit in 64 bits, not {value!r}")
        return value

    def write(self, out: BitWriter, value: enum.Flag) -> None:
        out.sized(value.value)

    def read(self, source: BitReader) -> enum.Flag:
        try:
            return self._cls(source.sized())
        except ValueError:
            raise self.malformed("has an unknown flag") from None

    def plain(self, value: enum.Flag, identify: Callable[[Any], object]) -> object:
        return value.value


class Bytes(LengthPrefixed):
    name = "bytes"
    exact = hashes_apart = True

    def __init__(self, label: str, options: Options) -> None:
        super().__init__(label)
        self._most = min(options.max_length or MAX_BYTES, MAX_BYTES)

    def describe(self) -> str:
        return self.name if self._most == MAX_BYTES else f"{self.name}(max_length={self._most})"

    def check(self, value: Any) -> Any:
        if not isinstance(value, bytes | bytearray | memoryview):
            raise self.wrong_type("bytes", value)
        return self._within_limit(bytes(value))

    def _within_limit(self, value: Any) -> Any:
        if len(value) > self._most:
            raise ValueError(f"{self.label} is at most {self._most:,} long, not {len(value):,}")
        return value

    def pack(self, value: Any) -> bytes:
        return bytes(value)

    def unpack(self, data: bytes) -> Any:
        if len(data) > self._most:
            raise self.malformed("is too long")
        return data


class Text(Bytes):
    """Lone surrogates pass, since a `str` arrives exactly as written."""

    name = "str"

    def check(self, value: Any) -> Any:
        if not isinstance(value, str):
            raise self.wrong_type("a str", value)
        return self._within_limit(value if type(value) is str else str.__str__(value))

    def pack(self, value: str) -> bytes:
        return value.encode("utf-8", "surrogatepass")

    def unpack(self, data: bytes) -> Any:
        try:
            return self._within_limit(data.decode("utf-8", "surrogatepass"))
        except ValueError:
            raise self.malformed("is too long, or is not UTF-8") from None
