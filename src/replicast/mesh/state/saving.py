"""Connects a peer's store to its terms as the host."""

from __future__ import annotations

from collections.abc import Mapping

from replicast.mesh.state.accounts import make_proof
from replicast.mesh.state.mesh import MeshState
from replicast.mesh.state.offline_accounts import MeshAccountRecords
from replicast.nodes.server.hosted_player import HostedPlayer
from replicast.nodes.server.saves.saved_game import SavedGame
from replicast.objects.player import Account
from replicast.objects.requests import checked_account
from replicast.system.stores import StoreError


class MeshSaving:
    """Loads a saved game for the peer that starts it, and saves whenever the peer is the host."""

    def __init__(
        self, mesh: MeshState, game: SavedGame | None, account: Account | None, joining: bool
    ) -> None:
        if joining and account is not None:
            raise ValueError(
                "account= is for the peer that starts a game; a host admits the others"
            )
        if joining and game is not None and game.restored:
            risk = "which this peer would overwrite if it became the host of the game that it joins"
            advice = "leave out join= to host it, or give store= a new file"
            raise StoreError(f"{game.store.name} holds a saved game, {risk}; {advice}")
        if game is not None and len(game.world_names) > 1:
            raise StoreError(f"{game.store.name} has several worlds, which only a Server can host")
        if account is not None:
            mesh.account_proof = make_proof(checked_account(account), mesh.network)
        self.first_player = (game.first_block if game else None) or 1
        self.first_tick = game.tick if game else 0
        self._mesh = mesh
        self._game = game
        mesh.host.account_records = self._records = MeshAccountRecords()

    def start_game(self, own_player: HostedPlayer) -> None:
        """Load the game, if there is one, and give the first host's player their objects."""
        mesh = self._mesh
        if self._game is not None:
            self._game.load(mesh.host.roster, lambda: mesh.last_player)
            self._records.replace(mesh.host.account_records.all())
            self._save_records()
        mesh.host.roster.stored_accounts.bring_back(own_player)

    def inherit(self, records: Mapping[Account, bytes] | None) -> None:
        """Take the last host's offline accounts, or with None keep those of an earlier term."""
        self._records.replace(self._records.all() if records is None else records)

    def take_over(self) -> None:
        """Start to save the game as this peer now has it, once the players have their accounts."""
        mesh = self._mesh
        if self._game is not None:
            self._game.resume(mesh.host.roster, lambda: mesh.last_player)
            self._save_records()

    def _save_records(self) -> None:
        host = self._mesh.host
        self._records.copy_to(host.account_records)
        host.account_records = self._records

    def stop_hosting(self) -> None:
        """Save the game one last time, if this peer was the host."""
        if self._game is not None:
            self._game.suspend()
