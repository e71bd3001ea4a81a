"""A game that every peer of a mesh simulates for itself, from everyone's commands."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final, Literal, Self

from replicast.lockstep.simulation import turns
from replicast.lockstep.simulation.base import Simulation
from replicast.lockstep.simulation.events import Desync
from replicast.lockstep.simulation.match_file import MatchWriter
from replicast.lockstep.simulation.rng import checked_seed
from replicast.lockstep.sync.mesh_adapter import MeshAdapter
from replicast.lockstep.sync.session import LocalOptions
from replicast.mesh.peer import Peer
from replicast.objects.input import Input
from replicast.objects.message import Message
from replicast.objects.player import Player
from replicast.schema.errors import AuthorityError
from replicast.system.validation import setting

TICKET_BYTES: Final = 32


@dataclass(frozen=True, slots=True)
class MatchStats:
    """What a match has cost this peer."""

    stalls: int = 0
    """Turns that had to wait for someone."""
    rollbacks: int = 0
    steps_repeated: int = 0
    bytes_sent: int = 0
    """By the match, before the link's headers."""


class Match(Simulation):
    """Works when its peer is updated. A peer has one match at a time.

    `turn_length` (seconds), `steps` (in a turn) and `late_join` count on the host that starts it.
    The rest are each peer's own: a command runs `delay` turns after it is issued, and with a
    `rollback` window the game runs up to that many turns ahead of what it has heard.
    """

    def __init__(
        self,
        peer: Peer,
        *,
        turn_length: float = 0.1,
        steps: int = 3,
        late_join: bool = True,
        delay: int | Literal["auto"] = 2,
        rollback: int = 0,
        spectator: bool = False,
        ticket: bytes | None = None,
        record: str | os.PathLike[str] | None = None,
        sync_test: bool = False,
    ) -> None:
        if not isinstance(peer, Peer):
            raise TypeError(f"a Match is made on a Peer, not on {type(peer).__name__}")
        setting("turn_length", turn_length, turns.SHORTEST_TURN, turns.LONGEST_TURN)
        _whole("steps", steps, 1, turns.MOST_STEPS)
        _whole("rollback", rollback, 0, turns.MOST_ROLLBACK)
        fixed = None if delay == "auto" else _whole("delay", delay, not rollback, turns.MOST_DELAY)
        if ticket is not None and (type(ticket) is not bytes or len(ticket) != TICKET_BYTES):
            raise ValueError(f"a ticket is the {TICKET_BYTES} bytes of an earlier match.ticket")
        super().__init__(peer._manager.schema, peer._network, sync_test)
        self._peer = peer
        self._ticket = ticket or peer._network.entropy(TICKET_BYTES)
        self._terms = turns.MatchSettings(
            b"", self._engine.fingerprint, 0, float(turn_length), steps, bool(late_join)
        )
        choices = LocalOptions(fixed, rollback)
        self._rider = MeshAdapter(peer, self._engine, self._ticket, bool(spectator), choices)
        try:
            self._rider.recorder = None if record is None else MatchWriter(record)
        except BaseException:
            self._rider.close()
            raise

    # Who is in it

    @property
    def player(self) -> Player | None:
        """This peer's own, once it has a seat. After a return, it is not the peer's `player`."""
        return self._keeper.cast.get(self._keeper.player_id)

    @property
    def players(self) -> Sequence[Player]:
        """Those who play in this turn; before the first, those who would if it started now."""
        return super().players if self.turn or self._keeper.counters.players else self._rider.lobby

    @property
    def ticket(self) -> bytes:
        """A secret. A `Match` that is given it comes back as the same player."""
        return self._ticket

    # How it stands

    @property
    def started(self) -> bool:
        """Whether this peer has the match's start, or a snapshot of it."""
        return self._engine.opened

    @property
    def closed(self) -> bool:
        """Whether it, or its peer, has been closed."""
        return self._rider.closed

    @property
    def confirmed(self) -> int:
        """How many turns have run for good."""
        return self._rider.session.runner.settled if self._rider.session else 0

    @property
    def checksum(self) -> int | None:
        """Of the state after the last of those turns, once there is one."""
        session = self._rider.session
        claim = session and session.runner.claims.get(self.confirmed - 1)
        return claim.checksum if claim else None

    @property
    def delay(self) -> int | None:
        """In turns, as it is now."""
        return self._rider.session.pace.delay if self._rider.session else None

    @property
    def waiting_for(self) -> Sequence[Player]:
        """The players whose commands the game is held up for."""
        return self._rider.session.waiting if self._rider.session else ()

    @property
    def desync(self) -> Desync | None:
        """The report, once the peers have found that they differ."""
        return self._rider.session.inquest.report if self._rider.session else None

    @property
    def stats(self) -> MatchStats:
        """Counts since it was made."""
        session, sent = self._rider.session, self._rider.party.bytes_sent
        if session is None:
            return MatchStats(bytes_sent=sent)
        runner = session.runner
        return MatchStats(session.stalls, runner.rollbacks, runner.steps_repeated, sent)

    # Playing

    def start(self, *, seed: int | None = None) -> None:
        """On the host: begin, with those who are in `players`. By default the seed is random."""
        entropy = self._peer._network.entropy
        seed = int.from_bytes(entropy(4), "little") if seed is None else checked_seed(seed)
        self._require_open()
        if not self._peer.is_host:
            raise AuthorityError("only the host may start a match")
        self._rider.start(self._terms._replace(id=entropy(16), seed=seed))

    def issue(self, command: Message) -> None:
        """Have `command`'s handlers run on every peer, this one too, `delay` turns from now."""
        if isinstance(command, Input):
            raise TypeError(f"{type(command).__name__} is an Input; give it to match.set_input()")
        if not isinstance(command, Message):
            raise TypeError(f"issue takes a message, as in issue(Move()), not {command!r}")
        self._require_seat("issue a command")
        self._rider.outbox.add(command)

    def set_input(self, input: Input) -> None:
        """Set the controls that this player holds. Its handlers run with them at every step."""
        if not isinstance(input, Input):
            raise TypeError(f"set_input takes an rc.Input, not {input!r}; issue() takes commands")
        self._require_outside("set an input")
        self._rider.outbox.set_input(input)

    def pause(self) -> None:
        """Stop the ticks for everyone, `delay` turns from now. Turns and commands go on."""
        self._require_seat("pause")
        self._rider.outbox.pause = True

    def resume(self) -> None:
        """Undo a pause, whoever made it."""
        self._require_seat("resume")
        self._rider.outbox.pause = False

    def close(self) -> None:
        """Leave the match, though not the mesh, and finish its file."""
        self._rider.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _require_open(self) -> None:
        if self.closed:
            raise RuntimeError("this Match is closed")

    def _require_outside(self, what: str) -> None:
        if self._keeper.simulating:
            advice = "every peer runs it, so change the world directly"
            raise RuntimeError(f"the simulation cannot {what}: {advice}")

    def _require_seat(self, what: str) -> None:
        self._require_open()
        self._require_outside(what)
        if self.player is None:
            raise AuthorityError(f"only a player may {what}, and match.player is None")


def _whole(name: str, value: object, low: int, high: int) -> int:
    if type(value) is not int:
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    setting(name, value, low, high)
    return value
