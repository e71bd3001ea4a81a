"""Lists and exports the objects in a saved game."""

from __future__ import annotations

import json
import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Final, NamedTuple, TextIO

from replicast.kernel.bits import Malformed
from replicast.nodes.shared import spawn_info
from replicast.objects.player import Account
from replicast.schema.evolution.stand_ins import StandInRecord
from replicast.storage.account_records import unpack_record
from replicast.storage.groups import pack_groups
from replicast.storage.save_file import SaveFile, unpack_remark
from replicast.storage.snapshots import ObjectSnapshot
from replicast.storage.stored_values import decode_value, stored_kind
from replicast.storage.world_changes import objects_in
from replicast.system.sqlite_store import reading
from replicast.system.stores import StoreError
from replicast.tools.json_values import plain

VERSION: Final = 1  # of the exported lines, whatever the save's is


class ListedObject(NamedTuple):
    """One object of a save, with where it is and whose it is."""

    snapshot: ObjectSnapshot
    world: str
    owner: str | None  # the player's name, unless it is offline
    account: Account | None
    offline: bool

    @property
    def cls(self) -> str:
        """The name that its class had when it was saved."""
        return self.snapshot.cls.partition(",")[0]

    def field_names(self) -> dict[str, str]:
        """Return the name to show for each stored value. One that is kept apart has its type."""
        plain_names = {it: it.partition(":")[0].partition(",")[0] for it in self.snapshot.fields}
        counts = Counter(plain_names.values())
        return {it: name if counts[name] == 1 else it for it, name in plain_names.items()}


@contextmanager
def open_save(path: str | os.PathLike[str]) -> Iterator[SaveFile]:
    """Open a save for reading, as it is at one moment. Damage is raised as `StoreError`."""
    with reading(path) as table:
        if not (file := SaveFile(table)).header:
            raise StoreError(f"{file.name} is empty")
        try:
            yield file
        except Malformed as error:
            raise file.damaged(ascii(str(error))[1:-1]) from None


def objects_of(file: SaveFile) -> Iterator[ListedObject]:
    """Yield the objects of each world, and then those of each offline account."""
    for world, _, contents in file.worlds():
        for _, snapshot, owner, remark in objects_in(contents):
            name = owner if snapshot.owner else None
            yield ListedObject(snapshot, world, name, unpack_remark(remark)[0], False)
    for account in file.accounts():
        for world, snapshots in unpack_record(file.record_of(account)):
            yield from (ListedObject(each, world, None, account, True) for each in snapshots)


def list_save(path: str | os.PathLike[str], out: TextIO, accounts: bool = False) -> None:
    """Write how many objects of each class a save holds, or with `accounts` each account has."""
    with open_save(path) as file:
        places = {f"world {name!r}": Counter[str]() for name in file.header.get("worlds", ())}
        owners = Counter[Account]()
        for each in objects_of(file):
            place = "offline" if each.offline else f"world {each.world!r}"
            places.setdefault(place, Counter())[each.cls] += 1
            if each.account is not None:
                owners[each.account] += 1
        tick = file.header.get("tick")
        state = "with no tick saved yet" if tick is None else f"at tick {tick:,}"
        out.write(f"{file.header['game']!r} {state}; accounts with objects: {len(owners):,}\n")
    if accounts:
        out.writelines(f"{count:>11,}  {account!r}\n" for account, count in owners.items())
        return
    for place, counts in places.items():
        out.write(f"{place}\n")
        for cls, count in sorted(counts.items()):
            out.write(f"{count:>11,}  {cls if cls.isidentifier() else ascii(cls)}\n")


def export_save(path: str | os.PathLike[str], out: TextIO) -> None:
    """Write a save as JSON Lines: one that describes it, and one for each object. Not its key."""
    with open_save(path) as file:
        about = {name: file.header.get(name) for name in ("game", "tick", "schema")}
        out.write(json.dumps({"record": "save", "version": VERSION, **about}) + "\n")
        for each in objects_of(file):
            out.write(json.dumps(_describe(each), allow_nan=False) + "\n")


def _describe(saved: ListedObject) -> dict[str, Any]:
    snapshot, key = saved.snapshot, spawn_info.key_in(saved.snapshot.extra)
    optional = {
        "account": saved.account,
        "owner": saved.owner,
        "parent": spawn_info.parent_in(snapshot.extra) or None,
        "key": key and spawn_info.key_from(key),
        "groups": json.loads(pack_groups(snapshot.groups) or "null"),
        "tie": snapshot.tie or None,
    }
    return {
        "record": "object",
        "id": snapshot.id,
        "class": saved.cls,
        "world": saved.world,
        "offline": saved.offline,
        **{name: value for name, value in optional.items() if value is not None},
        "fields": {
            name: _value(f"{saved.cls}.{name}", stored, snapshot.fields[stored])
            for stored, name in saved.field_names().items()
        },
    }


def _value(label: str, stored: str, data: bytes) -> Any:
    kind = stored_kind(label, stored.partition(": ")[2])
    return plain(kind.link(decode_value(kind, data), _as_record))


def _as_record(id: int, classes: tuple[type, ...]) -> StandInRecord:
    vars(record := StandInRecord())["ref"] = int(id)
    return record
