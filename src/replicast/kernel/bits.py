"""Bit streams, least significant bit first, and the two codes for numbers of unknown size.

`small` suits numbers that are usually near 2**shift. With n the bit length of `value >> shift`:

    n < 8     n zeros, a one    | the value without its leading one (`shift` bits if n is 0)
    n >= 8    8 zeros, n - 8:6  | likewise

`sized` suits numbers of any size: the bit length in six bits, then the value without its leading
one. A length of 63 stands for all 64 bits.
"""

from __future__ import annotations

from typing import Any, Final

from replicast.kernel.arrays import words

ALL_ONES: Final = 0xFFFFFFFFFFFFFFFF
ONE: Final = 1
UNARY_LIMIT: Final = 8
FULL_LENGTH: Final = 63
SHORT: Final = 40  # bytes, up to which a loop copies them faster than a slice does
MOST_TICKS: Final = (1 << 53) - 1  # exact as a float, and leaves space for fractions in 64 bits
NO_LIMIT: Final = 1 << 40  # the weight allowance for data from a host
EMPTY: Final = bytearray()
BIT_LENGTHS: Final = bytes([byte.bit_length() for byte in range(256)])
TRAILING_ZEROS: Final = bytes([8, *[(byte & -byte).bit_length() - 1 for byte in range(1, 256)]])


class Malformed(ValueError):
    """Raised when the other side sent bytes that no correct sender produces."""


def bit_length(value: int) -> int:
    """Return the number of bits in an unsigned value, as `int.bit_length` does."""
    length = 0
    while value >> 8:
        value >>= 8
        length += 8
    return length + BIT_LENGTHS[value]


def first_bytes(memory: bytearray, count: int) -> bytes:
    """Return a copy of the start of a buffer, which must have `count` bytes."""
    start: Any = memory  # compiled, this is a pointer, and the slice is already `bytes`
    data: bytes = start[:count]
    return data if type(data) is bytes else bytes(data)


class BitWriter:
    """Appends bits to a buffer that grows as needed. `size` is the number of bits written."""

    def __init__(self) -> None:
        self.size = 0
        self.weight = 0  # the decoding cost of the values written, as a reader will count it
        self._memory = bytearray(64)
        self._words = memoryview(self._memory).cast("Q")

    def bits(self, value: int, count: int) -> None:
        """Append `value`, which must fit in `count` bits, at most 64."""
        index = self.size >> 6
        used = self.size & 63
        if index + 2 > len(self._words):
            self._grow()
        if used:
            self._words[index] |= (value << used) & ALL_ONES
            self._words[index + 1] = value >> (64 - used)
        else:
            self._words[index] = value
        self.size += count

    def flag(self, value: bool) -> None:
        """Append a boolean as one bit."""
        self.bits(1 if value else 0, 1)

    def small(self, value: int, shift: int) -> None:
        """Append an unsigned number in the code that is shortest for values near `2**shift`."""
        if value < 0:  # which the compiled kernel has refused already
            raise OverflowError("a negative number has no code")
        length = bit_length(value >> shift)
        count = shift + length - 1 if length else shift
        rest = value & ((ONE << count) - 1)
        if length >= UNARY_LIMIT:
            self.bits((length - UNARY_LIMIT) << UNARY_LIMIT, UNARY_LIMIT + 6)
            self.bits(rest, count)
        elif count + UNARY_LIMIT <= 64:
            self.bits((2 * rest + 1) << length, length + 1 + count)
        else:
            self.bits(ONE << length, length + 1)
            self.bits(rest, count)

    def sized(self, value: int) -> None:
        """Append an unsigned number as its bit length followed by its bits."""
        if value < 0:  # which the compiled kernel has refused already
            raise OverflowError("a negative number has no code")
        length = bit_length(value)
        if length >= FULL_LENGTH:
            self.bits(FULL_LENGTH, 6)
            self.bits(value, 64)
        else:
            self.bits(length, 6)
            if length:
                self.bits(value ^ (ONE << (length - 1)), length - 1)

    def difference(self, new: int, old: int, shift: int) -> None:
        """Append `new - old` modulo 2**64, zigzag-encoded so that small changes are short."""
        step = (new - old) & ALL_ONES
        self.small(((step << 1) & ALL_ONES) ^ (ALL_ONES if step >> 63 else 0), shift)

    def blob(self, data: bytes) -> None:
        """Append a byte string, preceded by its length."""
        count = len(data)
        self.small(count, 3)
        for start in range(0, count, 8):
            stop = min(start + 8, count)
            word = 0
            for index in range(start, stop):
                byte = data[index]
                word |= byte << (8 * (index - start))
            self.bits(word, 8 * (stop - start))

    def copy(self, source: BitWriter, start: int, count: int) -> None:
        """Append `count` bits of another writer, beginning at bit `start`."""
        while count > 0:
            taken = min(count, 64)
            self.bits(source.peek(start, taken), taken)
            start += taken
            count -= taken

    def peek(self, start: int, count: int) -> int:
        """Return `count` (1 to 64) of the bits already written, beginning at bit `start`."""
        index = start >> 6
        used = start & 63
        value = self._words[index] >> used
        if used + count > 64:
            value |= self._words[index + 1] << (64 - used)
        return value & (ALL_ONES >> (64 - count))

    def clear(self) -> None:
        """Discard everything written, and keep the buffer for reuse."""
        self.size = self.weight = 0

    def take(self) -> bytes:
        """Return the bits, padded with zeros to a whole byte, and clear the writer."""
        data = first_bytes(self._memory, (self.size + 7) >> 3)
        self.clear()
        return data

    def _grow(self) -> None:
        self._memory = self._memory + bytes(len(self._memory))
        self._words = memoryview(self._memory).cast("Q")


