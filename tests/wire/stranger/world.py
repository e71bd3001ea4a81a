"""The page's sections "Frames" and "State packets": the objects that the server has sent."""

from collections import Counter
from dataclasses import dataclass, field
from itertools import pairwise

from .bits import Reader
from .wrapping import unwrap

STEPS = (None, "enter", "leave", "owner", "update", "add_row", "drop_row", "teleport")


@dataclass
class Object:
    cls: str
    reason: int
    owner: int
    epoch: int
    extra: bytes
    aliases: dict = field(default_factory=dict)  # by table


@dataclass
class Row:
    since: int
    met: Counter
    versions: dict = field(default_factory=dict)  # lists of words, by tick
    blobs: dict = field(default_factory=dict)  # a tick and a value, by field

    def take(self, name, kind, data, tick, patch=False):
        if name in self.blobs and tick <= self.blobs[name][0]:
            return
        if patch:
            value, source = self.blobs[name][1], Reader(data)
            while source.flag():
                kind.edit(value, source)
            source.end()
        else:
            data = unwrap(data, lambda: kind.pack(self.blobs[name][1]), self.met)
        self.blobs[name] = tick, value if patch else kind.unpack(data)

    def add(self, tick, words, keep):
        self.versions.setdefault(tick, words)
        ticks = sorted(self.versions)
        for old, replaced in pairwise(ticks):
            if replaced < ticks[-1] - keep:
                del self.versions[old]


