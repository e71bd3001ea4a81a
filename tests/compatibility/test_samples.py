"""What an earlier release stored opens whole, and what a later one stores is refused by name.

If one of these fails, a format has changed. docs/compatibility.md says what to do; writing the
sample again is not it.
"""

import base64
import io
import json
import pkgutil
import re
import shutil
import tarfile

import pytest
from cluster.processes import SERVER, Site, wait
from compatibility.make_samples import CURRENT, FOLDER, SAVED, Guest, join
from compatibility.sample_game import (
    ATLAS,
    FOUND,
    RESTORED,
    SCHEMA,
    Door,
    Exhibit,
    Label,
    Notice,
    Sketch,
    rules,
    values_of,
)
from games import record

import replicast as rc
from replicast import cli
from replicast.cluster import ClusterError, Gateway, NatsBus, Worker
from replicast.cluster.bus.base import LogEntry
from replicast.lockstep import Confirmed, MatchFileError, Replay
from replicast.testing import Bus, Network
from replicast.tools import Playback, RecordingError, export_json

NEWER = [(0, "has format 2, and this .* format 1"), (1, "has encoding 3, and this .* encoding 2")]


def samples(kind):
    return pytest.mark.parametrize("sample", sorted(FOLDER.glob(f"{kind}-*")), ids=lambda p: p.name)


def current(kind):
    return next(FOLDER / name for name in CURRENT if name.startswith(kind))


def raised(data, at):
    return data[:at] + bytes([data[at] + 1]) + data[at + 1 :]


def test_every_format_has_a_sample_of_its_present_version():
    assert [name for name in CURRENT if not (FOLDER / name).exists()] == [], "run `make samples`"


# Recordings


@samples("recording")
def test_a_recording(sample):
    with Playback(sample, SCHEMA) as playback:
        placed = playback.place(Door(), "front")
        heard = record(playback, rc.Joined, rc.Left, rc.OwnerChanged, rc.Despawned, Notice)
        playback.step()
        urn, plinth = playback.world.all(Exhibit)
        assert values_of(urn) == FOUND and urn.beside is plinth and plinth.title == "plinth"
        assert (urn.net.owner.name, urn.net.get(Label).text, placed.locks) == ("ada", "fragile", 3)
        while not playback.ended:
            playback.step()
        assert values_of(urn) == RESTORED and (urn.rung, urn.beside) == (2, None)
        (sketch,) = playback.world.all(Sketch)
        assert (sketch.strokes, sketch.net.owner.name) == (5, "ada")
        assert (playback.tick_rate, playback.damage) == (30, None)
    ada, bob, notice, given, _, left, sold = heard
    assert (ada.player.name, bob.player.name, notice.text) == ("ada", "bob", "closing")
    assert (given.obj, given.old, left.player) == (urn, ada.player, bob.player)
    assert (left.reason.cause, sold.obj, sold.message.text) == (rc.Cause.CLOSED, plinth, "sold")


@samples("export")
def test_an_export_still_has_all_that_it_had(sample):
    """It reads the recording with none of the game's code."""
    export_json(FOLDER / "recording-1-1.rec", out := io.StringIO())
    former, present = sample.read_text(encoding="utf-8").splitlines(), out.getvalue().splitlines()
    for was, now in zip(former, present, strict=True):
        assert json.loads(was).items() <= json.loads(now).items()


@pytest.mark.parametrize(("which", "words"), NEWER)
def test_a_newer_recording(tmp_path, which, words):
    (path := tmp_path / "new").write_bytes(raised(current("rec").read_bytes(), 24 + 2 * which))
    with pytest.raises(RecordingError, match=words):
        Playback(path)


# Matches


@samples("match")
def test_a_match(sample):
    replay = rules(Replay(sample, SCHEMA, sync_test=True))
    turns = record(replay, Confirmed)
    replay.run()
    first, second = replay.world.all(Exhibit)
    assert (values_of(first), values_of(second), second.beside) == (FOUND, RESTORED, first)
    assert [label.text for label in replay.world.all(Label)] == ["ada 175", "bob 196"]
    assert [sketch.strokes for sketch in replay.world.all(Sketch)] == [2] * 6
    assert [player.name for player in replay.players] == ["ada", "bob"]
    assert (replay.seed, turns[0].turn, replay.turn, replay.damage) == (7, 6, 36, None)


