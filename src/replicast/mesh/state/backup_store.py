"""A follower's share of the backups: the one that it holds as a standby, and the others' keys."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Final

from replicast.kernel.bits import BitWriter, Malformed
from replicast.kernel.tables.table import MARK
from replicast.mesh.links import protocol
from replicast.mesh.state import backup_format as layout
from replicast.objects.schema_comparison import OurNames
from replicast.replication.receiver import ENTRY_COST, MOST_PLAYERS
from replicast.replication.wrapping.packed_values import unwrap
from replicast.schema.kinds.base import MAX_BYTES
from replicast.schema.kinds.composites import SERIAL_BITS
from replicast.storage.snapshots import ObjectSnapshot, rename_snapshot

MAX_BACKUP_BYTES: Final = 256 << 20
KEYS_KEPT: Final = 32  # of each standby's backup, which needs only those since its last pass

_Cut = list[protocol.BackupPiece]
_Values = dict[str, tuple[int, bytes]]  # each column's width and value, by name


@dataclass(slots=True)
class BackedUpObject:
    """Holds one object as it was at the end of a backup's tick."""

    snapshot: ObjectSnapshot
    visibility: bytes
    delegated: int  # the rights that its owner had, and the host lacked


@dataclass(slots=True)
class WholeTick:
    """Holds a host's world as it was at the end of one tick."""

    tick: int = 0
    host: int = 0
    players: tuple[int, ...] = ()
    complete: bool = True  # if not, it lacks what the standby could not see
    last_made: dict[int, int] = field(default_factory=dict)  # by player id
    interests: dict[int, protocol.PlayerInterest] = field(default_factory=dict)
    proofs: dict[int, bytes] = field(default_factory=dict)  # of the players' accounts
    offline: dict[str, bytes] = field(default_factory=dict)  # the records of offline accounts
    objects: dict[int, BackedUpObject] = field(default_factory=dict)

    def precedes(self, id: int) -> bool:
        """Return whether the object with this id was spawned after the tick."""
        return id > self.last_made.get(id >> SERIAL_BITS, 0)


class BackupStore:
    """Keeps the cuts that the host sends, unread, until this peer takes over.

    A former host's backup is kept until the present host has finished a pass.
    """

    def __init__(self) -> None:
        self._keys: dict[int, tuple[bytes, ...]] = {}  # by the standby's player id
        self.discard()

    def discard(self) -> None:
        """Forget the backup, which would only grow stale."""
        self._whole: list[_Cut] = []
        self._names: OurNames = {}  # for those of the build that wrote `_whole`
        self._current: list[_Cut] = []  # from the start of the latest pass
        self._arriving: _Cut = []
        self._continues = False  # whether arriving cuts carry on from `_whole`
        self._has_begun = False  # whether `_current` starts with the start of a pass
        self._size = 0

    def take_keys(self, message: protocol.BackupKeys, me: int, players: Iterable[int]) -> None:
        """Keep the keys of the others' backups, and drop this peer's if it is not a standby."""
        if me not in message.standbys:
            self.discard()
        for standby, keys in message.keys:
            merged = dict.fromkeys([*self._keys.get(standby, ()), *keys])
            self._keys[standby] = tuple(merged)[-KEYS_KEPT:]
        self._keys = {id: self._keys[id] for id in players if id in self._keys}

    def keys_for(self, candidate: int) -> tuple[bytes, ...]:
        """Return the keys that open the backup of a peer that is being nominated."""
        return self._keys.get(candidate, ())

    def restart(self) -> None:
        """Expect a new log, whose cuts do not carry on from those that are held."""
        self._current, self._arriving, self._continues, self._has_begun = [], [], False, False
        self._measure()

    def add(self, piece: protocol.BackupPiece, names: OurNames) -> None:
        """Keep one piece of a cut. A backup that outgrows its limit is discarded."""
        self._arriving.append(piece)
        self._size += len(piece.data) + ENTRY_COST
        if self._size > MAX_BACKUP_BYTES:
            self.discard()
        elif piece.ends_cut:
            cut, self._arriving = self._arriving, []
            if cut[0].begins_pass:
                self._current, self._has_begun = [], True
            if self._continues:
                self._whole.append(cut)
            if self._has_begun:
                self._current.append(cut)
                if piece.ends_pass:
                    self._whole, self._names, self._continues = self._current, names, True
                    self._current, self._has_begun = [], False
                    self._measure()

    def _measure(self) -> None:
        self._size = sum(len(piece.data) + ENTRY_COST for cut in self._whole for piece in cut)

    def restore(self, keys: Iterable[bytes]) -> WholeTick | None:
        """Return the backup's latest tick, or None if there is no backup that can be read.

        If `keys` open only the earlier cuts, this returns the last of those ticks. If they do not
        open a whole pass, it returns what the open parts hold.
        """
        opener, cuts = _Opener(keys), []
        try:
            for cut in self._whole:
                if (sealed := opener.sealed_part(cut)) is None:
                    break
                cuts.append((cut, sealed))
            opened = any(cut[-1].ends_pass for cut, _ in cuts)
            if not opened:
                cuts = [(cut, b"") for cut in self._whole]
            parts = (part for cut, sealed in cuts for part in (_open_part(cut), sealed) if part)
            return _replay(parts, opened, self._names) if cuts else None
        except Malformed:
            return None


