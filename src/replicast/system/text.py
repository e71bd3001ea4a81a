"""Small text files that people have had in their hands, such as keys and credentials."""

import codecs
from pathlib import Path


def read_text(path: Path, most_bytes: int) -> str:
    """Its beginning, whatever an editor or a Windows shell has done to its encoding."""
    with path.open("rb") as file:
        content = file.read(most_bytes)
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", "replace")
    return content.replace(b"\0", b"").decode("utf-8-sig", "replace")  # UTF-16 with no mark too
