"""docs/wire.md is true and enough: a client that knows nothing else plays with a real server."""

import ast
import re
import sys
from pathlib import Path
from random import Random

import numpy as np
import pytest
from wire import game
from wire.game import SCHEMA, Bulk, Chat, Flag, Kite, Ping, Raft, Ship, describe, dial, plain
from wire.stranger.client import pack_note
from wire.stranger.link import SEQUENCED, UNORDERED, VERSION
from wire.stranger.values import parse
from wire.stranger.wrapping import MARK

import replicast as rc
from replicast.lockstep import Fixed
from replicast.replication.notes import NOTES as REAL_NOTES
from replicast.testing import Network

PAGE = (Path(__file__).parents[2] / "docs/wire.md").read_text(encoding="utf-8")
STEPS = {"pos": 0.01, "heading": 0.7, "depth": 0.3, "height": 0.5}


def serve(net, **options):
    return rc.Server(SCHEMA, "server:7777", network=net, **options)


def join(net, description=None, **options):
    socket = dial(net, description or describe(net), name="zoë", **options)
    net.run_until(lambda: socket.stranger.ready)
    return socket, socket.stranger


def snapshot(ship):
    return {name: plain(getattr(ship, name)) for name in type(ship).__annotations__}


def assert_same(seen, true):
    for name, value in seen.items():
        if name == "heading":
            assert abs((value - true[name] + 180) % 360 - 180) <= 0.35 + 1e-9
        elif name in STEPS:
            assert value == pytest.approx(true[name], abs=STEPS[name] / 2 + 1e-9), name
        elif name != "target" or true[name] is not None:  # an id outlives its object
            assert value == true[name], name


def stir(ship, ships, random):
    ship.pos += (random.uniform(-1, 2), 0.5)
    chance = random.randrange(60)
    changes = {
        "name": "é\ud800" * random.randrange(4),
        "heading": random.uniform(-720, 720),
        "depth": random.uniform(-5.5, 20),
        "turn": rc.Quat.from_axis_angle((0, 1, 1), random.random()),
        "exact": random.choice([0.5, random.random(), -1e300]),
        "health": random.randint(-10, 100),
        "score": random.choice([-(2**63), 2**63 - 1, random.randrange(1000)]),
        "team": random.choice(list(game.Team)),
        "docked": not ship.docked,
        "worth": Fixed(random.randint(-900, 900)) / 8,
        "lights": game.Lights.PORT | game.Lights.STERN,
        "mood": random.choice(["a; (storm)", 3]),
        "target": random.choice([None, *ships]),
        "route": (game.Stop("Oslo", None), game.Stop("Riga", chance)),
        "voyage": game.Leg(chance, (game.Leg(game.Team.BLUE), game.Leg(game.Stop("Oslo", 1)))),
        "chart": random.randbytes(random.choice([3, 3000])),
        "slow": ship.slow + 3,
        "level": ship.level + 1,
        "ammo": ship.ammo - 1,
        "rumour": f"gold at {chance}",
    }
    edits = [
        lambda: ship.decks.append([1, 2]),
        lambda: ship.decks.insert(0, [3]),
        lambda: ship.decks[-1].append(chance),
        lambda: len(ship.decks) > 1 and ship.decks.pop(0),
        lambda: ship.hold.setdefault(random.choice("ab"), []).append(game.Lonely.ONE),
        lambda: ship.hold.pop("a", None),
        ship.hold.clear,
        lambda: ship.tags.symmetric_difference_update(random.sample(range(5), 2)),
        ship.tags.clear,
    ]
    if chance < len(changes):
        setattr(ship, *list(changes.items())[chance])
    elif chance < 40:
        random.choice(edits)()


