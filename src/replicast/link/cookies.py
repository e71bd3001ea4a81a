"""Proof that a stranger receives at the address that it sends from, at no cost in memory."""

import hashlib
import hmac

from replicast.link.wire import COOKIE_BYTES, KEY_BYTES
from replicast.system import Address, NetworkBackend, format_address

PERIOD = 30.0  # seconds; a cookie is good for the period it was made in and the next


class Cookies:
    def __init__(self, network: NetworkBackend) -> None:
        self._secret = network.entropy(KEY_BYTES)

    def challenge(self, cookie: bytes, sender: bytes, source: Address, now: float) -> bytes | None:
        """The cookie to send to `source`, or None if the one that it has shown is good.

        `sender` is what it calls itself, so that a cookie serves no other at the same address.
        """
        period = int(now // PERIOD)
        current = self._bake(sender, source, period)
        if hmac.compare_digest(cookie, current):
            return None
        former = self._bake(sender, source, period - 1)
        return None if hmac.compare_digest(cookie, former) else current

    def _bake(self, sender: bytes, source: Address, period: int) -> bytes:
        subject = sender + f"{period} {format_address(source)}".encode()
        return hashlib.blake2s(subject, key=self._secret, digest_size=COOKIE_BYTES).digest()
