"""What a player spawns into a secret container stays secret, though it is applied in parts."""

import pytest
from cluster.realm import CLASSES, Rig, atlas
from games import copy_of, join, player_of, record, serve, settle

import replicast as rc
from replicast.nodes.server import frame_slicer
from replicast.testing import Network

PART = 4
MANY = 10 * PART  # more than a part is ever extended to


class Gem(rc.Replica, authority=rc.OWNER, owner_spawn=True, orphans="host"):
    pass


class Bag(Gem):
    gems: list[Gem | None] = rc.field(default_factory=list, contains=True, visible=rc.OWNER)


@pytest.fixture(autouse=True)
def one_small_part_in_each_update(monkeypatch):
    monkeypatch.setattr(frame_slicer, "PART_STEPS", PART)
    monkeypatch.setattr("replicast.nodes.server.hosted_player.WORK_PER_UPDATE", 1)


@pytest.fixture
def game():
    net = Network(seed=1, step=1 / 20)
    server, schema = serve(net, Gem, Bag, tick_rate=20)
    return net, server, join(net, schema, "ada"), join(net, schema, "bob")


def half_fill(net, host, maker, onlooker):
    """Spawn one gem on the ground and many into a bag, and run until the host has some of them.

    Returns the bag, the gem on the ground, and the onlooker's `Spawned` events.
    """
    bag = host.spawn(Bag(), player_of(maker, host))
    net.run(1)
    shown, loose = record(onlooker, rc.Spawned), maker.spawn(Gem())
    copy_of(bag, maker).gems += [Gem() for _ in range(MANY)]
    net.run_until(lambda: len(host.world.all(Gem)) > MANY // 2)
    assert not bag.gems
    return bag, loose, shown


def gems_in(events):
    return [event.obj.net.id for event in events if type(event.obj) is Gem]


def test_a_third_party_is_sent_only_what_stays_on_the_ground(game):
    bag, loose, shown = half_fill(*game)
    settle(game[0], 1)
    assert gems_in(shown) == [loose.net.id]
    assert [gem.net.container for gem in bag.gems] == [bag] * MANY


@pytest.mark.parametrize("how", ["kicked", "moved", "closes"])
def test_a_player_who_goes_halfway_leaves_no_secret_in_view(game, how):
    net, server, ada, _ = game
    bag, loose, shown = half_fill(*game)
    if how == "moved":
        bag.net.owner.move_to(server.add_world("cellar"))
    elif how == "kicked":
        bag.net.owner.kick("bye")
    else:
        ada.close()
    net.run(1)
    whole = how == "closes"  # what arrived before the goodbye is all applied
    assert gems_in(shown) == [loose.net.id] * whole
    assert len(server.world.all(Gem)) == 1 + whole * (1 + MANY)


@pytest.mark.parametrize("count", [1, MANY])
@pytest.mark.parametrize("new", [True, False], ids=["new bag", "old bag"])
def test_a_spawn_whose_container_is_undone_is_refused(game, count, new):
    net, server, ada, bob = game
    taken, old, other = (server.spawn(it, player_of(ada, server)) for it in (Gem(), Bag(), Bag()))
    settle(net, 0.4)
    shown, refused = record(bob, rc.Spawned), record(ada, rc.Despawned)
    gems = [Gem() for _ in range(count)]
    server.correct(other, gems=[taken])  # so that Ada's move of it comes too late
    if new:
        ada.spawn(Bag(gems=[copy_of(taken, ada), *gems]))
    else:
        copy_of(old, ada).gems += [copy_of(taken, ada), *gems]
    settle(net, 1)
    assert not gems_in(shown) and {event.obj for event in refused} == set(gems)
    assert {event.reason for event in refused} == {rc.DespawnReason.REFUSED}


@pytest.mark.parametrize(("fate", "makers_turn"), [("closes", 2), ("crashes", 2), ("crashes", 1)])
def test_a_new_host_of_a_mesh_goes_on_withholding(monkeypatch, fate, makers_turn):
    monkeypatch.setattr(frame_slicer, "MOST_EXTRA_PARTS", MANY)  # a new host gets the bag first
    net, schema = Network(seed=1, latency=0.02, step=1 / 20), rc.Schema("gems", [Gem, Bag])
    mesh = [rc.Peer(schema, "host:1", network=net, timeout=1.0, grace=0, tick_rate=20)]
    for _ in range(3):
        mesh.append(rc.Peer(schema, join="host:1", network=net))
        net.run_until(lambda: mesh[-1].ready)
    host, maker, onlooker = mesh[0], mesh[makers_turn], mesh[3]
    bag, loose, shown = half_fill(net, host, maker, onlooker)
    held = copy_of(bag, maker)
    host.close() if fate == "closes" else net.crash(host)
    settle(net, 3)
    assert mesh[1].is_host
    assert gems_in(shown) == [loose.net.id]
    assert [gem.net.container for gem in held.gems] == [held] * MANY


@pytest.fixture
def cluster():
    rig = Rig(atlas(schema=rc.Schema("realm", [*CLASSES, Gem, Bag]), checkpoint=0.5))
    return rig, rig.join(), rig.join()


def test_a_zone_that_crashes_halfway_restores_no_secret_on_the_ground(cluster, monkeypatch):
    rig, ada, bob = cluster
    _, loose, shown = half_fill(rig.net, rig["0,0"], ada, bob)
    with monkeypatch.context() as stalled:  # until the zone has stored what it has
        stalled.setattr("replicast.nodes.server.hosted_player.WORK_PER_UPDATE", 0)
        rig.net.run(2)
        rig.crash("0,0")
    rig.net.run(3)
    assert rig["0,0"].world.all(Bag) and set(gems_in(shown)) <= {loose.net.id}


def test_a_player_crosses_only_once_the_batch_is_applied(cluster):
    rig, ada, bob = cluster
    rig.ship_of(bob).pos = (105, 50)
    rig.settle(1)
    bag, loose, shown = half_fill(rig.net, rig["0,0"], ada, bob)
    rig.ship_of(ada).pos = (110, 50)
    rig.settle(2)
    assert gems_in(shown) == [loose.net.id] and rig.zones_holding(bag.net.id) == ["1,0"]
    assert len(list(filter(None, rig.find(bag.net.id).gems))) == MANY
