"""A tick skips the worlds that have no players, and a player who enters one cannot tell."""

import pytest
from games import join, serve

import replicast as rc
from replicast.testing import Network


class Door(rc.Replica):
    locked: bool = False


def test_a_rule_sees_what_was_written_while_its_world_was_empty():
    net = Network(latency=0.01)
    server, schema = serve(net, Door)
    cellar = server.add_world("cellar")
    doors = [server.spawn(Door(locked=locked), world=cellar) for locked in (False, True)]
    server.rule(Door)(lambda door, player: not door.locked)
    client = join(net, schema)

    def seen_in(world):
        server.players[0].move_to(world)
        net.run(0.5)
        return [door.net.id for door in client.world.all(Door)]

    assert seen_in(cellar) == [doors[0].net.id]
    assert seen_in(server.world) == []
    doors[0].locked, doors[1].locked = True, False
    net.run(0.5)
    assert seen_in(cellar) == [doors[1].net.id]
    doors[1].locked = True
    assert seen_in(cellar) == []


def test_a_world_can_be_removed_once_its_players_have_moved_or_left():
    net = Network(latency=0.01)
    server, schema = serve(net, Door)
    cellar = server.add_world("cellar")
    leaver, _ = join(net, schema), join(net, schema)
    for player in server.players:
        player.move_to(cellar)
    server.players[1].move_to(server.world)
    with pytest.raises(ValueError, match="still has players"):
        server.remove_world(cellar)
    leaver.close()
    net.run(0.5)
    server.remove_world(cellar)
    for foreign in cellar, server.players[0], "cellar":
        with pytest.raises(ValueError, match="not one of this node's worlds"):
            server.spawn(Door(), world=foreign)
