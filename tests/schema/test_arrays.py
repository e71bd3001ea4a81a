"""NumPy arrays as fields."""

import io
import json
import math
import time

import numpy as np
import pytest
from games import copy_of, join, player_of, record, serve, settle
from lockstep.arena import Table
from numpy.typing import NDArray
from replication.test_tile_maps import cost

import replicast as rc
from replicast.cluster import Atlas, Gateway, Tiles, Worker
from replicast.lockstep import Started
from replicast.replication.array_fields import ArrayField
from replicast.testing import Bus, Network
from replicast.tools import Recorder, export_json
from replicast.tools.inspector.search import brief

SHAPE = (128, 128)


def empty():
    return np.zeros(SHAPE, np.uint8)


def noise():
    return np.random.default_rng(1).integers(0, 256, SHAPE, np.uint8)


class Chunk(rc.Replica, authority=rc.OWNER, orphans="host", position="pos"):
    pos: rc.Vec2 = rc.Vec2(50, 50)
    tiles: NDArray[np.uint8] = rc.field(shape=SHAPE, default_factory=empty)
    heights: NDArray[np.float32] | None = rc.field(shape=3, default=None, delivery="reliable")
    seen: NDArray[np.bool_] = rc.field(
        shape=2, default_factory=lambda: np.zeros(2, bool), visible=rc.OWNER
    )


class Stamp(rc.Message):
    brushes: list[NDArray[np.int16]] = rc.field(shape=(2, 2), default_factory=list)


SCHEMA = rc.Schema("test", [Chunk, Stamp])


def game(net=None, **values):
    net = net or Network(latency=0.02, step=1 / 30)
    server, schema = serve(net, Chunk, Stamp)
    chunk, client = server.spawn(Chunk(**values)), join(net, schema)
    return net, server, client, chunk, copy_of(chunk, client)


def _add_to_all(chunk):
    chunk.tiles[9, :4] += 1


