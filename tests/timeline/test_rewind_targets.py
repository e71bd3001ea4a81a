"""A rewind lists the objects that were on the shooter's screen, and no others."""

from contextlib import nullcontext

import pytest
from cluster.realm import Rig, atlas
from games import copy_of, join, player_of, serve
from mesh_game import gather
from timeline.flying import FRAME, RATE, Keys, Shot, solo, tap

import replicast as rc
from replicast.testing import Network


class Duck(rc.Replica, position="pos"):
    pos: rc.Vec2 = rc.field(default=rc.Vec2(50, 50), precision=0.01, smooth=True)
    camouflaged: bool = False


class Decoy(Duck, keep=True):
    pass


class Hunter(rc.Replica, position="pos", authority=rc.OWNER, owner_spawn=True):
    pos: rc.Vec2 = rc.Vec2(50, 50)


class Bang(rc.Message):
    pass


CLASSES = [Duck, Decoy, Hunter, Bang]


def judge(host, cls=Duck):
    """A list that collects the targets of each shot."""
    targets = []

    @host.on(Bang)
    def shoot(bang):
        with host.rewind(bang.net.sender) as past:
            targets.append(past.all(cls))

    return targets


def on_a_server():
    net = Network(seed=1, latency=0.1, step=FRAME)
    server, schema = serve(net, *CLASSES)
    return net, server, join(net, schema), server.players[0]


def in_a_mesh():
    net = Network(seed=1, latency=0.1, step=FRAME)
    host, peer = gather(net, 2, rc.Schema("marsh", CLASSES))
    return net, host, peer, player_of(peer, host)


def in_a_zone():
    rig = Rig(atlas(lambda server: None, rc.Schema("marsh", CLASSES), zones=[]), latency=0.05)
    client = rig.join()
    zone = next(zone for zone in rig.zones.values() if zone.players)
    return rig.net, zone, client, zone.players[0]


def by_pin(host, player, duck):
    return lambda shown: (host.show if shown else host.hide)(duck, player)


def by_range(host, player, duck):
    player.see_around(host.spawn(Hunter(), player), 10)
    return lambda shown: setattr(duck, "pos", (50, 50) if shown else (20, 50))


def by_group(host, player, duck):
    duck.net.groups = {"pond"}
    return lambda shown: setattr(player, "groups", {"pond"} if shown else ())


def by_rule(host, player, duck):
    host.rule(Duck, rate=RATE)(lambda duck, player: not duck.camouflaged)
    return lambda shown: setattr(duck, "camouflaged", not shown)


@pytest.mark.parametrize("way", [by_pin, by_range, by_group, by_rule])
@pytest.mark.parametrize("topology", [on_a_server, in_a_mesh, in_a_zone])
def test_a_rewind_goes_by_the_view_at_the_shot_and_not_by_later_changes(topology, way):
    net, host, shooter, player = topology()
    duck, targets = host.spawn(Duck()), judge(host)
    reveal = way(host, player, duck)

    for at_the_shot, *later in [
        (False, True),
        (True, False),
        (False, True, False),
        (True, False, True),
    ]:
        reveal(at_the_shot)
        net.run(0.8)
        assert (copy_of(duck, shooter) is not None) == at_the_shot
        shooter.send(Bang())
        for shown in later:  # while the shot is on its way
            reveal(shown)
            net.run(1 / RATE)
        net.run(0.3)

    assert targets == [[], [duck], [], [duck]]


def test_an_object_whose_entry_was_lost_is_not_a_target_until_it_arrives():
    net, server, client, player = on_a_server()
    duck, targets, seen = server.spawn(Duck()), judge(server), []
    server.hide(duck, player)
    net.run(1)

    server.show(duck, player)
    net.loss = 1
    net.run(2 / RATE)
    net.loss = 0
    for _ in range(20):
        net.run(1 / RATE)
        seen.append(client.world.all(Duck) != [])
        client.send(Bang())
    net.run(1)

    assert [each != [] for each in targets] == seen
    assert set(seen) == {False, True}


def test_an_object_that_was_given_or_spawned_for_the_shooter_since_is_not_a_target():
    net, server, client, player = on_a_server()
    duck, targets = server.spawn(Duck()), judge(server)
    server.hide(duck, player)
    net.run(1)

    client.send(Bang())
    server.give(duck, player)
    server.spawn(Duck(), player)
    net.run(1)

    assert targets == [[]]


def test_what_the_shooter_made_is_a_target_from_the_start():
    net, server, client, _ = on_a_server()
    targets = judge(server, Hunter)
    net.run(1)

    client.spawn(Hunter())
    client.send(Bang())
    net.run(1)

    assert targets == [server.world.all(Hunter)] != [[]]


def test_a_predicted_spawn_is_a_target_from_the_start():
    net = Network(seed=1, latency=0.1, step=FRAME)
    server, client, *_ = solo(net, Bang)
    targets = judge(server, Shot)

    tap(net, client, fire=True)
    net.run(0.15)
    client.send(Bang())
    net.run(1)

    assert targets == [server.world.all(Shot)] != [[]]


def test_a_shot_from_the_former_world_has_no_targets_in_the_next():
    net, server, client, player = on_a_server()
    lake, targets = server.add_world("lake"), judge(server)
    duck = server.spawn(Duck(), world=lake)
    net.run(1)

    player.move_to(lake)
    for wait in (0.05, 1):
        net.run(wait)
        client.send(Bang())
    net.run(1)

    assert targets == [[], [duck]]


def test_targets_stay_while_the_world_is_sent_afresh():
    net, server, client, _ = on_a_server()
    duck, targets = server.spawn(Duck()), judge(server)
    net.run(1)

    client.refresh()
    for _ in range(15):
        client.send(Bang())
        net.run(1 / RATE)
    net.run(1)

    assert targets == [[duck]] * 15


def test_targets_stay_while_the_shooter_crosses_a_border():
    net, west, client, player = in_a_zone()
    east = next(
        z for node in net.nodes for z in getattr(node, "zones", {}).values() if z is not west
    )
    hunter = west.spawn(Hunter(pos=(95, 50)), player)
    duck, targets = east.spawn(Duck(pos=(105, 50))), judge(east)
    net.run(1.5)

    copy_of(hunter, client).pos = (115, 50)
    for _ in range(30):
        client.send(Bang())
        net.run(1 / RATE)

    assert len(targets) > 10 and targets == [[duck]] * len(targets)


def test_a_clients_own_rewind_leaves_out_what_it_only_keeps():
    net, server, client, player = on_a_server()
    decoy = server.spawn(Decoy())
    net.run(1)
    server.hide(decoy, player)
    net.run(1)

    with client.rewind(client.player) as past:
        assert client.world.all(Decoy) and not past.all(Decoy)


@pytest.mark.parametrize("smoothed", [False, True])
def test_the_host_of_a_mesh_is_rewound_to_what_it_drew(smoothed):
    net = Network(seed=1, step=FRAME)
    (host,) = gather(net, 1, rc.Schema("marsh", [Duck, Keys]))
    duck, rewound = host.spawn(Duck()), []
    host.on(rc.Tick)(lambda tick: setattr(duck, "pos", duck.pos + rc.Vec2(10, 0)))

    @host.on(Keys)
    def shoot(keys):
        with host.rewind(keys.net.sender) as past:
            rewound.extend(each.pos.x for each in past.all(Duck) if keys.fire)

    net.run(1 + FRAME)
    with host.smoothed() if smoothed else nullcontext():
        drawn = duck.pos.x
    tap(net, host, fire=True)
    net.run(0.2)

    assert rewound[0] == pytest.approx(drawn, abs=0.5)
