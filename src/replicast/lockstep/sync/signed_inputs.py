"""The signed sequence of one slot's input records.

Each record extends a hash chain, and only the end of the chain is signed. One signature therefore
authenticates every earlier record, even if another peer relays them. Two signed chains that differ
at the same turn prove that the player sent different inputs to different peers.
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
    """Raised when a slot has signed records that conflict with those already received from it."""


def is_signed(key: bytes, signature: bytes, text: bytes) -> bool:
    """Return whether `signature` is a valid Ed25519 signature of `text` by the public `key`."""
    try:
        Ed25519PublicKey.from_public_bytes(key).verify(signature, text)
    except (InvalidSignature, ValueError):
        return False
    return True


def _extended(chain: bytes, record: bytes) -> bytes:
    return hashlib.blake2b(bytes([len(chain)]) + chain + record, digest_size=16).digest()


class SignedInputs:
    """Holds one slot's encoded input records in turn order, with their hash chain and signature."""

    def __init__(self, match: bytes, slot: PlayerSlot, first: int) -> None:
        self.slot = slot
        self.first = first
        self.records: list[bytes] = []
        self._chains: list[bytes] = []  # before each record, and after the last
        self._signature = b""
        self._prefix = b"replicast turns %b %d " % (match, slot.number)

    @property
    def head(self) -> int:
        """The first turn for which there is no record yet."""
        return self.first + len(self.records)

    def get(self, turn: int) -> bytes | None:
        """Return the record for a turn, or None if it is not held."""
        return self.records[turn - self.first] if self.first <= turn < self.head else None

    def write(self, records: list[bytes], key: Ed25519PrivateKey) -> None:
        """Append records of this peer's own, and sign the new end of the chain."""
        self._chains[-1:] = accumulate(records, _extended, initial=(self._chains or [b""])[-1])
        self.records += records
        self._signature = key.sign(self._text(self.head, self._chains[-1]))

    def run_from(self, turn: int) -> InputRun | None:
        """Return the records from `turn` on with their signature, or None if there are none."""
        at = max(turn - self.first, 0)
        if at >= len(self.records):
            return None
        chain, records = self._chains[at], tuple(self.records[at:])
        return InputRun(self.slot.number, self.first + at, chain, records, self._signature)

    def accept(self, run: InputRun) -> None:
        """Verify a run and append its new records. A run that would leave a gap is ignored.

        Raises `Malformed` for a bad signature, and `Equivocation` for conflicting records.
        """
        end, at = run.first + len(run.records), run.first - self.first
        if run.first > self.head or end < self.first:
            return
        if at >= 0 and self.records[at : end - self.first] == list(run.records):
            return
        if (chain := run.chain) is None:
            if not 0 <= at < len(self._chains):
                return
            chain = self._chains[at]
        chains = list(accumulate(run.records, _extended, initial=chain))
        if not is_signed(self.slot.holder.key, run.signature, self._text(end, chains[-1])):
            raise Malformed(f"turns that player {self.slot.player} never signed")
        common = min(end, self.head)
        if self._chains and self._chains[common - self.first] != chains[common - run.first]:
            raise Equivocation
        if end > common:
            self._chains[-1:] = chains[common - run.first :]
            self.records += run.records[common - run.first :]
            self._signature = run.signature

    def forget(self, before: int) -> None:
        """Drop the records of the turns before `before`, but always keep the newest record."""
        count = min(before - self.first, len(self.records) - 1)
        if count > 0:
            del self.records[:count], self._chains[:count]
            self.first += count

    def _text(self, end: int, chain: bytes) -> bytes:
        return self._prefix + b"%d " % end + chain