@pytest.mark.parametrize(("which", "words"), [(0, "has format 4, and this .* format 3"), NEWER[1]])
def test_a_newer_match(tmp_path, which, words):
    (path := tmp_path / "new").write_bytes(raised(current("match").read_bytes(), 16 + 2 * which))
    with pytest.raises(MatchFileError, match=words):
        Replay(path, SCHEMA)


# Clusters


def stored(sample):
    bus = Bus(net := Network())
    for name, entries in json.loads(sample.read_bytes()).items():
        bus._logs[name] = [LogEntry(number, base64.b64decode(data)) for number, data in entries]
    bus._logs.last_number = max(entries[-1].number for entries in bus._logs.values())
    return net, bus


def start(net, bus):
    gateway = Gateway("museum:7777", bus=bus, network=net)
    workers = [Worker(ATLAS, bus=bus, zones=[name], network=net) for name in ATLAS.zones]
    net.run_until(lambda: gateway.ready and all(worker.zones for worker in workers))
    return gateway, *(zone for worker in workers for zone in worker.zones.values())


def check_museum(tile, vault):
    (jar,), (urn, plinth), ada = tile.world.all(Exhibit), vault.world.all(Exhibit), vault.players[0]
    assert (values_of(urn), values_of(jar), urn.beside) == (FOUND, RESTORED, plinth)
    assert (urn.net.owner, urn.net.groups, urn.net.priority) == (ada, {"east", 2}, 4)
    assert urn.net.get(Label).text == "fragile"
    assert [[p.name for p in zone.players] for zone in (tile, vault)] == [["cy"], ["ada"]]
    assert [[it.strokes for it in zone.world.all(Sketch)] for zone in (tile, vault)] == [[9], [5]]
    assert [len(zone.world.all(Door)) for zone in (tile, vault)] == [1, 0]
    return urn, plinth, ada


@samples("cluster")
def test_a_cluster(sample):
    net, bus = stored(sample)
    gateway, tile, vault = start(net, bus)
    net.run(0.5)
    urn, plinth, ada = check_museum(tile, vault)
    assert gateway.public_key == "64bcc3eb11ab74cba6bdc8548d816e754c28499acb9e26105bac9b1a4d978831"

    assert join(net, "dee").player.id > tile.players[0].id  # no id is given out again
    assert tile.spawn(Sketch()).net.id > max(it.net.id for it in vault.world)
    vault.hand_off(plinth, tile.name)  # what is tied to it follows, and so does its owner
    net.run_until(lambda: tile.world.get(urn.net.id) in tile.world and ada.id in ids(tile.players))


@pytest.mark.system
@pytest.mark.skipif(SERVER is None, reason="nats-server is not installed")
@samples("jetstream")
def test_a_cluster_in_the_files_of_a_nats_server(sample, tmp_path):
    """The first release wrote these through nats-server 2.9.10, as `make_samples.cluster` plays."""
    pytest.importorskip("nats")
    with Site(tmp_path) as site, tarfile.open(sample) as archive:
        archive.extractall(tmp_path / str(site.port), filter="data")
        site.nats()
        for _ in range(2):  # the second reads what the first has stored
            with Worker(ATLAS, bus=NatsBus(site.url)) as worker:
                wait(lambda worker=worker: len(worker.zones) == 2, worker)
                check_museum(*(worker.zones[name] for name in ATLAS.zones))


def ids(players):
    return [player.id for player in players]


@pytest.mark.parametrize(("which", "words"), [(0, "has format 3, and this .* format 2"), NEWER[1]])
@pytest.mark.parametrize("log", ["charter", "key", "ids"])
def test_a_newer_cluster(log, which, words):
    net, bus = stored(current("cluster"))
    entry = bus._logs[log].pop()
    bus._logs[log].append(newer := entry._replace(data=raised(entry.data, which)))
    with pytest.raises(ClusterError, match=f"the cluster's .* {words}"):
        start(net, bus)
    assert bus._logs[log][-1] == newer


