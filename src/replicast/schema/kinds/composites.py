"""Optional values, references, tuples, records, and types with a codec of the game's own."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from replicast.kernel.bits import BitReader, BitWriter
from replicast.schema.codecs import Codec, Reader, Writer
from replicast.schema.kinds.base import (
    BYTES_PER_NUMBER,
    MAX_BYTES,
    OBJECT_WEIGHT,
    Id,
    Kind,
    LengthPrefixed,
    NonFinite,
    Resolve,
    describe_all,
)

SERIAL_BITS = 27  # an id is the number of a block, then a serial number within it
LAST_SERIAL = (1 << SERIAL_BITS) - 1
MOST_BLOCKS = 1 << (63 - SERIAL_BITS)  # so that an id fits an `int`


class Optional(Kind):
    """The kind of `T | None`, which is sent as one bit and then the value, if there is one."""

    def __init__(self, label: str, inner: Kind) -> None:
        super().__init__(label, inner)
        self._inner = inner
        self.exact = inner.exact
        self.hashes_apart = inner.hashes_apart
        self.item_weight = inner.item_weight

    @property
    def required(self) -> Kind:
        """The kind of `T`, which handles every value other than None."""
        return self._inner

    @property
    def most_bytes(self) -> int:
        """The inner kind's limit, with room for a flag and a length."""
        return self._inner.most_bytes + BYTES_PER_NUMBER

    def describe(self) -> str:
        """Return the inner type's description, marked as allowing None."""
        return f"{self._inner.describe()} | None"

    def check(self, value: Any) -> Any:
        """Accept None, and check any other value as the inner kind does."""
        return None if value is None else self._inner.check(value)

    def write(self, out: BitWriter, value: Any) -> None:
        """Append one bit that says whether there is a value, and then the value."""
        out.flag(value is not None)
        if value is not None:
            self._inner.write(out, value)

    def read(self, source: BitReader) -> Any:
        """Read one bit, and then the value if the bit says that there is one."""
        return self._inner.read(source) if source.flag() else None

    def link(self, value: Any, resolve: Resolve) -> Any:
        """Resolve the references in the value, unless it is None."""
        return None if value is None else self._inner.link(value, resolve)

    def references(self, value: Any) -> list[Any]:
        """Return the objects or ids that the value refers to. None refers to nothing."""
        return [] if value is None else self._inner.references(value)

    def plain(self, value: Any, identify: Callable[[Any], object]) -> object:
        """Return the value's comparable form, or None for None."""
        return None if value is None else self._inner.plain(value, identify)

    def non_finite(self, value: Any) -> list[NonFinite]:
        """Return the NaNs and infinities in the value. None has none."""
        return [] if value is None else self._inner.non_finite(value)


class Reference(Kind):
    """The kind of a reference to a replica.

    It is sent as an id, or 0 for None or an unspawned one.
    """

    has_references = exact = hashes_apart = True
    item_weight = OBJECT_WEIGHT

    def __init__(self, label: str, targets: tuple[type, ...], nullable: bool) -> None:
        super().__init__(label)
        self.targets = targets
        self._nullable = nullable

    def describe(self) -> str:
        """Return the sorted names of the classes that the target may have."""
        return f"ref({', '.join(sorted(target.__name__ for target in self.targets))})"

    def check(self, value: Any) -> Any:
        """Accept an instance of one of the target classes, or None where that is allowed."""
        if isinstance(value, self.targets) or (value is None and self._nullable):
            return value
        raise self.wrong_type(" or ".join(f"a {cls.__name__}" for cls in self.targets), value)

    def write(self, out: BitWriter, value: Any) -> None:
        """Append the target's id as a block number and a serial number."""
        target = value if isinstance(value, Id) else 0 if value is None else value.__entity__.id
        out.small(target >> SERIAL_BITS, 0)
        out.sized(target & LAST_SERIAL)

    def read(self, source: BitReader) -> Id | None:
        """Read an id without looking up its object, and return None for 0."""
        block, serial = source.below(MOST_BLOCKS, 0), source.sized()
        if serial > LAST_SERIAL:
            raise self.malformed("has an impossible id")
        return Id(block << SERIAL_BITS | serial) if block or serial else None

    def link(self, value: Any, resolve: Resolve) -> Any:
        """Return what `resolve` gives for the target, or None if there is no target."""
        return None if value is None else resolve(value, self.targets)

    def references(self, value: Any) -> list[Any]:
        """Return a list that holds the target, or an empty one for None."""
        return [] if value is None else [value]

    def plain(self, value: Any, identify: Callable[[Any], object]) -> object:
        """Return what `identify` gives for the target, or None if there is no target."""
        return None if value is None else identify(value)


