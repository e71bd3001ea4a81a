"""What every kind of value can do."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Final, NamedTuple

from replicast.kernel.bits import BitReader, BitWriter, Malformed
from replicast.kernel.tables.quantizer import Quantizer

MAX_BYTES: Final = 16 << 20  # of one string or bytes value
MAX_ITEMS: Final = 1 << 20  # of one collection

# A value's weight stands for the time that it takes to read. Only what can vary is counted: each
# item of a collection by its kind's `breadth`, and strings by their length.
MAX_WEIGHT: Final = 1 << 15  # of a message from a player, or a field that a player may write
BYTES_PER_WEIGHT: Final = 128
OBJECT_WEIGHT: Final = 4  # of a record, reference or the like, apart from what it holds
COLLECTION_WEIGHT: Final = 16  # likewise
_ADVICE: Final = "split it up, or keep it in a field with authority=rc.HOST that the host fills"
_INHERITED: Final = (
    "has_references",
    "has_lists",
    "has_keys",
    "finite",
    "editable",
    "polled",
    "varies",
)

Resolve = Callable[[Any, tuple[type, ...]], Any]
"""Given a replica or an `Id`, and the classes that it may have: what to put in its place."""


class Id(int):
    """A reference as it was received, before its target is looked up."""

    __slots__ = ()


def as_id(target: Any, classes: tuple[type, ...]) -> Any:
    """A `Resolve` that puts ids for objects. One that was never spawned has none, and stays."""
    return target if isinstance(target, Id) else Id(target.__entity__.id) or target


class NonFinite(NamedTuple):
    """A NaN or an infinity in a value."""

    label: str
    number: str  # as text, since NaN does not equal itself
    place: tuple[object, ...] = ()  # the parts and keys that lead to it; a list's items are alike

    def within(self, part: object) -> NonFinite:
        """Return the same number, as seen from the value that has this one as `part`."""
        return self._replace(place=(part, *self.place))


class Kind(ABC):
    form = "blob"  # how a column stores it
    scales: Sequence[Quantizer | None] = (None,)  # one for each lane
    exact = False  # whether equal values are the same value, and still equal when they arrive
    has_references = False
    has_lists = False
    has_keys = False  # whether it is, or holds, a dictionary or a set
    finite = False  # whether it can hold a NaN or an infinity that a player may not write
    editable = False  # whether it is, or holds, a collection
    polled = False  # whether it can change with no way to notice
    varies = False  # whether its values have any weight
    hashes_apart = False  # whether no sender can find many values that share a hash
    breadth = 1  # what one adds to the weight of a collection, besides its own

    def __init__(self, label: str, *parts: Kind) -> None:
        self.label = label
        for trait in _INHERITED:
            if any(getattr(part, trait) for part in parts):
                setattr(self, trait, True)

    @property
    def required(self) -> Kind:
        """The kind of its values other than None."""
        return self

    @abstractmethod
    def describe(self) -> str:
        """Equal for two kinds exactly when each can read what the other writes."""

    @abstractmethod
    def check(self, value: Any) -> Any:
        """The value as a field holds it. Raises TypeError or ValueError, naming the field."""

    @abstractmethod
    def write(self, out: BitWriter, value: Any) -> None: ...

    @abstractmethod
    def read(self, source: BitReader) -> Any:
        """A value that `check` would pass, with an `Id` for each reference."""

    def link(self, value: Any, resolve: Resolve) -> Any:
        """A copy of `value` with its references replaced. What cannot change is shared."""
        return value

    def plain(self, value: Any, identify: Callable[[Any], object]) -> object:
        """What the wire would keep of `value`, in a form that compares and prints the same."""
        return value

    def pack(self, value: Any) -> bytes:
        out = BitWriter()
        self.write(out, value)
        return out.take()

    def unpack(self, data: bytes) -> Any:
        return self.read(BitReader(data))

    def same(self, one: Any, other: Any) -> bool:
        """Whether they would look alike on the wire."""
        return bool(one == other if self.exact else self.pack(one) == self.pack(other))

    def weigh(self, value: Any) -> int:
        if not self.varies:
            return 0
        out = BitWriter()
        self.write(out, value)
        return out.weight

    def load(self, data: bytes, allowance: int) -> tuple[Any, int]:
        """Unpack a value that may weigh that much, and say what it does weigh."""
        source = BitReader(data, allowance)
        return self.read(source), allowance - source.allowance

    def references(self, value: Any) -> list[Any]:
        found: list[Any] = []
        if self.has_references:
            self.link(value, lambda target, _: found.append(target))
        return found

    def non_finite(self, value: Any) -> list[NonFinite]:
        """Return the numbers in `value` that a player may not write."""
        return []

    def wrong_type(self, wanted: str, value: object) -> TypeError:
        return TypeError(f"{self.label} takes {wanted}, not {type(value).__name__}")

    def malformed(self, what: str) -> Malformed:
        return Malformed(f"{self.label} {what}")


class LengthPrefixed(Kind):
    """Bytes with a length. A whole field needs no length of its own, so `pack` leaves it out."""

    varies = True

    @abstractmethod
    def pack(self, value: Any) -> bytes: ...

    @abstractmethod
    def unpack(self, data: bytes) -> Any: ...

    def write(self, out: BitWriter, value: Any) -> None:
        out.blob(data := self.pack(value))
        out.weight += len(data) // BYTES_PER_WEIGHT

    def read(self, source: BitReader) -> Any:
        data = source.blob()
        source.spend(len(data) // BYTES_PER_WEIGHT)
        return self.unpack(data)

    def weigh(self, value: Any) -> int:
        return len(self.pack(value)) // BYTES_PER_WEIGHT

    def load(self, data: bytes, allowance: int) -> tuple[Any, int]:
        if (weight := len(data) // BYTES_PER_WEIGHT) > allowance:
            raise self.malformed("is heavier than a player may send")
        return self.unpack(data), weight


def require_light(label: str, weight: int, most: int = MAX_WEIGHT, advice: str = _ADVICE) -> None:
    if weight > most:
        scale = f"a number in a collection weighs 1, as do {BYTES_PER_WEIGHT} bytes"
        raise ValueError(
            f"{label} would weigh {weight:,}, and what a player can send weighs at most {most:,}"
            f" ({scale}); {advice}"
        )


def describe_all(kinds: Iterable[Kind]) -> str:
    return ", ".join(kind.describe() for kind in kinds)
