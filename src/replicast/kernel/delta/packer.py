# cython: boundscheck=False
"""Packs one viewer's records into state packets, and acts on what became of each.

    packet    tick, tick - reference, sections, 0:1
    section   1:1, table, early:1 [, frame], gap shift:4, habit, records, a gap of 0
    record    gap from the alias before, own:1 [, age of the baseline], difference

Every packet stands alone. An early section holds rows whose spawn may still be in flight: the
receiver skips it unless it has the frame named, so its records count as lost whatever the ack says.

While everything fits, the changes to steady rows are written straight out, as differences from the
horizon. All else goes through the `SendPrioritizer`.
"""

from __future__ import annotations

from typing import Final

from replicast.kernel.arrays import words
from replicast.kernel.bits import BitWriter
from replicast.kernel.containers import IntList
from replicast.kernel.delta.baselines import TableBaselines
from replicast.kernel.delta.priority import SendPrioritizer
from replicast.kernel.delta.teleports import Teleports
from replicast.kernel.delta.view import View

RECORD_BITS: Final = 96  # at most what a record's gap and age, and the ends after it, take
WORD_MASK: Final = 0xFFFFFFFFFFFFFF  # the bits of a ready word, whose top byte is their count
SHORT_GAP: Final = 64
SHARED_LAG: Final = 2  # ticks

# An entry in a flight's lists: the alias, then whether it is early, then its feed's index.
ALIAS_MASK: Final = 0xFFFFFFFF
EARLY_BIT: Final = 32
FEED_SHIFT: Final = 33


