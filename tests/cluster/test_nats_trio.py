"""Three NATS servers that keep the logs together, and lose one of their number mid-game.

Elections take real time and need a recent server, so these run only by `make test-nats`.
"""

import json
import signal
import socket
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest
from cluster import realm, roaming
from cluster.processes import CHOSEN, Site, free_port, wait

import replicast as rc
from replicast.cluster import Gateway, NatsBus, Worker

pytest.importorskip("nats", reason="nats-py is not installed")
pytestmark = [
    pytest.mark.system,
    pytest.mark.skipif(not CHOSEN, reason="NATS_SERVER names no server"),
]


class Trio(Site):
    def start(self):
        ports, routes, self.monitors = ([free_port() for _ in range(3)] for _ in range(3))
        self.urls = [f"nats://127.0.0.1:{port}" for port in ports]
        others = ", ".join(f'"nats://127.0.0.1:{route}"' for route in routes)
        self.servers = [
            self.nats(
                f'server_name: "n{number}"\nhttp: "127.0.0.1:{self.monitors[number]}"\n'
                f'cluster {{ name: trio, listen: "127.0.0.1:{route}", routes: [{others}] }}',
                port=ports[number],
            )
            for number, route in enumerate(routes)
        ]

    def await_leader(self, *nodes):
        seen = []
        wait(lambda: seen.append(self.leader()) or seen[-1], *nodes)
        return seen[-1]

    def leader(self):
        """The server that leads the stream, once both others have caught up with it."""
        for number, port in enumerate(self.monitors):
            try:
                with closing(HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
                    connection.request("GET", "/jsz?streams=true")
                    accounts = json.load(connection.getresponse()).get("account_details", [])
            except ConnectionError:
                return None
            for stream in (each for it in accounts for each in it.get("stream_detail", [])):
                group = stream.get("cluster", {})
                current = [replica["current"] for replica in group.get("replicas", [])]
                if group.get("leader") == f"n{number}" and current == [True, True]:
                    return self.servers[number]
        return None


@pytest.fixture
def trio(tmp_path):
    with Trio(tmp_path) as trio:
        trio.start()
        yield trio


def test_a_game_goes_on_when_the_leader_is_killed_frozen_or_stopped(trio):
    game = f"{Path(roaming.__file__)}:atlas"
    settings = {"REPLICAST_BUS": ",".join(trio.urls), "REPLICAST_REPLICAS": "3"}
    address = f"127.0.0.1:{free_port(socket.SOCK_DGRAM)}"
    gateway = trio.replicast("gateway", address, **settings)  # while the servers still elect
    workers = [trio.replicast("zone", game, "--capacity", 2, **settings) for _ in range(3)]

    def logs():
        assert all(each.process.poll() is None for each in (gateway, *workers))
        return "".join(each.log.read_text() for each in (gateway, *workers))

    wait(lambda: logs().count("running the zone") >= 4 and "is listening" in logs())
    client = trio.enter_context(rc.Client(roaming.schema, address, timeout=60))
    total = 4 * roaming.PER_ZONE + 1

    def ships():
        assert client.reason is None
        return client.world.all(roaming.Ship)

    def hops():
        return sum(ship.hops for ship in ships())

    wait(lambda: len(ships()) == total and client.world.all(roaming.Start), client)
    ids = sorted(ship.net.id for ship in ships())
    client.world.all(roaming.Start)[0].give()
    for how in signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM:
        leader = trio.await_leader(client)
        goal = hops() + 3 * total
        assert goal < total * roaming.HOPS_EACH
        leader.process.send_signal(how)
        wait(lambda goal=goal: hops() >= goal, client)  # each hop is two writes to the logs
        if how is signal.SIGSTOP:
            leader.process.send_signal(signal.SIGCONT)
        else:
            leader.stop()
            leader.start()
    wait(lambda: hops() >= total * roaming.HOPS_EACH and len(ships()) == total, client)
    assert sorted(ship.net.id for ship in ships()) == ids
    assert all(len(ship.log) == ship.hops for ship in ships())
    assert "Traceback" not in logs()


def test_a_busy_process_leaves_a_frozen_server_for_one_that_it_was_told_of(trio, caplog):
    bus = NatsBus(trio.urls[0], replicas=3)
    with Worker(realm.atlas(), bus=bus) as worker, Gateway("127.0.0.1:0", bus=bus) as gateway:
        wait(lambda: len(worker.zones) == 3 and gateway.ready, worker, gateway)
        trio.await_leader(worker, gateway)
        trio.servers[0].process.send_signal(signal.SIGSTOP)
        for _ in range(100):  # more than the sockets hold
            gateway._connection.publish("nobody", bytes(200_000))
        wait(lambda: caplog.text.count("the bus is back") >= 2, worker, gateway)
        zone, stored = worker.zones["cave"], worker.stats.checkpoints
        zone.checkpoint()
        wait(lambda: worker.stats.checkpoints > stored and zone.ready, worker, gateway)
        with rc.Client(realm.SCHEMA, gateway.address, zone="cave", timeout=60) as client:
            wait(lambda: client.ready or client.closed, worker, gateway, client)
            assert client.world.all(realm.Ship)
        trio.servers[0].stop()
