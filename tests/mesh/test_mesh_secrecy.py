"""A change of host reveals nothing that was hidden."""

import pytest
from games import copy_of, player_of, record
from mesh_game import Crate, Door, gather

import replicast as rc
from replicast.testing import Network

TIMEOUT = 0.6


def three(prepare=lambda peer: None):
    net = Network(latency=0.02, step=1 / 30)
    return net, *gather(net, 3, prepare=prepare, timeout=TIMEOUT)


def crash(net, host, successor):
    net.run(0.15)
    net.crash(host)
    net.run_until(lambda: successor.is_host)
    net.run(0.3)


def shy(peer):
    peer.rule(Crate)(lambda crate, player: player.name != "c" or crate.beat == 0)


@pytest.mark.parametrize("unaware", ["b", "c"])
@pytest.mark.parametrize("how", ["hide", "group", "rule"])
def test_an_object_stays_hidden_if_one_survivor_heard_of_it(how, unaware):
    net, a, b, c = three(shy)
    crate = a.spawn(Crate())
    player_of(b, a).groups = {"red"}
    net.run(0.3)
    assert copy_of(crate, c)
    net.partition(a, b if unaware == "b" else c)
    if how == "hide":
        a.hide(crate, player_of(c, a))
    elif how == "group":
        crate.net.groups = {"red"}
    else:
        crate.beat = 1
    spawned = record(c, rc.Spawned)
    crash(net, a, b)
    assert spawned == [] and copy_of(crate, c) is None

    if how == "hide":
        b.show(copy_of(crate, b), player_of(c, b))
    elif how == "group":
        player_of(c, b).groups = {"red"}
    else:
        copy_of(crate, b).beat = 2
        net.run(0.1)
        copy_of(crate, b).beat = 0
    net.run_until(lambda: copy_of(crate, c), 1)


def test_a_refusal_outlives_what_the_rule_read_through_two_hosts():
    net = Network(latency=0.02, step=1 / 30)
    a, b, c, d = peers = gather(net, 4, timeout=TIMEOUT)
    for peer in peers:
        peer.rule(Crate)(lambda crate, player, peer=peer: peer is not a or player.name != "d")
    crate, spawned = a.spawn(Crate()), record(d, rc.Spawned)
    crash(net, a, b)
    assert copy_of(crate, c)
    crash(net, b, c)
    assert spawned == []


def test_a_player_who_missed_leaving_a_group_is_not_shown_its_new_secrets():
    net, a, b, c = three()
    player_of(b, a).groups = player_of(c, a).groups = {"red"}
    net.run(0.2)
    net.partition(a, c)
    player_of(c, a).groups = set()
    secret, spawned = a.spawn(Crate()), record(c, rc.Spawned)
    secret.net.groups = {"red"}
    crash(net, a, b)
    assert copy_of(secret, b) and spawned == []
    assert (b.player.groups, player_of(c, b).groups) == ({"red"}, set())


def test_a_level_object_that_starts_afresh_is_still_hidden():
    def prepare(peer):
        door = peer.place(Door(), 1)
        if peer.is_host:
            door.net.groups = {"staff"}

    net, a, b, c = three(prepare)
    crash(net, a, b)
    assert [door.net.groups for door in b.world] == [{"staff"}] and len(c.world) == 0
