"""Records between players, and where a player who has gone is cut off.

Each survivor may hold a different number of that player's records, and some may already have run
them. So each stops hearing the player and sends the others all that it holds, in a `Flush`. The
cut is at the first turn that none of them has. If another goes meanwhile, having flushed to only
some, all flush again; a flush counts only if it covers everyone whom we know to be gone. No one
decides for the rest, so it makes no difference if the host is the one who went.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Final

from replicast.kernel.bits import Malformed
from replicast.lockstep.simulation.commands import Commands
from replicast.lockstep.simulation.stepper import Plan, PlayerCommands
from replicast.lockstep.simulation.turns import HORIZON, PlayerSlot, Turn
from replicast.lockstep.sync.confirmed_turns import ConfirmedTurns
from replicast.lockstep.sync.peers import MatchPeers
from replicast.lockstep.sync.protocol import Flush, InputPacket, InputRun
from replicast.lockstep.sync.signed_inputs import Equivocation, SignedInputs
from replicast.lockstep.sync.time_sync import PeerTiming, stamp_at

LARGEST_RUN: Final = 800  # bytes in a beat. More go reliably, once


@dataclass
class RemoteSlot:
    """One other seat."""

    stream: SignedInputs
    acked: int  # the first of our records that it has neither got nor been sent reliably
    confirmed: int
    gauge: PeerTiming = field(default_factory=PeerTiming)
    heard: bool = False  # and so knows of our seat
    gone: bool = False
    told: frozenset[int] = frozenset()  # in our last flush to it
    moves: dict[int, PlayerCommands] = field(
        default_factory=dict
    )  # of unconfirmed records, once read


class InputExchange:
    def __init__(self, party: MatchPeers, ledger: ConfirmedTurns, commands: Commands) -> None:
        self.seat: PlayerSlot | None = None
        self.lines: dict[int, RemoteSlot] = {}  # by seat, with our own
        self._party = party
        self._ledger = ledger
        self._commands = commands
        self._flushes: dict[int, Flush] = {}  # the last from each peer

    def review(self) -> None:
        """Open a line to each seat, once we have one ourselves, and close those that have gone."""
        party, seats = self._party, self._ledger.standing.seats
        self.seat = self.seat or next(filter(party.is_ours, seats), None)
        if self.seat is None:
            return
        for seat in seats:
            if seat.number not in self.lines:
                first = max(seat.first, self.seat.first)
                stream = SignedInputs(party.hello.match, seat, first)
                self.lines[seat.number] = RemoteSlot(stream, first, seat.first)
        for line in self.lines.values():
            line.gone = line.gone or party.has_gone(line.stream.seat)

    @property
    def own(self) -> SignedInputs:
        assert self.seat is not None
        return self.lines[self.seat.number].stream

    def others(self) -> list[RemoteSlot]:
        return [n for n in self.lines.values() if not n.gone and n.stream.seat is not self.seat]

    @property
    def stable(self) -> int:
        """Every player has confirmed the turns before this, so no departure can change them."""
        return min([self._ledger.confirmed, *(line.confirmed for line in self.others())])

    # Receiving

    def hear_beat(self, sender: int, beat: InputPacket, now: float, position: float) -> None:
        if (line := self._line_to(sender)) is None:
            return
        if beat.ack > max(self.own.head, line.acked):
            raise Malformed(f"an acknowledgement of turn {beat.ack - 1}, which was never sent")
        line.heard = True
        line.acked = max(line.acked, beat.ack)
        line.confirmed = max(line.confirmed, beat.confirmed)
        line.gauge.hear(beat, now, position)
        if beat.run is not None:
            self.hear_run(sender, beat.run)

    def hear_run(self, sender: int, run: InputRun) -> None:
        if (line := self._line_to(sender)) is None:
            return
        if run.seat != line.stream.seat.number:
            raise Malformed("commands in another player's name")
        if run.first + len(run.records) < line.stream.first:
            raise Malformed(f"commands for turn {run.first}, which is finished")
        try:
            self._accept(line.stream, run)
        except Equivocation:
            raise Malformed(f"other commands for turn {run.first}, which is finished") from None

    def hear_flush(self, sender: int, flush: Flush) -> None:
        self._flushes[sender] = flush

    def _line_to(self, sender: int) -> RemoteSlot | None:
        for line in self.lines.values():
            if line.stream.seat.holder.peer == sender and not line.gone:
                return line
        standing = self._ledger.standing
        playing = self.seat is not None and self.seat.first <= standing.turn
        if playing and all(seat.holder.peer != sender for seat in standing.seats + standing.former):
            raise Malformed("commands, without a seat in the match")
        return None

    def _accept(self, stream: SignedInputs, run: InputRun) -> None:
        last = run.first + len(run.records) - 1
        if last > max(self._ledger.confirmed, stream.first) + HORIZON:
            raise Malformed(f"commands for turn {last}, which is too far ahead")
        stream.accept(run)

    # Turns

    def confirm(self) -> None:
        """Confirm each turn for which every player's record is in, or is agreed never to be."""
        ledger = self._ledger
        while self.seat and self.seat.first <= ledger.confirmed and not ledger.halted:
            turn, seats = ledger.confirmed, ledger.standing.seats
            if self.lacking(turn) or ledger.halted:
                return
            ledger.confirm(Turn(tuple([line.stream.get(turn) for line in self._playing(turn)])))
            if ledger.standing.seats is not seats:
                self.review()

    def lacking(self, turn: int) -> list[PlayerSlot]:
        """The seats that the next turn to be confirmed is waiting for."""
        lines = self._playing(turn)
        short = [line for line in lines if line.stream.head <= turn]
        if any(line.gone for line in short) and self._all_flushed(lines):
            short = [line for line in short if not line.gone]
        return [line.stream.seat for line in short if line.stream.head <= turn]

    def _playing(self, turn: int) -> list[RemoteSlot]:
        return [self.lines[seat.number] for seat in self._ledger.standing.playing(turn)]

    def _all_flushed(self, lines: list[RemoteSlot]) -> bool:
        """Take in the records that the survivors have sent, and say whether that is all."""
        gone = {line.stream.seat.number: line.stream for line in lines if line.gone}
        complete = True
        for seat in [line.stream.seat for line in lines if not line.gone]:
            if seat is self.seat:
                continue
            flush = self._flushes.get(seat.holder.peer, Flush(frozenset(), ()))
            complete &= flush.seats >= gone.keys()
            later = [r for r in flush.runs if r.seat not in gone or not self._relayed(seat, r)]
            self._flushes[seat.holder.peer] = flush._replace(runs=tuple(later))
        return complete

    def _relayed(self, by: PlayerSlot, run: InputRun) -> bool:
        """Whether the run is dealt with. One from a newcomer may have to wait for its turn."""
        stream = self.lines[run.seat].stream
        if run.first > stream.head:
            return False
        try:
            self._accept(stream, run)
        except Malformed as error:
            self._party.blame(self._party.members.get(by.holder.peer), str(error))
        except Equivocation:
            self._ledger.halt_at(self._ledger.confirmed)
        return True

    def guess(self, turn: int) -> Plan:
        """Whoever is yet to be heard gives no command, and holds their last input."""
        plan = []
        for line in self._playing(turn):
            stream = line.stream
            known = min(turn, stream.head - 1)
            if known not in line.moves:
                record, _ = self._commands.read_record(stream.get(known) or b"")
                line.moves[known] = PlayerCommands.of(stream.seat, record)
            move = line.moves[known]
            plan.append(
                move if known == turn else PlayerCommands(move.player, (), move.input, None)
            )
        return tuple(plan)

    # Sending

    def send_beats(self, now: float, position: float) -> None:
        common = round(position * 1000), self._ledger.confirmed
        for line in self.others():
            peer, run = line.stream.seat.holder.peer, self.own.run_from(line.acked)
            if run is not None and sum(len(record) + 2 for record in run.records) > LARGEST_RUN:
                self._post(line)
                run = None
            beat = InputPacket(stamp_at(now), line.gauge.echo(now), *common, line.stream.head, run)
            self._party.send(peer, beat)

    def _post(self, line: RemoteSlot) -> None:
        if line.heard and (run := self.own.run_from(line.acked)):
            self._party.send(line.stream.seat.holder.peer, run)
            line.acked = self.own.head

    def send_flushes(self) -> None:
        gone = {number: line.stream for number, line in self.lines.items() if line.gone}
        for line in self.others() if gone else ():
            if line.heard and not line.told >= gone.keys():
                line.told = frozenset(gone)
                runs = [stream.run_from(line.confirmed) for stream in gone.values()]
                flush = Flush(line.told, tuple(filter(None, runs)))
                self._party.send(line.stream.seat.holder.peer, flush)

    def send_last(self) -> None:
        """So that all can run every turn that we did."""
        for line in self.others():
            self._post(line)

    def forget(self, before: int) -> None:
        """Every player has confirmed the turns before this, and any cut among them."""
        seated = {seat.number for seat in self._ledger.standing.seats}
        for number, line in list(self.lines.items()):
            line.stream.forget(before)
            line.moves = {t: move for t, move in line.moves.items() if t >= self._ledger.confirmed}
            if line.gone and number not in seated and line.stream.head < before:
                del self.lines[number]
        self._flushes = {id: it for id, it in self._flushes.items() if id in self._party.members}
