"""Separate processes on real sockets: on loopback, and behind real NATs in network namespaces."""

import re
import subprocess
import time
from contextlib import closing

import pytest
from rendezvous.stage import PATIENCE, PUBLIC, Internet, Stage, require

from replicast.cli import main
from replicast.system import RealNetwork

CARGO = 60_000


@pytest.fixture
def stage():
    with Stage() as stage:
        yield stage


@pytest.fixture
def internet(stage):
    return Internet(stage)


def meet(stage, where, hosts, guests, listen="0.0.0.0:7777"):
    server = stage.actor(hosts, "Server", address=listen, rendezvous=where, timeout=PATIENCE)
    typed = server.until("code").lower().replace("-", " ")
    client = stage.actor(guests, "Client", address=typed, rendezvous=where, timeout=PATIENCE)
    client.until("ready")
    return server, client


def test_a_game_and_coturns_client_use_the_command_on_loopback(stage):
    require("turnutils_stunclient")
    service = stage.service(None, "127.0.0.1:0")
    where = service.address
    server, client = meet(stage, where, None, None, listen="127.0.0.1:0")
    server.spawn(CARGO)
    client.until(holds=[CARGO], paths=["direct"])
    command = ["turnutils_stunclient", "-p", where.rpartition(":")[2], "127.0.0.1"]
    answer = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert re.search(r"UDP reflexive addr: 127\.0\.0\.1:\d+", answer.stdout), answer
    assert service.stop()["stun answered"] == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["nowhere"], "the port is missing"), ([":0", "--max-rooms", "0"], "max_rooms must be")],
)
def test_the_command_names_a_bad_argument(arguments, words, capsys):
    assert main(["rendezvous", *arguments]) == 1
    assert words in capsys.readouterr().err


def test_a_strangers_word_is_taken_only_for_addresses_that_a_neighbour_could_have():
    lan = RealNetwork().lan
    assert all(map(lan.may_be_local, ["192.168.1.7", "10.0.0.1", "100.64.0.9", "fd00::7"]))
    others = "example.invalid 1.2.3.4 127.0.0.1 ::1 0.0.0.0 169.254.0.7 224.0.0.1 255.255.255.255"
    assert not any(map(lan.may_be_local, [*others.split(), "::ffff:127.0.0.1", "fd00::7%\0"]))


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1%\0", "::1%" + "x" * 99])
def test_a_socket_sends_to_no_host_that_it_would_have_to_look_up(host):
    with closing(RealNetwork().listen(("127.0.0.1", 0))) as socket:
        socket.send(b"by name", (host, socket.address[1]))
        socket.send(b"by number", socket.address)
        while not (arrived := socket.receive()):
            time.sleep(0.001)
        assert arrived == [(b"by number", socket.address)]


def test_two_masquerading_routers_are_punched_through(stage, internet):
    service = stage.service(internet.server, f"{PUBLIC}.1:3478")
    server, client = meet(stage, service.address, *internet.home(), *internet.home())
    server.until(paths=["direct"])
    client.until(paths=["direct"])
    assert service.stop()["bytes relayed"] < CARGO
    server.spawn(CARGO)
    client.until(holds=[CARGO])


def test_two_fully_random_routers_need_the_relay(stage, internet):
    service = stage.service(internet.server, f"{PUBLIC}.1:3478")
    (hosts,), (guests,) = (internet.home(nat="masquerade fully-random") for _ in range(2))
    server, client = meet(stage, service.address, hosts, guests)
    time.sleep(1)  # in which punching would have worked
    server.spawn(CARGO)
    client.until(holds=[CARGO], paths=["relayed"])
    assert service.stop()["bytes relayed"] > CARGO


def test_neighbours_stay_on_their_lan_and_coturn_learns_their_public_address(stage, internet):
    require("turnutils_natdiscovery")
    service = stage.service(internet.server, f"{PUBLIC}.1:3478")
    house = internet.home(machines=2)
    _, client = meet(stage, service.address, *house)
    client.until(paths=["local"])
    command = ["ip", "netns", "exec", house[0], "turnutils_natdiscovery", "-m", "-P", f"{PUBLIC}.1"]
    answer = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert f"UDP reflexive addr: {PUBLIC}.11:" in answer.stdout, answer


def test_games_are_found_on_their_own_lan_with_no_rendezvous(stage, internet):
    (attic, kitchen), (next_door,) = internet.home(machines=2), internet.home()
    stage.actor(next_door, "Server", address="0.0.0.0:0", lan="next door")
    server = stage.actor(attic, "Server", address="0.0.0.0:7777", lan="attic", max_players=4)
    browsers = [stage.actor(machine, "LanBrowser") for machine in (kitchen, kitchen)]
    game = {"name": "attic", "address": "192.168.1.10:7777", "max_players": 4, "mesh": False}
    game["invite"] = server.until("invite")
    assert game["invite"].startswith("192.168.1.10:7777#")
    for browser in browsers:
        browser.until(games=[game | {"player_count": 0}])
    stage.actor(kitchen, "Client", address=game["invite"], token="x", timeout=PATIENCE).until(
        "ready"
    )
    browsers[0].until(games=[game | {"player_count": 1}])
    server.popen.stdin.close()
    browsers[0].until(games=[])


def test_a_mesh_behind_real_routers_keeps_its_code_when_the_host_is_killed(stage, internet):
    where = stage.service(internet.server, f"{PUBLIC}.1:3478").address

    def peer(nat, code=None):
        (machine,) = internet.home(nat=nat)
        options = {"address": "0.0.0.0:7777", "join": code, "rendezvous": where, "timeout": 8}
        (actor := stage.actor(machine, "Peer", **options)).until("ready")
        return actor

    founder = peer("masquerade")
    code = founder.until("code")
    heir, shy = peer("masquerade", code), peer("masquerade fully-random", code)
    founder.spawn(CARGO)
    heir.until(holds=[CARGO], paths=["direct", "relayed"])
    shy.until(holds=[CARGO], paths=["relayed", "relayed"])
    founder.popen.kill()
    heir.until(is_host=True, players=2)
    late = peer("masquerade", code)
    heir.spawn(1)
    for actor in shy, late:
        actor.until(holds=[CARGO, 1], players=3, code=code)
    assert "direct" in late.until("paths")
