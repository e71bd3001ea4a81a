"""A despawned object is freed without the collector, and leaves nothing behind in any view."""

import gc
import weakref

import pytest
from games import copy_of, join, serve, settle

import replicast as rc
from replicast.testing import Network


class Shot(rc.Replica, position="pos"):
    pos: rc.Vec2 = rc.Vec2(0, 0)
    name: str = ""


class Trail(rc.Component):
    length: int = 0


@pytest.fixture
def no_collector():
    gc.disable()
    yield
    gc.enable()


def test_a_dropped_object_is_freed_at_once_on_both_sides(net, no_collector):
    server, schema = serve(net, Shot)
    client = join(net, schema)
    shot = server.spawn(Shot(name="first"))
    settle(net)
    alive = weakref.WeakSet([shot, copy_of(shot, client)])

    server.despawn(shot)
    del shot
    settle(net)

    assert not alive


def test_a_despawned_object_that_the_game_holds_is_whole(net):
    server, _ = serve(net, Shot, Trail)
    shot, bare = Shot(name="kept"), server.spawn(Shot(name="bare"))
    trail, handle = shot.net.add(Trail(length=3)), bare.net
    server.despawn_many([server.spawn(shot), bare])
    del shot, bare
    settle(net)

    assert handle.latest("name") == "bare"
    assert server.spawn(trail.net.parent).net.get(Trail).length == 3


@pytest.mark.parametrize("others", [0, 200])
def test_far_spawns_and_despawns_reach_those_whom_they_concern(others):
    net = Network(latency=0.01)
    server, schema = serve(net, Shot, Trail)
    clients = [join(net, schema) for _ in range(4)]
    near, owner, shown, _ = server.players
    for player in server.players:
        player.see_around(server.spawn(Shot(pos=(900 * (player is near), 0))), 10)
    settle(net)

    def seen(name):
        settle(net)
        return [any(shot.name == name for shot in client.world) for client in clients]

    crowd = [server.spawn(Shot(pos=(5000, n))) for n in range(others)]
    shot = server.spawn(Shot(pos=(900, 0), name="first"), owner)
    server.show(shot, shown)
    assert seen("first") == [True, True, True, False]
    shot.net.add(Trail())
    settle(net)
    assert [len(client.world.all(Trail)) for client in clients] == [1, 1, 1, 0]

    server.despawn_many([*crowd, shot])
    assert seen("first") == [False] * 4
    for _ in range(others + 2):  # one of these reuses the index that was shown
        server.spawn(Shot(pos=(5000, 0), name="second"))
    assert seen("second") == [False] * 4