def test_it_follows_a_busy_world_through_loss_and_every_version_is_one_that_was_true():
    net = Network(seed=3, latency=0.05, jitter=0.03, loss=0.2, duplicate=0.05, reorder=0.1)
    server, random, past = serve(net, audit=1), Random(5), {}
    ships = [server.spawn(Ship(born=(n, "yard"), chart=random.randbytes(900))) for n in range(20)]
    _, stranger = join(net)
    world, player = stranger.world, server.players[0]
    assert {obj.reason for obj in world.objects.values()} == {1}

    @server.on(rc.Tick)
    def play(tick):
        if random.random() < 0.2:
            server.despawn(ships.pop(random.randrange(len(ships))))
            ships.append(server.spawn(Ship(born=(tick.tick, "sea"))))
        if random.random() < 0.1:
            server.give(random.choice(ships), random.choice([None, player]))
        for ship in ships:
            stir(ship, ships, random)
        past[tick.tick] = {
            ship.net.id: {"pos": tuple(ship.pos), "score": ship.score} for ship in ships
        }

    checked = 0
    for step in range(200):
        net.loss = 1 if 100 <= step < 150 else 0.2  # long enough for baselines to be forgotten
        net.run(0.05)
        for id, obj in world.objects.items():
            code = next(code for code in obj.aliases if "pos" in world.tables[code].fields)
            tick = max(world.tables[code].rows[obj.aliases[code]].versions)
            if id in past.get(tick, ()):
                values, true = world.values(id), past[tick][id]
                assert_same({name: values[name] for name in true}, true)
                checked += 1
    server.off(play)
    net.run(4)

    assert checked > 3000
    assert set(world.objects) == {s.net.id for s in ships}
    for ship in ships:
        values, mine = world.values(ship.net.id), ship.net.owner is player
        hidden = {name for name, shown in [("ammo", mine), ("rumour", ship.docked)] if not shown}
        assert values.keys() == snapshot(ship).keys() - hidden
        assert_same(values, snapshot(ship))
        assert world.objects[ship.net.id].owner == player.id * mine
    assert set(world.fates.values()) == {0}
    assert stranger.heard("LargeValue") and stranger.heard("Audit")
    assert set(+world.met) >= {
        *("enter", "leave", "update", "add_row", "drop_row", "patch", "piece"),
        *("alias reused", "early section skipped", "own age", "unusual", "late", "from zero"),
    }


def test_it_follows_predicted_motion_through_loss():
    net = Network(seed=4, latency=0.04, jitter=0.02, duplicate=0.05, reorder=0.02)
    server, random, past = serve(net), Random(6), {}
    ships = [server.spawn(Ship(born=(n, "yard"))) for n in range(10)]
    world = join(net)[1].world

    @server.on(rc.Tick)
    def play(tick):
        for number, ship in enumerate(ships):
            if number < 7 or random.random() < 0.3:
                ship.pos += (number + random.uniform(0, 0.03), -5)
                ship.score += 1000
        past[tick.tick] = {s.net.id: {"pos": tuple(s.pos), "score": s.score} for s in ships}

    net.loss = 0.02
    for _ in range(80):
        net.run(0.05)
        for id, obj in world.objects.items():
            code = next(code for code in obj.aliases if "pos" in world.tables[code].fields)
            if true := past.get(max(world.tables[code].rows[obj.aliases[code]].versions)):
                assert_same({name: world.values(id)[name] for name in true[id]}, true[id])

    assert world.met["predicted"] > 300 and world.met["own count"] > 30


def test_it_unpacks_compressed_downloads_and_values_and_applies_splices(net):
    server, random = serve(net), Random(2)
    reef = server.spawn(game.Reef(depths=np.zeros((40, 40), np.int16)))
    log = server.spawn(game.Log(entries=MARK + random.randbytes(3000), fair_copy="calm " * 900))
    for _ in range(1000):
        server.spawn(game.Raft())
    _, stranger = join(net)

    for at in range(20):
        reef.depths[at, at:] = -at
        log.entries = log.entries[: at * 99] + b"storm" + log.entries[at * 100 :]
        log.fair_copy += "gale "
        net.run(0.05)
    net.run(2)

    for obj in (reef, log):
        assert stranger.world.values(obj.net.id) == snapshot(obj)
    assert len(stranger.world.objects) == 1002
    assert set(+stranger.world.met) >= {"compressed steps", "compressed value", "spliced value"}


def test_an_older_build_gets_what_both_have(net):
    server = serve(net)
    description = describe(net)
    del description["classes"]["Flag"], description["classes"]["Bulk"]
    described = description["classes"]["Ship"]
    described["fields"] = {name: described["fields"][name] for name in ("tags", "score", "level")}
    described["fields"]["added"] = "int; host authority, latest, visible to everyone"
    ship = server.spawn(Ship(score=-3, tags={4}))
    ship.net.add(Flag())
    _, stranger = join(net, description)
    ship.score, ship.level = 8, 2
    server.send(Chat(text="hi"))
    net.run(3)
    assert list(stranger.world.objects) == [ship.net.id]
    assert stranger.world.values(ship.net.id) == {"tags": {4}, "score": 8, "level": 2}
    assert [stranger.read_post(post)[0] for post in stranger.heard("Post")] == ["Chat"]


