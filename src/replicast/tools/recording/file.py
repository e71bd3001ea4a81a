"""The recording file. It is only ever appended to, so whatever a crash leaves is its beginning.

    file      MAGIC, version:16, encoding:16, a HEADER, KEYFRAMEs and TICKs
              and, once it is closed, an INDEX and a trailer
    record    kind:8, tick:64, size:32, the body's CRC:32, the CRC of those four:32, body
    body      parts, each after its size:32
    trailer   the index's offset:64, the CRC of all before the trailer:32, END

    HEADER    JSON: the schema
    TICK      a frame, which may be empty, then state packets
    KEYFRAME  JSON: the world's name, the tick rate and the players; then a frame with every object
    INDEX     for each keyframe, tick:64 and offset:64

A record's head has a CRC of its own, so that a damaged size is not taken for a file cut short.
"""

from __future__ import annotations

import os
import struct
from bisect import bisect_right
from collections.abc import Iterable
from pathlib import Path
from typing import Final, NamedTuple
from zlib import crc32

from replicast.kernel.bits import MOST_TICKS, Malformed
from replicast.schema.formats import ENCODING, unreadable
from replicast.storage.framing import join, split
from replicast.system.files import private_opener

MAGIC: Final = b"\x89replicast recording\r\n\x1a\n"  # as in PNG, a text-mode copy shows
VERSION: Final = 1
END: Final = b"end."
HEADER, TICK, KEYFRAME, INDEX = b"H", b"T", b"K", b"I"
BLOCK: Final = 1 << 20

_OPENING: Final = struct.Struct(f"<{len(MAGIC)}sHH")
_HEAD: Final = struct.Struct("<cQII")
_WORD: Final = struct.Struct("<I")
_ENTRY: Final = struct.Struct("<QQ")
_TRAILER: Final = struct.Struct("<QI4s")
_HEAD_SIZE: Final = _HEAD.size + _WORD.size


class RecordingError(ValueError):
    """A file is not a recording, is damaged, or does not fit the schema."""


class Record(NamedTuple):
    """One record of the file, with its body split into parts."""

    kind: bytes
    tick: int
    parts: list[bytes]
    end: int  # the offset of the next record


class FileWriter:
    """Writes a recording without buffering, so each tick reaches the operating system at once."""

    def __init__(self, path: Path, overwrite: bool) -> None:
        if not overwrite and path.is_file() and path.stat().st_size:
            raise FileExistsError(f"{path} exists; choose another name, or pass overwrite=True")
        self.size = 0
        self._file = open(path, "wb", buffering=0, opener=private_opener)  # noqa: SIM115
        self._crc = 0
        self._tick = 0
        self._index = bytearray()

    def begin(self, header: bytes) -> None:
        """Write the magic bytes, the version and the header record."""
        self._append(_OPENING.pack(MAGIC, VERSION, ENCODING))
        self.write(HEADER, 0, [header])

    def write(self, kind: bytes, tick: int, parts: Iterable[bytes]) -> None:
        """Append one record, and add it to the index if it is a keyframe."""
        if kind == KEYFRAME:
            self._index += _ENTRY.pack(tick, self.size)
        body = join(parts)
        head = _HEAD.pack(kind, tick, len(body), crc32(body))
        self._append(head + _WORD.pack(crc32(head)) + body)
        self._tick = tick

    def finish(self) -> None:
        """Append the index and the trailer, which mark the recording as complete."""
        offset = self.size
        self.write(INDEX, self._tick, [bytes(self._index)])
        self._append(_TRAILER.pack(offset, self._crc, END))

    def close(self) -> None:
        """Close the file, whether or not it has been finished."""
        self._file.close()

    def _append(self, data: bytes) -> None:
        self._crc = crc32(data, self._crc)
        self.size += len(data)
        while (written := self._file.write(data)) < len(data):  # the next write says why
            data = data[written:]


