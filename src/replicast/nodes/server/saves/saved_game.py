"""One node's use of its store, from opening it to closing it."""

from __future__ import annotations

import gc
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from replicast.nodes.server.manager import HostManager
from replicast.nodes.server.roster import Roster
from replicast.nodes.server.saves.autosave import Autosave
from replicast.nodes.server.saves.loading import SaveLoader, header_for
from replicast.nodes.server.saves.rebinding import RestoredObjects
from replicast.storage.save_file import SaveFile
from replicast.storage.upgrades import Upgrader, Upgrades
from replicast.system.keys import KEY_BYTES
from replicast.system.stores import StoreError, StoreLocation
from replicast.system.validation import setting

log = logging.getLogger(__name__)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Keep the cycle collector from walking a large world again and again while it is loaded."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class SavedGame:
    """Holds a node's open store. It saves while the node is the host."""

    def __init__(
        self, host: HostManager, store: StoreLocation, autosave: float, upgrade: Upgrades | None
    ) -> None:
        """Open the store and check whose it is. Nothing is loaded or written yet."""
        interval = setting("autosave", autosave, 0)
        self._upgrader = Upgrader(host.world_states[0].class_layouts, upgrade)
        self._host = host
        self.store = host.network.open_store(store)
        try:
            self._file = file = SaveFile(self.store)
            if (game := file.header.get("game", host.schema.name)) != host.schema.name:
                games = f"it is a save of the game {game!r:.80}, and not of {host.schema.name!r}"
                raise StoreError(f"cannot open {file.name}: {games}")
        except BaseException:
            self.store.close()
            raise
        self.autosave = Autosave(host, self.store, file, interval)
        self.objects: RestoredObjects | None = None
        self.autosave.add_to_header(header_for(host))

    @property
    def restored(self) -> bool:
        """Whether the store held a game when it was opened."""
        return "tick" in self._file.header

    @property
    def tick(self) -> int:
        """The tick to carry on from."""
        return max(1, self._file.header["tick"]) if self.restored else 0

    @property
    def first_block(self) -> int | None:
        """The first block of ids that no earlier run has used, or None if there was no such run."""
        return self._file.header.get("ids")

    @property
    def world_names(self) -> list[str]:
        """The names of the saved worlds."""
        return list(self._file.header.get("worlds", ()))

    def key(self) -> bytes:
        """Return the server's private key. A new one is stored by `load`."""
        if (key := self._file.header.get("key")) is None:
            key = self._host.network.entropy(KEY_BYTES).hex()
            self.autosave.add_to_header({"key": key})
        return bytes.fromhex(key)

    def load(self, roster: Roster, last_block: Callable[[], int]) -> None:
        """Restore the game, and start to save it. `last_block` returns the last id block used."""
        host, autosave = self._host, self.autosave
        self._attach(roster, last_block)
        loader = SaveLoader(self._file, host, roster, autosave, self._upgrader)
        with _collector_paused():
            self.objects = RestoredObjects(host, loader.load())
        autosave.hurry()  # as the first tick is long anyway, if the game builds its world

    def _attach(self, roster: Roster, last_block: Callable[[], int]) -> None:
        autosave = self.autosave
        autosave.last_block, autosave.is_held = last_block, lambda: roster.stored_accounts.editing
        self._host.saver, self._host.account_records = autosave, autosave.accounts

    def resume(self, roster: Roster, last_block: Callable[[], int]) -> None:
        """Save the present game in place of what was saved, as a peer that becomes the host."""
        self._attach(roster, last_block)
        self.autosave.worlds.add(self._host.world_states[0], 0)

    def suspend(self) -> None:
        """Take one more save, and then no more, as a peer that stops being the host."""
        if self._host.saver is not None:
            self._take_last()
            self.autosave.worlds.remove(self._host.world_states[0])

    def _take_last(self) -> None:
        host, autosave = self._host, self.autosave
        host.saver = None
        host.mirrors.pull()
        autosave.worlds.catch_up()
        autosave.take(autosave.worlds.take(), host.node.tick)

    def close(self, obstacle: str | None = None) -> None:
        """Save what is unsaved, unless there is an `obstacle`, and close the store.

        Raises `StoreError` if the store cannot be written.
        """
        autosave = self.autosave
        try:
            if self._host.saver is not None and (obstacle or autosave.is_held()):
                obstacle = obstacle or "an offline account's objects were open"
                log.warning("%s keeps its last save, because %s", self.store.name, obstacle)
            elif self._host.saver is not None:
                autosave.add_to_header({"ids": autosave.last_block() + 1})
                self._take_last()
            autosave.flush()
        finally:
            self._host.saver = None
            autosave.fail_replies(f"the game was not saved, because {obstacle or 'it was closed'}")
            self.store.close()
