"""Exchanges input records between players, and agrees on the turn where a departed player ends.

Each remaining player may hold a different number of the departed player's records, and some may
already have run them. So each stops accepting input from that player, and sends the others all the
records that it holds, in a `Flush`. The slot is cut at the first turn that none of them has.

If another player leaves meanwhile, its flush may have reached only some players, so all flush
again. A flush counts only if it covers every slot that the receiver knows to be gone. No peer
decides for the others, so this works just as well when the host leaves.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Final

from replicast.kernel.bits import Malformed
from replicast.lockstep.simulation.commands import Commands
from replicast.lockstep.simulation.stepper import Plan, PlayerCommands
from replicast.lockstep.simulation.turns import HORIZON, PlayerSlot, Turn
from replicast.lockstep.sync.confirmed_turns import ConfirmedTurns
from replicast.lockstep.sync.pacing import PacketPacer
from replicast.lockstep.sync.peers import MatchPeers
from replicast.lockstep.sync.protocol import Flush, InputPacket, InputRun
from replicast.lockstep.sync.signed_inputs import Equivocation, SignedInputs
from replicast.lockstep.sync.time_sync import PeerTiming, stamp_at

LARGEST_RUN: Final = 800  # the most bytes of records in a packet; more are sent once, reliably


@dataclass
class RemoteSlot:
    """The state of the input exchange with one slot. This peer's own slot has one too."""

    stream: SignedInputs
    acked: int  # our first turn that it has not acknowledged or been sent reliably
    confirmed: int
    timing: PeerTiming = field(default_factory=PeerTiming)
    pacer: PacketPacer = field(default_factory=PacketPacer)
    heard: bool = False  # whether it has sent a packet, and so knows of our slot
    gone: bool = False
    told: frozenset[int] = frozenset()  # the slots in our last flush to it
    decoded: dict[int, PlayerCommands] = field(default_factory=dict)  # a cache, by turn


