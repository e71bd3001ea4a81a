"""Whichever process dies at whichever step of a handoff, the object is in exactly one zone.

A simulated process does all its work in steps, and the bus takes one step each way. So a crash
after every step in turn is a crash between every two things that another process could observe.
Cutting a process off for its last step adds the crashes in which its last words are lost.
"""

import pytest
from cluster.realm import Rig, Ship, atlas, record

import replicast as rc

STEP = 1 / 60
PARTIES = ["source", "destination", "both", "gateway", "bus"]


def start_handoff(seed):
    game = atlas(zones=[], lease=0.3, timeout=0.5, tick_rate=20)
    rig = Rig(game, seed, bus={"latency": STEP}, step=STEP, latency=0.0)
    client = rig.join()
    ship, zone = rig.ship_of(client), rig["0,0"]
    ship.pos = (95, 50)
    zone.tie(ship, drone := zone.spawn(Ship(pos=(94, 50), target=ship)))
    zone.checkpoint()
    rig.net.run(0.35)
    ship.pos, ship.hits = (105, 50), 7  # which only the handoff's own record can hold
    return rig, client, [ship.net.id, drone.net.id]


def steps_of_a_handoff():
    rig, client, _ = start_handoff(0)
    start = rig.net.now
    rig.net.run_until(lambda: client.zone == "1,0")
    return round((rig.net.now - start) / STEP) + 1


@pytest.mark.parametrize("party", PARTIES)
def test_a_crash_at_each_step_of_a_handoff(party):
    outcomes = set()
    for step in range(steps_of_a_handoff()):
        rig, client, ids = start_handoff(0)
        source, despawns = rig["0,0"], record(client, rc.Despawned)
        zones = {"source": ["0,0"], "destination": ["1,0"], "both": ["0,0", "1,0"]}.get(party, [])
        rig.net.run(step * STEP)
        committed = source.stats.handoffs_sent
        if step % 2 == 0:
            for name in zones:
                rig.bus.cut(rig.worker_of(name))
        for name in zones:
            rig.crash(name)
        if party == "gateway":
            rig.net.crash(rig.gateways[0])
        elif party == "bus":
            rig.bus.restart(0.1)
        for _ in range(80):
            rig.net.run(STEP)
            assert all(len(rig.zones_holding(id)) <= 1 for id in ids), step
        rig.net.assert_converged()
        ship, drone = map(rig.find, ids)
        assert (ship.net.node.name, ship.hits) in [("0,0", 0), ("1,0", 7)], step
        assert ship.net.node.name == client.zone and drone.target is ship, step
        assert client.zone == "1,0" or ("0,0" in zones and not committed), step
        assert not despawns, step
        outcomes.add(client.zone)
    assert outcomes == ({"0,0", "1,0"} if party in ("source", "both") else {"1,0"})
