"""A node whose world comes from a file."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Final, NoReturn, TypeVar

from replicast.introspection import description_of
from replicast.kernel.bits import Malformed
from replicast.nodes.client.manager import ClientManager
from replicast.nodes.shared import spawn_info
from replicast.nodes.shared.base import NodeBase
from replicast.objects import events
from replicast.objects.message import Message
from replicast.objects.player import Player
from replicast.objects.replica import Replica
from replicast.objects.schema import Schema
from replicast.objects.schema_comparison import Counterpart, SchemaMismatch, SharedSchema
from replicast.objects.world import Past
from replicast.schema.errors import AuthorityError, SchemaError
from replicast.system import NetworkBackend
from replicast.system.validation import setting
from replicast.tools.recording.applier import RecordApplier
from replicast.tools.recording.file import FileReader, Record, RecordingError
from replicast.tools.recording.saved_schema import stand_in

MAX_CATCH_UP: Final = 0.25  # seconds that one update makes up for; beyond that, it falls behind
UNREADABLE: Final = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError)
_R = TypeVar("_R", bound=Replica)


class Playback(NodeBase):
    """A node that plays a recording as it is updated, with a client's world, players and events.

    With the game's `schema`, objects are of the game's classes, and their hooks and calls run.
    Without it, they are of stand-in classes that the file describes. Raises `RecordingError` if the
    file is not a recording, is damaged, or does not fit the schema.
    """

    _manager: ClientManager

    def __init__(
        self,
        path: str | os.PathLike[str],
        schema: Schema | None = None,
        *,
        speed: float = 1.0,
        inspect: bool | str = False,
        network: NetworkBackend | None = None,
    ) -> None:
        self.speed = speed
        self._file = FileReader(Path(path).expanduser())
        try:
            self._prepare(schema, network)
        except BaseException:
            self._file.close()
            raise
        self._next: Record | None = None
        self._tick = 0
        self._offset = 0  # how far the file has been applied
        self._owed = 0.0  # the fraction of a tick that has passed
        self._last_update = self._network.now
        self._stops_at_end = False
        self._begin(inspect)

    def _prepare(self, schema: Schema | None, network: NetworkBackend | None) -> None:
        file = self._file
        try:
            saved = json.loads(file.header)
            recorded = stand_in(saved)
            first: Any = file.read(file.keyframe_for(0))
            rate = setting("its tick rate", json.loads(first.parts[0])["tick_rate"], 1e-3, 1000)
        except (*UNREADABLE, SchemaError, RecursionError) as error:
            raise file.damaged(f"its header cannot be read ({error})") from None
        super().__init__(schema or recorded, network, None)
        self._manager = ClientManager(self, schema or recorded, self._network)
        self._manager.agreement = (
            SharedSchema(recorded, description_of(recorded), counterpart=Counterpart.STORED)
            if schema is None
            else self._fit(schema, saved)
        )
        self._manager.world_state.set_tick_rate(rate)
        self._applier = RecordApplier(self._manager)
        self._dt = 1 / rate

    def _fit(self, schema: Schema, saved: dict[str, Any]) -> SharedSchema:
        try:
            agreement = SharedSchema(
                schema, json.dumps(saved["description"]), counterpart=Counterpart.STORED
            )
            if missing := agreement.lacking:
                raise SchemaMismatch(f"the schema lacks {', '.join(missing)}")
        except SchemaMismatch as error:
            cause = error.between("here", "in it")
            advice = "it still opens without a schema"
            raise RecordingError(
                f"{self._file.path} is of another build: {cause}; {advice}"
            ) from None
        return agreement

    @property
    def schema(self) -> Schema:
        """The schema that was given, or else the stand-in that was built from the file."""
        return self._manager.schema

    @property
    def tick(self) -> int:
        """The recorded tick that the playback has reached."""
        return self._tick

    @property
    def first_tick(self) -> int:
        """The tick at which the recording began."""
        return self._file.first_tick

    @property
    def last_tick(self) -> int:
        """The last whole tick in the file."""
        return self._file.last_tick

    @property
    def tick_rate(self) -> float:
        """The tick rate of the recorded game, in ticks a second."""
        return self._manager.world_state.tick_rate

    @property
    def damage(self) -> str | None:
        """A description of where the file stops if it is cut short or unfinished; else None."""
        return None if self._file.complete else f"it is cut short after tick {self.last_tick}"

    @property
    def ended(self) -> bool:
        """Whether the playback has reached its last tick. It can still seek."""
        return self._applier.downloaded and self._tick >= self.last_tick

    @property
    def speed(self) -> float:
        """The playback speed: 1 is as recorded, and 0 pauses. Change it at any time."""
        return self._speed

    @speed.setter
    def speed(self, speed: float) -> None:
        self._speed: float = setting("speed", speed, 0, 1e6)

    @property
    def ready(self) -> bool:
        """Whether the first tick has been played and the playback is still open."""
        return self._applier.ready and not self.closed

    @property
    def address(self) -> str:
        """The file's path."""
        return str(self._file.path)

    @property
    def players(self) -> Sequence[Player]:
        """The players who were in the game at the current tick."""
        return tuple(self._applier.player_list.players.values())

    def step(self) -> None:
        """Play exactly one tick, whatever the clock says. At the end it does nothing."""
        self._work(lambda now: self._play_tick())

    def seek(self, tick: int) -> None:
        """Jump to a tick. The differences fire as one batch, with no messages or calls."""
        self._require_open()
        if isinstance(tick, bool) or not hasattr(tick, "__index__"):
            raise TypeError(f"seek takes a tick, which is an int, not {tick!r}")
        if not self.first_tick <= tick <= self.last_tick:
            raise ValueError(f"its ticks are {self.first_tick} to {self.last_tick}, not {tick}")
        self._work(lambda now: self._go_to(int(tick), seeking=True))
        self._owed, self._last_update = 0.0, self._network.now

    def run(self) -> None:
        """Play to the end, and close."""
        self._stops_at_end = True
        super().run()

    async def run_async(self) -> None:
        """Play to the end under asyncio, and close."""
        self._stops_at_end = True
        await super().run_async()

    def place(self, obj: _R, key: Hashable) -> _R:
        """Register a level object, to be bound to the recorded one with the same key."""
        self._applier.level.place(obj, spawn_info.key_text(key), False)
        return obj

    @contextmanager
    def rewind(self, player: Player | None) -> Iterator[Past]:
        """Return a context manager that changes nothing, so that host code also runs here."""
        yield Past(self.world, self._tick, lambda entity: True)

    def spawn(self, obj: _R, owner: Player | None = None) -> _R:
        """Raise `AuthorityError`, since nothing can be spawned in a recording."""
        _read_only()

    def despawn(self, obj: Replica, message: Message | None = None) -> None:
        """Raise `AuthorityError`, since nothing can be despawned in a recording."""
        _read_only()

    def give(self, obj: Replica, player: Player | None) -> None:
        """Raise `AuthorityError`, since no owner can be changed in a recording."""
        _read_only()

    def send(self, message: Message, to: Player | Iterable[Player] | None = None) -> None:
        """Discard the message, so that a client's handlers can be used unchanged."""

    # Running

    def _update(self, now: float) -> None:
        elapsed, self._last_update = min(now - self._last_update, MAX_CATCH_UP), now
        if not self._applier.downloaded:
            self._play_tick()
        else:
            self._owed, due = math.modf(self._owed + elapsed * self._speed / self._dt + 1e-9)
            for _ in range(min(int(due), self.last_tick - self._tick)):
                if not self._closing:
                    self._play_tick()
        self._closing |= self._stops_at_end and self.ended

    def _idle_time(self) -> float:
        return min(super()._idle_time(), self._dt / 2)

    def _play_tick(self) -> None:
        if not self.ended:
            self._go_to(max(self._tick + 1, self.first_tick), seeking=False)
            self._manager.dispatcher.dispatch(events.Tick(self._tick, self._dt))
            self._manager.dispatcher.drain()

    def _skip_to_next_record(self) -> None:
        """Move to the tick before the next record. A client's recording may skip ticks."""
        if self._applier.downloaded:
            upcoming = self.last_tick if self._next is None else self._next.tick
            self._tick = max(self._tick, min(upcoming, self.last_tick) - 1)

    def _go_to(self, tick: int, *, seeking: bool) -> None:
        if seeking or not self._applier.downloaded:
            keyframe = self._file.keyframe_for(tick)
            if tick < self._tick or keyframe >= self._offset:
                self._offset, self._next = keyframe, self._file.read(keyframe)
        self._tick = tick
        try:
            self._applier.play(self._records_until(tick), seeking=seeking)
            if not self._applier.downloaded:
                raise Malformed("its keyframe holds no world")
        except RecordingError:
            self._closing = True
            raise
        except (Malformed, *UNREADABLE) as error:
            self._closing = True
            raise self._file.damaged(f"tick {tick} cannot be read ({error})") from error

    def _records_until(self, tick: int) -> Iterator[Record]:
        while (record := self._next) is not None and record.tick <= tick:
            self._offset, self._next = record.end, self._file.read(record.end)
            yield record

    def _shut_down(self, now: float) -> None:
        self._file.close()

    def __repr__(self) -> str:
        return f"<Playback of {self._file.path} at tick {self._tick}>"


def _read_only() -> NoReturn:
    raise AuthorityError("a recording is only played; nothing can be changed in it")