class _Opener:
    """Decrypts pieces with whichever of some keys fits, trying the last one that did first."""

    def __init__(self, keys: Iterable[bytes]) -> None:
        self._keys = list(dict.fromkeys(keys))

    def sealed_part(self, cut: _Cut) -> bytes | None:
        """Return a cut's sealed part, or None if no key opens one of its pieces."""
        slices = []
        for piece in (piece for piece in cut if piece.sealed):
            for index, key in enumerate(self._keys):
                if (data := layout.unseal(key, piece.data)) is not None:
                    self._keys.insert(0, self._keys.pop(index))
                    slices.append(layout.decompress(data))
                    break
            else:
                return None
        return b"".join(slices)


def _open_part(cut: _Cut) -> bytes:
    return b"".join(layout.decompress(piece.data) for piece in cut if not piece.sealed)


def _replay(parts: Iterable[bytes], opened: bool, names: OurNames) -> WholeTick:
    whole, objects = WholeTick(), dict[int, tuple[str, _Values]]()
    for part in parts:
        summary, blocks = layout.unpack_part(part)
        whole.tick, whole.host, whole.players = summary.tick, summary.host, summary.players
        whole.complete = not summary.withheld or (summary.sealed and opened)
        whole.last_made.update((id >> SERIAL_BITS, id) for id in summary.last_made)
        whole.interests.update(summary.interests)
        whole.proofs.update(summary.proofs)
        whole.offline.update(summary.offline)
        for cls, ids, columns in blocks:
            for id in () if cls else ids:
                objects.pop(id, None)
            for column in columns:
                for id, value in zip(ids, column.values(len(ids)), strict=True):
                    _set(objects.setdefault(id, (cls, {}))[1], column, value)
    whole.objects = {id: _object(id, *objects[id]) for id in sorted(objects)}
    for each in whole.objects.values():
        rename_snapshot(each.snapshot, names)
    return whole


def _set(values: _Values, column: layout.BackupColumn, value: bytes) -> None:
    """Store one value. A patch of one from before the pass is skipped, since the pass follows."""
    if not column.width and not column.name.startswith(".") and value.startswith(MARK):
        _, base = values.get(column.name, (0, b""))
        unwrapped = unwrap(value, 4 * MAX_BYTES, lambda: base, lambda size: None)
        if unwrapped is None:
            values.pop(column.name, None)
            return
        value = unwrapped
    values[column.name] = column.width, value


def _object(id: int, cls: str, values: _Values) -> BackedUpObject:
    try:
        owner, epoch, delegated = layout.words_in(values.pop(layout.STANDING)[1])
        extra, visibility = values.pop(layout.EXTRA)[1], values.pop(layout.VISIBILITY)[1]
    except (KeyError, ValueError):
        raise Malformed("a backup has only a part of an object") from None
    if owner >= MOST_PLAYERS or id >= protocol.MAX_COUNT:
        raise Malformed("a backup's object has an impossible id or owner")
    fields = {name: _as_field(*value) for name, value in values.items()}
    snapshot = ObjectSnapshot(cls, id, owner, epoch, extra, frozenset(), 0, 1.0, fields)
    return BackedUpObject(snapshot, visibility, delegated)


def _as_field(width: int, data: bytes) -> bytes:
    """Convert a value to the form that it has in an `ObjectSnapshot`."""
    if not width:
        return data
    out = BitWriter()
    for word in layout.words_in(data):
        out.sized(word)
    return out.take()
