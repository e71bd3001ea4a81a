"""Joining by room code, and what the relay costs.

On the simulator, with 100 ms of round trip and 5% loss, 100 players behind cone routers each join a
host behind another; times are medians, from making the client. The relay is measured on loopback:
the CPU time of the rendezvous for each 200-byte datagram that it passes on.
"""

import statistics
import time

import replicast as rc
from replicast import testing
from replicast.rendezvous import Rendezvous, wire
from replicast.rendezvous.client import RendezvousClient
from replicast.rendezvous.sockets import RendezvousSocket
from replicast.system import RealNetwork, parse_address

from ..check import RunFailed
from ..figures import MICROSECONDS, MILLISECONDS, PERCENT, Figure, Sample

JOINS = 100
PATIENCE = 4.0  # seconds for a direct path
BATCHES, BATCH, PAYLOAD = 500, 100, 200
WHERE = "rendezvous:3478"

FIGURES = [
    Figure("rooms", "until ready, by address", "by_address", MILLISECONDS),
    Figure("rooms", "until ready, by code", "by_code", MILLISECONDS),
    Figure("rooms", "until direct", "direct", MILLISECONDS),
    Figure("rooms", "still relayed after 4 s", "unpunched", PERCENT),
    Figure("rooms", "CPU per relayed datagram", "relay", MICROSECONDS),
]

SCHEMA = rc.Schema("rooms", [])


def measure(seed: int) -> Sample:
    net = testing.Network(seed=seed, latency=0.05, loss=0.05)
    Rendezvous(WHERE, network=net)
    by_address, by_code, direct = zip(*(_join(net) for _ in range(JOINS)), strict=True)
    return {
        "by_address": statistics.median(by_address),
        "by_code": statistics.median(by_code),
        "direct": statistics.median(direct),
        "unpunched": sum(seconds >= PATIENCE for seconds in direct) / JOINS,
        "relay": _relay_cost(),
    }


def _join(net: testing.Network) -> tuple[float, float, float]:
    with rc.Server(SCHEMA, "server:0", network=net) as server:
        began = net.now
        with rc.Client(SCHEMA, server.address, network=net) as client:
            net.run_until(lambda: client.ready)
        by_address = net.now - began
    with rc.Server(SCHEMA, "0.0.0.0:0", rendezvous=WHERE, network=net.nat()) as server:
        net.run_until(lambda: server.code)
        began, ready, direct = net.now, 0.0, 0.0
        with rc.Client(SCHEMA, str(server.code), rendezvous=WHERE, network=net.nat()) as client:

            def done() -> bool:
                nonlocal ready, direct
                waited, kinds = net.now - began, [path.kind for path in client.paths.values()]
                ready = ready or waited * client.ready
                direct = direct or waited * (kinds == ["direct"] or waited >= PATIENCE)
                return bool(ready and direct)

            net.run_until(done)
    return by_address, ready, direct


def _relay_cost() -> float:
    with Rendezvous("127.0.0.1:0", relay_rate=1e12, total_relay_rate=1e12) as service:
        host = _registered(service, wire.MemberRole.SERVER, "")
        joiner = _registered(service, wire.MemberRole.CLIENT, host.client.code)
        header = wire.CARRIED.pack(
            wire.RendezvousKind.RELAYED, host.client.number, joiner.client.token
        )
        spent, arrived = 0.0, 0
        for _ in range(BATCHES):
            for _ in range(BATCH):
                joiner.client.send(header + bytes(PAYLOAD))
            began = time.process_time()
            service.update()
            spent += time.process_time() - began
            arrived += len(host.receive())
        host.close()
        joiner.close()
    if arrived < 0.99 * BATCHES * BATCH:
        raise RunFailed(f"only {arrived:,} datagrams came through the relay")
    return spent / arrived


def _registered(service: Rendezvous, role: wire.MemberRole, code: str) -> RendezvousSocket:
    network, where = RealNetwork(), parse_address(service.address)
    socket = network.open(where)
    member = RendezvousSocket(
        network, socket, RendezvousClient(network, socket, where, role, code, PATIENCE)
    )
    while member.client.outcome is None:
        member.poll()
        service.update()
    return member
