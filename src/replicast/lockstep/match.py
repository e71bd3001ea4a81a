"""A live match, which every peer of a mesh simulates from all the players' commands."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Final, Literal

from replicast.lockstep.simulation import turns
from replicast.lockstep.simulation.base import Simulation
from replicast.lockstep.simulation.events import Desync
from replicast.lockstep.simulation.rng import checked_seed
from replicast.lockstep.sync.mesh_adapter import MeshAdapter, schema_and_network
from replicast.lockstep.sync.session import LocalOptions
from replicast.mesh.peer import Peer
from replicast.objects.input import Input
from replicast.objects.message import Message
from replicast.objects.player import Player
from replicast.schema.errors import AuthorityError
from replicast.system.closable import Closable
from replicast.system.validation import setting

TICKET_BYTES: Final = 32


@dataclass(frozen=True, slots=True)
class MatchStats:
    """Counts the stalls, rollbacks and traffic that a match has caused on this peer."""

    stalls: int = 0
    """The number of turns that had to wait for another player's commands."""
    rollbacks: int = 0
    steps_repeated: int = 0
    bytes_sent: int = 0
    """The bytes that the match has sent, not counting the link's headers."""


class Match(Simulation, Closable):
    """A lockstep or rollback game among the peers of a mesh.

    The match advances whenever you update its peer. A peer has one match at a time.

    Three options are taken from the host that starts the match, and ignored on other peers:

    - `turn_length`: the length of a turn, in seconds.
    - `steps`: the number of simulation steps in a turn.
    - `late_join`: whether new players may join after the start.

    Each peer chooses the others for itself:

    - `delay`: how many turns after it is issued a command runs. "auto" follows the latency.
    - `rollback`: how many turns the game may run ahead of the commands that have arrived.
    - `spectator`: watch without playing.
    - `ticket`: an earlier match's `ticket`, to come back as the same player.
    - `record`: the path of a new file to save the match in, for `Replay`.
    - `sync_test`: run each step twice, and raise `NondeterminismError` if the results differ.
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
        _integer("steps", steps, 1, turns.MOST_STEPS)
        _integer("rollback", rollback, 0, turns.MOST_ROLLBACK)
        least = not rollback
        fixed = None if delay == "auto" else _integer("delay", delay, least, turns.MOST_DELAY)
        if ticket is not None and (type(ticket) is not bytes or len(ticket) != TICKET_BYTES):
            raise ValueError(f"a ticket is the {TICKET_BYTES} bytes of an earlier match.ticket")
        schema, self._network = schema_and_network(peer)
        members: dict[int, Player] = {}  # The adapter fills this in, and the simulation reads it.
        super().__init__(schema, self._network, sync_test, members)
        self._peer = peer
        self._ticket = ticket or self._network.entropy(TICKET_BYTES)
        id = self._network.entropy(16)
        settings = turns.MatchSettings(
            id, self._stepper.fingerprint, 0, float(turn_length), steps, bool(late_join)
        )
        options = LocalOptions(fixed, rollback, bool(spectator), self._ticket)
        self._adapter = MeshAdapter(peer, self._stepper, members, options, settings)
        if record is not None:
            self._adapter.record(record)

    # Players

    @property
    def player(self) -> Player | None:
        """This peer's player, or None if it has not been admitted to the match.

        A player who comes back with a ticket keeps their old id, so this can differ from
        `peer.player`.
        """
        return self._manager.all_players.get(self._manager.player_id)

    @property
    def players(self) -> Sequence[Player]:
        """The players in this turn.

        Before the start, it lists those who would play if the match started now.
        """
        begun = self.turn or self._manager.counters.players
        return super().players if begun else self._adapter.lobby

    @property
    def ticket(self) -> bytes:
        """The secret that identifies this player.

        Pass it to a new `Match` to come back as the same player.
        """
        return self._ticket

    # Status

    @property
    def started(self) -> bool:
        """Whether this peer has received the match's start, or a snapshot of a later turn."""
        return self._stepper.opened

    @property
    def closed(self) -> bool:
        """Whether the match, or its peer, has been closed."""
        return self._adapter.closed

    @property
    def confirmed(self) -> int:
        """The number of turns that have run with every player's real commands."""
        return self._adapter.session.runner.settled if self._adapter.session else 0

    @property
    def checksum(self) -> int | None:
        """The checksum of the state after the last confirmed turn, or None before the first."""
        session = self._adapter.session
        reported = session and session.runner.checksums.get(self.confirmed - 1)
        return reported.checksum if reported else None

    @property
    def delay(self) -> int | None:
        """The current input delay in turns, or None before the match has started."""
        return self._adapter.session.time_sync.delay if self._adapter.session else None

    @property
    def waiting_for(self) -> Sequence[Player]:
        """The players whose missing commands are holding up the game."""
        return self._adapter.session.waiting if self._adapter.session else ()

    @property
    def desync(self) -> Desync | None:
        """The desync report, or None unless the peers have found that their states differ."""
        return self._adapter.session.diagnosis.report if self._adapter.session else None

    @property
    def stats(self) -> MatchStats:
        """The counts of stalls, rollbacks and bytes sent since this `Match` was created."""
        session, sent = self._adapter.session, self._adapter.peers.bytes_sent
        if session is None:
            return MatchStats(bytes_sent=sent)
        runner = session.runner
        return MatchStats(session.stalls, runner.rollbacks, runner.steps_repeated, sent)

    # Playing

    def start(self, *, seed: int | None = None) -> None:
        """Start the match with the peers in `players`. Only the host may call this.

        `seed` seeds the shared generator, and is random by default.
        """
        entropy = self._network.entropy
        seed = int.from_bytes(entropy(4), "little") if seed is None else checked_seed(seed)
        self._require_open()
        if not self._peer.is_host:
            raise AuthorityError("only the host may start a match")
        self._adapter.start(seed, self._network.now)

    def issue(self, command: Message) -> None:
        """Send a command.

        Its handlers run on every peer, including this one, `delay` turns from now.
        """
        if isinstance(command, Input):
            raise TypeError(f"{type(command).__name__} is an Input; give it to match.set_input()")
        if not isinstance(command, Message):
            raise TypeError(f"issue takes a message, as in issue(Move()), not {command!r}")
        self._require_player("issue a command")
        self._adapter.outbox.add(command)

    def set_input(self, input: Input) -> None:
        """Set the controls that this player is holding. The input's handlers run at every step."""
        if not isinstance(input, Input):
            raise TypeError(f"set_input takes an rc.Input, not {input!r}; issue() takes commands")
        self._require_outside("set an input")
        self._adapter.outbox.set_input(input)

    def pause(self) -> None:
        """Stop the ticks on every peer, `delay` turns from now. Turns and commands continue."""
        self._require_player("pause")
        self._adapter.outbox.pause = True

    def resume(self) -> None:
        """End a pause, even if another player began it."""
        self._require_player("resume")
        self._adapter.outbox.pause = False

    def close(self) -> None:
        """Leave the match and finish its file. The peer stays in the mesh."""
        self._adapter.close()

    def _require_open(self) -> None:
        if self.closed:
            raise RuntimeError("this Match is closed")

    def _require_outside(self, what: str) -> None:
        if self._manager.simulating:
            advice = "every peer runs it, so change the world directly"
            raise RuntimeError(f"the simulation cannot {what}: {advice}")

    def _require_player(self, what: str) -> None:
        self._require_open()
        self._require_outside(what)
        if self.player is None:
            raise AuthorityError(f"only a player may {what}, and match.player is None")


def _integer(name: str, value: object, low: int, high: int) -> int:
    if type(value) is not int:
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    setting(name, value, low, high)
    return value
