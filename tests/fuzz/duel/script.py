"""A script is a list of cues, each a kind and some bytes. As an input they are joined by a mark,
and not led by lengths, so that an inserted byte disturbs only one of them."""

import enum
from typing import NamedTuple

MARK = b"\xf7\x9d\xc3"
MOST_CUES = 200


class Kind(enum.IntEnum):
    UPDATE = 0  # the victim's, after a tick and as many more as the first byte says
    MOVE = 1  # the victim's own, by its place in `MOVES`
    DATAGRAM = 2
    STRAY = 3  # a datagram from another address

    # These are sealed,
    PART = 4  # of a hello or verdict
    GREETING = 5  # a whole one
    DESCRIPTION = 6  # of a schema, to be compressed into the usual greeting
    PACKET = 7  # flags | number (2) | body

    # and these are framed, numbered and acknowledged as well.
    ORDERED = 8
    UNORDERED = 9
    SEQUENCED = 10
    STATE = 11


class Cue(NamedTuple):
    kind: Kind
    data: bytes = b""


def pack(cues):
    return MARK.join(bytes([kind]) + data for kind, data in cues)


def unpack(data):
    pieces = data.split(MARK)[:MOST_CUES]
    return [Cue(Kind(piece[0] % len(Kind)), piece[1:]) for piece in pieces if piece]