EDITS = {
    "item": lambda chunk: chunk.tiles.__setitem__((3, 4), 7),
    "+=": _add_to_all,
    "view": lambda chunk: chunk.tiles.T[5].reshape(2, 64)[1, :3].fill(7),
    "out": lambda chunk: np.invert(chunk.tiles[2, :8], out=chunk.tiles[2, :8]),
    "at": lambda chunk: np.add.at(chunk.tiles, (1, 1), 1),
    "buffer": lambda chunk: memoryview(chunk.tiles).cast("B").__setitem__(99, 7),
    "copy": lambda chunk: setattr(chunk, "tiles", np.where(np.eye(*SHAPE, 127), 7, chunk.tiles)),
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_a_small_edit_costs_under_100_bytes_however_it_is_made(edit):
    net, server, client, chunk, copy = game(tiles=noise())
    held, changes = copy.tiles, record(client, rc.Changed)

    assert cost(net, server, lambda: edit(chunk)) < 100

    assert copy.tiles is held and (held == chunk.tiles).all() and (held != noise()).any()
    assert [(event.old["tiles"] == noise()).all() for event in changes] == [True]


def test_a_view_that_is_kept_is_watched_and_an_array_at_rest_is_not(monkeypatch):
    net, _, _, chunk, copy = game()
    row, compared, catch_up = chunk.tiles[3], [], ArrayField.catch_up
    net.run(1)
    row[4] = 7
    del row
    net.run(1)
    assert copy.tiles[3, 4] == 7

    net.run(0.2)
    monkeypatch.setattr(ArrayField, "catch_up", lambda *it: compared.append(catch_up(*it)))
    net.run(1)
    assert compared == []


def test_an_array_kept_from_before_the_spawn_or_after_the_despawn_is_the_objects():
    net, server, client, _, _ = game()
    chunk = Chunk()
    tiles = chunk.tiles
    server.spawn(chunk)
    net.run(0.5)
    copy = copy_of(chunk, client)
    tiles[0, 0] = 1
    server.despawn(chunk)
    tiles[0, 0] = 2
    net.run(0.5)
    copy.tiles[1, 1] = 3
    assert (copy.tiles[0, 0], chunk.tiles[0, 0]) == (1, 2)

    server.spawn(chunk)
    net.run(0.5)
    tiles[0, 0] = 4
    net.run(0.5)
    assert copy_of(chunk, client).tiles[0, 0] == 4


def test_an_array_that_has_been_replaced_refuses_edits_and_two_can_be_swapped():
    server, _ = serve(Network(), Chunk)
    one, other = server.spawn(Chunk(tiles=noise())), server.spawn(Chunk())
    former = one.tiles
    one.tiles, other.tiles = other.tiles, one.tiles
    assert not one.tiles.any() and (other.tiles == noise()).all()
    with pytest.raises(ValueError, match="read-only"):
        former[0, 0] = 1


def test_only_the_node_with_authority_can_write(net):
    _, server, client, chunk, copy = game(net)
    theirs, stale = copy.tiles, chunk.tiles[0]
    with pytest.raises(ValueError, match="read-only"):
        theirs[0, 0] = 1

    server.give(chunk, player_of(client, server))
    net.run(2)
    theirs[0, 0] = 2
    copy.tiles += 1
    copy.seen[1] = True
    settle(net)
    assert (chunk.tiles[0, 0], chunk.tiles[1, 1], chunk.seen[1]) == (3, 1, True)

    stale[0] = 9  # a view from when the server had authority
    with pytest.raises(rc.AuthorityError, match=r"Chunk\.tiles"):
        server.step()
    assert stale[0] == 3

    server.give(chunk, None)
    settle(net)
    assert not copy.seen[1] and not theirs.flags.writeable


def test_a_client_that_unlocks_an_array_is_told_and_the_edit_is_undone():
    net, _, _, _, copy = game()
    tiles = copy.tiles
    tiles.flags.writeable = True
    tiles[0, 0] = 1
    with pytest.raises(rc.AuthorityError, match=r"Chunk\.tiles"):
        net.run(0.2)
    assert not copy.tiles.any()


def test_a_player_may_keep_or_remove_a_nan_and_may_not_add_one():
    net, server, client, chunk, copy = game(heights=np.array([math.nan, math.nan, 0], "f4"))
    server.give(chunk, player_of(client, server))
    net.run(1)
    copy.heights[0] = 1
    net.run(1)
    copy.heights[2] = math.nan
    with pytest.raises(ValueError, match=r"Chunk\.heights"):
        net.run(1)
    settle(net, 1)
    assert np.array_equal(chunk.heights, [1, math.nan, 0], equal_nan=True)


@pytest.mark.parametrize(
    ("value", "error", "words"),
    [
        (np.ones((128, 127), np.uint8), ValueError, r"the shape \(128, 128\), not \(128, 127\)"),
        (np.ones(SHAPE, np.int64), TypeError, "an array of uint8, not of int64"),
        ([[1] * 128] * 128, TypeError, "a NumPy array of uint8, not list"),
        (None, TypeError, "a NumPy array of uint8, not NoneType"),
    ],
)
def test_a_wrong_value_raises_and_changes_nothing(value, error, words):
    chunk = serve(Network(), Chunk)[0].spawn(Chunk())
    with pytest.raises(error, match=r"Chunk\.tiles takes " + words):
        chunk.tiles = value
    assert chunk.tiles.shape == SHAPE and not chunk.tiles.any()


@pytest.mark.parametrize(
    ("annotation", "shape", "words"),
    [
        (NDArray[np.uint8], None, "needs a shape"),
        (NDArray[np.uint8], (4, 0), "positive ints"),
        (NDArray[np.uint8], (1,) * 17, "1 to 16"),
        (NDArray[np.uint8], (4097, 4096), "the limit is 16,777,216"),
        (NDArray[np.object_], 4, "item type"),
        (np.ndarray, 4, "item type"),
        (list[NDArray[np.uint8]], 4, "a field, or an object, of its own"),
        (bytes, 4, "shape does not apply"),
    ],
)
def test_a_bad_declaration_is_refused(annotation, shape, words):
    members = {"__annotations__": {"it": annotation}, "it": rc.field(shape=shape)}
    with pytest.raises(rc.SchemaError, match=rf"Thing\.it.*{words}"):
        rc.Schema("bad", [type(rc.Replica)("Thing", (rc.Replica,), members)])


def test_a_message_carries_arrays():
    net, server, client, _, _ = game()
    heard, stamp = record(server, Stamp), Stamp(brushes=[np.eye(2, dtype=">i2").T])
    client.send(stamp)
    net.run(0.5)
    assert heard == [stamp] and heard[0].brushes[0].tolist() == [[1, 0], [0, 1]]


def test_an_export_and_the_inspector_show_an_array(tmp_path):
    net, server, _, chunk, _ = game(heights=np.zeros(3, "f4"))
    with Recorder(server, tmp_path / "it.rec"):
        net.run(0.2)
        chunk.tiles[0, 1], chunk.heights[2] = 7, 0.5
        net.run(0.2)
    export_json(tmp_path / "it.rec", out := io.StringIO())

    lines = [json.loads(line) for line in out.getvalue().splitlines()]
    (fields,) = [line["fields"] for line in lines if line.get("event") == "changed"]
    assert fields == {"tiles": chunk.tiles.tolist(), "heights": [0, 0, 0.5]}
    assert brief(chunk.tiles, 12) == "0 7 0… (uint8, (128, 128))"


@pytest.mark.parametrize("crashes", [False, True])
def test_an_owners_edits_reach_peers_as_patches_and_survive_the_host(crashes):
    net = Network(seed=1, latency=0.02, step=1 / 30)
    host = rc.Peer(SCHEMA, "host:1", network=net)
    ada, bob = (rc.Peer(SCHEMA, join=host.invite, network=net) for _ in range(2))
    net.run_until(lambda: ada.ready and bob.ready)
    ground = host.spawn(Chunk(tiles=noise()))
    owned = host.spawn(Chunk(tiles=noise()), player_of(bob, host))
    net.run(1)
    mine = copy_of(owned, bob).tiles
    assert cost(net, bob, lambda: mine.__setitem__((0, 0), 7)) < 2 * 100
    net.run(2)  # for the backups to catch up
    assert cost(net, host, lambda: ground.tiles.__setitem__((1, 1), 8)) < 2 * 200  # with theirs
    ids = ground.net.id, owned.net.id

    net.crash(host) if crashes else host.close()
    net.run_until(lambda: ada.is_host or bob.is_host, 60)
    net.run(1)
    mine[0, 1] = 9
    next(peer for peer in (ada, bob) if peer.is_host).world.get(ids[0]).tiles[1, 2] = 6
    settle(net, 1)

    for peer in (ada, bob):
        assert peer.world.get(ids[0]).tiles[1, 1:3].tolist() == [8, 6]
        assert peer.world.get(ids[1]).tiles[0, :2].tolist() == [7, 9]


def test_an_array_is_handed_to_the_next_zone_and_restored_after_a_crash():
    net = Network(seed=1, latency=0.02, step=1 / 30)
    bus = Bus(net)
    atlas = Atlas(SCHEMA, lambda zone: None, tiles=Tiles(2, 1, size=100, border=20))
    gateway, worker = Gateway("door:1", bus=bus, network=net), Worker(atlas, bus=bus, network=net)
    net.run_until(lambda: len(worker.zones) == 2 and gateway.ready)
    west, east = worker.zones["0,0"], worker.zones["1,0"]
    chunk = west.spawn(Chunk(pos=(95, 50), tiles=noise()))
    net.run(1)
    chunk.tiles[0, 0] = 7
    net.run(1)
    assert copy_of(chunk, east).tiles[0, 0] == 7

    chunk.tiles[0, 1], chunk.pos = 8, (115, 50)
    net.run(2)
    copy_of(chunk, east).tiles[0, 2] = 9
    net.run(1)
    for zone in (west, east):
        assert copy_of(chunk, zone).tiles[0, :4].tolist() == [7, 8, 9, noise()[0, 3]]

    id, tiles = chunk.net.id, copy_of(chunk, east).tiles
    net.run(11)  # past a checkpoint
    net.crash(worker)
    heir = Worker(atlas, bus=bus, network=net)
    net.run_until(lambda: "1,0" in heir.zones and heir.zones["1,0"].world.get(id), 60)
    assert (heir.zones["1,0"].world.get(id).tiles == tiles).all()


def test_a_match_rolls_an_array_back_in_place_and_guards_it_between_steps():
    kept = {}

    def rules(match):
        match.on(Started)(lambda event: match.spawn(Chunk()))

        @match.on(Stamp)
        def dig(command):
            (chunk,) = match.world.all(Chunk)
            kept.setdefault(match, chunk.tiles)[0, :2] += 1

        return match

    net = Network(seed=7, latency=0.1, jitter=0.02, step=1 / 30)
    table = Table(net, 2, game=rules, schema=SCHEMA, rollback=8)
    table.start()
    for _ in range(5):
        for match in table.matches:
            match.issue(Stamp())
        net.run(0.1)
    table.play(20)

    assert any(match.stats.rollbacks for match in table.matches)
    for match in table.matches:
        (chunk,) = match.world.all(Chunk)
        assert chunk.tiles[0, :3].tolist() == [5 * len(table.matches)] * 2 + [0]
        with pytest.raises(ValueError, match="read-only"):
            kept[match][0, 0] = 0


def test_tiles_travel_both_ways_on_real_sockets():
    def run_until(done):
        deadline = time.monotonic() + 10
        while not done():
            assert time.monotonic() < deadline
            server.update()
            client.update()
            time.sleep(0.002)

    with rc.Server(SCHEMA, "127.0.0.1:0") as server, rc.Client(SCHEMA, server.invite) as client:
        chunk = server.spawn(Chunk())
        run_until(lambda: client.ready)
        copy = copy_of(chunk, client)
        chunk.tiles[3, 4] = 7
        run_until(lambda: copy.tiles[3, 4] == 7)
        server.give(chunk, server.players[0])
        run_until(lambda: copy.net.mine)
        copy.tiles[4, 3] = 8
        run_until(lambda: chunk.tiles[4, 3] == 8)
        assert server.stats.bytes_sent + client.stats.bytes_sent < 8000
