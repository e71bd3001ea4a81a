"""The layout of a saved game in a store.

    space        name        value
    /save        each of `Header`'s, under key 0, as JSON
    Hero         as in `world_changes`, for the first world
    2:Hero       the same, for the world with that number
    @"ada"       empty       under key 0, the record of an offline account, as in `account_records`

An object's remark is empty, or its owner's account and whether they were in its world, as JSON.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any, Final, Protocol

from replicast.kernel.bits import Malformed
from replicast.objects.player import Account
from replicast.objects.requests import checked_account
from replicast.replication.receiver import MOST_PLAYERS
from replicast.schema.formats import unreadable
from replicast.storage.changes import Changes, Contents, Values
from replicast.system.stores import StoreError

HEADER: Final = "/save"
_ACCOUNTS: Final = "@", "A"  # the range of their spaces
_LAST: Final = "\U0010ffff"
_FORMS: Final[dict[str, type]] = {
    "game": str,
    "encoding": int,
    "schema": dict,  # the description of the build that last opened it
    "forms": list,  # the names under which that build stores its classes and fields
    "key": str,  # a server's private key, in hex
    "ids": int,  # the first block of ids that has surely not been used
    "tick": int,  # absent until a tick has been saved
    "worlds": dict,  # their numbers, by name
}
Header = dict[str, Any]


class ReadableStore(Protocol):
    """What a `SaveFile` needs from a store."""

    name: str

    def names(self, start: str, stop: str) -> Iterator[tuple[str, str]]:
        """Yield each space from `start` up to `stop`, in order, with each of its names."""

    def read(self, space: str, name: str) -> dict[int, bytes]:
        """Return the values under a space and a name, by key."""


class SaveFile:
    """Reads a saved game from a store. Its `header` is empty if the store is new."""

    def __init__(self, store: ReadableStore) -> None:
        self.name = store.name
        self._store = store
        self.header: Header = {}
        for name, form in _FORMS.items():
            if (data := store.read(HEADER, name).get(0)) is not None:
                self.header[name] = value = _parsed(data)
                if type(value) is not form or not _is_in_range(name, value):
                    raise self.damaged(f"its {name} cannot be read")
            if name == "encoding" and (why := unreadable(1, self.header.get(name, 1), 1)):
                raise StoreError(f"cannot open {self.name}: it {why}")
        if "game" not in self.header and any(store.names("", _LAST)):
            raise self.damaged("it does not name its game")

    def damaged(self, cause: object) -> StoreError:
        """Return the error for a record that no server would have written."""
        return StoreError(f"{self.name} is damaged: {cause}; use a backup")

    def worlds(self) -> Iterator[tuple[str, int, Contents]]:
        """Yield the name, number and records of each world, the first world first."""
        names: dict[str, list[tuple[str, str, str]]] = {}
        for start, stop in (("", _ACCOUNTS[0]), (_ACCOUNTS[1], _LAST)):
            for space, name in self._store.names(start, stop):
                number, _, inner = space.rpartition(":")
                names.setdefault(number or "0", []).append((space, inner, name))
        for world, index in sorted(self.header.get("worlds", {}).items(), key=lambda it: it[1]):
            contents: Contents = {}
            for space, inner, name in names.get(str(index), ()):
                contents.setdefault(inner, {})[name] = self._store.read(space, name)
            yield world, index, contents

    def accounts(self) -> Iterator[Account]:
        """Yield each account that has a record."""
        for space, _ in self._store.names(*_ACCOUNTS):
            try:
                yield checked_account(_parsed(space[1:]))
            except (TypeError, ValueError):
                raise self.damaged("an account's name cannot be read") from None

    def record_of(self, account: Account) -> bytes:
        """Return an account's durable record, which is empty if it has none."""
        return self._store.read(account_space(account), "").get(0, b"")


def _parsed(data: bytes | str) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        return None


def _is_in_range(name: str, value: Any) -> bool:
    match name:
        case "key":
            return len(value) == 64 and not value.strip("0123456789abcdef")
        case "ids" | "tick":
            return bool(0 <= value <= MOST_PLAYERS)
        case "worlds":
            numbers = list(value.values())
            whole = all(type(number) is int and number >= 0 for number in numbers)
            return whole and 0 in numbers and len(set(numbers)) == len(numbers)
    return True


def account_space(account: Account) -> str:
    """Return the space of an offline account's record."""
    return _ACCOUNTS[0] + json.dumps(account)


def world_space(number: int, space: str) -> str:
    """Return the name that one of a world's spaces has in the store."""
    return f"{number}:{space}" if number else space


def put_header(changes: Changes, header: Header) -> None:
    """Add these parts of the header to `changes`."""
    for name, value in header.items():
        changes.written.append(Values(HEADER, name, [0], [json.dumps(value).encode()]))


def pack_remark(account: Account, with_player: bool) -> bytes:
    """Return the remark on an account's object. `with_player` says that they share a world."""
    return json.dumps([account, with_player]).encode()


def unpack_remark(remark: bytes) -> tuple[Account | None, bool]:
    """Decode what `pack_remark` wrote, or an empty remark. Raise `Malformed` for anything else."""
    if not remark:
        return None, False
    try:
        account, with_player = _parsed(remark)
        return checked_account(account), bool(with_player)
    except (TypeError, ValueError):
        raise Malformed("an object's account cannot be read") from None
