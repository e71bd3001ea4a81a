"""The match file format, which stores a match's seed and every player's commands.

    file    MAGIC, version:2, encoding:2, then frames
    frame   length:4, CRC-32 of the body:4, body
    body    SNAPSHOT and a `JoinSnapshot` | TURN, the checksum after it:4, and a `Turn` | END

Numbers are little-endian. A turn is written as soon as it is settled, so a crash loses none.
Invalid commands, which every peer dropped, are not written.

A match of version 1 was played with its sets unsorted, and its snapshots have no origins.
Before version 3, vectors used the platform's maths, and checksums covered the bits of each NaN.
"""

from __future__ import annotations

import logging
import os
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import Final

from replicast.kernel.bits import Malformed
from replicast.lockstep.simulation.turns import JoinSnapshot, Turn
from replicast.schema.formats import ENCODING, unreadable
from replicast.schema.records import pack, unpack
from replicast.system.files import private_opener

log = logging.getLogger(__name__)
MAGIC: Final = b"replicast match\n"
VERSION: Final = 3  # raise it too if the layout of `State` changes, since checksums depend on that
NUMBERS: Final = struct.Struct("<HH")
FRAME: Final = struct.Struct("<II")
SNAPSHOT, TURN, END = b"O", b"T", b"E"


class MatchFileError(ValueError):
    """Raised when a file is not a match that this game can replay."""


class MatchWriter:
    """Creates a match file, and appends snapshots and turns to it without buffering."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        path = os.path.expanduser(path)
        self._file = open(path, "xb", buffering=0, opener=private_opener)  # noqa: SIM115
        self._write(MAGIC + NUMBERS.pack(VERSION, ENCODING))

    def snapshot(self, snapshot: JoinSnapshot) -> None:
        """Append the snapshot that the following turns start from."""
        self._frame(SNAPSHOT + pack(snapshot))

    def turn(self, turn: Turn, checksum: int) -> None:
        """Append a turn, with the checksum of the state after it."""
        self._frame(TURN + checksum.to_bytes(4, "little") + pack(turn))

    def close(self) -> None:
        """Append the end marker, and close the file."""
        self._frame(END)
        self._file.close()

    def _frame(self, body: bytes) -> None:
        self._write(FRAME.pack(len(body), zlib.crc32(body)) + body)

    def _write(self, data: bytes) -> None:
        """Write all the data.

        An error such as a full disk ends the recording, but not the match.
        """
        try:
            while data and not self._file.closed:
                data = data[self._file.write(data) :]
        except OSError as error:
            log.error("the match is no longer recorded in %r: %s", self._file.name, error)
            with suppress(OSError):
                self._file.close()


def frames_in(data: bytes, name: str) -> Iterator[JoinSnapshot | tuple[Turn, int]]:
    """Iterate over a file's snapshots, and its turns with their checksums.

    Raises `MatchFileError` at once for another kind of file. The iterator raises `Malformed` when
    it reaches damage.
    """
    start = len(MAGIC) + NUMBERS.size
    if not data.startswith(MAGIC) or len(data) < start:
        raise MatchFileError(f"{name} is {'not a replicast match file' if data else 'empty'}")
    version, encoding = NUMBERS.unpack_from(data, len(MAGIC))
    if cause := unreadable(version, encoding, VERSION):
        raise MatchFileError(f"{name} {cause}")
    return _frames(data, start)


def version_of(data: bytes) -> int:
    """Return the version of a file that `frames_in` accepts."""
    return int(NUMBERS.unpack_from(data, len(MAGIC))[0])


def _frames(data: bytes, at: int) -> Iterator[JoinSnapshot | tuple[Turn, int]]:
    while at + FRAME.size <= len(data):
        length, crc = FRAME.unpack_from(data, at)
        body = data[at + FRAME.size : at + FRAME.size + length]
        if len(body) < length:
            break
        if zlib.crc32(body) != crc or body[:1] not in (SNAPSHOT, TURN, END):
            raise Malformed(f"the data at byte {at:,} is corrupt")
        if body == END:
            return
        if body.startswith(TURN):
            yield unpack(Turn, body[5:]), int.from_bytes(body[1:5], "little")
        else:
            yield unpack(JoinSnapshot, body[1:])
        at += FRAME.size + length
    raise Malformed("it ends too soon")
