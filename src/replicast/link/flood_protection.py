"""Protects a listening socket from floods, with address cookies and a fair queue."""

import hashlib
import hmac
from collections.abc import Hashable
from typing import Generic, TypeVar

from replicast.link.wire import COOKIE_BYTES, KEY_BYTES
from replicast.system import Address, NetworkBackend, format_address

PERIOD = 30.0  # seconds; a cookie is good for the period it was made in and the next


_T = TypeVar("_T", bound=Hashable)


class Cookies:
    """Checks that a sender can receive at its source address, and stores nothing per sender."""

    def __init__(self, network: NetworkBackend) -> None:
        self._secret = network.entropy(KEY_BYTES)

    def challenge(self, cookie: bytes, sender: bytes, source: Address, now: float) -> bytes | None:
        """Return the cookie to send to `source`, or None if `cookie` is already valid.

        `sender` is the id that the sender gives itself. It is part of the cookie, so that another
        sender at the same address cannot use it.
        """
        period = int(now // PERIOD)
        current = self._sign(sender, source, period)
        if hmac.compare_digest(cookie, current):
            return None
        former = self._sign(sender, source, period - 1)
        return None if hmac.compare_digest(cookie, former) else current

    def _sign(self, sender: bytes, source: Address, period: int) -> bytes:
        subject = sender + f"{period} {format_address(source)}".encode()
        return hashlib.blake2s(subject, key=self._secret, digest_size=COOKIE_BYTES).digest()


class FairQueue(Generic[_T]):
    """A queue that serves its senders in turn, so that none can keep the others waiting.

    It holds at most `most` distinct items in all, and `most_each` from one sender.
    """

    def __init__(self, most: int, most_each: int) -> None:
        self._most = most
        self._most_each = most_each
        self._senders: dict[str, dict[_T, None]] = {}  # the next sender to be served comes first
        self._size = 0

    def __len__(self) -> int:
        return self._size

    def put(self, sender: str, item: _T) -> bool:
        """Add an item. Return False, and drop it, if it is a duplicate or there is no space."""
        items = self._senders.get(sender, {})
        if self._size >= self._most or len(items) >= self._most_each or item in items:
            return False
        self._senders.setdefault(sender, items)[item] = None
        self._size += 1
        return True

    def take(self) -> _T:
        """Remove and return the oldest item of the sender whose turn it is."""
        sender = next(iter(self._senders))
        items = self._senders.pop(sender)
        del items[item := next(iter(items))]
        if items:
            self._senders[sender] = items
        self._size -= 1
        return item
