"""The two version numbers that begin stored data: that of its format, and that of its encoding.

Recordings, match files and cluster logs each have their own record format, and fill the records
with data in the wire's encoding. Either can change without the other, so both are stored.
"""

from typing import Final

# The version of bit streams, values, frames, state packets, notes, hellos and schema descriptions.
# A release that raises it goes on reading the earlier ones.
ENCODING: Final = 2  # which only adds to 1: a teleport's step in a frame, and further notes


def unreadable(version: object, encoding: object, known: int) -> str | None:
    """Return why data with these versions cannot be read, or None if it can.

    The text is meant to follow the data's name. `known` is the newest readable format version.
    """
    for what, found, ours in (("format", version, known), ("encoding", encoding, ENCODING)):
        if found not in range(1, ours + 1):
            numbers = f"has {what} {found!r:.20}, and this replicast reads {what} {ours}"
            return f"{numbers}; a newer replicast may read it"
    return None
