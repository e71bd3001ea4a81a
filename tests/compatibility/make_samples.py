"""Writes a sample of each format that has none for its version and encoding: `make samples`.

A sample that exists stands for what users have stored, so it is never written again.
"""

import base64
import contextlib
import json
import tempfile
from pathlib import Path

from compatibility.sample_game import (
    ATLAS,
    FOUND,
    SCHEMA,
    Door,
    Exhibit,
    Label,
    Notice,
    Restore,
    Sketch,
    Walk,
    restore,
    rules,
)

import replicast as rc
from replicast import cli
from replicast.cluster import Gateway, Worker
from replicast.cluster.persistence import log, versioning
from replicast.lockstep import Match
from replicast.lockstep.simulation import match_file
from replicast.schema.formats import ENCODING
from replicast.system import keys, sqlite_table
from replicast.testing import Bus, Network
from replicast.tools import Recorder, export_json
from replicast.tools.recording import export, file
from replicast.tools.saves import reader

FOLDER = Path(__file__).with_name("samples")


class Guest(rc.Replica, orphans="store"):
    loot: list[Exhibit | None] = rc.field(default_factory=list, contains=True)


SAVED = rc.Schema("museum", [*SCHEMA.classes, Guest])


def join(net, name, schema=SCHEMA):
    client = rc.Client(schema, "museum:7777", name=name, network=net)
    net.run_until(lambda: client.ready)
    return client


def furnish(host):
    """An exhibit of the first player's, with all that an object can have."""
    urn = host.spawn(Exhibit(**FOUND), owner=host.players[0])
    urn.beside = host.spawn(Exhibit(title="plinth"))
    urn.net.add(Label(text="fragile"))
    urn.net.groups, urn.net.priority = {"east", 2}, 4
    host.tie(urn, urn.beside)
    return urn


def recording(path):
    net = Network(seed=1)
    with rc.Server(SCHEMA, "museum:7777", network=net) as server:
        ada = join(net, "ada")
        urn = furnish(server)
        server.place(Door(locks=3), "front")
        with Recorder(server, path):
            net.run(0.2)
            bob = join(net, "bob")
            ada.spawn(Sketch(strokes=5))
            restore(urn)
            urn.ring(2)
            server.send(Notice(text="closing"))
            net.run(0.2)
            server.give(urn, server.players[1])
            net.run(0.2)
            bob.close()
            net.run(0.2)
            server.despawn(urn.beside, Notice(text="sold"))
            net.run(0.2)


def exported(path):
    with path.open("w", encoding="utf-8", newline="\n") as out:
        export_json(FOLDER / "recording-1-1.rec", out)


def match(path):
    """A late spectator's, so that it holds a snapshot as well as turns."""
    net, matches = Network(seed=1), []

    def join_match(name, **options):
        first = "ada:7777" if matches else None
        peer = rc.Peer(SCHEMA, f"{name}:7777", join=first, name=name, network=net)
        matches.append(rules(Match(peer, **options)))
        net.run(1)
        return matches[-1]

    ada = join_match("ada")
    ada.start(seed=7)
    net.run(0.5)
    with join_match("eve", spectator=True, record=path):
        bob = join_match("bob")
        bob.issue(Restore(exhibit=bob.world.all(Exhibit)[1]))
        net.run(0.4)
        bob.set_input(Walk(pace=2))
        net.run(0.2)
        bob.set_input(Walk())
        net.run(0.5)


def cluster(path):
    """The vault's worker was stopped, and the tile's crashed some records after a checkpoint."""
    net = Network(seed=1)
    bus = Bus(net)
    gateway = Gateway("museum:7777", bus=bus, network=net)
    workers = [Worker(ATLAS, bus=bus, zones=[name], network=net) for name in ATLAS.zones]
    net.run_until(lambda: gateway.ready and all(worker.zones for worker in workers))
    tile, vault = (zone for worker in workers for zone in worker.zones.values())
    join(net, "ada").spawn(Sketch(strokes=5))
    bob = join(net, "bob")
    urn, jar = furnish(tile), tile.spawn(Exhibit(**FOUND))
    tile.players[0].see_around(urn, 10)
    tile.hide(jar, tile.players[0])
    vault.despawn(vault.world.all(Door)[0])
    restore(jar)
    net.run(0.2)
    tile.checkpoint()
    net.run(0.2)
    tile.hand_off(urn, "the vault")
    vault.hand_off(vault.spawn(Sketch(strokes=9)), tile.name)
    bob.close()
    join(net, "cy")
    net.run(0.5)
    net.crash(workers[0])
    workers[1].drain()
    net.run_until(lambda: workers[1].closed)
    logs = {
        name: [[entry.number, base64.b64encode(entry.data).decode()] for entry in entries]
        for name, entries in bus._logs.items()
    }
    path.write_text(json.dumps(logs, indent=1) + "\n", newline="\n")


def save(path):
    """Ada was playing in a second world when the server crashed, and bob had left."""
    net = Network(seed=1)
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder) / "world.db"
        server = rc.Server(SAVED, "museum:7777", store=store, network=net)
        server.on(rc.JoinRequested)(lambda request: request.admit(account=request.name))
        join(net, "ada", SAVED)
        join(net, "bob", SAVED)
        restore(furnish(server))
        server.place(Door(locks=3), "front")
        server.despawn(server.place(Door(), "back"))
        for player in server.players:
            server.spawn(Guest(loot=[Exhibit(**FOUND)]), player).net.add(Label(text=player.name))
        server.players[0].move_to(server.add_world("the vault"))
        server.players[1].kick()
        net.run(1)
        net.crash(server)
        cli.main(["store", "backup", str(store), str(path)])


def exported_save(path):
    with path.open("w", encoding="utf-8", newline="\n") as out:
        reader.export_save(FOLDER / "save-1-2.db", out)


def key(path):
    rc.Server(SCHEMA, "museum:7777", key_file=path, network=Network(seed=1)).close()


def schema(path):
    with path.open("w", newline="\n") as out, contextlib.redirect_stdout(out):
        cli.main(["schema", "compatibility.sample_game:SCHEMA", "--json"])


CURRENT = {
    f"recording-{file.VERSION}-{ENCODING}.rec": recording,
    f"export-{export.VERSION}.jsonl": exported,
    f"match-{match_file.VERSION}-{ENCODING}.match": match,
    f"cluster-{log.VERSION}-{versioning.VERSION}-{ENCODING}.json": cluster,
    f"save-{sqlite_table.VERSION}-{ENCODING}.db": save,
    f"store-export-{reader.VERSION}.jsonl": exported_save,
    f"key-{keys.VERSION}.key": key,
    f"schema-{cli.schema.VERSION}-{ENCODING}.json": schema,
}

if __name__ == "__main__":
    for name, write in CURRENT.items():
        if not (FOLDER / name).exists():
            write(FOLDER / name)