class FileReader:
    """Reads a recording. It checks the whole file on opening, so playback meets no damage later."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.last_tick = 0
        self.complete = False  # whether its recorder closed it
        self._keyframes: list[tuple[int, int]] = []  # tick and offset
        self._file = path.open("rb")
        try:
            self._end = self._size = os.fstat(self._file.fileno()).st_size
            self._check_opening()
            header = self.read(_OPENING.size)
            if header is not None and not self._load_index():
                self._scan(header.end)
            if header is None or not self._keyframes:
                raise RecordingError(f"{path} ends before its first whole tick")
            if header.kind != HEADER or len(header.parts) != 1:
                raise self.damaged("it has no header")
            self._check_keyframes()
        except BaseException:
            self.close()
            raise
        self.header = header.parts[0]
        self.first_tick = self._keyframes[0][0]

    def keyframe_for(self, tick: int) -> int:
        """Return the offset of the last keyframe that is not after `tick`."""
        return self._keyframes[max(0, bisect_right(self._keyframes, (tick, self._size)) - 1)][1]

    def read(self, offset: int) -> Record | None:
        """Return the record at `offset`, or None if the file ends before the record does."""
        if offset + _HEAD_SIZE > self._end:
            return None
        self._file.seek(offset)
        head = self._file.read(_HEAD_SIZE)
        if head[_HEAD.size :] != _WORD.pack(crc32(head[: _HEAD.size])):
            return self._fail_unless_unwritten(offset, offset + _HEAD_SIZE)
        kind, tick, size, crc = _HEAD.unpack_from(head)
        if (end := offset + _HEAD_SIZE + size) > self._end:
            return None
        if crc32(body := self._file.read(size)) != crc:
            return self._fail_unless_unwritten(offset, end)
        try:
            return Record(kind, tick, split(body), end)
        except Malformed as error:
            raise self.damaged(f"the record at byte {offset:,} cannot be read ({error})") from None

    def damaged(self, what: str) -> RecordingError:
        """Return the error to raise for damage that `what` describes."""
        return RecordingError(f"{self.path} is damaged: {what}")

    def close(self) -> None:
        """Close the file, after which no record can be read."""
        self._file.close()

    def _fail_unless_unwritten(self, offset: int, end: int) -> Record | None:
        """Raise for a bad checksum, unless the file ends in zeros, as it may after a power cut."""
        self._file.seek(end - 1)
        zeros = 0
        while (block := self._file.read(BLOCK)) and block.count(0) == len(block):
            zeros += len(block)
        if block or zeros <= 1:
            raise self.damaged(f"the record at byte {offset:,} does not match its checksum")
        return None

    def _check_opening(self) -> None:
        opening = self._file.read(_OPENING.size)
        if not opening:
            raise RecordingError(f"{self.path} is empty")
        if not MAGIC.startswith(opening[: len(MAGIC)]):
            if b"replicast recording" in opening:
                raise self.damaged("it was copied or saved as text")
            if opening.startswith(b"replicast match"):
                raise RecordingError(f"{self.path} is a lockstep match, which a Replay plays")
            raise RecordingError(f"{self.path} is not a recording: it begins with {opening[:12]!r}")
        if len(opening) == _OPENING.size:
            _, version, encoding = _OPENING.unpack(opening)
            if cause := unreadable(version, encoding, VERSION):
                raise RecordingError(f"{self.path} {cause}")

    def _check_keyframes(self) -> None:
        ticks = [*(tick for tick, _ in self._keyframes), self.last_tick]
        if ticks != sorted(ticks) or self.last_tick > MOST_TICKS:
            raise self.damaged("its ticks are out of order, or out of range")

    def _load_index(self) -> bool:
        left = self._size - _TRAILER.size
        self._file.seek(left)
        offset, expected, end = _TRAILER.unpack(self._file.read(_TRAILER.size))
        self._file.seek(crc := 0)
        while end == END and (block := self._file.read(min(left, BLOCK))):
            crc, left = crc32(block, crc), left - len(block)
        index = self.read(offset) if end == END and crc == expected else None
        if index is None or index.kind != INDEX or len(b"".join(index.parts)) % _ENTRY.size:
            return False
        self._keyframes = list(_ENTRY.iter_unpack(b"".join(index.parts)))
        self.last_tick, self.complete, self._end = index.tick, True, offset
        return True

    def _scan(self, offset: int) -> None:
        """Rebuild the index by reading every record, and raise at any damage."""
        while (record := self.read(offset)) and record.kind != INDEX:
            if record.kind == KEYFRAME:
                self._keyframes.append((record.tick, offset))
            self.last_tick, offset = record.tick, record.end
        if record and self._size >= record.end + _TRAILER.size:
            raise self.damaged("its ending does not match the rest")
        self._end = offset
