"""Every peer enforces the limits, whether or not it is the host."""

import math

import pytest
from games import copy_of, player_of
from mesh_game import gather

import replicast as rc
from replicast.testing import Network


class Sack(rc.Replica, authority=rc.OWNER):
    data: bytes = b""
    count: int = 0
    reach: float = 1.0


SCHEMA = rc.Schema("limits", [Sack])


@pytest.mark.parametrize("size", [900, 2500])
def test_a_follower_holds_no_more_of_an_owners_writes_than_max_weight(size):
    net = Network(latency=0.02, step=1 / 30)
    _, b, c = gather(net, 3, SCHEMA, max_weight=20)
    sacks = [b.spawn(Sack()) for _ in range(8)]
    net.run(0.4)
    for sack in sacks:
        sack.data = bytes(size)
    for _ in range(30):
        net.run(1 / 30)
        assert sum(len(sack.data) // 128 for sack in c.world) <= 20
    net.assert_converged()
    assert any(sack.data for sack in c.world)


def test_a_value_that_the_host_has_replaced_no_longer_counts():
    net = Network(latency=0.02, step=1 / 30)
    a, b, c = gather(net, 3, SCHEMA, max_weight=10)
    first, second = b.spawn(Sack()), b.spawn(Sack())
    net.run(0.3)
    first.data = bytes(900)
    net.run(0.3)
    a.correct(copy_of(first, a), data=b"")
    net.run(0.3)
    second.data = bytes(900)
    net.run(0.3)
    assert copy_of(second, c).data == second.data != b"" and c.stats.refused == 0


@pytest.mark.parametrize(("peers", "reach"), [(3, 1.0), (4, math.inf)])
def test_a_new_host_takes_an_infinity_only_from_two_survivors(monkeypatch, peers, reach):
    monkeypatch.setattr("replicast.mesh.roles.backups.MAX_BACKUP_RATE", 0)  # or it has the host's
    net = Network(latency=0.02, step=1 / 30)
    a, b, *_ = gather(net, peers, SCHEMA, timeout=0.6)
    a.hide(a.spawn(Sack(count=3, reach=math.inf)), player_of(b, a))
    net.run(0.2)
    net.crash(a)
    net.run_until(lambda: b.is_host)
    assert [(sack.count, sack.reach) for sack in b.world] == [(3, reach)]
