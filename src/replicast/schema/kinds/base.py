"""The base class of all kinds, and the limits on the size and weight of values."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Final, NamedTuple

from replicast.kernel.bits import BitReader, BitWriter, Malformed
from replicast.kernel.tables.quantizer import Quantizer

MAX_BYTES: Final = 16 << 20  # of one string or bytes value
MAX_ITEMS: Final = 1 << 20  # of one collection

# A value's weight stands for the time that it takes to read. Only what can vary is counted: each
# item of a collection by its `item_weight`, and strings by their length.
MAX_WEIGHT: Final = 1 << 15  # of a message from a player, or a field that a player may write
BYTES_PER_WEIGHT: Final = 128
BYTES_PER_NUMBER: Final = 16  # more than any number, count or tag takes
OBJECT_WEIGHT: Final = 4  # of a record, reference or the like, apart from what it holds
COLLECTION_WEIGHT: Final = 16  # of a collection, apart from its items
_ADVICE: Final = "split it up, or keep it in a field with authority=rc.HOST that the host fills"
_INHERITED: Final = (
    "has_references",
    "has_lists",
    "has_keys",
    "has_arrays",
    "has_text",
    "finite",
    "editable",
    "polled",
    "varies",
)

Resolve = Callable[[Any, tuple[type, ...]], Any]
"""Given a replica or an `Id`, and the classes that it may have: what to put in its place."""


class Id(int):
    """A received reference: the id of an object that has not been looked up yet."""

    __slots__ = ()


def as_id(target: Any, classes: tuple[type, ...]) -> Any:
    """Replace an object with its id, as a `Resolve`. An object that was never spawned is kept."""
    return target if isinstance(target, Id) else Id(target.__entity__.id) or target


class NonFinite(NamedTuple):
    """Describes one NaN or infinity inside a value, and where it is."""

    label: str
    number: str  # as text, since NaN does not equal itself
    place: tuple[object, ...] = ()  # the parts and keys that lead to it; a list's items are alike

    def within(self, part: object) -> NonFinite:
        """Return the same number, as seen from the value that has this one as `part`."""
        return self._replace(place=(part, *self.place))


class Kind(ABC):
    """Checks, encodes and decodes the values of one field type.

    `label` names the field in errors.
    """

    form = "blob"  # how a column stores it
    quantizers: Sequence[Quantizer | None] = (None,)  # one for each word that it occupies in a row
    exact = False  # whether equal values are the same value, and still equal when they arrive
    has_references = False
    has_lists = False
    has_keys = False  # whether it is, or holds, a dictionary or a set
    has_arrays = False
    has_text = False  # whether it is, or holds, a string, bytes or what a codec writes
    finite = False  # whether it can hold a NaN or an infinity that a player may not write
    editable = False  # whether it is, or holds, a collection
    polled = False  # whether it can change with no way to notice
    varies = False  # whether its values have any weight
    hashes_apart = False  # whether no sender can find many values that share a hash
    item_weight = 1  # the fixed weight of one such item in a collection
    value_type: type | None = None  # the class of its values, by which a union tells them apart

    def __init__(self, label: str, *parts: Kind) -> None:
        self.label = label
        self.parts: Sequence[Kind] = parts
        for trait in _INHERITED:
            if any(getattr(part, trait) for part in parts):
                setattr(self, trait, True)

    @property
    def required(self) -> Kind:
        """The kind of the values other than None. It differs from this one only for `Optional`."""
        return self

    @property
    def most_bytes(self) -> int:
        """A size that no packed value exceeds, or past which none is compressed."""
        return MAX_BYTES if self.varies else BYTES_PER_NUMBER * self.item_weight

    def walk(self) -> Iterator[Kind]:
        """Yield this kind, and all the kinds that it is made of."""
        yield self
        for part in self.parts:
            yield from part.walk()

    @abstractmethod
    def describe(self) -> str:
        """Return the type as text.

        Two kinds can read each other's values only if theirs are equal.
        """

    @abstractmethod
    def check(self, value: Any) -> Any:
        """Return the value as a field stores it. Raise TypeError or ValueError, with `label`."""

    @abstractmethod
    def write(self, out: BitWriter, value: Any) -> None:
        """Append a value that has passed `check` to a bit stream."""

    @abstractmethod
    def read(self, source: BitReader) -> Any:
        """Read a valid value, with an `Id` for each reference, or raise `Malformed`."""

    def link(self, value: Any, resolve: Resolve) -> Any:
        """Return a copy of `value` with `resolve` applied to each reference.

        Immutable parts are shared.
        """
        return value

    def plain(self, value: Any, identify: Callable[[Any], object]) -> object:
        """Return what the wire keeps of `value`, in a form that compares and prints alike
        everywhere.
        """
        return value

    def pack(self, value: Any) -> bytes:
        """Encode one whole value as bytes."""
        out = BitWriter()
        self.write(out, value)
        return out.take()

    def unpack(self, data: bytes) -> Any:
        """Decode one whole value from the bytes that `pack` returned."""
        return self.read(BitReader(data))

    def same(self, one: Any, other: Any) -> bool:
        """Return whether two values would have the same encoding."""
        return bool(one == other if self.exact else self.pack(one) == self.pack(other))

    def equal(self, one: Any, other: Any) -> bool:
        """Return whether two values are equal, which `==` does not say of arrays."""
        return self.same(one, other) if self.has_arrays else bool(one == other)

    def weigh(self, value: Any) -> int:
        """Return the value's weight, which stands for the time that decoding it takes."""
        if not self.varies:
            return 0
        out = BitWriter()
        self.write(out, value)
        return out.weight

    def load(self, data: bytes, allowance: int) -> tuple[Any, int]:
        """Decode a value and return it with its weight. Raise `Malformed` beyond `allowance`."""
        source = BitReader(data, allowance)
        return self.read(source), allowance - source.allowance

    def references(self, value: Any) -> list[Any]:
        """Return the objects or ids that `value` refers to."""
        found: list[Any] = []
        if self.has_references:
            self.link(value, lambda target, _: found.append(target))
        return found

    def non_finite(self, value: Any) -> list[NonFinite]:
        """Return the numbers in `value` that a player may not write."""
        return []

    def wrong_type(self, wanted: str, value: object) -> TypeError:
        """Return the error for a game that assigns a value of the wrong type."""
        given = f"the class {value.__name__}" if isinstance(value, type) else type(value).__name__
        return TypeError(f"{self.label} takes {wanted}, not {given}")

    def malformed(self, what: str) -> Malformed:
        """Return the error for an invalid received value. `what` follows the field's name."""
        return Malformed(f"{self.label} {what}")


