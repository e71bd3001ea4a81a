"""Carries accounts from one host to the next, without showing them to the other players.

A player keeps a *proof*: their account, behind a random salt. The other peers keep only its hash.
The player shows the proof to the next host, who checks it against the hash that it already holds.
"""

from __future__ import annotations

import hashlib
import json
from typing import Final

from replicast.kernel.bits import Malformed
from replicast.objects.player import Account
from replicast.objects.requests import checked_account
from replicast.system import NetworkBackend

SALT_BYTES: Final = 16


def make_proof(account: Account | None, network: NetworkBackend) -> bytes:
    """Return the proof for a newly admitted player. It is empty if they have no account."""
    return b"" if account is None else network.entropy(SALT_BYTES) + json.dumps(account).encode()


def hash_of(proof: bytes) -> bytes:
    """Return the hash of a proof, which is all that the other peers are told."""
    return hashlib.blake2s(proof).digest() if proof else b""


def account_in(proof: bytes, expected_hash: bytes) -> Account | None:
    """Return the account in a proof. Raise `Malformed` unless the proof has this hash."""
    try:
        if hash_of(proof) == expected_hash:
            return checked_account(json.loads(proof[SALT_BYTES:])) if proof else None
    except (ValueError, TypeError, RecursionError):
        pass
    raise Malformed("the player's account is not the one that they were admitted with")
