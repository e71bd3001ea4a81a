"""Ids do not run out: players' go far beyond 32 bits, and a host goes on in another block."""

import pytest
from cluster.realm import SCHEMA, Clock, Cursor, Rig, Ship
from games import ADDRESS, copy_of, join, settle

import replicast as rc
from replicast.cluster.persistence import config
from replicast.nodes.shared import manager
from replicast.schema.kinds.composites import MOST_BLOCKS
from replicast.testing import Network


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(manager, "LAST_SERIAL", 4)


def aged(monkeypatch, left):
    """A cluster with this many ids to go."""
    monkeypatch.setattr(config, "FIRST_ID", MOST_BLOCKS - left)
    return Rig()


def test_the_last_players_of_a_cluster_spawn_cross_come_back_and_are_restored(monkeypatch):
    rig = aged(monkeypatch, 1000)
    ada, bob = rig.join("ada"), rig.join("bob", gateway=1)
    assert MOST_BLOCKS - 1000 < ada.player.id < bob.player.id < MOST_BLOCKS
    cursor, doomed = ada.spawn(Cursor(count=1)), ada.spawn(Cursor())
    rig.ship_of(bob).target = rig.ship_of(ada)
    rig.net.run(0.3)
    ada.despawn(doomed)
    rig.ship_of(ada).pos, rig.ship_of(bob).pos = (150, 50), (155, 50)
    rig.net.run_until(lambda: ada.zone == bob.zone == "1,0")
    rig.net.crash(rig.gateways[0])
    rig.net.run(0.3)
    rig.crash("1,0")
    rig.settle(4)
    cursor.count = 2
    rig.settle(0.5)
    assert [(it.count, it.net.owner.id) for it in bob.world.all(Cursor)] == [(2, ada.player.id)]
    assert rig.ship_of(bob).target is rig.ship_of(ada)


def test_a_zone_whose_block_is_full_goes_on_in_another(small_blocks):
    rig, ids = Rig(), []
    for number in range(6):
        for zone in rig.zones.values():
            ids += [zone.spawn(Clock()).net.id for _ in range(3)]
        ids.append(rig.join(f"player {number}").spawn(Cursor()).net.id)
    rig.settle(0.5)
    assert len(set(ids)) == len(ids) == 60 and all(len(rig.zones_holding(id)) == 1 for id in ids)


def test_a_server_goes_on_in_blocks_that_no_player_has(small_blocks):
    net = Network()
    server, clients, ships = rc.Server(SCHEMA, ADDRESS, network=net), [], [None]
    for _ in range(3):
        clients.append(join(net, SCHEMA))
        clients[-1].spawn(Cursor())
        for _ in range(5):
            ships.append(server.spawn(Ship(target=ships[-1])))
    settle(net, 0.5)
    assert [len(client.world) for client in clients] == [18] * 3
    assert copy_of(ships[-1], clients[0]).target is copy_of(ships[-2], clients[0])


def test_a_player_whose_block_is_full_is_told_and_plays_on(small_blocks):
    net = Network()
    server, client = rc.Server(SCHEMA, ADDRESS, network=net), join(net, SCHEMA)
    cursors = [client.spawn(Cursor()) for _ in range(4)]
    with pytest.raises(RuntimeError, match="spawns 4 objects, and must then join afresh"):
        client.spawn(Cursor())
    cursors[3].count = 9
    settle(net, 0.5)
    assert [cursor.count for cursor in server.world.all(Cursor)] == [0, 0, 0, 9]
