"""Numbers, vectors, enums, strings and bytes."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Mapping, Sequence, Set
from typing import Any

from replicast.kernel.bits import BitReader, BitWriter
from replicast.kernel.tables.quantizer import Quantizer
from replicast.kernel.vectors.portable_math import encoded_nan
from replicast.schema.errors import SchemaError
from replicast.schema.kinds.base import MAX_BYTES, Kind, LengthPrefixed, NonFinite
from replicast.schema.options import Options


def _limits(options: Options) -> str:
    names = ("min", "max", "precision", "wrap")
    given = {name: value for name in names if (value := getattr(options, name)) is not None}
    shown = (f"{name}={int(value) if value % 1 == 0 else value}" for name, value in given.items())
    return f"({', '.join(shown)})" if given else ""


class _Number(Kind):
    """The base of the kinds that a table stores as numbers, in `width` words of a row."""

    def __init__(self, label: str, name: str, quantizer: Quantizer, width: int = 1) -> None:
        super().__init__(label)
        self._name = name
        self._quantizer = quantizer
        self.quantizers = [quantizer] * width
        self.finite = quantizer.finite

    def describe(self) -> str:
        """Return the type's name, with its range and rounding or its members."""
        return self._name

    def _read_word(self, source: BitReader) -> int:
        word = self._quantizer.read(source)
        if not self._quantizer.admits(word):
            raise self.malformed("is out of range")
        return word


class Integer(_Number):
    """The kind of `int`: a signed 64-bit number, with an optional range or wrap-around."""

    form = "integer"
    value_type = int
    exact = hashes_apart = True

    def __init__(self, label: str, options: Options) -> None:
        if options.precision is not None:
            raise SchemaError(f"{label}: precision rounds floats, and an int is always exact")
        if any(
            limit is not None and limit % 1 for limit in (options.min, options.max, options.wrap)
        ):
            raise SchemaError(f"{label}: an int's min, max and wrap must be whole numbers")
        try:
            quantizer = Quantizer(label, True, options.min, options.max, None, options.wrap)
        except OverflowError:
            raise SchemaError(f"{label}: an int's range must fit in 64 signed bits") from None
        super().__init__(label, "int" + _limits(options), quantizer)

    def check(self, value: Any) -> int:
        """Return the value as an int, wrapped if the field wraps, or raise if out of range."""
        return self._quantizer.check_int(value)

    def write(self, out: BitWriter, value: int) -> None:
        """Append the integer, in a fixed number of bits if its range is closed."""
        self._quantizer.write(out, value % 2**64)

    def read(self, source: BitReader) -> int:
        """Read an integer, and raise `Malformed` if it is out of range."""
        return self._quantizer.int_of(self._read_word(source))


def _real_quantizer(label: str, options: Options) -> Quantizer:
    if options.precision and options.wrap and not 1 < options.wrap / options.precision < 2**50:
        raise SchemaError(f"{label}: precision must divide wrap into 2 to 2**50 steps")
    limits = options.min, options.max, options.precision, options.wrap
    return Quantizer(label, False, *limits, options.finite)


class Real(_Number):
    """The kind of `float`, with an optional range, rounding or wrap-around."""

    form = "real"
    value_type = float

    def __init__(self, label: str, options: Options) -> None:
        super().__init__(label, "float" + _limits(options), _real_quantizer(label, options))

    def check(self, value: Any) -> float:
        """Return the value as a float within the field's range. It is rounded only when sent."""
        return self._quantizer.check_real(value)

    def write(self, out: BitWriter, value: float) -> None:
        """Append the float, rounded to the field's precision if it has one."""
        value = value if value == value else encoded_nan(value)
        self._quantizer.write(out, self._quantizer.word_of(value))

    def read(self, source: BitReader) -> float:
        """Read a float, and raise `Malformed` if it is out of range."""
        return self._quantizer.real_of(self._read_word(source))

    def plain(self, value: float, identify: Callable[[Any], object]) -> object:
        """Return the float's wire word, so that floats that round alike compare equal."""
        return self._quantizer.word_of(value)

    def non_finite(self, value: float) -> list[NonFinite]:
        """Return the float in a list if it is a NaN or an infinity that a player may not write."""
        if not self.finite or math.isfinite(value):
            return []
        return [NonFinite(self.label, str(value))]


