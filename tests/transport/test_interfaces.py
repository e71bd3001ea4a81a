"""A socket on every interface answers from the address that was dialled."""

import os
import socket
import subprocess
import sys
import time
from contextlib import closing

import pytest
from link.rig import Dialer
from system.test_system import IPV6

import replicast as rc
from replicast.cluster import Atlas, Gateway, LocalBus, Worker
from replicast.system import RealNetwork, parse_address
from replicast.testing.simulator import NetworkSimulator
from replicast.transport import pktinfo

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs 127.0.0.2 on loopback")
NET = RealNetwork()
SCHEMA = rc.Schema("interfaces", [])


def caller(host="127.0.0.1"):
    raw = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, socket.SOCK_DGRAM)
    raw.bind((host, 0))
    raw.settimeout(2)
    return raw


def echo(listener, raw, dialled):
    """The address that a reply comes from."""
    raw.sendto(b"ping", (dialled, listener.address[1]))
    ((data, source),) = listener.receive()
    listener.send(data, source)
    return raw.recvfrom(99)[1][0]


@pytest.mark.parametrize("everywhere", ["0.0.0.0", pytest.param("::", marks=IPV6)])
def test_each_peer_is_answered_from_the_address_that_it_last_dialled(everywhere):
    with closing(NET.listen((everywhere, 0))) as listener, caller() as one, caller() as other:
        assert echo(listener, one, "127.0.0.2") == "127.0.0.2"
        assert echo(listener, other, "127.0.0.3") == "127.0.0.3"
        listener.send(b"unasked", one.getsockname())
        assert one.recvfrom(99)[1][0] == "127.0.0.2"
        assert echo(listener, one, "127.0.0.4") == "127.0.0.4"


def knock():
    net, sent = NetworkSimulator(), []
    net.tap(lambda data, *_: sent.append(data))
    Dialer(net).update()
    return sent[0]


@pytest.mark.parametrize("kind", ["server", "peer", "gateway"])
def test_a_node_answers_a_knock_from_the_address_that_was_dialled(kind):
    if kind == "gateway":
        bus = LocalBus()
        nodes = [Gateway("0.0.0.0:0", bus=bus), Worker(Atlas(SCHEMA, id, zones=["a"]), bus=bus)]
    else:
        nodes = [(rc.Server if kind == "server" else rc.Peer)(SCHEMA, "0.0.0.0:0")]
    with caller() as raw:
        raw.sendto(knock(), ("127.0.0.2", parse_address(nodes[0].address)[1]))
        deadline = time.monotonic() + 5
        while not nodes[0].stats.packets_sent and time.monotonic() < deadline:
            for node in nodes:
                node.update()
        for node in nodes:
            node.close()
        assert raw.recvfrom(99)[1][0] == "127.0.0.2"


def test_many_senders_push_out_only_those_that_are_silent(monkeypatch):
    monkeypatch.setattr(pktinfo, "MAX_SENDERS", 8)
    with closing(NET.listen(("0.0.0.0", 0))) as listener, caller() as silent, caller() as active:
        echo(listener, silent, "127.0.0.2")
        for number in range(30):
            if number % 5 == 0:
                echo(listener, active, "127.0.0.2")
            with caller(f"127.0.1.{number + 1}") as stranger:
                echo(listener, stranger, "127.0.0.3")
        for raw, source in [(silent, "127.0.0.1"), (active, "127.0.0.2")]:
            listener.send(b"unasked", raw.getsockname())
            assert raw.recvfrom(99)[1][0] == source


def in_a_namespace():
    for command in ("link set lo up", "address add fd01::5/128 dev lo nodad"):
        subprocess.run(["ip", *command.split()], check=True)
    with closing(NET.listen(("::", 0))) as listener, caller("::1") as raw:
        assert echo(listener, raw, "fd01::5") == "fd01::5"
        subprocess.run(["ip", "address", "delete", "fd01::5/128", "dev", "lo"], check=True)
        listener.send(b"that address has gone", raw.getsockname()[:2])
        assert raw.recvfrom(99)[1][0] == "::1"


@IPV6
def test_an_ipv6_address_is_answered_from_until_the_machine_loses_it():
    if subprocess.run("unshare -rn ip link", shell=True, capture_output=True).returncode:
        pytest.skip("this machine makes no network namespaces")
    script = "from transport.test_interfaces import in_a_namespace; in_a_namespace()"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    subprocess.run(["unshare", "-rn", sys.executable, "-c", script], env=environment, check=True)