class BitReader:
    """Reads what a `BitWriter` wrote. Reading past the end raises `Malformed`."""

    def __init__(self, data: bytes = b"", allowance: int = NO_LIMIT) -> None:
        self.allowance = allowance
        self._words = words(len(data) // 8 + 3)
        self._memory: Any = None  # the words as bytes, once a long load has needed that
        self._scratch = EMPTY
        self.load(data)

    def load(self, data: bytes) -> None:
        """Start reading `data` from its first bit, reusing the buffer if it is large enough."""
        count = len(data)
        if count + 16 > 8 * len(self._words):
            self._words = words(count // 8 + 3)
            self._memory = None
        if count <= SHORT:
            word = 0
            for index in range(count - 1, -1, -1):
                word = (word << 8) | data[index]
                if index & 7 == 0:
                    self._words[index >> 3], word = word, 0
        else:
            if self._memory is None:
                self._memory = memoryview(self._words).cast("B")
            self._memory[:count] = data
        self._at = 0
        self.left = 8 * count

    def spend(self, weight: int) -> None:
        """Deduct a value's weight (decoding cost), and raise `Malformed` if the allowance runs out.

        Call this before building the value, because a few bytes can describe a great many items.
        """
        self.allowance -= weight
        if self.allowance < 0:
            raise Malformed("a value is heavier than a player may send")

    def bits(self, count: int) -> int:
        """Read an unsigned number of exactly `count` bits, at most 64."""
        if count > self.left or count > 64:
            raise Malformed("the data ends too soon")
        if count <= 0:
            return 0
        index = self._at >> 6
        used = self._at & 63
        value = self._words[index] >> used
        if used + count > 64:
            value |= self._words[index + 1] << (64 - used)
        self._at += count
        self.left -= count
        return value & (ALL_ONES >> (64 - count))

    def flag(self) -> bool:
        """Read one bit as a boolean."""
        return self.bits(1) == 1

    def small(self, shift: int) -> int:
        """Read a number that `BitWriter.small` wrote with the same `shift`."""
        ahead = self._words[self._at >> 6] >> (self._at & 63)
        if self._at & 63:
            ahead |= (self._words[(self._at >> 6) + 1] << (64 - (self._at & 63))) & ALL_ONES
        length = TRAILING_ZEROS[ahead & 255]
        if length < UNARY_LIMIT:
            self.bits(length + 1)
        else:
            length += self.bits(UNARY_LIMIT + 6) >> UNARY_LIMIT
        if length == 0:
            return self.bits(shift)
        count = shift + length - 1
        if count > 63:
            raise Malformed("a number has more than 64 bits")
        return (ONE << count) | self.bits(count)

    def below(self, limit: int, shift: int) -> int:
        """Read a `small` index, count or length. Raise `Malformed` unless it is below `limit`."""
        value = self.small(shift)
        bound = limit
        if limit <= 0 or value >= bound:
            raise Malformed(f"{value} is past the limit of {limit - 1}")
        return value

    def sized(self) -> int:
        """Read a number that `BitWriter.sized` wrote."""
        length = self.bits(6)
        if length == FULL_LENGTH:
            return self.bits(64)
        return (ONE << (length - 1)) | self.bits(length - 1) if length else 0

    def counter(self) -> int:
        """Read a `sized` tick or frame number, refusing one so large that arithmetic overflows."""
        value = self.sized()
        if value > MOST_TICKS:
            raise Malformed("a counter is out of range")
        return value

    def difference(self, old: int, shift: int) -> int:
        """Read what `BitWriter.difference` wrote, and return it added to `old`, modulo 2**64."""
        folded = self.small(shift)
        return (old + ((folded >> 1) ^ (ALL_ONES if folded & 1 else 0))) & ALL_ONES

    def blob(self) -> bytes:
        """Read a byte string that is preceded by its length."""
        count = self.below((self.left >> 3) + 1, 3)
        if len(self._scratch) < count <= SHORT:
            self._scratch = bytearray(SHORT)
        data = self._scratch if count <= SHORT else bytearray(count)
        for start in range(0, count, 8):
            stop = min(start + 8, count)
            word = self.bits(8 * (stop - start))
            for index in range(start, stop):
                data[index] = word & 0xFF
                word >>= 8
        return first_bytes(data, count)
