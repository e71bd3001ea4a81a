"""The messages that a zone sends after a player who has left it for another."""

from __future__ import annotations

from typing import Annotated, NamedTuple

from replicast.objects.fields import field
from replicast.replication import notes
from replicast.replication.retained import ViewDigests

Amount = Annotated[int, field(min=0, max=1 << 40)]


class QuotaUse(NamedTuple):
    """How much of their limits a player has used, on the objects that leave with them."""

    made: tuple[int, ...]  # the ids of those that count as the player's spawns
    gifts: tuple[int, ...]
    weights: tuple[tuple[int, str, Amount], ...]  # an id, a field, and what is charged for it
    messages: Amount  # of the burst that `message_rate` allows


class PlayerCrossing(NamedTuple):
    """Goes ahead of a player's handoff. It is not stored, and the handoff does not depend on it."""

    player: int
    session: bytes
    frames: int  # how many the session had written, after which the client holds `view`
    world: str
    view: ViewDigests | None
    use: QuotaUse


class LateAnswer(NamedTuple):
    """Carries the reply to a call that a player made before they changed zones."""

    player: int
    session: bytes
    answer: notes.Answer
    hops: int