def test_messages_and_calls_go_both_ways(net):
    server, got = serve(net), []
    server.on(rc.Message)(got.append)
    _, stranger = join(net)
    ship, data = server.spawn(Ship()), Random(1).randbytes(40_000)
    sent = [Chat(text=str(n), about=ship) for n in range(30)]
    for message in [*sent, Bulk(data=data)]:
        server.send(message)
    net.run_until(lambda: ship.net.id in stranger.world.objects)
    for n in range(30):
        server.send(Ping(number=n))
        stranger.send(pack_note("Post", *stranger.post("Chat", text=str(n), about=ship.net.id)))
        stranger.send_aside(SEQUENCED, pack_note("Post", *stranger.post("Ping", number=n)))
        net.run(0.04)
    stranger.send_aside(UNORDERED, pack_note("Post", *stranger.post("Bulk", data=data)))
    arguments = parse("tuple[str, int]").pack(("ahoy", 2))
    stranger.send(pack_note("Invoke", ship.net.id, 0, 77, 0, arguments))
    net.run(5)

    heard = [stranger.read_post(post) for post in stranger.heard("Post")]
    chats = [values for name, values in heard if name == "Chat"]
    assert chats == [{"text": str(n), "about": ship.net.id} for n in range(30)]
    assert heard.count(("Bulk", {"data": data})) == got.count(Bulk(data=data)) == 1
    assert [message for message in got if isinstance(message, Chat)] == sent
    down = [values["number"] for name, values in heard if name == "Ping"]
    up = [message.number for message in got if isinstance(message, Ping)]
    assert all(len(pings) > 10 and pings == sorted(set(pings)) for pings in (down, up))
    assert stranger.heard("Answer") == [(77, None, parse("tuple[str]").pack(["ahoyahoy"]))]
    assert server.stats.refused == 0


def test_it_spawns_writes_gives_claims_and_despawns(net):
    server = serve(net)
    _, stranger = join(net)
    id, objects = stranger.player << 27 | 1, stranger.world.objects
    stranger.send(enter=(id, "Kite", 0, {"height": 2.5, "text": "mine"}))
    net.run_until(lambda: id in objects)
    kite = server.world.get(id)
    assert (kite.height, kite.text, kite.net.owner.name) == (2.5, "mine", "zoë")

    stranger.send(pack_note("Give", id, 0))
    net.run_until(lambda: objects[id].owner == 0)
    stranger.send(pack_note("Claim", id, 5))
    net.run_until(lambda: objects[id].owner == stranger.player)
    assert stranger.heard("Answer") == [(5, None, b"\x01")]
    stranger.send(enter=(id, "Kite", objects[id].epoch, {"height": -4, "text": "again"}))
    net.run_until(lambda: (kite.height, kite.text) == (-4, "again"))

    stranger.send(pack_note("Despawn", id, stranger.post("Chat", text="bye", about=None)))
    net.run_until(lambda: id not in objects)
    assert not kite.net.alive and server.stats.refused == 0
    stranger.send(enter=(id + 1, "Raft", 0, {"x": 0}))
    net.run_until(lambda: stranger.heard("Denied"))
    assert stranger.heard("Denied") == [(id + 1, "this player may not spawn a Raft")]


def test_its_inputs_move_its_object_and_it_is_told_the_exact_result():
    net = Network(seed=1, latency=0.02)
    server = serve(net)
    _, stranger = join(net)
    raft, first = server.spawn(Raft(), owner=server.players[0]), stranger.world.tick
    for number in range(first, first + 7):
        stranger.send_input(number, stranger.post("Steer", push=0.25))
        net.run(1 / 30)
    net.run(1)
    _, _, applied, [(id, _, exact)] = stranger.heard("Correction")[-1]
    assert (applied, id) == (first + 6, raft.net.id)
    assert stranger.exact_values("Raft", exact) == {"x": 1.75}
    assert stranger.world.values(id) == {"x": 2}


