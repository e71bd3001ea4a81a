"""Games on the local network."""

import pytest
from rendezvous.rooms import Ship, schema

import replicast as rc
from replicast.nodes.shared.lan_discovery import LAN_PORT
from replicast.testing import Network


def test_a_browser_lists_the_games_of_its_own_network_that_ask_for_it(net):
    house = net.nat()
    server = rc.Server(schema, "0.0.0.0:0", lan="Ada's café", max_players=4, network=house)
    rc.Server(schema, "0.0.0.0:0", network=house)
    rc.Server(rc.Schema("spaces", [Ship]), "0.0.0.0:0", lan="another game", network=house)
    rc.Server(schema, "0.0.0.0:0", lan="next door", network=net.nat())
    browser, second = rc.LanBrowser(schema, network=house), rc.LanBrowser(schema, network=house)
    net.run(4)
    assert browser.games == second.games == [rc.LanGame("Ada's café", server.address, 0, 4, False)]
    client = rc.Client(schema, browser.games[0].address, network=house)
    net.run_until(lambda: client.ready and browser.games[0].player_count == 1)


@pytest.mark.parametrize(("end", "seconds"), [("close", 0.1), ("crash", 5)])
def test_a_game_that_has_gone_leaves_the_list(end, seconds):
    net = Network()
    server = rc.Server(schema, "server:7777", lan="", network=net)
    browser = rc.LanBrowser(schema, network=net)
    net.run_until(lambda: browser.games, timeout=0.1)
    server.close() if end == "close" else net.crash(server)
    net.run(seconds)
    assert browser.games == []


def test_beacons_are_bounded_and_their_names_stay_text():
    net = Network()
    beacons = []
    net.tap(lambda data, source, to: beacons.append(data))
    rc.Server(schema, "server:7777", lan="a\x1b[2J\nb", network=net)
    browser = rc.LanBrowser(schema, network=net)
    net.run(0.1)
    assert browser.address.endswith(f":{LAN_PORT}")
    for end in range(len(beacons[0])):
        net.inject(beacons[0][:7] + bytes(8) + beacons[0][15:end], "noise:1", browser.address)
    for n in range(2000):
        forged = beacons[0][:7] + n.to_bytes(8) + beacons[0][15:] + b"\xff" * 900
        net.inject(forged, "noise:1", browser.address)
    net.run(0.1)
    assert browser.games[0].name == "a [2J b"
    assert len(browser.games) == 1024 and max(len(game.name) for game in browser.games) == 100


@pytest.mark.parametrize(
    ("address", "lan", "words"),
    [
        ("0.0.0.0:0", True, "the name to list"),
        ("0.0.0.0:0", "x" * 101, "100"),
        ("[::1]:0", "", "IPv4"),
    ],
    ids=["no name", "long name", "IPv6"],
)
def test_a_bad_setting_is_named(address, lan, words):
    with pytest.raises((TypeError, ValueError), match=words):
        rc.Server(schema, address, lan=lan, network=Network())
