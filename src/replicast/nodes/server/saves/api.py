"""The methods for saved games and offline accounts, on a server or a peer that is the host."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from replicast.nodes.server.api import HostApi
from replicast.nodes.server.manager import HostManager
from replicast.nodes.server.roster import Roster
from replicast.nodes.server.saves.saved_game import SavedGame
from replicast.nodes.shared import spawn_info
from replicast.objects.player import Account
from replicast.objects.replica import Replica
from replicast.objects.requests import checked_account
from replicast.objects.world import World
from replicast.schema.calls import Reply
from replicast.storage.upgrades import Upgrades
from replicast.system.lingering import is_failing
from replicast.system.stores import StoreLocation

_R = TypeVar("_R", bound=Replica)


class SavingHost(HostApi):
    """The base class of nodes that can keep their game in a store: `Server` and `Peer`."""

    _saved_game: SavedGame | None = None
    _interrupted = False  # whether Ctrl-C cut the last update short, perhaps within a trade

    @property
    @abstractmethod
    def _host_roster(self) -> Roster:
        """The roster. Raises AuthorityError on a node that is not the host at present."""

    @contextmanager
    def _opening_store(
        self,
        host: HostManager,
        store: StoreLocation | None,
        autosave: float,
        upgrade: Upgrades | None,
        undo: Callable[[], object] = tuple,
    ) -> Iterator[None]:
        """Open the store for the rest of a constructor. If that fails, close it and call `undo`."""
        try:
            if store is not None:
                self._saved_game = SavedGame(host, store, autosave, upgrade)
            yield
        except BaseException:
            if self._saved_game is not None:
                self._saved_game.store.close()
            undo()
            raise

    @property
    def restored(self) -> bool:
        """Whether the game was loaded from the `store`. If not, build a new world."""
        return self._saved_game is not None and self._saved_game.restored

    def save(self) -> Reply[None]:
        """Save the game at the end of this tick. The reply is done once that is on disk.

        It fails if the store cannot be written. The game is also saved without this call.
        """
        self._require_open()
        self._manager.require_host("save the game")
        if self._saved_game is None:
            raise RuntimeError(f'this {type(self).__name__} has no store; give it store="world.db"')
        return self._saved_game.autosave.save()

    @contextmanager
    def offline(self, account: Account) -> Iterator[World]:
        """Return a block in which you can read and change an offline account's objects.

        They are in a world of their own until the block ends, and no hooks run for them. It raises
        ValueError if the account's player has joined, as its objects are then in the game.
        """
        self._require_open()
        roster, account = self._host_roster, checked_account(account)
        if (hosted := roster.accounts.get(account)) is not None and hosted.joined:
            raise ValueError(f"{account!r} is in the game as {hosted.player!r}, with its objects")
        with roster.stored_accounts.edit(account) as world:
            yield world

    def delete_account(self, account: Account) -> Reply[None]:
        """Destroy an account's objects with `orphans="store"` for good, and kick its player.

        The reply is done once that is on disk, or at once if there is no store.
        """
        self._require_open()
        roster, account = self._host_roster, checked_account(account)
        roster.stored_accounts.delete(account, roster.accounts.get(account))
        if self._saved_game is not None:
            return self._saved_game.autosave.save()
        (reply := Reply[None]())._settle(None)
        return reply

    def place(self, obj: _R, key: Hashable, *, world: World | None = None) -> _R:
        """Spawn a level object under `key`, and return it.

        Each client binds it to the object that the client itself placed with the same key. If the
        store has restored an object with that key, `obj` takes its place and its state.
        """
        if self._saved_game is not None and (restored := self._saved_game.objects) is not None:
            world_state, _ = self._destination(None, world)
            self._host.check_spawnable(obj)
            if restored.bind(obj, world_state, spawn_info.key_text(key)):
                return obj
        return HostApi.place(self, obj, key, world=world)

    def register(self, cls: type[_R], maker: Callable[[], _R]) -> None:
        """Have this node's objects of `cls` made from a subclass, or by a function.

        Before the first update, that includes those which the store has restored.
        """
        super().register(cls, maker)
        if self._saved_game is not None and self._saved_game.objects is not None:
            self._saved_game.objects.remake(cls)

    def _work(self, work: Callable[[float], None]) -> None:
        if self._saved_game is None or self._closed:
            super()._work(work)
            return
        if not self._updating:
            self._saved_game.autosave.poll()
        try:
            super()._work(work)
        except KeyboardInterrupt:
            self._interrupted = True
            raise
        self._interrupted = self._interrupted and self._closing

    def _end(self, in_update: bool) -> None:
        """Shut the node down, and then save it, so that what the `Left` handlers do is saved."""
        game, obstacle = self._saved_game, None
        if game is None:
            super()._end(in_update)
            return
        if self._interrupted:
            obstacle = "an update was interrupted"
        elif not game.autosave.has_saved and is_failing():
            obstacle = "the program failed before its first tick, so its world may be half built"
        game.autosave.stop()
        try:
            super()._end(in_update)
        finally:
            game.close(obstacle)