class World:
    def __init__(self, agreement, tick_rate):
        self.agreement, self.tables = agreement, agreement.tables
        self.objects, self.fates = {}, {}
        self.frames = self.floor = self.tick = 0
        self.met = Counter()  # the parts of the format that the traffic has used
        self.keep = 2 * max(16, tick_rate)

    def values(self, id):
        values = {}
        for code, alias in self.objects[id].aliases.items():
            row = self.tables[code].rows[alias]
            words = iter(row.versions[max(row.versions)])
            for name, kind in self.tables[code].fields.items():
                own = [next(words) for _ in range(kind.lanes or 1)]
                values[name] = kind.value(own) if kind.lanes else row.blobs[name][1]
        return values

    def start_view(self, tick):
        self.floor = tick
        self.objects.clear()
        for table in self.tables:
            table.rows, table.free = [], []

    # Steps

    def read_steps(self, source, tick):
        id = 0
        while source.left and (step := STEPS[source.bits(3)]):
            self.met[step] += 1
            if step in ("update", "teleport"):
                self._update(source, tick)
                continue
            id = source.step(id + 1, 0)
            if step == "enter":
                self._enter(id, source, tick)
            elif step == "leave":
                self._leave(id)
                self.fates[id] = source.bits(2)
            elif step == "owner":
                self.objects[id].owner = source.small(0)
            elif step == "add_row":
                self._add_row(id, source.small(1), source, tick)
            else:
                self._drop_row(id, source.small(1))
        source.end()

    def _enter(self, id, source, tick):
        if id in self.objects:
            self._leave(id)
        cls = self.agreement.classes[source.small(0)]
        heading = source.bits(2), source.small(0), source.small(0)
        extra, terms = (source.blob(), source.blob()) if source.flag() else (b"", b"")
        assert not terms
        self.objects[id] = Object(cls, *heading, extra)
        for code in self.agreement.tables_of(cls):
            if source.flag():
                self._add_row(id, code, source, tick)

    def _leave(self, id):
        for code in list(self.objects[id].aliases):
            self._drop_row(id, code)
        del self.objects[id]

    def _add_row(self, id, code, source, tick):
        table, row = self.tables[code], Row(tick, self.met)
        words = [
            kind.read_word(source) if kind.lanes else row.take(name, kind, source.blob(), tick)
            for name, kind in table.lanes
        ]
        row.add(tick, words, self.keep)
        self.met["alias reused"] += bool(table.free)
        alias = self.objects[id].aliases[code] = table.free.pop() if table.free else len(table.rows)
        table.rows[alias : alias + 1] = [row]

    def _drop_row(self, id, code):
        alias = self.objects[id].aliases.pop(code)
        self.tables[code].rows[alias] = None
        self.tables[code].free.append(alias)

    def _update(self, source, tick):
        table = self.tables[source.small(1)]
        row = table.rows[source.small(4)]
        words = list(row.versions[max(row.versions)])
        for lane, (name, kind) in enumerate(table.lanes):
            if not source.flag():
                continue
            if kind.lanes:
                words[lane] = kind.read_word(source)
            else:
                self.met["patch"] += (patch := source.flag())
                row.take(name, kind, source.blob(), tick, patch)
        row.add(tick, words, self.keep)

    def large_value(self, target, code, index, tick, epoch, data):
        if target in self.objects and code in self.objects[target].aliases:
            row = self.tables[code].rows[self.objects[target].aliases[code]]
            if row.since <= tick:
                row.take(*list(self.tables[code].fields.items())[index], data, tick)

    # State

    def read_state(self, data):
        source = Reader(data)
        tick, age = source.sized(), source.small(1)
        self.tick = max(self.tick, tick)
        while tick >= self.floor and source.flag():
            table = self.tables[source.small(1)]
            wanted = not source.flag() or source.sized() <= self.frames
            self.met["early section skipped"] += not wanted
            self._section(source, table, tick, age, wanted)
        if tick >= self.floor:
            source.end()

    def _section(self, source, table, tick, packet_age, wanted):
        gap_shift, usual, shifts = source.bits(4), [], []
        if predicted := gap_shift == 0:
            gap_shift = source.bits(4)
        for _, kind in table.lanes:
            usual.append(source.flag())
            shifts.append(source.small(2) if usual[-1] and kind.lanes else 3)
        usual_count = source.small(0) if predicted else 0
        error_shifts = {
            lane: source.small(2)
            for lane, (_, kind) in enumerate(table.lanes)
            if predicted and usual[lane] and kind.lanes and source.flag()
        }
        alias = -1
        while gap := source.small(gap_shift):
            alias += gap
            own = source.flag()
            age = source.small(2) if own and not predicted else packet_age
            count = source.small(2) if own and predicted else usual_count
            errors = error_shifts if count else {}
            changed = usual if source.flag() else [source.flag() for _ in usual]
            steps, blobs = self._changes(source, table, changed, dict(enumerate(shifts)) | errors)
            row = table.rows[alias] if wanted and alias < len(table.rows) else None
            if row and row.since < tick:
                self.met.update({"own age": own and not predicted, "unusual": changed is not usual})
                self.met.update({"predicted": count > 0, "own count": own and predicted})
                self._apply(row, tick, age, steps, blobs, dict.fromkeys(errors, count))

    def _changes(self, source, table, changed, shifts):
        steps, blobs = {}, []
        for lane, (name, kind) in enumerate(table.lanes):
            if changed[lane] and kind.lanes:
                steps[lane] = source.step(0, shifts[lane])
            elif changed[lane] and not source.flag():
                blobs.append((name, kind, source.blob()))
        if table.smooth:
            source.small(0)
            for _ in range(2):
                source.bits(5 if source.flag() else 0)
        return steps, blobs

    def _apply(self, row, tick, age, steps, blobs, counts):
        held = sorted(each for each in row.versions if each <= tick - age)
        self.met.update({"from zero": not age, "late": tick < max(row.versions)})
        if age and len(held) < (2 if counts else 1):
            assert tick <= max(row.versions), "a baseline is older than the page says to keep"
            return
        words = list(row.versions[max(held)]) if age else [0] * len(row.versions[max(row.versions)])
        for lane, step in steps.items():
            if lane in counts:
                step += counts[lane] * (words[lane] - row.versions[held[-2]][lane])
            words[lane] = (words[lane] + step) % 2**64
        row.add(tick, words, self.keep)
        for name, kind, data in blobs:
            row.take(name, kind, data, tick)
