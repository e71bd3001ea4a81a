"""Patches of large bytes, and the compression of values and downloads."""

import enum
import tracemalloc
import zlib
from random import Random

import pytest
from games import copy_of, join, player_of, record, serve, settle

import replicast as rc
from replicast.kernel.tables.table import MARK
from replicast.replication.wrapping import compression, packed_values, splices
from replicast.testing import Network
from replicast.tools import Playback, Recorder

SIZE = 16 << 10
NOISE = Random(1).randbytes(SIZE)


class Chunk(rc.Replica, authority=rc.OWNER, owner_spawn=True):
    tiles: bytes = rc.field(default=b"", max_length=8 << 20)
    sure: bytes = rc.field(default=b"", delivery="reliable", max_length=2 * SIZE)
    maybe: bytes | None = None


class Fog(rc.Replica):
    tiles: bytes = rc.field(default=b"", per_viewer=lambda fog, player: fog.tiles[::-1])


class Mailbox(rc.Replica):
    notice: str = ""
    diary: str = rc.field(default="", visible=rc.OWNER)
    letters: list[str] = rc.field(default_factory=list)


class Tree(rc.Replica):
    seed: int = 0


def game(net=None, **options):
    net = net or Network(latency=0.02, step=1 / 30)
    server, schema = serve(net, Chunk, Fog, Mailbox, Tree, **options)
    return net, server, schema


def with_tile(data, at, tile=b"\7"):
    return data[:at] + tile + data[at + 1 :]


def cost(net, node, action):
    """The bytes that a node sends because of an action, with their packets' headers."""

    def sent(action):
        before = node.stats.bytes_sent
        action()
        net.run(1)
        return node.stats.bytes_sent - before

    net.run(1)
    idle = sent(lambda: None)
    return sent(action) - idle


@pytest.mark.parametrize("name", ["tiles", "sure", "maybe"])
def test_one_tile_costs_under_100_bytes_each_way(name):
    net, server, schema = game()
    ada, bob = join(net, schema), join(net, schema, "bob")
    chunk = server.spawn(Chunk(**{name: NOISE}))

    def edit(obj, at):
        return lambda: setattr(obj, name, with_tile(getattr(obj, name), at))

    assert cost(net, server, edit(chunk, 5000)) < 2 * 100
    server.give(chunk, player_of(ada, server))
    assert cost(net, ada, edit(copy_of(chunk, ada), 77)) < 100
    assert cost(net, server, edit(copy_of(chunk, ada), 99)) < 2 * 100
    assert getattr(copy_of(chunk, bob), name) == with_tile(
        with_tile(with_tile(NOISE, 5000), 77), 99
    )


@pytest.mark.parametrize(
    "edited",
    [NOISE[:70] + b"new" + NOISE[70:], NOISE[900:], b"\0" + NOISE[1:] + b"end", NOISE[:-900]],
    ids=["insert", "behead", "append", "truncate"],
)
def test_a_change_of_length_sends_only_what_is_new(edited):
    net, server, schema = game()
    chunk, client = server.spawn(Chunk(tiles=NOISE)), join(net, schema)
    assert cost(net, server, lambda: setattr(chunk, "tiles", edited)) < 100
    assert copy_of(chunk, client).tiles == edited


def test_a_value_for_each_viewer_is_patched():
    net, server, schema = game()
    fog, client = server.spawn(Fog(tiles=NOISE)), join(net, schema)
    assert cost(net, server, lambda: setattr(fog, "tiles", with_tile(NOISE, 3))) < 100
    assert copy_of(fog, client).tiles == with_tile(NOISE, 3)[::-1]


def test_no_patch_misses_its_value_through_loss_reentry_and_short_values(net):
    _, server, schema = game(net)
    chunk, dice = server.spawn(Chunk(tiles=NOISE, sure=NOISE)), Random(3)
    client, written = join(net, schema), {NOISE}
    player, results, apply = server.players[0], [], splices.apply_patch
    client.on(rc.Changed)(lambda event: results.append(event.obj.tiles in written))

    def spy(*arguments):
        results.append(result := apply(*arguments))
        return result

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(packed_values, "apply_patch", spy)
        for step in range(90):
            tiles = b"short" if step % 40 == 39 else chunk.tiles.ljust(SIZE)
            chunk.tiles = with_tile(tiles, dice.randrange(len(tiles)), dice.randbytes(step % 3))
            chunk.sure = with_tile(chunk.sure, dice.randrange(9000), dice.randbytes(step % 3))
            written.add(chunk.tiles)
            (server.hide if step % 17 == 5 else server.show)(chunk, player)
            net.run(1 / 30)
        settle(net)

    assert len(results) > 90 and all(results)


