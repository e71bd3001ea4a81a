# cython: boundscheck=False
"""Packs one viewer's records into state packets, and handles each packet's ack or loss.

    packet    tick, tick - reference, sections, 0:1
    section   1:1, table, early:1 [, frame], gap shift:4, habit, records, a gap of 0
    record    gap from the alias before, own:1 [, age of the baseline], difference

Each packet can be decoded alone. An early section holds rows whose spawn may still be in flight.
The receiver skips it unless it has the frame named, so its records always count as lost.

While everything fits, the changes to steady rows are written straight out, as differences from the
horizon. All else goes through the `SendPrioritizer`.

A section of steady rows may be predicted. It has 0:4 before its gap shift, and after its habit the
usual number of steps and the errors' shifts. Its records give their own number in place of an age.
"""

from __future__ import annotations

from typing import Final

from replicast.kernel.arrays import words
from replicast.kernel.bits import BitWriter
from replicast.kernel.containers import IntList
from replicast.kernel.delta.baselines import TableBaselines
from replicast.kernel.delta.priority import SendPrioritizer
from replicast.kernel.delta.shared_section import SharedSection
from replicast.kernel.delta.teleports import Teleports
from replicast.kernel.delta.view import View

RECORD_BITS: Final = 96  # at most what a record's gap and age, and the ends after it, take
WORD_MASK: Final = 0xFFFFFFFFFFFFFF  # the bits of a ready word, whose top byte is their count
SHORT_GAP: Final = 64
SHARED_LAG: Final = 2  # ticks

# The kinds of section.
PLAIN: Final = 0
EARLY: Final = 1
PREDICTED: Final = 2

# An entry in an `InFlightState` list: the alias, whether it is early, and its table's index.
ALIAS_MASK: Final = 0xFFFFFFFF
EARLY_BIT: Final = 32
TABLE_SHIFT: Final = 33