def _ready_gaps() -> memoryview[int]:
    """For each gap shift and short gap: the start of a record that uses the packet's baseline."""
    ready, out = words(16 * SHORT_GAP), BitWriter()
    for index in range(len(ready)):
        out.small(index % SHORT_GAP, index // SHORT_GAP)
        out.flag(False)
        ready[index] = (int(out.size) << 56) | int.from_bytes(out.take(), "little")
    return ready


GAPS: Final = _ready_gaps()


class InFlightState:
    """A packet whose fate is not known."""

    def __init__(self) -> None:
        self.tick = 0
        self.steady = IntList()  # records that matter only if it is lost
        self.marked = IntList()


class StatePacker:
    def __init__(self, view: View, prioritizer: SendPrioritizer, window: int) -> None:
        self.serial = 0  # the number of the next packet
        self._view = view
        self._prioritizer = prioritizer
        self._window = window
        self._teleports = Teleports(view, window)
        self._out = BitWriter()
        self._packets: list[bytes] = []
        self._flights: dict[int, InFlightState] = {}  # oldest first
        self._spare: list[InFlightState] = []
        self._flight: InFlightState | None = None
        self._short = False  # whether the last tick left something unsent
        self._room = 0  # bits left for this tick, before the open packet
        self._reference = 0
        self._repeats = 0
        self._section = -1  # twice the open section's feed, plus 1 if it is early
        self._shift = 0
        self._alias = 0

    def begin(self, tick: int, frame: int, undelivered: int) -> None:
        """Begin a tick. `undelivered` is the tick of the oldest frame that may not be in."""
        horizon, prioritizer = self._view.horizon, self._prioritizer
        landed = tick - 1
        for flight in self._flights.values():
            landed = flight.tick - 1
            break
        # To stop a little short, where the last viewer stands, is to share its encodings.
        near = max(horizon.tick, landed - SHARED_LAG) <= prioritizer.horizon <= landed
        if not near or prioritizer.tick != tick:
            prioritizer.tick, prioritizer.horizon = tick, landed
        horizon.tick = prioritizer.horizon
        horizon.limit = min(horizon.tick, undelivered - 1)
        self._view.begin(tick, frame)

    def busy(self) -> bool:
        """Whether there is state to send."""
        for feed in self._view.feeds:  # noqa: SIM110 (a generator cannot be compiled here)
            if feed.owed or feed.table.changed.size:
                return True
        return False

    def pack(self, room: int, delivered: int, repeats: int) -> list[bytes]:
        """About `room` bytes of state. Each change is to go out `repeats` extra times."""
        view = self._view
        view.notice()
        self._teleports.send(room)
        self._packets = []
        self._room = 8 * room
        self._repeats = repeats
        self._reference = max(view.horizon.tick, view.tick - self._window)
        direct = self._reference == view.horizon.tick and repeats == 0 and not self._short
        owed = 0
        for index in range(len(view.feeds)):
            feed = view.feeds[index]
            if feed.table.changed.size and not feed.table.reliable:
                self._take_changes(index, feed, direct)
            owed += feed.owed
        left = self._room - self._out.size
        self._short = owed > 0
        if owed and left > 0:
            self._prioritizer.gather(view, self._reference, delivered, left)
            self._short = self._prioritizer.rationed
            self._write_prioritizer()
        self._close()
        return self._packets

    def beat(self) -> bytes:
        """A packet with nothing but the tick."""
        self._packets = []
        self._reference = self._view.tick - 1
        self._open()
        self._close()
        return self._packets[0]

    def _take_changes(self, index: int, feed: TableBaselines, direct: bool) -> None:
        """Write those of a feed's changes that need no accounts, and owe the others."""
        view = self._view
        aliases = self._prioritizer.aliases
        direct = feed.list_changed(view.tick, aliases) and direct
        limit = view.horizon.limit if direct else -1
        feed.encoder.begin(view.tick)
        if direct:
            feed.encoder.prepare(self._reference, aliases.size)
            self._fetch_steps(feed)
        place = 0
        while place < aliases.size:
            alias = aliases.items[place]
            place += 1
            tied = view.scene.ties > 0 and feed.steady[alias] <= limit and feed.is_tied(alias)
            if tied or feed.steady[alias] > limit or not self._write_steady(index, feed, alias):
                feed.changed(alias, view.tick)
            elif view.scene.ties == 0:
                place = self._write_run(index, place)
        self._end_section()

    def _fetch_steps(self, feed: TableBaselines) -> None:
        """Copy each changed row's ready step, or 0. A loop this short overlaps its cache misses."""
        prioritizer, encoder, limit = self._prioritizer, feed.encoder, self._view.horizon.limit
        aliases = prioritizer.aliases
        if len(prioritizer.steps) < aliases.size:
            prioritizer.steps = words(2 * aliases.size)
        for place in range(aliases.size):
            alias = aliases.items[place]
            at = encoder.shelf + 2 * feed.rows[alias]
            ready = (feed.steady[alias] <= limit) & (encoder.steps[at] == encoder.step_key)
            prioritizer.steps[place] = encoder.steps[at + 1] * ready

    def _write_steady(self, index: int, feed: TableBaselines, alias: int) -> bool:
        prioritizer, encoder = self._prioritizer, feed.encoder
        size = encoder.step(feed.rows[alias]) if self._out.size < self._room else 0
        if size == 0 or size + prioritizer.overhead(feed) > prioritizer.packet_bits:
            return False
        flight = self._make_room(index, feed, size, 0, prioritizer.aliases.size)
        self._write_alias(alias, -1)
        self._out.copy(encoder.memo, encoder.start, size)
        flight.steady.push((index << FEED_SHIFT) | alias)
        return True

    def _write_run(self, index: int, place: int) -> int:
        """`_write_steady`, for as long as each record is one ready word. Returns where it stopped.

        Nearly every record of a busy game passes through this loop, and no other.
        """
        prioritizer, aliases, out, flight = (
            self._prioritizer,
            self._prioritizer.aliases,
            self._out,
            self._flight,
        )
        assert flight is not None
        records = flight.steady
        records.reserve(records.size + aliases.size)
        full = min(self._room, prioritizer.packet_bits - RECORD_BITS - 64)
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
            records.items[records.size] = (index << FEED_SHIFT) | alias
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

    def _write_prioritizer(self) -> None:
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
        index = prioritizer.feed(record)
        feed = self._view.feeds[index]
        alias = prioritizer.alias(record)
        early = 1 if prioritizer.early(record) else 0
        flight = self._make_room(index, feed, prioritizer.size(record), early, companions)
        self._write_alias(alias, prioritizer.age(record))
        self._out.copy(feed.encoder.memo, prioritizer.start(record), prioritizer.size(record))
        feed.sent(alias, flight.tick, self._repeats)
        flight.marked.push((index << FEED_SHIFT) | (early << EARLY_BIT) | alias)

    def _make_room(
        self, index: int, feed: TableBaselines, size: int, early: int, companions: int
    ) -> InFlightState:
        """Open a packet and a section, if need be, for a record of `size` bits."""
        section = 2 * index + early
        extra = RECORD_BITS if section == self._section else self._prioritizer.overhead(feed)
        if self._out.size + size + extra > self._prioritizer.packet_bits:
            self._close()
        flight = self._open() if self._flight is None else self._flight
        if section != self._section:
            self._begin_section(feed, section, companions)
        return flight

    def _begin_section(self, feed: TableBaselines, section: int, companions: int) -> None:
        self._end_section()
        self._section = section
        self._alias = -1
        self._shift = 1
        while self._shift < 15 and companions << (self._shift + 1) <= feed.count:
            self._shift += 1
        out = self._out
        out.flag(True)
        out.small(feed.code, 1)
        out.flag(section & 1 == 1)
        if section & 1:
            out.sized(self._view.last_rows)
        out.bits(self._shift, 4)
        feed.encoder.write_habit(out)

    def _end_section(self) -> None:
        if self._section >= 0:
            self._out.small(0, self._shift)
            self._section = -1

    def _open(self) -> InFlightState:
        flight = self._flight = self._spare.pop() if self._spare else InFlightState()
        flight.tick = self._view.tick
        flight.steady.size = flight.marked.size = 0
        self._out.sized(flight.tick)
        self._out.small(flight.tick - self._reference, 1)
        return flight

    def _close(self) -> None:
        if self._flight is not None:
            self._end_section()
            self._out.flag(False)
            self._room -= self._out.size
            self._packets.append(self._out.take())
            if self._flight.steady.size or self._flight.marked.size:
                self._flights[self.serial] = self._flight
            self.serial += 1
            self._flight = None

    def land(self, fates: list[int]) -> None:
        """Take the news of packets: a packet's number if it arrived, its complement if not."""
        for fate in fates:
            flight = self._flights.pop(fate if fate >= 0 else ~fate, None)
            if flight is not None:
                if fate < 0:
                    self._tell(flight.steady, flight.tick, False)
                self._tell(flight.marked, flight.tick, fate >= 0)
                self._spare.append(flight)

    def _tell(self, records: IntList, tick: int, arrived: bool) -> None:
        for index in range(records.size):
            entry = records.items[index]
            feed = self._view.feeds[entry >> FEED_SHIFT]
            if arrived and not (entry >> EARLY_BIT) & 1:
                feed.arrived(entry & ALIAS_MASK, tick)
            else:
                feed.lost(entry & ALIAS_MASK, tick)

    def restart(self, serial: int) -> None:
        """Give up on every packet in flight, and number the next one `serial`."""
        self.land([~number for number in self._flights])
        self.serial = serial
