"""Optional values, references, tuples, records, and types with a codec of the game's own."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from replicast.kernel.bits import BitReader, BitWriter
from replicast.schema.codecs import Codec, Reader, Writer
from replicast.schema.kinds.base import (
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
    def __init__(self, label: str, inner: Kind) -> None:
        super().__init__(label, inner)
        self._inner = inner
        self.exact = inner.exact
        self.hashes_apart = inner.hashes_apart
        self.breadth = inner.breadth

    @property
    def required(self) -> Kind:
        return self._inner

    def describe(self) -> str:
        return f"{self._inner.describe()} | None"

    def check(self, value: Any) -> Any:
        return None if value is None else self._inner.check(value)

    def write(self, out: BitWriter, value: Any) -> None:
        out.flag(value is not None)
        if value is not None:
            self._inner.write(out, value)

    def read(self, source: BitReader) -> Any:
        return self._inner.read(source) if source.flag() else None

    def link(self, value: Any, resolve: Resolve) -> Any:
        return None if value is None else self._inner.link(value, resolve)

    def references(self, value: Any) -> list[Any]:
        return [] if value is None else self._inner.references(value)

    def plain(self, value: Any, identify: Callable[[Any], object]) -> object:
        return None if value is None else self._inner.plain(value, identify)

    def non_finite(self, value: Any) -> list[NonFinite]:
        return [] if value is None else self._inner.non_finite(value)


class Reference(Kind):
    """Sent as its target's id: 0 for None, and for a target that is not spawned yet."""

    has_references = exact = hashes_apart = True
    breadth = OBJECT_WEIGHT

    def __init__(self, label: str, targets: tuple[type, ...], nullable: bool) -> None:
        super().__init__(label)
        self.targets = targets
        self._nullable = nullable

    def describe(self) -> str:
        return f"ref({', '.join(sorted(target.__name__ for target in self.targets))})"

    def check(self, value: Any) -> Any:
        if isinstance(value, self.targets) or (value is None and self._nullable):
            return value
        raise self.wrong_type(" or ".join(f"a {cls.__name__}" for cls in self.targets), value)

    def write(self, out: BitWriter, value: Any) -> None:
        target = value if isinstance(value, Id) else 0 if value is None else value.__entity__.id
        out.small(target >> SERIAL_BITS, 0)
        out.sized(target & LAST_SERIAL)

    def read(self, source: BitReader) -> Id | None:
        block, serial = source.below(MOST_BLOCKS, 0), source.sized()
        if serial > LAST_SERIAL:
            raise self.malformed("has an impossible id")
        return Id(block << SERIAL_BITS | serial) if block or serial else None

    def link(self, value: Any, resolve: Resolve) -> Any:
        return None if value is None else resolve(value, self.targets)

    def references(self, value: Any) -> list[Any]:
        return [] if value is None else [value]

    def plain(self, value: Any, identify: Callable[[Any], object]) -> object:
        return None if value is None else identify(value)


class Tuple(Kind):
    """A fixed number of values. Subclasses say how they are taken apart and put together."""

    def __init__(self, label: str, parts: Sequence[Kind]) -> None:
        super().__init__(label, *parts)
        self._parts = parts
        self.exact = all(part.exact for part in parts)
        self.breadth = OBJECT_WEIGHT + sum(part.breadth for part in parts)

    def describe(self) -> str:
        return f"tuple[{describe_all(self._parts)}]"

    def _split(self, value: Any) -> Iterable[Any]:
        if not isinstance(value, tuple | list):
            raise self.wrong_type("a tuple", value)
        if len(value) != len(self._parts):
            raise ValueError(f"{self.label} takes {len(self._parts)} values, not {len(value)}")
        return value

    def _join(self, values: list[Any]) -> Any:
        return tuple(values)

    def _pairs(self, value: Any) -> Iterable[tuple[Kind, Any]]:
        return zip(self._parts, self._split(value), strict=True)

    def check(self, value: Any) -> Any:
        return self._join([kind.check(part) for kind, part in self._pairs(value)])

    def write(self, out: BitWriter, value: Any) -> None:
        for kind, part in self._pairs(value):
            kind.write(out, part)

    def read(self, source: BitReader) -> Any:
        return self._join([kind.read(source) for kind in self._parts])

    def link(self, value: Any, resolve: Resolve) -> Any:
        if not self.has_references:
            return value
        return self._join([kind.link(part, resolve) for kind, part in self._pairs(value)])

    def plain(self, value: Any, identify: Callable[[Any], object]) -> object:
        return tuple(kind.plain(part, identify) for kind, part in self._pairs(value))

    def non_finite(self, value: Any) -> list[NonFinite]:
        pairs = enumerate(self._pairs(value)) if self.finite else ()
        return [found.within(at) for at, (kind, part) in pairs for found in kind.non_finite(part)]


class RecordKind(Tuple):
    """A named tuple or a frozen dataclass. None of the class's own code runs on what arrives."""

    def __init__(self, label: str, cls: type, parts: dict[str, Kind]) -> None:
        super().__init__(label, list(parts.values()))
        self._cls = cls
        self._names = list(parts)
        self.exact = False  # the class decides what is equal

    def describe(self) -> str:
        pairs = zip(self._names, self._parts, strict=True)
        return f"({', '.join(f'{name}: {kind.describe()}' for name, kind in pairs)})"

    def _split(self, value: Any) -> Iterable[Any]:
        if type(value) is not self._cls:  # a subclass would lose what it adds
            raise self.wrong_type(f"a {self._cls.__name__}", value)
        return [getattr(value, name) for name in self._names]

    def _join(self, values: list[Any]) -> Any:
        if issubclass(self._cls, tuple):
            return tuple.__new__(self._cls, values)
        record: object = object.__new__(self._cls)
        for name, value in zip(self._names, values, strict=True):
            object.__setattr__(record, name, value)
        return record


class _FloatCollector(Writer):
    """Notes the floats that a codec writes."""

    def __init__(self) -> None:
        super().__init__()
        self.floats: list[float] = []

    def write_float(self, value: float) -> None:
        super().write_float(value)
        self.floats.append(float(value))


class Custom(LengthPrefixed):
    """Its bits are wrapped with their length, so a faulty codec cannot misread its neighbours."""

    breadth = OBJECT_WEIGHT

    def __init__(self, label: str, codec: Codec[Any], finite: bool) -> None:
        super().__init__(label)
        self.finite = finite
        self._codec = codec
        self.polled = not codec.immutable

    def describe(self) -> str:
        return f"codec({self._codec.type.__name__})"

    def check(self, value: Any) -> Any:
        if not isinstance(value, self._codec.type):
            raise self.wrong_type(f"a {self._codec.type.__name__}", value)
        self.pack(value)
        return value

    def plain(self, value: Any, identify: Callable[[Any], object]) -> object:
        return self.pack(value)

    def non_finite(self, value: Any) -> list[NonFinite]:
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
        self._encode(writer := Writer(), value)
        data = writer.take()
        if len(data) > MAX_BYTES:
            raise ValueError(f"{self.label} takes {len(data):,} bytes; the limit is {MAX_BYTES:,}")
        return data

    def unpack(self, data: bytes) -> Any:
        try:
            return self.check(self._codec.read(Reader(data)))
        except Exception as error:
            raise self.malformed(f"cannot be read by its codec: {error!r}") from error