class InputExchange:
    """Sends and receives signed input records, and confirms each turn once all of them are in."""

    def __init__(self, peers: MatchPeers, history: ConfirmedTurns, commands: Commands) -> None:
        self.slot: PlayerSlot | None = None
        self.remotes: dict[int, RemoteSlot] = {}  # by slot number, including our own
        self._peers = peers
        self._history = history
        self._commands = commands
        self._flushes: dict[int, Flush] = {}  # the last from each peer

    def review(self) -> None:
        """Once this peer has a slot, start tracking any new slots and mark those that have gone."""
        peers, slots = self._peers, self._history.roster.slots
        self.slot = self.slot or next(filter(peers.is_ours, slots), None)
        if self.slot is None:
            return
        for slot in slots:
            if slot.number not in self.remotes:
                first = max(slot.first, self.slot.first)
                stream = SignedInputs(peers.status.match, slot, first)
                self.remotes[slot.number] = RemoteSlot(stream, first, slot.first)
        for remote in self.remotes.values():
            slot = remote.stream.slot
            remote.gone = remote.gone or peers.has_gone(slot) or self._left_unseen(slot)

    def _left_unseen(self, slot: PlayerSlot) -> bool:
        """Return whether a slot's holder left before it could greet this peer.

        Such a holder will never say so itself, so another player's flush counts instead.
        """
        if self._peers.has_greeted(slot):
            return False
        flushes = [self._flushes.get(each.stream.slot.holder.peer) for each in self.others()]
        return any(slot.number in flush.slots for flush in flushes if flush is not None)

    @property
    def own(self) -> SignedInputs:
        """This peer's own records. It must have a slot."""
        assert self.slot is not None
        return self.remotes[self.slot.number].stream

    def others(self) -> list[RemoteSlot]:
        """Return the other players' slots that have not gone."""
        return [n for n in self.remotes.values() if not n.gone and n.stream.slot is not self.slot]

    @property
    def stable(self) -> int:
        """The number of turns that every player has confirmed. No departure can change them."""
        return min([self._history.confirmed, *(remote.confirmed for remote in self.others())])

    # Receiving

    def receive_packet(self, sender: int, packet: InputPacket, now: float, position: float) -> None:
        """Take the acknowledgement, timing and records from a player's packet."""
        if (remote := self._remote_for(sender)) is None:
            return
        if packet.ack > max(self.own.head, remote.acked):
            raise Malformed(f"an acknowledgement of turn {packet.ack - 1}, which was never sent")
        remote.heard = True
        remote.acked = max(remote.acked, packet.ack)
        remote.confirmed = max(remote.confirmed, packet.confirmed)
        remote.timing.receive(packet, now, position)
        if packet.run is not None:
            self.receive_run(sender, packet.run)

    def receive_run(self, sender: int, run: InputRun) -> None:
        """Validate and store records that a player sent for its own slot. Raises `Malformed`."""
        if (remote := self._remote_for(sender)) is None:
            return
        if run.slot != remote.stream.slot.number:
            raise Malformed("commands in another player's name")
        if run.first + len(run.records) < remote.stream.first:
            raise Malformed(f"commands for turn {run.first}, which is finished")
        try:
            self._accept(remote.stream, run)
        except Equivocation:
            raise Malformed(f"other commands for turn {run.first}, which is finished") from None

    def receive_flush(self, sender: int, flush: Flush) -> None:
        """Keep a player's latest flush until a turn needs the departed players' records."""
        self._flushes[sender] = flush

    def _remote_for(self, sender: int) -> RemoteSlot | None:
        for remote in self.remotes.values():
            if remote.stream.slot.holder.peer == sender and not remote.gone:
                return remote
        roster = self._history.roster
        playing = self.slot is not None and self.slot.first <= roster.turn
        if playing and all(slot.holder.peer != sender for slot in roster.slots + roster.former):
            raise Malformed("commands, without a slot in the match")
        return None

    def _accept(self, stream: SignedInputs, run: InputRun) -> None:
        last = run.first + len(run.records) - 1
        if last > max(self._history.confirmed, stream.first) + HORIZON:
            raise Malformed(f"commands for turn {last}, which is too far ahead")
        stream.accept(run)

    # Turns

    def confirm(self) -> None:
        """Confirm each turn for which every slot has a record or is agreed to have ended."""
        history = self._history
        while self.slot and self.slot.first <= history.confirmed and not history.halted:
            turn, slots = history.confirmed, history.roster.slots
            if self.missing(turn) or history.halted:
                return
            records = [remote.stream.get(turn) for remote in self._playing(turn)]
            history.confirm(Turn(tuple(records)))
            if history.roster.slots is not slots:
                self.review()

    def missing(self, turn: int) -> list[PlayerSlot]:
        """Return the slots that are holding up `turn`, which must be the next turn to confirm."""
        remotes = self._playing(turn)
        short = [remote for remote in remotes if remote.stream.head <= turn]
        if any(remote.gone for remote in short) and self._all_flushed(remotes):
            short = [remote for remote in short if not remote.gone]
        return [remote.stream.slot for remote in short if remote.stream.head <= turn]

    def _playing(self, turn: int) -> list[RemoteSlot]:
        return [self.remotes[slot.number] for slot in self._history.roster.playing(turn)]

    def _all_flushed(self, remotes: list[RemoteSlot]) -> bool:
        """Accept the records in the remaining players' flushes, and return whether all have
        flushed.
        """
        gone = {remote.stream.slot.number: remote.stream for remote in remotes if remote.gone}
        complete = True
        for slot in [remote.stream.slot for remote in remotes if not remote.gone]:
            if slot is self.slot:
                continue
            flush = self._flushes.get(slot.holder.peer, Flush(frozenset(), ()))
            complete &= flush.slots >= gone.keys()
            later = [r for r in flush.runs if r.slot not in gone or not self._relayed(slot, r)]
            self._flushes[slot.holder.peer] = flush._replace(runs=tuple(later))
        return complete

    def _relayed(self, by: PlayerSlot, run: InputRun) -> bool:
        """Accept a relayed run, or return False if it must wait for earlier records.

        A late joiner's run may start beyond the records held here.
        """
        stream = self.remotes[run.slot].stream
        if run.first > stream.head:
            return False
        try:
            self._accept(stream, run)
        except Malformed as error:
            self._peers.report_violation(self._peers.members.get(by.holder.peer), str(error))
        except Equivocation:
            self._history.halt_at(self._history.confirmed)
        return True

    def guess(self, turn: int) -> Plan:
        """Predict a turn's plan.

        A player whose record is missing gives no commands and keeps their last input.
        """
        plan = []
        for remote in self._playing(turn):
            stream = remote.stream
            known = min(turn, stream.head - 1)
            if known not in remote.decoded:
                record, _ = self._commands.read_record(stream.get(known) or b"")
                remote.decoded[known] = PlayerCommands.of(stream.slot, record)
            last = remote.decoded[known]
            plan.append(last if known == turn else last._replace(commands=(), pause=None))
        return tuple(plan)

    # Sending

    def send_packets(self, now: float, position: float, active_until: int) -> None:
        """Send each other player an `InputPacket`, with its unacknowledged records.

        The records from turn `active_until` on are idle, and are repeated only within a budget.
        """
        common, others = (round(position * 1000), self._history.confirmed), self.others()
        for remote in others:
            if not remote.pacer.allows(now, len(others), self.own.head, remote.acked, active_until):
                continue
            peer, run = remote.stream.slot.holder.peer, self.own.run_from(remote.acked)
            if run is not None and sum(len(record) + 2 for record in run.records) > LARGEST_RUN:
                self._send_reliably(remote)
                run = None
            elif run is not None and run.first > max(remote.stream.slot.first, self.own.slot.first):
                run = run._replace(chain=None)
            stamps = stamp_at(now), remote.timing.echo(now)
            self._peers.send(peer, InputPacket(*stamps, *common, remote.stream.head, run))

    def _send_reliably(self, remote: RemoteSlot) -> None:
        if remote.heard and (run := self.own.run_from(remote.acked)):
            self._peers.send(remote.stream.slot.holder.peer, run)
            remote.acked = self.own.head

    def send_flushes(self) -> None:
        """Send a `Flush` to each player that has not yet been told of every departure."""
        gone = {number: remote.stream for number, remote in self.remotes.items() if remote.gone}
        for remote in self.others() if gone else ():
            if remote.heard and not remote.told >= gone.keys():
                remote.told = frozenset(gone)
                runs = [stream.run_from(remote.confirmed) for stream in gone.values()]
                flush = Flush(remote.told, tuple(filter(None, runs)))
                self._peers.send(remote.stream.slot.holder.peer, flush)

    def send_last(self) -> None:
        """Send all remaining records reliably, so that others can run every turn that we ran."""
        for remote in self.others():
            self._send_reliably(remote)

    def forget(self, before: int) -> None:
        """Drop the records and ended slots from before a turn that every player has confirmed."""
        confirmed = self._history.confirmed
        occupied = {slot.number for slot in self._history.roster.slots}
        for number, remote in list(self.remotes.items()):
            remote.stream.forget(before)
            remote.decoded = {t: it for t, it in remote.decoded.items() if t >= confirmed}
            if remote.gone and number not in occupied and remote.stream.head < before:
                del self.remotes[number]
        self._flushes = {id: it for id, it in self._flushes.items() if id in self._peers.members}