class Vector(_Number):
    """The kind of `Vec2`, `Vec3` and `Quat`. The field's options apply to each component."""

    form = "vector"

    def __init__(self, label: str, vector: type[tuple[float, ...]], options: Options) -> None:
        name = vector.__name__ + _limits(options)
        super().__init__(label, name, _real_quantizer(label, options), len(vector()))
        self.value_type = self.vector = vector
        self.item_weight = len(self.quantizers)

    def check(self, value: Any) -> tuple[float, ...]:
        """Convert any sequence of the right number of valid floats to the field's vector type."""
        wanted = len(self.quantizers)
        sized = hasattr(value, "__len__") and getattr(value, "ndim", 1) == 1
        if not sized or isinstance(value, str | bytes | Mapping | Set):
            raise self.wrong_type(f"a sequence of {wanted} numbers", value)
        if len(value) != wanted:
            raise ValueError(f"{self.label} takes {wanted} numbers, not {len(value)}")
        return tuple.__new__(self.vector, map(self._quantizer.check_real, value))

    def write(self, out: BitWriter, value: tuple[float, ...]) -> None:
        """Append each component, rounded to the field's precision if it has one."""
        for part in value:
            number = part if part == part else encoded_nan(part)
            self._quantizer.write(out, self._quantizer.word_of(number))

    def read(self, source: BitReader) -> tuple[float, ...]:
        """Read a vector, and raise `Malformed` if any component is out of range."""
        parts = [self._quantizer.real_of(self._read_word(source)) for _ in self.quantizers]
        return tuple.__new__(self.vector, parts)

    def plain(self, value: tuple[float, ...], identify: Callable[[Any], object]) -> object:
        """Return the components' wire words, so that vectors that round alike compare equal."""
        return tuple(map(self._quantizer.word_of, value))

    def non_finite(self, value: tuple[float, ...]) -> list[NonFinite]:
        """Return the components that are NaN or infinite, if a player may not write those."""
        if not self.finite or all(map(math.isfinite, value)):
            return []
        parts = enumerate(value)
        return [NonFinite(self.label, str(it), (at,)) for at, it in parts if not math.isfinite(it)]


class Choice(_Number):
    """The kind of a bool or an enum, which is sent as the index of its member."""

    form = "choice"
    exact = hashes_apart = True

    def __init__(self, label: str, cls: type) -> None:
        self.members: tuple[Any, ...] = tuple(cls) if issubclass(cls, enum.Enum) else (False, True)
        if not self.members:
            raise SchemaError(f"{label}: the enum {cls.__name__} has no members")
        names = "bool" if cls is bool else f"enum({', '.join(m.name for m in self.members)})"
        super().__init__(label, names, Quantizer(label, True, 0, len(self.members) - 1))
        self.value_type = self.cls = cls
        self._indices = {id(member): index for index, member in enumerate(self.members)}

    def index(self, value: Any) -> int:
        """Return the index of a member, or raise TypeError if the value is not one."""
        index = self._indices.get(id(value))
        if index is not None:
            return index
        if self.cls is bool and getattr(value, "dtype", None) == "bool" and value.shape == ():
            return int(value)  # NumPy's
        raise self.wrong_type(f"a {self.cls.__name__}", value)

    def check(self, value: Any) -> Any:
        """Return the member that the value stands for. A NumPy bool becomes a Python bool."""
        return self.members[self.index(value)]

    def write(self, out: BitWriter, value: Any) -> None:
        """Append the member's index, in as few bits as the number of members needs."""
        self._quantizer.write(out, self.index(value))

    def read(self, source: BitReader) -> Any:
        """Read an index and return its member, or raise `Malformed` if there is none."""
        return self.members[self._read_word(source)]

    def plain(self, value: Any, identify: Callable[[Any], object]) -> object:
        """Return the member's index, which is the same in every build that shares the enum."""
        return self.index(value)


