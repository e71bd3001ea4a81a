"""Decides when a host saves, and sees each save through to the store.

A save is one transaction with all that has changed, up to the end of a tick. Only one is under way
at a time. One that fails is tried again unchanged, while later changes add up in the worlds.
"""

from __future__ import annotations

import logging
import math
from collections.abc import Callable, Collection
from typing import Final

from replicast.kernel.tables.entity import Entity
from replicast.nodes.server.manager import HostManager
from replicast.nodes.server.saves.worlds import SavedWorlds
from replicast.objects.events import SaveFailed
from replicast.replication.world_state import WorldState
from replicast.schema.calls import Reply
from replicast.storage.account_records import SavedAccountRecords
from replicast.storage.changes import Changes
from replicast.storage.save_file import Header, SaveFile, put_header
from replicast.system.stores import Batch, OpenStore, PendingWrite

log = logging.getLogger(__name__)

RESERVED_BLOCKS: Final = 4096  # of ids, stored as used ahead of time so that a crash repeats none
PATIENCE: Final = 0.25  # seconds over which the work for a `save()` is spread, at most
RETRY_INTERVAL: Final = 0.5  # seconds


class Autosave:
    """Writes a host's changes to its store, so that a crash loses at most `interval` seconds.

    A save is due after a third of that, and is taken after three quarters at the latest. A burst of
    work is spread evenly over the ticks until then.
    """

    def __init__(
        self, host: HostManager, store: OpenStore, file: SaveFile, interval: float
    ) -> None:
        self.worlds = SavedWorlds(host.stored_fields)
        self.accounts = SavedAccountRecords(file)
        self.last_block: Callable[[], int] = lambda: file.header.get("ids", 1) - 1
        self.is_held: Callable[[], object] = bool  # whether the game is halfway through a change
        self._host = host
        self._store = store
        self._interval = interval
        self._header = dict(file.header)  # as of the last `take`
        self._additions: Header = {}
        self._taken_at = self._due_at = self._deadline = -math.inf
        self._stopped = False
        self._retry_at = math.inf
        self._unwritten: list[Batch] = []  # taken and not yet durable, oldest first
        self._writing: PendingWrite | None = None
        self._waiting: list[Reply[None]] = []  # for the next `take`
        self._taken: list[Reply[None]] = []  # for the batches that are unwritten

    @property
    def has_saved(self) -> bool:
        """Whether a tick has ever been taken for this store, or the game has asked for one."""
        return "tick" in self._header or bool(self._waiting)

    def save(self) -> Reply[None]:
        """Return a reply that is done once everything up to the end of this tick is durable."""
        now = self._host.network.now
        self._due_at, self._deadline = now, min(self._deadline, now + PATIENCE)
        self._waiting.append(reply := Reply[None]())
        return reply

    def hurry(self) -> None:
        """Have everything taken at the end of the next tick, however much work that is."""
        self._due_at = self._deadline = -math.inf

    def stop(self) -> None:
        """Start no more saves after ticks, as the node is closing and its thread may be gone."""
        self._stopped = True

    def add_to_header(self, header: Header) -> None:
        """Have these parts of the header written with the next save."""
        self._additions |= header

    # What the host calls

    def note(self, entity: Entity) -> None:
        """Note a change to an object that is neither to a field nor listed in `scene.touched`."""
        self.worlds.note(entity)

    def after_commit(self, committed: Collection[WorldState]) -> None:
        """Note the tick's edits and touched objects, just before the worlds forget them."""
        self.worlds.after_commit(committed)

    def after_tick(self, committed: Collection[WorldState], tick: int) -> None:
        """Do one tick's share of the work, and start a save if one is due."""
        if self._stopped:
            return
        self.poll()
        now = self._host.network.now
        wanted = now >= self._due_at and not self._unwritten and not self.is_held()
        if self._unwritten and now >= self._taken_at + self._interval / 2 and not self._waiting:
            self._deadline = now + self._interval * 3 / 4  # the disk is behind, so haste is no use
        ticks_left = (self._deadline - now) * self._host.world_states[0].tick_rate
        ready = self.worlds.prepare(committed, wanted, ticks_left)
        if wanted and (ready or now >= self._deadline):
            self.take(self.worlds.take(committed), tick)
            self._start()

    def poll(self) -> None:
        """Act on a write that has ended, and start the next or try a failed one again."""
        if self._writing is not None and self._writing.done():
            self._conclude(self._writing.exception())
        if self._writing is None and self._unwritten:
            self._start()

    # Writing

    def take(self, changes: Changes, tick: int | None) -> None:
        """Queue the worlds' changes, with those of the accounts and the header, as one batch."""
        now = self._taken_at = self._host.network.now
        self._due_at, self._deadline = now + self._interval / 3, now + self._interval * 3 / 4
        self.accounts.take(changes)
        header, self._additions = {"worlds": self.worlds.numbers, **self._additions}, {}
        if self.last_block() + RESERVED_BLOCKS // 2 >= self._header.get("ids", 0):
            header.setdefault("ids", self.last_block() + RESERVED_BLOCKS)
        header = {name: value for name, value in header.items() if value != self._header.get(name)}
        changed = changes.written or changes.deleted or header or self._waiting
        if tick is not None and (changed or "tick" not in self._header):
            header["tick"] = tick
        put_header(changes, header)
        self._header |= header
        if changes.written or changes.deleted:
            self._unwritten.append(Batch(changes.deleted, changes.written))
            self._taken, self._waiting = self._taken + self._waiting, []

    def _start(self) -> None:
        failing = self._retry_at < math.inf
        if self._unwritten and (not failing or self._host.network.now >= self._retry_at):
            self._writing = self._store.start_write(self._unwritten[0])

    def _conclude(self, error: BaseException | None) -> None:
        failing, self._writing = self._retry_at < math.inf, None
        if error is not None:
            self._retry_at = self._host.network.now + RETRY_INTERVAL
            self.fail_replies(str(error))
            if not failing:
                log.error("the game is not being saved, and keeps trying: %s", error)
                self._host.dispatcher.dispatch(SaveFailed(str(error)))
            return
        if failing:
            log.warning("%s can be written again", self._store.name)
        self._retry_at = math.inf
        del self._unwritten[0]
        if not self._unwritten:
            self.accounts.forget_taken()
            taken, self._taken = self._taken, []
            for reply in taken:
                reply._settle(None)

    def fail_replies(self, reason: str) -> None:
        """Fail every `save()` that has not been answered."""
        replies, self._taken, self._waiting = self._taken + self._waiting, [], []
        for reply in replies:
            reply._settle(None, reason)

    def flush(self) -> None:
        """Block until all that has been taken is durable, or raise `StoreError`."""
        if self._writing is not None:
            if self._writing.exception() is None:
                self._conclude(None)
            self._writing = None
        while self._unwritten:
            try:
                self._store.write(self._unwritten[0])
            except Exception as error:
                self.fail_replies(str(error))
                raise
            self._conclude(None)
