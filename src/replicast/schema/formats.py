"""The two numbers that stored data begins with: its own format's, and that of the encoding in it.

A recording, a match file and a cluster's logs each lay out their own records, and fill them with
what the wire carries. Either can change without the other, so a reader is told both.
"""

from typing import Final

# Of bit streams, values, frames, state packets, notes, greetings and a schema's description.
# A release that raises it goes on reading the earlier ones.
ENCODING: Final = 2  # which only adds to 1: a teleport's step in a frame, and further notes


def unreadable(version: object, encoding: object, known: int) -> str | None:
    """Why not, to follow the data's name. `known` is the newest version of its format."""
    for what, found, ours in (("format", version, known), ("encoding", encoding, ENCODING)):
        if found not in range(1, ours + 1):
            numbers = f"has {what} {found!r:.20}, and this replicast reads {what} {ours}"
            return f"{numbers}; a newer replicast may read it"
    return None