class Tuple(Kind):
    """The kind of a fixed-length tuple. Subclasses split and build other types with fixed parts."""

    value_type: type | None = tuple

    def __init__(self, label: str, parts: Sequence[Kind]) -> None:
        super().__init__(label, *parts)
        self.exact = all(part.exact for part in parts)
        self.item_weight = OBJECT_WEIGHT + sum(part.item_weight for part in parts)

    def describe(self) -> str:
        """Return the types of the parts as text, in order."""
        return f"tuple[{describe_all(self.parts)}]"

    def _split(self, value: Any) -> Iterable[Any]:
        if not isinstance(value, tuple | list):
            raise self.wrong_type("a tuple", value)
        if len(value) != len(self.parts):
            raise ValueError(f"{self.label} takes {len(self.parts)} values, not {len(value)}")
        return value

    def join(self, values: list[Any]) -> Any:
        """Build a value from parts that are already checked."""
        return tuple(values)

    def _pairs(self, value: Any) -> Iterable[tuple[Kind, Any]]:
        return zip(self.parts, self._split(value), strict=True)

    def check(self, value: Any) -> Any:
        """Check each part, and return a new value built from the checked parts."""
        return self.join([kind.check(part) for kind, part in self._pairs(value)])

    def write(self, out: BitWriter, value: Any) -> None:
        """Append the parts in order, with no count before them."""
        for kind, part in self._pairs(value):
            kind.write(out, part)

    def read(self, source: BitReader) -> Any:
        """Read the parts in order, and build the value from them."""
        return self.join([kind.read(source) for kind in self.parts])

    def link(self, value: Any, resolve: Resolve) -> Any:
        """Return the value with the references in its parts resolved.

        It is shared if it has none.
        """
        if not self.has_references:
            return value
        return self.join([kind.link(part, resolve) for kind, part in self._pairs(value)])

    def plain(self, value: Any, identify: Callable[[Any], object]) -> object:
        """Return a tuple of the parts' comparable forms."""
        return tuple(kind.plain(part, identify) for kind, part in self._pairs(value))

    def non_finite(self, value: Any) -> list[NonFinite]:
        """Return the NaNs and infinities in the parts, each with its part's position."""
        pairs = enumerate(self._pairs(value)) if self.finite else ()
        return [found.within(at) for at, (kind, part) in pairs for found in kind.non_finite(part)]


class RecordKind(Tuple):
    """The kind of a named tuple or frozen dataclass. Decoding runs none of the class's own code."""

    def __init__(self, label: str, cls: type, parts: dict[str, Kind]) -> None:
        super().__init__(label, list(parts.values()))
        self.value_type = self._cls = cls
        self.fields = parts
        self.exact = False  # the class decides what is equal

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """The default of each field that has a valid one."""
        stated = dict(getattr(self._cls, "_field_defaults", {}))
        for each in dataclasses.fields(self._cls) if dataclasses.is_dataclass(self._cls) else ():
            factory = each.default_factory
            stated[each.name] = each.default if factory is dataclasses.MISSING else factory()
        valid = {}
        for name, default in stated.items():
            with suppress(TypeError, ValueError):
                valid[name] = self.fields[name].check(default)
        return valid

    def describe(self) -> str:
        """Return the names and types of the record's fields as text, without its class name."""
        pairs = self.fields.items()
        return f"({', '.join(f'{name}: {kind.describe()}' for name, kind in pairs)})"

    def _split(self, value: Any) -> Iterable[Any]:
        if type(value) is not self._cls:  # a subclass would lose what it adds
            raise self.wrong_type(f"a {self._cls.__name__}", value)
        return [getattr(value, name) for name in self.fields]

    def join(self, values: list[Any]) -> Any:
        """Build a record from its fields' values, which are already checked."""
        if issubclass(self._cls, tuple):
            return tuple.__new__(self._cls, values)
        record: object = object.__new__(self._cls)
        for name, value in zip(self.fields, values, strict=True):
            object.__setattr__(record, name, value)
        return record


class _FloatCollector(Writer):
    """Notes the floats that a codec writes."""

    def __init__(self) -> None:
        super().__init__()
        self.floats: list[float] = []

    def write_float(self, value: float) -> None:
        """Write a float, and add it to `floats`."""
        super().write_float(value)
        self.floats.append(float(value))


class Custom(LengthPrefixed):
    """The kind of a type that has the game's own `Codec`.

    Its bits are sent with their length, so a faulty codec cannot misread the values around it.
    """

    has_text = True
    item_weight = OBJECT_WEIGHT

    def __init__(self, label: str, codec: Codec[Any], finite: bool) -> None:
        super().__init__(label)
        self.finite = finite
        self.value_type = codec.type
        self._codec = codec
        self.polled = not codec.immutable

    def describe(self) -> str:
        """Return the name of the codec's type, which is all that two builds can compare."""
        return f"codec({self._codec.type.__name__})"

    def check(self, value: Any) -> Any:
        """Accept an instance of the codec's type, if the codec can encode it and read it back."""
        self._require_type(value)
        data = self.pack(value)
        try:
            self._decode(data)
        except Exception as error:
            raise ValueError(f"{self.label} cannot be read back by its codec: {error!r}") from error
        return value

    def _require_type(self, value: Any) -> None:
        if not isinstance(value, self._codec.type):
            raise self.wrong_type(f"a {self._codec.type.__name__}", value)

    def _decode(self, data: bytes) -> Any:
        self._require_type(value := self._codec.read(Reader(data)))
        self.pack(value)
        return value

    def plain(self, value: Any, identify: Callable[[Any], object]) -> object:
        """Return the value's encoded bytes, because its type may not compare by value."""
        return self.pack(value)

    def non_finite(self, value: Any) -> list[NonFinite]:
        """Return the NaNs and infinities that the codec passes to `write_float`."""
        collector = _FloatCollector()
        if self.finite:
            self._encode(collector, value)
        floats = enumerate(collector.floats)
        return [NonFinite(self.label, str(it), (at,)) for at, it in floats if not math.isfinite(it)]

    def _encode(self, writer: Writer, value: Any) -> None:
        try:
            self._codec.write(writer, value)
        except Exception as error:
            raise ValueError(f"{self.label} cannot be written by its codec: {error}") from error

    def pack(self, value: Any) -> bytes:
        """Encode the value with the codec. Raise ValueError if that fails or is too long."""
        self._encode(writer := Writer(), value)
        data = writer.take()
        if len(data) > MAX_BYTES:
            raise ValueError(f"{self.label} takes {len(data):,} bytes; the limit is {MAX_BYTES:,}")
        return data

    def unpack(self, data: bytes) -> Any:
        """Decode the value with the codec, and turn any exception into `Malformed`."""
        try:
            return self._decode(data)
        except Exception as error:
            raise self.malformed(f"cannot be read by its codec: {error!r}") from error