class LengthPrefixed(Kind):
    """A kind that is sent as a length and bytes. `pack` omits the length, as a field needs none."""

    varies = True

    @abstractmethod
    def pack(self, value: Any) -> bytes:
        """Return the value's bytes, without a length."""

    @abstractmethod
    def unpack(self, data: bytes) -> Any:
        """Return the value that these bytes encode, or raise `Malformed`."""

    def write(self, out: BitWriter, value: Any) -> None:
        """Append the value's length and bytes, and add its weight to the stream's."""
        out.blob(data := self.pack(value))
        out.weight += len(data) // BYTES_PER_WEIGHT

    def read(self, source: BitReader) -> Any:
        """Read a length and bytes, and charge their weight before decoding them."""
        data = source.blob()
        source.spend(len(data) // BYTES_PER_WEIGHT)
        return self.unpack(data)

    def weigh(self, value: Any) -> int:
        """Return the value's weight, which is proportional to its size in bytes."""
        return len(self.pack(value)) // BYTES_PER_WEIGHT

    def load(self, data: bytes, allowance: int) -> tuple[Any, int]:
        """Decode a value and return it with its weight, which is checked first from its size."""
        if (weight := len(data) // BYTES_PER_WEIGHT) > allowance:
            raise self.malformed("is heavier than a player may send")
        return self.unpack(data), weight


def require_light(label: str, weight: int, most: int = MAX_WEIGHT, advice: str = _ADVICE) -> None:
    """Raise ValueError if a value's weight is more than a player may send."""
    if weight > most:
        scale = f"a number in a collection weighs 1, as do {BYTES_PER_WEIGHT} bytes"
        raise ValueError(
            f"{label} would weigh {weight:,}, and what a player can send weighs at most {most:,}"
            f" ({scale}); {advice}"
        )


def describe_all(kinds: Iterable[Kind]) -> str:
    """Return the descriptions of several kinds, separated by commas."""
    return ", ".join(kind.describe() for kind in kinds)
