"""Beacons reach a browser, whose list must be fit to show and to dial."""

import replicast as rc
from fuzz.targets._rooms import SOURCES, schema, step, steps
from replicast.nodes.shared.lan_discovery import MAX_NAME
from replicast.system import parse_address
from replicast.testing import Network


def seeds():
    net, beacons = Network(), []
    net.tap(lambda data, *_: beacons.append(step(SOURCES[1], data)))
    with rc.LanBrowser(schema, network=net), rc.Server(schema, "a:1", lan="Ann's", network=net):
        net.run(0.05)
    yield b"".join(beacons)


def feed(data):
    net = Network()
    with rc.LanBrowser(schema, network=net) as browser:
        for source, pause, datagram in steps(data):
            net.advance(pause)
            net.inject(datagram, source, browser.address)
            browser.update()
            for game in browser.games:
                assert game.name.isprintable()
                assert len(game.name) <= MAX_NAME
                assert parse_address(game.address)[1]
