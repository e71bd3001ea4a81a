"""Separate processes on real sockets: on loopback, and behind real NATs in network namespaces."""

import re
import subprocess
import time
from contextlib import closing

import pytest
from rendezvous.processes import PATIENCE, PUBLIC, Internet, Processes, require

from replicast.cli import main
from replicast.system import RealNetwork

pytestmark = pytest.mark.system

CARGO = 60_000


@pytest.fixture
def processes():
    with Processes() as processes:
        yield processes


@pytest.fixture
def internet(processes):
    return Internet(processes)


def meet(processes, where, hosts, joiners, listen="0.0.0.0:7777"):
    server = processes.node(hosts, "Server", address=listen, rendezvous=where, timeout=PATIENCE)
    typed = server.until("code").lower().replace("-", " ")
    client = processes.node(joiners, "Client", address=typed, rendezvous=where, timeout=PATIENCE)
    client.until("ready")
    return server, client


def test_a_game_and_coturns_client_use_the_command_on_loopback(processes):
    require("turnutils_stunclient")
    service = processes.service(None, "127.0.0.1:0")
    where = service.address
    server, client = meet(processes, where, None, None, listen="127.0.0.1:0")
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


def test_two_masquerading_routers_are_punched_through(processes, internet):
    service = processes.service(internet.server, f"{PUBLIC}.1:3478")
    server, client = meet(processes, service.address, *internet.home(), *internet.home())
    server.until(paths=["direct"])
    client.until(paths=["direct"])
    assert service.stop()["bytes relayed"] < CARGO
    server.spawn(CARGO)
    client.until(holds=[CARGO])


def test_two_fully_random_routers_need_the_relay(processes, internet):
    service = processes.service(internet.server, f"{PUBLIC}.1:3478")
    (hosts,), (joiners,) = (internet.home(nat="masquerade fully-random") for _ in range(2))
    server, client = meet(processes, service.address, hosts, joiners)
    time.sleep(1)  # in which punching would have worked
    server.spawn(CARGO)
    client.until(holds=[CARGO], paths=["relayed"])
    assert service.stop()["bytes relayed"] > CARGO


def test_neighbours_stay_on_their_lan_and_coturn_learns_their_public_address(processes, internet):
    require("turnutils_natdiscovery")
    service = processes.service(internet.server, f"{PUBLIC}.1:3478")
    house = internet.home(machines=2)
    _, client = meet(processes, service.address, *house)
    client.until(paths=["local"])
    command = ["ip", "netns", "exec", house[0], "turnutils_natdiscovery", "-m", "-P", f"{PUBLIC}.1"]
    answer = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert f"UDP reflexive addr: {PUBLIC}.11:" in answer.stdout, answer


def test_games_are_found_on_their_own_lan_with_no_rendezvous(processes, internet):
    (attic, kitchen), (next_door,) = internet.home(machines=2), internet.home()
    processes.node(next_door, "Server", address="0.0.0.0:0", lan="next door")
    server = processes.node(attic, "Server", address="0.0.0.0:7777", lan="attic", max_players=4)
    browsers = [processes.node(machine, "LanBrowser") for machine in (kitchen, kitchen)]
    game = {"name": "attic", "address": "192.168.1.10:7777", "max_players": 4, "mesh": False}
    game["invite"] = server.until("invite")
    assert game["invite"].startswith("192.168.1.10:7777#")
    for browser in browsers:
        browser.until(games=[game | {"player_count": 0}])
    processes.node(kitchen, "Client", address=game["invite"], token="x", timeout=PATIENCE).until(
        "ready"
    )
    browsers[0].until(games=[game | {"player_count": 1}])
    server.popen.stdin.close()
    browsers[0].until(games=[])


def test_a_mesh_behind_real_routers_keeps_its_code_when_the_host_is_killed(processes, internet):
    where = processes.service(internet.server, f"{PUBLIC}.1:3478").address

    def peer(nat, code=None):
        (machine,) = internet.home(nat=nat)
        options = {"address": "0.0.0.0:7777", "join": code, "rendezvous": where, "timeout": 8}
        (node := processes.node(machine, "Peer", grace=0, **options)).until("ready")
        return node

    first_host = peer("masquerade")
    code = first_host.until("code")
    first_host.spawn(CARGO)  # before any backup, since a crash undoes what came after the last
    first_host.until(holds=[CARGO])
    successor, shy = peer("masquerade", code), peer("masquerade fully-random", code)
    successor.until(holds=[CARGO], paths=["direct", "relayed"])
    shy.until(holds=[CARGO], paths=["relayed", "relayed"])
    first_host.popen.kill()
    successor.until(is_host=True, players=2)
    late = peer("masquerade", code)
    successor.spawn(1)
    for node in shy, late:
        node.until(holds=[CARGO, 1], players=3, code=code)
    assert "direct" in late.until("paths")