def test_a_patch_for_another_value_has_the_object_sent_again():
    net, server, schema = game()
    chunk, client = server.spawn(Chunk(tiles=NOISE)), join(net, schema)
    field = next(f for f in client._manager.world_state.fields[0] if f.name == "tiles")
    field.values[0] = bytes(SIZE)
    chunk.tiles = with_tile(NOISE, 1)
    settle(net)


def test_patches_are_right_however_much_has_changed():
    dice = Random(4)
    for size, edits in [(2000, 1), (2000, 150), (SIZE, 900), (1 << 20, 3 * splices.MOST_SPLICES)]:
        new = bytearray(old := dice.randbytes(size))
        for at in dice.sample(range(size // 3), edits):
            new[at] ^= 1
        patch = splices.make_patch(old, bytes(new))
        assert splices.apply_patch(old, patch, size) == new
    assert splices.make_patch(NOISE, NOISE[::-1]) is None
    assert len(splices.make_patch(NOISE, NOISE[:3000] + bytes(5000) + NOISE[8000:])) < 5100


@pytest.mark.parametrize("side", ["server", "client"])
def test_a_recording_holds_patches_and_plays_them_back(side, tmp_path):
    net, server, schema = game()
    chunk, client = server.spawn(Chunk(tiles=NOISE, sure=NOISE)), join(net, schema)
    with Recorder(server if side == "server" else client, tmp_path / "it.rec"):
        for at in range(30):
            net.run(0.1)
            chunk.tiles = chunk.sure = with_tile(chunk.tiles, at * 500, b"ab")
        net.run(0.5)

    assert (tmp_path / "it.rec").stat().st_size < 2 * SIZE + 8000
    with Playback(tmp_path / "it.rec", schema) as playback:
        playback.seek(playback.last_tick)
        (copy,) = playback.world.all(Chunk)
        assert copy.tiles == copy.sure == chunk.tiles


def test_an_empty_chunk_costs_under_200_bytes_in_a_spawn_a_change_and_a_download():
    net, server, schema = game()
    ada = join(net, schema)
    assert cost(net, server, lambda: server.spawn(Chunk(tiles=bytes(SIZE)))) < 200
    assert cost(net, ada, lambda: ada.spawn(Chunk(tiles=bytes(SIZE)))) < 400  # and its echo
    chunk = server.spawn(Chunk(tiles=NOISE))
    assert cost(net, server, lambda: setattr(chunk, "tiles", bytes(SIZE))) < 200
    for _ in range(297):
        server.spawn(Chunk(tiles=bytes(SIZE)))
    assert join(net, schema, "bob").stats.bytes_received < 300 * 200
    settle(net, 1)


@pytest.mark.parametrize("value", [MARK, MARK + b"\1junk", MARK + NOISE, MARK + bytes(SIZE)])
def test_a_value_that_looks_wrapped_arrives_as_it_is(value):
    net, server, schema = game()
    client = join(net, schema)
    mine = client.spawn(Chunk(tiles=value))
    net.run(1)
    mine.sure = value
    client.close()
    spawned = record(server, rc.Despawned)
    net.run(1)
    assert [(event.obj.tiles, event.obj.sure) for event in spawned] == [(value, value)]


def test_a_value_is_compressed_once_and_a_little_in_each_tick(monkeypatch):
    net, server, schema = game()
    chunk, clients = server.spawn(Chunk()), [join(net, schema, name) for name in "ab"]
    work, advance = {}, compression.Compression.advance

    def counted(self):
        work.setdefault(server.tick, []).append(size := advance(self))
        return size

    monkeypatch.setattr(compression.Compression, "advance", counted)
    monkeypatch.setattr(compression, "TICK_BUDGET", 40_000)
    chunk.tiles = Random(5).randbytes(1 << 19).translate(bytes(range(4)) * 64)
    net.run_until(lambda: all(copy_of(chunk, client).tiles for client in clients))

    net.assert_converged()
    assert sum(map(len, work.values())) == 8 and max(map(len, work.values())) == 2
    assert server.stats.bytes_sent < 1 << 19


def test_a_spawn_that_the_budget_cannot_cover_arrives_partly_compressed(monkeypatch):
    monkeypatch.setattr(compression, "TICK_BUDGET", 1)
    net, server, schema = game()
    join(net, schema)
    assert 30_000 < cost(net, server, lambda: server.spawn(Chunk(tiles=bytes(100_000)))) < 40_000
    net.assert_converged()


def test_a_download_is_compressed_apart_from_its_text():
    def download(trees, guess):
        net, server, schema = game()
        for number in range(trees):
            server.spawn(Tree(seed=1 << 60))
            if number == trees // 2:
                server.spawn(Mailbox(notice=guess))
                server.spawn(Mailbox(notice="the password is swordfish" * 4))
        client = join(net, schema)
        net.assert_converged()
        return client.stats.bytes_received

    right, wrong = "the password is swordfish" * 4, Random(1).randbytes(50).hex()
    assert download(2000, right) == download(2000, wrong) < download(1, right) + 2000


@pytest.mark.parametrize("texts", [256, 257])
def test_a_download_with_much_text_is_not_compressed(texts):
    net, server, schema = game()
    server.spawn_many(Tree, {"seed": [1 << 60] * 1000})
    server.spawn_many(Mailbox, {"notice": [""] * texts})
    assert (join(net, schema).stats.bytes_received < 8000) == (texts == 256)


@pytest.mark.parametrize(
    ("name", "shrinks"), [("notice", True), ("diary", False), ("letters", False)]
)
def test_only_a_single_public_text_is_compressed(name, shrinks):
    net, server, schema = game()
    join(net, schema)
    value = ["secret" * 100] * 5 if name == "letters" else "secret" * 500
    size = cost(net, server, lambda: server.spawn(Mailbox(**{name: value}), server.players[0]))
    assert size < 200 if shrinks else size > 3000


def test_the_size_of_a_sealed_backup_does_not_confirm_a_guess():
    def sent(guess):
        net, schema = Network(seed=1, latency=0.02, step=1 / 30), rc.Schema("post", [Mailbox])
        host = rc.Peer(schema, "host:1", network=net)
        peers = [rc.Peer(schema, join=host.invite, network=net) for _ in range(3)]
        net.run_until(lambda: all(peer.ready for peer in peers))
        boxes = [host.spawn(Mailbox()) for _ in range(2)]

        def write():
            boxes[0].diary, boxes[1].diary = secret, guess

        return cost(net, host, write)

    secret = Random(1).randbytes(100).hex()
    assert sent(secret) == sent(Random(2).randbytes(100).hex()) > 2 * len(secret)


def test_a_compressed_value_reaches_a_build_whose_type_differs():
    def build(names):
        tile = enum.Enum("Tile", names)
        annotations = {"tiles": tuple[tile, ...]}
        return tile, type(rc.Replica)("Row", (rc.Replica,), {"__annotations__": annotations})

    (tile, newer), (_, older) = build("AIR SAND ORE"), build("AIR SAND")
    net = Network(step=1 / 30)
    server, _ = serve(net, newer)
    client = join(net, rc.Schema("test", [older]))
    assert cost(net, server, lambda: server.spawn(newer(tiles=[tile.SAND] * 4000))) < 200
    assert [each.name for each in client.world.all(older)[0].tiles] == ["SAND"] * 4000


def bomb(claimed, size):
    return MARK + b"\1" + claimed.to_bytes(4, "little") + zlib.compress(bytes(size), 1, -15)


@pytest.mark.parametrize(
    ("name", "claimed", "words"),
    [
        ("sure", 5 << 20, "the limit is 32,768"),
        ("tiles", 5 << 20, "the limit is 4,194,560"),
        ("sure", 100, "the size that it states"),
    ],
)
def test_what_unpacks_past_the_limit_is_refused_before_it_is_allocated(
    name, claimed, words, monkeypatch
):
    net, server, schema = game()
    client = join(net, schema)
    mine, forged = client.spawn(Chunk()), bomb(claimed, 5 << 20)
    net.run(1)
    violations = record(server, rc.Violation)
    setattr(mine, name, NOISE)
    with monkeypatch.context() as patch:
        patch.setattr(packed_values.Payload, "wrapped", lambda self: forged)
        tracemalloc.start()
        net.run(0.3)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()

    assert peak < 1 << 20
    assert words in violations[0].detail and f"Chunk.{name}" in violations[0].detail
    assert getattr(copy_of(mine, server), name) == b""


def test_a_quota_counts_the_unpacked_size():
    net, _, schema = game(max_weight=200)
    client = join(net, schema)
    first, second = client.spawn(Chunk(tiles=bytes(SIZE))), client.spawn(Chunk())
    net.run(1)
    second.tiles = bytes(SIZE)
    settle(net, 2)
    assert (len(first.tiles), len(second.tiles)) == (SIZE, 0)
