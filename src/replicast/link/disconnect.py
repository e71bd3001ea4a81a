"""The reasons why a connection ends or is refused, and their encoding."""

import enum
from dataclasses import dataclass

MAX_DETAIL = 1000  # bytes of a detail that reach the other side; the rest is cut off


class Cause(enum.StrEnum):
    """Says why a player left the game, or could not join it."""

    CLOSED = "closed"
    KICKED = "kicked"
    TIMED_OUT = "timed_out"
    NO_ANSWER = "no_answer"
    UNKNOWN_HOST = "unknown_host"
    WRONG_CODE = "wrong_code"
    FULL = "full"
    REFUSED = "refused"
    WRONG_KEY = "wrong_key"
    SCHEMA = "schema"
    VERSION = "version"
    OVERFLOW = "overflow"
    PROTOCOL = "protocol"
    FLOOD = "flood"
    EXPIRED = "expired"
    NOT_JOINABLE = "not_joinable"
    NOT_HOST = "not_host"
    NO_ZONE = "no_zone"
    MOVED = "moved"
    REPLACED = "replaced"
    STALLED = "stalled"


_DETAILS = {
    Cause.CLOSED: "the connection was closed",
    Cause.KICKED: "the player was kicked",
    Cause.TIMED_OUT: "the other side went silent",
    Cause.NO_ANSWER: "nothing answered at that address",
    Cause.UNKNOWN_HOST: "the host name is unknown",
    Cause.WRONG_CODE: "no room has that code",
    Cause.FULL: "the game is full",
    Cause.REFUSED: "the host refused the player",
    Cause.WRONG_KEY: "the server's key is not the one that was given",
    Cause.SCHEMA: "the two sides have different schemas",
    Cause.VERSION: "the two sides speak different versions of the protocol",
    Cause.OVERFLOW: "reliable messages were sent faster than they could be delivered",
    Cause.PROTOCOL: "one side broke the protocol",
    Cause.FLOOD: "the player sent too much",
    Cause.EXPIRED: "the player was away for too long to come back",
    Cause.NOT_JOINABLE: "the game has started, or is closed to new players",
    Cause.NOT_HOST: "that peer is not the host, and the host could not be found",
    Cause.NO_ZONE: "that zone does not exist, or is not running",
    Cause.MOVED: "the player went to another zone",
    Cause.REPLACED: "the account has logged in from somewhere else",
    Cause.STALLED: "the other side is heard, but the network does not carry the game's data",
}


@dataclass(frozen=True, slots=True)
class CloseReason:
    """Says why a connection ended: a cause, a sentence to show, and which side ended it."""

    reason: Cause
    detail: str
    remote: bool

    def __post_init__(self) -> None:
        if not self.detail:
            object.__setattr__(self, "detail", _DETAILS[self.reason])


def encode_ending(reason: Cause, detail: str) -> bytes:
    """Encode a cause by its name, followed by at most `MAX_DETAIL` bytes of detail."""
    return f"{reason} ".encode() + detail.encode(errors="replace")[:MAX_DETAIL]


def decode_ending(data: bytes) -> CloseReason:
    """Decode the other side's reason. An unknown cause is read as `Cause.CLOSED`."""
    name, _, detail = data.decode(errors="ignore").partition(" ")
    return CloseReason(Cause(name) if name in _DETAILS else Cause.CLOSED, detail, remote=True)
