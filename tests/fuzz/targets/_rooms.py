"""The datagrams of real games that meet at a rendezvous, as scripts to be played to one party.

A script is of steps: who sends:1, a pause before it:1, a size:1, and a datagram.
"""

import functools
from random import Random

from rendezvous.rooms import WHERE, schema

import replicast as rc
from replicast.rendezvous import Rendezvous, wire
from replicast.system import NetworkWrapper
from replicast.testing import Network

PAUSES = [0, 0.1, 0.6, 3, 13, 31, 61, 0]
SOURCES = [WHERE, "192.0.2.1:1", "192.0.2.2:1", "192.0.2.3:1", "192.0.2.4:1", "192.0.2.1:2"]
SOURCES += ["[2001:db8::1]:1", "127.0.0.1:9"]  # all of them on the simulated network
MEMBER = SOURCES[2]
LIMITS = {"max_rooms": 3, "max_rooms_per_ip": 1, "max_members": 3, "entry_rate": 0.03}


class Predictable(NetworkWrapper):
    """Makes up the same tokens and numbers at each run, so that recorded datagrams still fit."""

    def __init__(self, network):
        super().__init__(network)
        self.entropy = Random(0).randbytes


def steps(script):
    at = 0
    while at + 3 <= len(script):
        source, pause, size = script[at : at + 3]
        at += 3 + size
        yield SOURCES[source % len(SOURCES)], PAUSES[pause % len(PAUSES)], script[at - size : at]


def step(source, datagram, pause=1):
    return bytes([SOURCES.index(source), pause, len(datagram)]) + datagram


@functools.cache
def overheard(destination):
    """A mesh of three, of which the second is `MEMBER`: two of each kind from each sender."""
    net, heard = Network(step=1 / 20), {}

    @net.tap
    def note(data, source, to):
        if to == destination and data[0] in wire.FIRST_BYTES and len(data) < 256:
            alike = [each for each in heard if each[0] == source and each[1][0] == data[0]]
            if len(alike) < 2:
                heard[source, data] = step(source, data)

    Rendezvous(WHERE, network=Predictable(net), **LIMITS)
    host = rc.Peer(schema, SOURCES[1], rendezvous=WHERE, network=net)
    net.run_until(lambda: host.code)
    for address, network in (MEMBER, Predictable(net)), (SOURCES[3], net):
        peer = rc.Peer(schema, address, join=host.code, rendezvous=WHERE, network=network)
        net.run_until(lambda: peer.ready)  # noqa: B023
    peer.close()
    return host.code, b"".join(heard.values())