def _ready_gaps() -> memoryview[int]:
    """Pre-encode each short gap with each gap shift."""
    ready, out = words(16 * SHORT_GAP), BitWriter()
    for index in range(len(ready)):
        out.small(index % SHORT_GAP, index // SHORT_GAP)
        ready[index] = (int(out.size) << 56) | int.from_bytes(out.take(), "little")
    return ready


GAPS: Final = _ready_gaps()


class InFlightState:
    """Lists the records of a state packet that is not yet acknowledged or lost."""

    def __init__(self) -> None:
        self.tick = 0
        self.steady = IntList()  # records that matter only if it is lost
        self.marked = IntList()


class StatePacker:
    """Builds one viewer's state packets, and updates its baselines as they arrive or are lost."""

    def __init__(self, view: View, prioritizer: SendPrioritizer, window: int) -> None:
        self.serial = 0  # the number of the next packet
        self._view = view
        self._prioritizer = prioritizer
        self._window = window
        self._teleports = Teleports(view, window)
        self._out = BitWriter()
        self._packets: list[bytes] = []
        self._in_flight: dict[int, InFlightState] = {}  # oldest first
        self._spare: list[InFlightState] = []
        self._packet: InFlightState | None = None
        self._short = False  # whether the last tick left something unsent
        self._budget = 0  # bits left for this tick, before the open packet
        self._reference = 0
        self._repeats = 0
        self._section = -1  # four times the open section's table index, plus its kind
        self._sections_begun = 0
        self._section_start = self._first_record = 0  # in the packet's bits and its steady records
        self._shift = 0
        self._alias = 0

    def begin(self, tick: int, frame: int, undelivered: int) -> None:
        """Begin a tick. `undelivered` is the tick of the oldest frame that may not have arrived."""
        horizon, prioritizer = self._view.horizon, self._prioritizer
        landed = tick - 1
        for packet in self._in_flight.values():
            landed = packet.tick - 1
            break
        # Using the previous viewer's horizon, if it is only a little older, reuses its deltas.
        near = max(horizon.tick, landed - SHARED_LAG) <= prioritizer.horizon <= landed
        if not near or prioritizer.tick != tick:
            prioritizer.tick, prioritizer.horizon = tick, landed
        horizon.tick = prioritizer.horizon
        horizon.limit = min(horizon.tick, undelivered - 1)
        self._view.begin(tick, frame)

    def busy(self) -> bool:
        """Return whether any row is owed to the viewer or changed in this tick."""
        for baselines in self._view.feeds:  # noqa: SIM110 (a generator cannot be compiled here)
            if baselines.owed or baselines.table.changed.size:
                return True
        return False

    def pack(self, budget: int, delivered: int, repeats: int) -> list[bytes]:
        """Return this tick's state packets, about `budget` bytes in all.

        Each change is sent `repeats` extra times. `delivered` is the number of the last frame that
        is known to have arrived.
        """
        view = self._view
        view.notice()
        self._teleports.send(budget)
        self._packets = []
        self._budget = 8 * budget
        self._repeats = repeats
        self._reference = max(view.horizon.tick, view.tick - self._window)
        direct = self._reference == view.horizon.tick and repeats == 0 and not self._short
        owed = 0
        for index in range(len(view.feeds)):
            baselines = view.feeds[index]
            if baselines.table.changed.size and not baselines.table.reliable:
                baselines.table.need_history(view.tick - view.horizon.limit)
                baselines.encoder.begin(view.tick)
                if direct and self._may_share(baselines):
                    self._share_changes(index, baselines)
                else:
                    self._take_changes(index, baselines, direct)
            owed += baselines.owed
        left = self._budget - self._out.size
        self._short = owed > 0
        if owed and left > 0:
            self._prioritizer.gather(view, self._reference, delivered, left)
            self._short = self._prioritizer.rationed
            self._write_chosen()
        self._close()
        return self._packets

    def beat(self) -> bytes:
        """Return a heartbeat: a state packet that carries only the tick."""
        self._packets = []
        self._reference = self._view.tick - 1
        self._open()
        self._close()
        return self._packets[0]

    def _may_share(self, baselines: TableBaselines) -> bool:
        """Return whether the viewer is likely to hold what others do, with no row behind."""
        view = self._view
        if baselines.owed or view.scene.ties or view.interest.sight is not None:
            return False
        if baselines.encoder.extrapolator.active:  # which needs the version before the baseline too
            return baselines.settled_at < min(
                view.horizon.limit, view.tick - baselines.table.window
            )
        return baselines.settled_at <= view.horizon.limit

    def _share_changes(self, index: int, baselines: TableBaselines) -> None:
        """Copy the section that an earlier viewer was sent, or else write one for later viewers."""
        tick, out, sections = self._view.tick, self._out, baselines.encoder.sections
        slot = (tick - self._reference) & (len(sections) - 1)
        if sections[slot] is None:
            sections[slot] = SharedSection()
        shared = sections[slot]
        if shared.tick != tick:
            begun = self._sections_begun
            self._take_changes(index, baselines, True)
            if (
                self._packet is not None
                and self._sections_begun == begun + 1
                and not baselines.owed
            ):
                shared.tick, shared.reference = tick, self._reference
                shared.keep_bits(baselines, out, self._section_start)
                shared.keep_records(self._packet.steady, self._first_record)
            return
        end = out.size + shared.size + self._prioritizer.overhead(baselines)
        fits = end <= min(self._budget, self._prioritizer.packet_bits)
        if fits and shared.reference == self._reference and shared.suits(baselines):
            packet = self._open() if self._packet is None else self._packet
            out.copy(baselines.encoder.memo, shared.start, shared.size)
            shared.list_records(packet.steady, index << TABLE_SHIFT)
        else:
            self._take_changes(index, baselines, True)

    def _take_changes(self, index: int, baselines: TableBaselines, direct: bool) -> None:
        """Write a table's changes to steady rows directly, and mark its other changes as owed."""
        view = self._view
        aliases = self._prioritizer.aliases
        direct = baselines.list_changed(view.tick, aliases) and direct
        limit = view.horizon.limit if direct else -1
        if direct:
            baselines.encoder.prepare(self._reference, aliases.size)
            self._fetch_steps(baselines)
        place = 0
        while place < aliases.size:
            alias = aliases.items[place]
            place += 1
            tied = (
                view.scene.ties > 0
                and baselines.steady[alias] <= limit
                and baselines.is_tied(alias)
            )
            if (
                tied
                or baselines.steady[alias] > limit
                or not self._write_steady(index, baselines, alias)
            ):
                baselines.changed(alias, view.tick)
            elif view.scene.ties == 0:
                place = self._write_run(index, place)
        self._end_section()

    def _fetch_steps(self, baselines: TableBaselines) -> None:
        """Copy each changed row's cached delta, or 0.

        A loop this short overlaps its cache misses.
        """
        prioritizer, encoder, limit = self._prioritizer, baselines.encoder, self._view.horizon.limit
        aliases, tick = prioritizer.aliases, self._view.tick
        if len(prioritizer.steps) < aliases.size:
            prioritizer.steps = words(2 * aliases.size)
        for place in range(aliases.size):
            alias = aliases.items[place]
            at = encoder.slot_start + 2 * baselines.rows[alias]
            age = encoder.steps[at] & 255
            ready = baselines.steady[alias] <= min(limit, tick - age)
            ready &= encoder.steps[at] >> 8 == encoder.step_key
            prioritizer.steps[place] = encoder.steps[at + 1] * ready

    def _write_steady(self, index: int, baselines: TableBaselines, alias: int) -> bool:
        prioritizer, encoder = self._prioritizer, baselines.encoder
        if self._out.size >= self._budget:
            return False
        size = encoder.step(baselines.rows[alias], baselines.steady[alias])
        if size == 0 or size + prioritizer.overhead(baselines) > prioritizer.packet_bits:
            return False
        kind = PREDICTED if encoder.extrapolator.active else PLAIN
        packet = self._open_section_for(index, baselines, size, kind, prioritizer.aliases.size)
        self._write_alias(alias, encoder.times)
        self._out.copy(encoder.memo, encoder.start, size)
        packet.steady.push((index << TABLE_SHIFT) | alias)
        return True

    def _write_run(self, index: int, place: int) -> int:
        """Write steady records for as long as each is one cached word, and return where that ends.

        This is the fast path of `_write_steady`. Nearly every record of a busy game takes it.
        """
        prioritizer, aliases, out, packet = (
            self._prioritizer,
            self._prioritizer.aliases,
            self._out,
            self._packet,
        )
        assert packet is not None
        records = packet.steady
        records.reserve(records.size + aliases.size)
        full = min(self._budget, prioritizer.packet_bits - RECORD_BITS - 64)
        while place < aliases.size and out.size < full:
            alias = aliases.items[place]
            step, gap = prioritizer.steps[place], alias - self._alias
            if step == 0 or gap >= SHORT_GAP:
                break
            prefix = GAPS[self._shift * SHORT_GAP + gap]
            size = (prefix >> 56) + (step >> 56)
            if size > 64:
                break
            out.bits((prefix & WORD_MASK) | ((step & WORD_MASK) << (prefix >> 56)), size)
            records.items[records.size] = (index << TABLE_SHIFT) | alias
            records.size += 1
            self._alias = alias
            place += 1
        return place

    def _write_alias(self, alias: int, age: int) -> None:
        self._out.small(alias - self._alias, self._shift)
        self._alias = alias
        self._out.flag(age >= 0)
        if age >= 0:
            self._out.small(age, 2)

    def _write_chosen(self) -> None:
        prioritizer = self._prioritizer
        early = 0
        for index in range(prioritizer.records.size):
            record = prioritizer.records.items[index]
            if prioritizer.early(record):
                early += 1
            else:
                self._write(record, prioritizer.records.size)
        for index in range(prioritizer.records.size if early else 0):
            record = prioritizer.records.items[index]
            if prioritizer.early(record):
                self._write(record, early)
        for tie in prioritizer.ties:
            if (
                tie
                and self._out.size + prioritizer.bits_of(self._view, tie) > prioritizer.packet_bits
            ):
                self._close()
            for record in tie:
                self._end_section()
                self._write(record, 1)

    def _write(self, record: int, companions: int) -> None:
        prioritizer = self._prioritizer
        index = prioritizer.table_index(record)
        baselines = self._view.feeds[index]
        alias = prioritizer.alias(record)
        early = EARLY if prioritizer.early(record) else PLAIN
        packet = self._open_section_for(
            index, baselines, prioritizer.size(record), early, companions
        )
        self._write_alias(alias, prioritizer.age(record))
        self._out.copy(baselines.encoder.memo, prioritizer.start(record), prioritizer.size(record))
        baselines.sent(alias, packet.tick, self._repeats)
        packet.marked.push((index << TABLE_SHIFT) | (early << EARLY_BIT) | alias)

    def _open_section_for(
        self, index: int, baselines: TableBaselines, size: int, kind: int, companions: int
    ) -> InFlightState:
        """Open a packet and a section, if need be, for a record of `size` bits."""
        section = 4 * index + kind
        extra = RECORD_BITS if section == self._section else self._prioritizer.overhead(baselines)
        if self._out.size + size + extra > self._prioritizer.packet_bits:
            self._close()
        packet = self._open() if self._packet is None else self._packet
        if section != self._section:
            self._begin_section(baselines, section, companions)
            self._first_record = packet.steady.size
        return packet

    def _begin_section(self, baselines: TableBaselines, section: int, companions: int) -> None:
        self._end_section()
        self._section, self._section_start = section, self._out.size
        self._sections_begun += 1
        self._alias = -1
        self._shift = 1
        while self._shift < 15 and companions << (self._shift + 1) <= baselines.count:
            self._shift += 1
        out, kind = self._out, section & 3
        out.flag(True)
        out.small(baselines.code, 1)
        out.flag(kind == EARLY)
        if kind == EARLY:
            out.sized(self._view.last_rows)
        if kind == PREDICTED:
            out.bits(0, 4)
        out.bits(self._shift, 4)
        baselines.encoder.write_habit(out)
        if kind == PREDICTED:
            out.small(baselines.encoder.usual_times, 0)
            baselines.encoder.extrapolator.write_shifts(out)

    def _end_section(self) -> None:
        if self._section >= 0:
            self._out.small(0, self._shift)
            self._section = -1

    def _open(self) -> InFlightState:
        packet = self._packet = self._spare.pop() if self._spare else InFlightState()
        packet.tick = self._view.tick
        packet.steady.size = packet.marked.size = 0
        self._out.sized(packet.tick)
        self._out.small(packet.tick - self._reference, 1)
        return packet

    def _close(self) -> None:
        if self._packet is not None:
            self._end_section()
            self._out.flag(False)
            self._budget -= self._out.size
            self._packets.append(self._out.take())
            if self._packet.steady.size or self._packet.marked.size:
                self._in_flight[self.serial] = self._packet
            self.serial += 1
            self._packet = None

    def apply_outcomes(self, outcomes: list[int]) -> None:
        """Update the baselines from packets' outcomes: `n` if packet `n` arrived, `~n` if lost."""
        for outcome in outcomes:
            packet = self._in_flight.pop(outcome if outcome >= 0 else ~outcome, None)
            if packet is not None:
                if outcome < 0:
                    self._apply_outcome(packet.steady, packet.tick, False)
                self._apply_outcome(packet.marked, packet.tick, outcome >= 0)
                self._spare.append(packet)

    def _apply_outcome(self, records: IntList, tick: int, arrived: bool) -> None:
        for index in range(records.size):
            entry = records.items[index]
            baselines = self._view.feeds[entry >> TABLE_SHIFT]
            if arrived and not (entry >> EARLY_BIT) & 1:
                baselines.arrived(entry & ALIAS_MASK, tick)
            else:
                baselines.lost(entry & ALIAS_MASK, tick)

    def restart(self, serial: int) -> None:
        """Treat every packet in flight as lost, and number the next one `serial`."""
        self.apply_outcomes([~number for number in self._in_flight])
        self.serial = serial