class OneOf(Kind):
    """The kind of a `Literal`, which is sent as the index of its alternative."""

    exact = True

    def __init__(self, label: str, values: Sequence[Any]) -> None:
        super().__init__(label)
        self.values = values
        self._indices = {(type(value), value): index for index, value in enumerate(values)}

    def describe(self) -> str:
        """Return the alternatives as text, in order."""
        return f"literal({', '.join(map(repr, self.values))})"

    def includes(self, value: Any) -> bool:
        """Return whether a value matches one of the alternatives in both type and value."""
        return any(type(value) is type(each) and value == each for each in self.values)

    def check(self, value: Any) -> Any:
        """Accept a value that is one of the alternatives."""
        if not self.includes(value):
            choices = ", ".join(map(repr, self.values))
            raise ValueError(f"{self.label} must be one of {choices}, not {value!r:.80}")
        return value

    def write(self, out: BitWriter, value: Any) -> None:
        """Append the index of the alternative that the value equals."""
        out.small(self._indices[type(value), value], 1)

    def read(self, source: BitReader) -> Any:
        """Read an index and return its alternative, or raise `Malformed` if there is none."""
        return self.values[source.below(len(self.values), 1)]


class Flags(Kind):
    """The kind of an `enum.Flag`, whose values are combinations of members."""

    def __init__(self, label: str, cls: type[enum.Flag]) -> None:
        super().__init__(label)
        self.value_type = self.cls = cls

    def describe(self) -> str:
        """Return the name and value of each flag as text."""
        return f"flags({', '.join(f'{member.name}={member.value}' for member in self.cls)})"

    def check(self, value: Any) -> enum.Flag:
        """Accept an instance of the flag class whose value fits in 64 bits."""
        if not isinstance(value, self.cls):
            raise self.wrong_type(f"a {self.cls.__name__}", value)
        if not 0 <= value.value < 2**64:
            raise ValueError(f"{self.label} takes flags that fit in 64 bits, not {value!r}")
        return value

    def write(self, out: BitWriter, value: enum.Flag) -> None:
        """Append the combined flags as one unsigned integer."""
        out.sized(value.value)

    def read(self, source: BitReader) -> enum.Flag:
        """Read a combination of flags, and raise `Malformed` if the class rejects it."""
        try:
            return self.cls(source.sized())
        except ValueError:
            raise self.malformed("has an unknown flag") from None

    def plain(self, value: enum.Flag, identify: Callable[[Any], object]) -> object:
        """Return the combined flags as an integer."""
        return value.value


class Bytes(LengthPrefixed):
    """The kind of `bytes`, with an optional maximum length."""

    name = "bytes"
    value_type: type | None = bytes
    exact = hashes_apart = has_text = True

    def __init__(self, label: str, options: Options) -> None:
        super().__init__(label)
        self._most = min(options.max_length or MAX_BYTES, MAX_BYTES)

    @property
    def most_bytes(self) -> int:
        """The size of the longest value."""
        return self._most

    def describe(self) -> str:
        """Return the type's name, with its maximum length if the field sets one."""
        return self.name if self._most == MAX_BYTES else f"{self.name}(max_length={self._most})"

    def check(self, value: Any) -> Any:
        """Return a bytes-like value as `bytes`, or raise ValueError if it is too long."""
        if not isinstance(value, bytes | bytearray | memoryview):
            raise self.wrong_type("bytes", value)
        return self._within_limit(bytes(value))

    def _within_limit(self, value: Any) -> Any:
        if len(value) > self._most:
            raise ValueError(f"{self.label} is at most {self._most:,} long, not {len(value):,}")
        return value

    def pack(self, value: Any) -> bytes:
        """Return the bytes unchanged, as they need no encoding."""
        return bytes(value)

    def unpack(self, data: bytes) -> Any:
        """Return the received bytes, or raise `Malformed` if they are too long."""
        if len(data) > self._most:
            raise self.malformed("is too long")
        return data


class Text(Bytes):
    """The kind of `str`.

    Lone surrogates are allowed, so that a string arrives exactly as written.
    """

    name = "str"
    value_type = str

    @property
    def most_bytes(self) -> int:
        """The size of the longest value, at four bytes for each character."""
        return 4 * self._most

    def check(self, value: Any) -> Any:
        """Return the value as a plain `str`, or raise ValueError if it has too many characters."""
        if not isinstance(value, str):
            raise self.wrong_type("a str", value)
        return self._within_limit(value if type(value) is str else str.__str__(value))

    def pack(self, value: str) -> bytes:
        """Encode the string as UTF-8, keeping lone surrogates."""
        return value.encode("utf-8", "surrogatepass")

    def unpack(self, data: bytes) -> Any:
        """Decode UTF-8, and raise `Malformed` if it is invalid or too long."""
        try:
            return self._within_limit(data.decode("utf-8", "surrogatepass"))
        except ValueError:
            raise self.malformed("is too long, or is not UTF-8") from None
