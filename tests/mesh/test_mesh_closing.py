"""A host that closes passes on all that it holds, and shows it only to the next host."""

import pytest
from games import copy_of, player_of
from mesh_game import Crate, Door, Ship, gather, settled

from replicast.testing import Network

TIMEOUT = 0.6


@pytest.mark.parametrize("moment", ["plain", "handing over", "handed over", "successor crashed"])
def test_a_host_that_closes_loses_nothing_that_only_it_could_see(moment):
    net = Network(latency=0.02, step=1 / 30)
    a, *rest = gather(net, 4, prepare=lambda peer: peer.place(Door(), 1), timeout=TIMEOUT)
    crates = [a.spawn(Crate(pos=(x * 10, 0), beat=x)) for x in range(20)]
    ship, [door] = a.spawn(Ship(secret=7), a.player), a.world.all(Door)
    door.pos, door.open = (500, 0), True
    for player in a.players:
        player.see_around(crates[0], 5)
    net.run(0.3)
    if moment == "successor crashed":
        net.crash(rest.pop(0))
        net.run(TIMEOUT / 2)
    elif moment != "plain":
        a.hand_over(player_of(rest[1], a))
        net.run_until(lambda: moment == "handing over" or not a.is_host)
    a.close()
    net.run_until(lambda: settled(rest), 3)
    net.run(0.2)
    [host] = [peer for peer in rest if peer.is_host]
    assert [copy_of(crate, host).beat for crate in crates] == list(range(20))
    assert copy_of(ship, host).secret == 7 and copy_of(door, host).open
    for peer in set(rest) - {host}:
        assert len(peer.world.all(Crate)) == 1 and copy_of(ship, peer).secret == 0
