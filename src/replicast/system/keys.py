"""Keeps a node's private key in a file, so that clients can pin it across restarts.

The file is one line: `replicast-private-key v1`, the key as 64 hex digits, and its CRC-32 as 8.
Any 32 bytes are a valid key, so without the checksum a typo would silently change the identity.
"""

import contextlib
import os
import re
import zlib
from pathlib import Path

from replicast.system.network import NetworkBackend

KEY_BYTES = 32
LABEL = "replicast-private-key"
VERSION = 1
MAX_FILE_CHARACTERS = 4096

_HEADING = re.compile(rf"{LABEL}\s+v([0-9]{{1,9}})\b(.*)", re.DOTALL | re.IGNORECASE)


def load_or_create_key(path: str | os.PathLike[str], network: NetworkBackend) -> bytes:
    """Return the private key in the file at `path`, creating the file if it is missing.

    Only its owner can read a new file. A file that holds anything but a key raises ValueError, and
    is left as it is.
    """
    file = Path(path).expanduser()
    if file.is_dir():
        raise ValueError(f"the key file {file} is a folder; name a file, such as server.key")
    if not file.exists():
        _create(file.resolve(), network.entropy(KEY_BYTES))
    try:
        with file.open(encoding="utf-8-sig") as stream:
            return _parse(stream.read(MAX_FILE_CHARACTERS))
    except UnicodeDecodeError:
        raise ValueError(f"cannot read the key file {file} as text; save it as UTF-8") from None
    except ValueError as cause:
        raise ValueError(
            f"cannot use the key file {file}: {cause}. A new key is made if the file is moved "
            "away, but clients that pinned the old one will refuse it"
        ) from None


def _create(file: Path, key: bytes) -> None:
    """Write a new key file atomically, by linking a finished temporary file into place.

    No process can read half a key, and if two create the file at once, both use the same key.
    """
    import tempfile  # slow to import, and a client never needs it

    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        descriptor, draft = tempfile.mkstemp(dir=file.parent, prefix=".key-")  # mode 600
    except OSError as error:
        raise OSError(error.errno, f"cannot create the key file {file}: {error.strerror}") from None
    try:
        with os.fdopen(descriptor, "wb") as stream:
            stream.write(f"{LABEL} v{VERSION} {key.hex()} {_checksum(key).hex()}\n".encode())
            stream.flush()
            os.fsync(descriptor)
        try:
            os.link(draft, file)
        except OSError:  # the race was lost, or this file system has no hard links
            if not file.exists():
                os.rename(draft, file)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(draft)


def _parse(text: str) -> bytes:
    if not text.strip():
        raise ValueError("it is empty")
    heading = _HEADING.match(text.strip())
    if heading is None:
        raise ValueError(f"it is not a replicast key, which starts with '{LABEL} v{VERSION}'")
    if int(heading[1]) != VERSION:
        raise ValueError(
            f"it has format v{heading[1]} and this replicast reads v{VERSION}; "
            "a newer replicast may read it"
        )
    try:
        digits = bytes.fromhex("".join(heading[2].split()))
    except ValueError:
        raise ValueError("it is damaged (the key is not in pairs of hex digits)") from None
    key, checksum = digits[:KEY_BYTES], digits[KEY_BYTES:]
    if checksum != _checksum(key):
        raise ValueError("it is damaged (the key does not match its checksum)")
    return key


def _checksum(key: bytes) -> bytes:
    return zlib.crc32(key).to_bytes(4, "big")
