import json
import re
import socket
import subprocess
import sys
import threading
from array import array
from random import Random

import pytest
from games import join, player_of
from tools import space
from tools.space import Chat, Mood, Radar, Rock, Shield, Ship

import replicast as rc
from replicast.testing import Network
from replicast.tools import Inspector
from replicast.tools.inspector import objects


@pytest.fixture
def net():
    return Network(seed=3, latency=0.02)


@pytest.fixture
def server(net):
    with space.serve(net, rocks=0) as server:
        yield server


@pytest.fixture
def inspector(server):
    return Inspector(server)


def rates(overview, direction="sent"):
    classes = overview["traffic"][direction]
    return {(it["name"], field): rate for it in classes for field, rate in it["fields"]}


# Who may look


def test_it_is_off_and_not_even_imported_unless_asked_for():
    program = """if True:
        import sys, threading, replicast as rc
        rc.Server(rc.Schema("empty", []), "127.0.0.1:0").step()
        assert "replicast.tools" not in sys.modules and threading.active_count() == 1
        import replicast.tools
        assert not {"aiohttp", "prometheus_client"} & sys.modules.keys()
        sys.modules["aiohttp"] = None
        rc.Server(rc.Schema("empty", []), "127.0.0.1:0", inspect=True)
    """
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "the inspector extra needs aiohttp" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("kind", [rc.Server, rc.Client])
def test_one_option_serves_the_page_until_the_node_closes(net, kind, caplog, fetch):
    threads = threading.active_count()
    with kind(space.schema, space.ADDRESS, network=net, inspect=True) as node:
        url = re.search(r"http://127\.0\.0\.1:\d+/\S+", caplog.text)[0]
        assert b"replicast inspector" in fetch(url)[1] and not node.players
    assert threading.active_count() == threads


def test_it_needs_the_token_and_checks_host_and_origin(inspector, fetch):
    root, token = inspector.url.rstrip("/").rsplit("/", 1)
    port = root.rpartition(":")[2]
    assert fetch(f"{root}/{token}")[0] == 200
    assert (
        fetch(inspector.url, Host=f"localhost:{port}", Origin=f"http://localhost:{port}")[0] == 200
    )
    for path in (
        "",
        "api/overview",
        "main.js",
        f"{token[:-1]}/",
        f"{token}x/api/overview",
        "%C3%A9/",
    ):
        assert fetch(f"{root}/{path}")[0] == 403
    for host in ("rebound.example", f"localhost.example:{port}", "127.0.0.1.example"):
        assert fetch(inspector.url, Host=host)[0] == 403
    for origin in ("http://elsewhere.example", "null", "http://127.0.0.1:1"):
        assert fetch(f"{inspector.url}api/overview", Origin=origin)[0] == 403
    assert fetch(f"{inspector.url}api/play")[0] == 405
    assert fetch(f"{inspector.url}..%2Fweb.py")[0] == 404


def test_bad_settings_and_queries_are_refused_with_the_cause(server, inspector, ask):
    with pytest.raises(ValueError, match="only on loopback"):
        Inspector(server, "0.0.0.0:0")
    with pytest.raises(ValueError, match="a token is 16 to"):
        Inspector(server, token="1234")
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(OSError, match="in use"):
        Inspector(server, f"127.0.0.1:{taken.getsockname()[1]}")
    with pytest.raises(ValueError, match="no question 'play'"):
        ask(inspector, "play", "POST", tick=1)
    with pytest.raises(ValueError, match="invalid literal"):
        ask(inspector, "object", id="x")


# Bytes and time


@pytest.mark.parametrize("clients", [1, 8])  # all of it is dissected, and a sample
def test_bytes_are_put_down_to_their_class_and_field(net, server, inspector, ask, clients):
    joined = [join(net, space.schema) for _ in range(clients)]
    theirs = Inspector(joined[0])
    space.plant_hog(server, 300)
    server.on(rc.Tick)(lambda tick: server.send(Chat(text="x" * 100)))
    net.run(11)

    overview = ask(inspector, "overview")
    sent = rates(overview)
    assert sent["Radar", "image"] == pytest.approx(300 * 30 * clients, rel=0.15)
    assert sent["Chat", "(message)"] == pytest.approx(100 * 30 * clients, rel=0.35)
    assert sum(sent.values()) == pytest.approx(overview["overall"][-1][2], rel=0.1)
    assert rates(ask(theirs, "overview"), "received")["Radar", "image"] == pytest.approx(
        9000, rel=0.1
    )
    joined[0].close()


def test_large_values_and_calls_are_named_too(net, server, inspector, ask):
    join(net, space.schema)
    server.spawn(radar := Radar())
    net.run(1)
    radar.image = Random(1).randbytes(50_000)
    net.run(1)
    net.run(1)
    server.world.all(Ship)[0].honk(1)
    net.run(1)
    sent = rates(ask(inspector, "overview"))
    assert max(sent, key=sent.get) == ("Radar", "image") and ("Ship", "honk()") in sent


