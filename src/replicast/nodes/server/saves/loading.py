"""Loads a saved game into a host that has just been made. Nothing is written until all is read."""

from __future__ import annotations

import json

from replicast.kernel.bits import Malformed
from replicast.kernel.tables.entity import Entity
from replicast.link import Cause, CloseReason, Pipe
from replicast.nodes.server.hosted_player import HostedPlayer, HostServices, Identity
from replicast.nodes.server.manager import HostManager
from replicast.nodes.server.roster import Roster
from replicast.nodes.server.saves.autosave import Autosave
from replicast.nodes.server.saves.restoring import Restorer
from replicast.nodes.shared.hello import ClientHello
from replicast.nodes.shared.negotiator import SchemaNegotiator
from replicast.objects.player import Account, Player
from replicast.objects.schema_comparison import SharedSchema
from replicast.replication.world_state import WorldState
from replicast.schema.formats import ENCODING
from replicast.storage.account_records import pack_record, unpack_record
from replicast.storage.changes import Changes, Contents
from replicast.storage.save_file import Header, SaveFile, unpack_remark, world_space
from replicast.storage.snapshots import ObjectSnapshot
from replicast.storage.stored_names import stored_class_name, stored_name
from replicast.storage.upgrades import UpgradeError, Upgrader
from replicast.storage.world_changes import StoredObject, destroyed_keys_in, objects_in
from replicast.system.stores import StoreError


def header_for(host: HostManager) -> Header:
    """Return the parts of a save's header that describe this build."""
    forms = [
        [stored_class_name(layout), *(stored_name(c, layout) for c in layout.columns.values())]
        for layout in host.world_states[0].class_layouts
        if layout.options.saved
    ]
    schema = json.loads(host.schema._description)
    return {"game": host.schema.name, "encoding": ENCODING, "forms": forms, "schema": schema}


def departed_player(
    services: HostServices, agreement: SharedSchema, id: int, name: str, account: Account | None
) -> HostedPlayer:
    """Return a player who has gone, to be the owner of saved objects."""
    hello = ClientHello(name, "", False, False, b"", b"")
    hosted = HostedPlayer(services, Player(id, name), hello, agreement, Identity("", account))
    hosted.attach(unplugged := Pipe(hosted.session.channels))
    unplugged.ending = CloseReason(Cause.CLOSED, "", remote=False)
    hosted.gone = True
    hosted.interest_settings.close()
    return hosted


class SaveLoader:
    """Restores a file's worlds, and then treats each player who was in them as one who has left."""

    def __init__(
        self,
        file: SaveFile,
        host: HostManager,
        roster: Roster,
        autosave: Autosave,
        upgrader: Upgrader,
    ) -> None:
        self._file = file
        self._host = host
        self._roster = roster
        self._autosave = autosave
        self._upgrader = upgrader
        self._restorer = Restorer(host)
        self._agreement = SchemaNegotiator(host.schema).agreement(b"")
        self._build_differs = file.header.get("forms") != header_for(host)["forms"]
        self._outdated: dict[str, list[int]] = {}  # the records to write again in this build's form
        self._owners: dict[int, HostedPlayer] = {}
        self._entities: list[Entity] = []

    def load(self) -> list[Entity]:
        """Load the game, write the header, and return the objects that are in a world."""
        host, file, autosave = self._host, self._file, self._autosave
        try:
            self._read()
        except UpgradeError as error:
            raise StoreError(f"cannot open {file.name}: {error}") from error.__cause__
        except Malformed as error:
            raise file.damaged(ascii(str(error))[1:-1]) from None
        for world_state in host.world_states if self._entities else ():
            world_state.commit(host.node.tick, True)  # which encodes each value once, for all uses
        whole = autosave.worlds.take(host.world_states)
        changes = Changes(self._outdated, whole.written) if self._build_differs else Changes()
        autosave.take(changes, None)
        for hosted in self._owners.values():
            self._roster.stored_accounts.leave(hosted)
            host.orphan(hosted, hosted.owned)
        host.dispatcher.queue.clear()  # the game never met the objects that these events are about
        host.dispatcher.drain()
        if host.dispatcher.errors:
            host.dispatcher.raise_errors()
        autosave.flush()
        return [entity for entity in self._entities if entity.alive]

    def _read(self) -> None:
        host, first = self._host, self._host.world_states[0]
        for account in self._file.accounts() if self._build_differs else ():
            self._upgrade_account(account)
        for name, number, contents in self._file.worlds():
            world_state = host.add_world_state(name, first.tick_rate) if number else first
            self._autosave.worlds.add(world_state, number)
            self._read_world(world_state, number, contents)
        if not self._autosave.worlds.numbers:
            self._autosave.worlds.add(first)

    def _upgrade_account(self, account: Account) -> None:
        sections, where = (
            unpack_record(self._file.record_of(account)),
            f"of the account {account!r}",
        )
        changed = [self._upgrader.apply(it, where) for _, each in sections for it in each]
        if any(changed):
            self._autosave.accounts.put(account, pack_record(sections))

    def _read_world(self, world_state: WorldState, number: int, contents: Contents) -> None:
        stored = objects_in(contents)
        for each in stored if self._build_differs else ():
            self._upgrader.apply(each.snapshot, f"in the world {world_state.name!r}")
        objects, unknown = self._restorer.decode(each.snapshot for each in stored)
        if self._build_differs:
            self._list_outdated(world_state, number, stored, {each.id for each in unknown})
        for each in stored:
            if each.snapshot.owner:
                self._note_owner(each, world_state)
        world_state.keys |= dict.fromkeys(destroyed_keys_in(contents))
        owners = self._owners
        self._entities += self._restorer.install(
            objects, world_state, lambda s: owners.get(s.owner)
        )

    def _list_outdated(
        self, world_state: WorldState, number: int, stored: list[StoredObject], unknown: set[int]
    ) -> None:
        """List the records to replace. Unknown objects stay, or go to their account's record."""
        carried: dict[Account, list[ObjectSnapshot]] = {}
        for _, snapshot, _, remark in stored:
            if snapshot.id in unknown:
                if (account := unpack_remark(remark)[0]) is None:
                    continue
                carried.setdefault(account, []).append(snapshot)
            self._outdated.setdefault(world_space(number, snapshot.cls), []).append(snapshot.id)
        records = self._autosave.accounts
        for account, snapshots in carried.items():
            records.put(
                account, records.get(account) + pack_record([(world_state.name, snapshots)])
            )

    def _note_owner(self, stored: StoredObject, world_state: WorldState) -> None:
        """Make a player who has gone, for an object's owner, unless that has been done."""
        id, name = stored.snapshot.owner, stored.owner_name
        account, with_player = unpack_remark(stored.remark)
        if (hosted := self._owners.get(id)) is None:
            hosted = departed_player(self._roster.services, self._agreement, id, name, account)
            self._owners[id] = hosted
        if with_player:
            hosted.world_state = world_state
