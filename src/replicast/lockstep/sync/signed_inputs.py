"""One seat's records, in order, under its signature.

Each record extends a hash chain, and only the chain's end is signed. One signature thus vouches
for every record before it, whoever passes them on, and two that lead through different chains at
the same turn prove that the seat told two peers different things.
"""

from __future__ import annotations

import hashlib
from itertools import accumulate

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from replicast.kernel.bits import Malformed
from replicast.lockstep.simulation.turns import PlayerSlot
from replicast.lockstep.sync.protocol import InputRun


class Equivocation(Exception):
    """A seat has signed something other than what we have from it."""


def is_signed(key: bytes, signature: bytes, text: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(key).verify(signature, text)
    except (InvalidSignature, ValueError):
        return False
    return True


def _extended(chain: bytes, record: bytes) -> bytes:
    return hashlib.blake2b(bytes([len(chain)]) + chain + record, digest_size=16).digest()


class SignedInputs:
    def __init__(self, match: bytes, seat: PlayerSlot, first: int) -> None:
        self.seat = seat
        self.first = first
        self.records: list[bytes] = []
        self._chains: list[bytes] = []  # before each record, and after the last
        self._signature = b""
        self._title = b"replicast turns %b %d " % (match, seat.number)

    @property
    def head(self) -> int:
        """The first turn that it lacks."""
        return self.first + len(self.records)

    def get(self, turn: int) -> bytes | None:
        return self.records[turn - self.first] if self.first <= turn < self.head else None

    def write(self, records: list[bytes], key: Ed25519PrivateKey) -> None:
        self._chains[-1:] = accumulate(records, _extended, initial=(self._chains or [b""])[-1])
        self.records += records
        self._signature = key.sign(self._text(self.head, self._chains[-1]))

    def run_from(self, turn: int) -> InputRun | None:
        at = max(turn - self.first, 0)
        if at >= len(self.records):
            return None
        records = tuple(self.records[at:])
        return InputRun(
            self.seat.number, self.first + at, self._chains[at], records, self._signature
        )

    def accept(self, run: InputRun) -> None:
        """Add what is new in `run`. One that would leave a gap is for later, and is ignored."""
        end, at = run.first + len(run.records), run.first - self.first
        if run.first > self.head or end < self.first:
            return
        if at >= 0 and self.records[at : end - self.first] == list(run.records):
            return
        chains = list(accumulate(run.records, _extended, initial=run.chain))
        if not is_signed(self.seat.holder.key, run.signature, self._text(end, chains[-1])):
            raise Malformed(f"turns that player {self.seat.player} never signed")
        common = min(end, self.head)
        if self._chains and self._chains[common - self.first] != chains[common - run.first]:
            raise Equivocation
        if end > common:
            self._chains[-1:] = chains[common - run.first :]
            self.records += run.records[common - run.first :]
            self._signature = run.signature

    def forget(self, before: int) -> None:
        count = min(before - self.first, len(self.records) - 1)
        if count > 0:
            del self.records[:count], self._chains[:count]
            self.first += count

    def _text(self, end: int, chain: bytes) -> bytes:
        return self._title + b"%d " % end + chain