def test_players_have_a_history_and_ticks_have_phases(net, server, inspector, ask):
    ada = join(net, space.schema).player
    server.on(rc.Tick)(lambda tick: sum(range(100_000)))
    net.run(3)

    overview = ask(inspector, "overview", player=ada.id)
    (player,) = overview["players"]
    assert player["name"] == "ada" and player["sent"] > 0 and 0.04 <= player["rtt"] < 0.1
    assert len(overview["chosen"]) >= 5
    least = dict(zip(overview["phase_names"], map(min, *overview["phases"][-4:]), strict=True))
    assert max(least, key=least.get) == "game"


# Objects


def test_each_cause_of_not_seeing_is_explained(net, server, inspector, ask):
    ada = player_of(join(net, space.schema), server)
    (ship,) = server.world.all(Ship)
    net.run(0.1)

    @server.rule(Radar)
    def jammed(radar, player):
        return False

    def near():
        return server.spawn(Rock(x=ship.pos.x, y=ship.pos.y))

    hidden, secret, tied, far = near(), near(), near(), server.spawn(Rock(x=5000))
    server.hide(hidden, ada)
    server.tie(tied, hidden)
    secret.net.groups = {"red"}
    expected = {
        ship: (True, "they own it"),
        near(): (True, "within its radius of 300"),
        far: (False, f"viewpoint Ship #{ship.net.id}, beyond its radius of 300"),
        hidden: (False, "hide() has hidden it from them"),
        tied: (False, f"tied to Rock #{hidden.net.id}, of which: hide()"),
        secret: (False, "for the groups 'red', and they are in none"),
        server.spawn(Radar()): (False, "the rule jammed refused it"),
        far.net.add(Shield()): (False, f"part of Rock #{far.net.id}, of which: it is "),
        server.spawn(Rock(), world=server.add_world("cellar")): (False, "it is in 'cellar'"),
    }
    net.run(0.2)

    for obj, (sees, why) in expected.items():
        (viewer,) = ask(inspector, "object", id=obj.net.id)["viewers"]
        assert viewer["sees"] == sees and why in viewer["why"], viewer


def test_a_field_that_is_kept_from_a_player_says_so(net, server, inspector, ask):
    ada = player_of(join(net, space.schema), server)
    server.show(other := server.spawn(Ship(cargo=["ore"] * 100_000)), ada)
    net.run(0.1)
    fields = ask(inspector, "object", id=other.net.id, player=ada.id)["fields"]
    assert {it["name"]: it["note"] for it in fields if it["note"]} == {
        "ammo": "only its owner sees it"
    }
    assert fields[-1]["value"].endswith("… (100,000 items)]")


def test_search(net, server, inspector, ask):
    ada = player_of(join(net, space.schema, "Ada L"), server)
    server.spawn(Ship(name="Flying Dutchman \ud800", health=10, mood=Mood.ANGRY, cargo=["rum"]))
    server.spawn(Rock(ore=7, x=9000))
    net.run(0.1)
    searches = {
        "": "123",
        "SHIP": "12",
        "dutch": "2",
        '"flying dutch': "2",
        "angry ship": "2",
        "#3": "3",
        "3": "3",
        "owner:ada": "1",
        "health<20": "2",
        "health >= 20": "1",
        "ore=7": "3",
        "ore=seven": "",
        "cargo:rum": "2",
        "mood!=calm": "2",
        "nothing": "",
    }
    for query, ids in searches.items():
        assert "".join(row["id"] for row in ask(inspector, "objects", query=query)["rows"]) == ids
    unseen = ask(inspector, "objects", query="rock", sight="hidden", player=ada.id)["rows"]
    assert [(row["id"], row["sees"]) for row in unseen] == [("3", False)]


def test_a_large_world_is_paged_mapped_and_searched_a_little_at_a_time(server, inspector, ask):
    rocks = server.spawn_many(Rock, {"x": range(20_000), "ore": range(20_000)})
    server.despawn(rocks[1])

    page = ask(inspector, "objects", skip=19_960)
    assert (len(page["rows"]), page["more"]) == (39, False) and ask(inspector, "objects")["more"]
    chart = ask(inspector, "map")
    start = 8 + int.from_bytes(chart[:8], "little")
    assert json.loads(chart[8:start])["classes"] == [["Rock", 20_000]]
    assert list(array("Q", chart[start : start + 24])) == [1, 0, 3]
    assert array("d", chart[start + 160_000 : start + 320_000])[-1] == 19_999

    search, pauses = objects.table(server.world._world_state, None, "ore<0", "", 0), 0
    for _ in search:
        server.despawn(rocks[-(pauses := pauses + 1)])
        server.step()
    assert pauses > 30