@pytest.mark.parametrize(
    ("number", "words"),
    [
        ("log.VERSION", "its log has format 3, and this replicast reads format 2"),
        ("versioning.VERSION", "its checkpoint has format 3, and this replicast reads format 2"),
        (
            "versioning.ENCODING",
            "its checkpoint has encoding 3, and this replicast reads encoding 2",
        ),
    ],
)
def test_a_newer_zone_is_neither_claimed_nor_set_back(monkeypatch, number, words):
    net, bus = stored(current("cluster"))
    vault = start(net, bus)[2]
    net.run(0.1)
    with monkeypatch.context() as patch:
        name = f"replicast.cluster.persistence.{number}"
        patch.setattr(name, pkgutil.resolve_name(name) + 1)
        vault.checkpoint()
        net.run_until(lambda: vault.stats.checkpoints == 2)
    for process in net.nodes:
        net.crash(process)
    last = bus._logs["zone.the_20vault"][-1]
    Worker(ATLAS, bus=bus, zones=["the vault"], network=net)
    with pytest.raises(ClusterError, match=words):
        net.run(2)
    assert bus._logs["zone.the_20vault"][-1] == last


# Saved games


@samples("save")
def test_a_save(sample, tmp_path):
    net, path = Network(seed=99), shutil.copy(sample, tmp_path)
    with rc.Server(SAVED, "museum:7777", store=path, network=net) as server:
        server.on(rc.JoinRequested)(lambda request: request.admit(account=request.name))
        front, back = (server.place(Door(), key) for key in ("front", "back"))
        urn, plinth = server.world.all(Exhibit)
        assert (values_of(urn), urn.beside, urn.net.get(Label).text) == (
            RESTORED,
            plinth,
            "fragile",
        )
        assert (urn.net.owner.account, urn.net.groups, urn.net.priority) == ("ada", {"east", 2}, 4)
        assert (front.locks, back.net.alive, server.world.all(Guest)) == (3, False, [])
        assert (
            server.public_key == "9332598b043064ad996ea44e5c12020611c4f1a1fd14dbd76596e925899f4013"
        )
        for name, world in (("ada", "the vault"), ("bob", "main")):
            assert join(net, name, SAVED).player.id > 2
            (guest,) = server.worlds[world].all(Guest)
            assert (guest.net.get(Label).text, values_of(guest.loot[0])) == (name, FOUND)


@samples("store-export")
def test_an_export_of_a_save_still_has_all_that_it_had(sample, tmp_path, capsys):
    assert cli.main(["store", "export", str(shutil.copy(FOLDER / "save-1-2.db", tmp_path))]) == 0
    former, present = sample.read_text(encoding="utf-8"), capsys.readouterr().out
    for was, now in zip(former.splitlines(), present.splitlines(), strict=True):
        assert json.loads(was).items() <= json.loads(now).items()


# Keys and schemas


@samples("key")
def test_a_key(sample):
    server = rc.Server(SCHEMA, "museum:7777", key_file=sample, network=Network(seed=99))
    assert server.public_key == "9332598b043064ad996ea44e5c12020611c4f1a1fd14dbd76596e925899f4013"


def test_a_newer_key(tmp_path):
    (path := tmp_path / "new").write_text(current("key").read_text().replace(" v1 ", " v2 "))
    with pytest.raises(ValueError, match="has format v2 and this replicast reads v1"):
        rc.Server(SCHEMA, "museum:7777", key_file=path, network=Network())


@samples("schema")
def test_a_schema(sample, capsys):
    assert cli.main(["schema", "compatibility.sample_game:SCHEMA", str(sample)]) == 0
    assert capsys.readouterr().out == "They can play together.\n"  # and neither has more


@pytest.mark.parametrize(("which", "words"), NEWER)
def test_a_newer_schema(tmp_path, capsys, which, words):
    newer = json.loads(current("schema").read_bytes())
    newer[("version", "encoding")[which]] += 1
    (path := tmp_path / "new.json").write_text(json.dumps(newer))
    assert cli.main(["schema", str(path)]) == 1
    assert re.search(words, capsys.readouterr().err)