def test_levels_components_views_and_worlds(net):
    server = serve(net)
    server.despawn(server.place(Ship(), ("wreck", 1)))
    ship = server.place(Ship(), "ferry")
    flag, cellar = ship.net.add(Flag(colour="red")), server.add_world("cellar")
    kite = server.spawn(Kite(text="below"), world=cellar)
    stranger = dial(net, describe(net), loading=True).stranger
    net.run_until(lambda: stranger.connection)
    stranger.send(pack_note("Loaded", stranger.world_name))
    net.run_until(lambda: stranger.ready)
    objects, player = stranger.world.objects, server.players[0]
    assert stranger.heard("Download") == [(('["wreck", 1]',),)]
    assert objects[ship.net.id].extra == b'k"ferry"'
    assert objects[flag.net.id].extra == b"p" + bytes([ship.net.id])

    other = rc.Client(SCHEMA, server.address, name="bo", network=net)
    net.run_until(lambda: other.ready)
    raft = server.spawn(Raft())
    net.run_until(lambda: raft.net.id in objects)
    server.give(raft, server.players[1])
    net.run_until(lambda: objects[raft.net.id].owner == other.player.id)
    other.close()
    server.hide(ship, player)
    net.run_until(lambda: not objects and stranger.heard("Departed"))
    assert stranger.world.fates == {ship.net.id: 1, flag.net.id: 1, raft.net.id: 2}
    assert [name for _, name in stranger.heard("Arrived")] == ["", "bo"]
    server.show(ship, player)
    net.run_until(lambda: objects)
    assert objects[ship.net.id].reason == 2

    player.move_to(cellar)
    net.run_until(lambda: not stranger.ready)
    stranger.send(pack_note("Loaded", "cellar"))
    net.run_until(lambda: stranger.ready)
    kite.height = 3
    net.run(2)
    assert list(objects) == [kite.net.id]
    assert stranger.world.values(kite.net.id) == {"height": 3, "text": "below"}


def test_it_moves_comes_back_and_is_kicked(net):
    server = serve(net, timeout=2, grace=30)
    ship = server.spawn(Ship())
    socket, stranger = join(net)
    assert stranger.handshake.server_key.hex() == server.public_key
    player = server.players[0]
    net.rebind(socket)
    net.run_until(lambda: player.address.startswith("nat-"))

    net.partition(socket, server)
    server.send(Chat(text="while you were away"))
    ship.score = 5
    net.run_until(lambda: not player.connected)
    net.heal()
    stranger.dial()
    net.run_until(lambda: stranger.heard("Post") and stranger.world.values(ship.net.id)["score"])
    assert stranger.player == player.id and len(stranger.heard("Download")) == 1

    player.kick("too strange")
    net.run_until(lambda: stranger.connection.ending)
    assert stranger.connection.ending == ("kicked", "too strange")


def test_it_is_told_why_it_is_refused(net):
    serve(net)
    wrong_game = dial(net, {"game": "chess", "classes": {}}).stranger
    too_new = dial(net, game.NOTHING, version=VERSION + 1).stranger
    net.run_until(lambda: wrong_game.refusal and too_new.handshake.their_version)
    assert wrong_game.refusal[0] == "schema"
    assert f"**version {too_new.handshake.their_version}**" in PAGE


def test_the_page_lists_every_note_with_its_code_and_fields():
    rows = re.findall(r"^\| (\d+) \| `(\w+)` \| (.*?) \| ", PAGE.replace("\\|", ""), re.MULTILINE)
    listed = {int(code): (name, re.sub(r": `.*?`", "", fields)) for code, name, fields in rows}
    elsewhere = PAGE[PAGE.index("## What is not specified") :]
    for code, note in enumerate(REAL_NOTES):
        if f"`{note.__name__}`" not in elsewhere:
            assert listed[code] == (note.__name__, ", ".join(note._fields))


def test_the_stranger_shares_no_code_with_replicast():
    for file in (Path(__file__).parent / "stranger").glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            names = [each.name for each in node.names] if isinstance(node, ast.Import) else []
            names += [node.module] if isinstance(node, ast.ImportFrom) and not node.level else []
            tops = {name.partition(".")[0] for name in names}
            assert tops <= {*sys.stdlib_module_names, "cryptography", "noise"}, file.name
