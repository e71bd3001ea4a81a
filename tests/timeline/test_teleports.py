"""A teleport is drawn as a jump, together with the rest of its tick, whatever is lost."""

import pytest
from cluster.realm import Rig, atlas
from games import copy_of, join, player_of, record, serve, settle
from mesh_game import gather
from timeline.flying import FRAME, RATE, Keys, Ship, film, open_game, solo

import replicast as rc
from replicast.testing import Network
from replicast.tools import Playback, Recorder

FAR = 1000


def smooth(default=0.0, **options):
    return rc.field(default=default, precision=0.01, smooth=True, **options)


class Horse(rc.Replica):
    pass


class Rider(rc.Replica):
    x: float = smooth(FAR)
    horse: Horse | None = None


class ReliableRider(Rider):
    horse: Horse | None = rc.field(default=None, delivery="reliable")


class SlowRider(Rider):
    x: float = smooth(FAR, rate=2)


class ForgetfulRider(Rider):
    horse: Horse | None = rc.field(default=None, rate=2)


class PersonalRider(Rider):
    x: float = smooth(FAR, per_viewer=lambda rider, player: rider.x, rate=5)


class FreeRider(Rider, authority=rc.OWNER):
    horse: Horse | None = rc.field(default=None, rate=2)


class Whistle(rc.Message):
    pass


RIDERS = [Rider, ReliableRider, SlowRider, ForgetfulRider, PersonalRider]
TOGETHER = {("far", False), ("near", True)}


def line(**conditions):
    return Network(**{"seed": 1, "latency": 0.05, "step": FRAME, **conditions})


def place(x):
    return "near" if x < 50 else "far" if x >= FAR else "between"


def look(rider):
    return place(rider.x), rider.horse is not None


def mount(rider, horse):
    rider.horse, rider.x = horse, 0  # from now on, relative to the horse
    rider.net.teleport()


def hover(node, *objects):
    @node.on(rc.Tick)
    def drift(tick):
        for each in objects:
            each.x += 0.02


def lose_next_tick(net, node):
    """Lose all that a node sends in its next tick."""
    tick, net.loss = node.tick, 1
    net.run_until(lambda: node.tick > tick)
    net.loss = 0


def stable(net, rider, *classes, timeout=10, **options):
    """A server, a client, a horse, and the client's copy of the rider."""
    server, schema = serve(net, Horse, Whistle, type(rider), *classes, timeout=timeout, **options)
    client, horse = join(net, schema, timeout=timeout), server.spawn(Horse())
    server.spawn(rider)
    net.run(1.1)
    return server, client, horse, copy_of(rider, client)


@pytest.mark.parametrize("moving", [True, False])
@pytest.mark.parametrize("cls", RIDERS)
def test_a_teleport_and_a_new_parent_are_shown_together_when_a_packet_is_lost(cls, moving):
    net = line()
    server, _, horse, seen = stable(net, rider := cls())
    hover(server, *[rider] * moving)

    mount(rider, horse)
    lose_next_tick(net, server)

    assert set(film(net, 1, lambda: look(seen))) == TOGETHER


@pytest.mark.parametrize("smoothing", ["interpolate", "ease", "off"])
def test_a_teleport_is_shown_with_the_spawns_and_messages_of_its_tick(net, smoothing):
    server, client, _, seen = stable(net, rider := Rider())
    client.smoothing, whistles = smoothing, record(client, Whistle)
    hover(server, rider)

    mount(rider, server.spawn(Horse()))
    server.send(Whistle())
    lose_next_tick(net, server)

    shots = film(net, 2, lambda: (*look(seen), len(whistles)))
    assert set(shots) == {("far", False, 0), ("near", True, 1)}


@pytest.mark.parametrize("moving", [True, False])
def test_a_step_longer_than_snap_is_shown_with_the_fields_sent_beside_it(moving):
    class Snapper(Rider):
        x: float = smooth(FAR, snap=100)

    net = line()
    server, _, horse, seen = stable(net, rider := Snapper())
    hover(server, *[rider] * moving)

    rider.horse, rider.x = horse, 0
    lose_next_tick(net, server)

    assert set(film(net, 1, lambda: look(seen))) == TOGETHER


@pytest.mark.parametrize("cls", [Rider, ReliableRider, ForgetfulRider])
def test_a_teleport_is_whole_under_a_budget(cls):
    net = line()
    server, _, horse, seen = stable(net, rider := cls())
    hover(server, rider, *[server.spawn(cls()) for _ in range(100)])
    net.run(0.5)
    server.players[0].budget = 1500
    net.run(0.5)

    mount(rider, horse)

    assert set(film(net, 2.5, lambda: look(seen))) == TOGETHER


def test_objects_that_teleport_in_every_tick_do_not_outrun_a_budget():
    net = line()
    server, client, *_ = stable(net, Rider())
    riders = [server.spawn(Rider()) for _ in range(100)]
    net.run(0.5)
    (player,), copies = server.players, client.world.all(Rider)
    player.budget = 2000

    @server.on(rc.Tick)
    def scatter(tick):
        for rider in riders:
            rider.x += FAR
            rider.net.teleport()

    shots = film(net, 4, lambda: (player.stats.backlog, {copy.x % FAR for copy in copies}))

    assert max(backlog for backlog, _ in shots) < player.budget / 2
    assert all(places == {0} for _, places in shots)
    assert min(copy.x for copy in copies[1:]) > 10 * FAR


@pytest.mark.parametrize("smoothing", ["interpolate", "ease"])
@pytest.mark.parametrize(
    ("before", "after", "timeout"), [(0, 33, 10), (40, 33, 10), (40, 560, 30), (90, 90, 1)]
)
def test_a_teleport_is_still_a_jump_after_an_outage(before, after, timeout, smoothing):
    """It is made `before` ticks into the outage. A short timeout makes the client reconnect."""
    net = line()
    server, client, horse, seen = stable(net, rider := Rider(), timeout=timeout, grace=30)
    client.smoothing = smoothing
    hover(server, rider)
    net.run(0.5)

    net.partition(server, client)
    net.run(before / RATE)
    mount(rider, horse)
    net.run(after / RATE)
    net.heal()

    assert set(film(net, 3, lambda: look(seen))) == TOGETHER


def test_a_client_that_was_paused_for_20_seconds_sees_a_jump():
    net = line(step=1 / RATE)
    server, client, horse, seen = stable(net, rider := Rider(), timeout=30)
    hover(server, rider)

    net.pause(client)
    net.run(10)
    mount(rider, horse)
    net.run(10)
    net.resume(client)

    assert set(film(net, 2, lambda: look(seen))) == TOGETHER


def test_a_teleport_that_moves_nothing_does_not_erase_an_earlier_one():
    net = line()
    server, client, horse, seen = stable(net, rider := Rider())

    net.partition(server, client)
    net.run(1.5)
    mount(rider, horse)
    net.run(0.2)
    rider.net.teleport()
    net.run(0.2)
    net.heal()

    assert set(film(net, 2, lambda: look(seen))) == TOGETHER


def test_easing_goes_on_after_a_teleport():
    net = line()
    _, client, horse, seen = stable(net, rider := Rider())
    client.smoothing = "ease"
    mount(rider, horse)
    net.run(0.9)

    rider.x = 40

    assert min(x for x in film(net, 0.5, lambda: seen.x) if x) < 20


def test_a_teleport_in_the_tick_of_a_despawn_is_not_drawn_as_a_move():
    net = line()
    server, _, horse, seen = stable(net, rider := Rider())

    mount(rider, horse)
    server.despawn(rider)

    assert {place(x) for x in film(net, 0.5, lambda: seen.x)} == {"far", "near"}


def test_components_teleport_with_their_object_in_every_smooth_type(net):
    class Pose(rc.Component):
        pos: rc.Vec3 = rc.field(default=rc.Vec3(), smooth=True, rate=5)
        turn: rc.Quat = rc.field(default=rc.Quat(), smooth=True)
        heading: float = rc.field(default=0.0, wrap=360, smooth=True, rate=10)

    class Saddle(rc.Component):
        taken: bool = rc.field(default=False, rate=1)

    rider = Rider()
    pose, saddle = rider.net.add(Pose()), rider.net.add(Saddle())
    server, client, horse, seen = stable(net, rider, Pose, Saddle)
    net.run(1)
    its_pose, its_saddle = copy_of(pose, client), copy_of(saddle, client)

    pose.pos, pose.turn, pose.heading, saddle.taken = (1, 2, 3), rc.Quat(0, 1, 0, 0), 90, True
    mount(rider, horse)
    lose_next_tick(net, server)

    shots = film(
        net, 2, lambda: (seen.x, its_pose.pos, its_pose.turn, its_pose.heading, its_saddle.taken)
    )
    assert len(set(shots)) == 2
    assert all(before != after for before, after in zip(shots[0], shots[-1], strict=True))


def test_tied_objects_change_together_when_one_teleports():
    net = line()
    server, client, horse, seen = stable(net, rider := Rider())
    server.tie(rider, groom := server.spawn(Rider()))
    net.run(1)
    other = copy_of(groom, client)

    mount(rider, horse)
    groom.horse = horse
    lose_next_tick(net, server)

    assert all(film(net, 1, lambda: seen.horse is other.horse))
    assert look(seen) == ("near", True)


@pytest.mark.parametrize("also", ["a lost packet", "an outage", "a gift"])
def test_an_owners_teleport_reaches_the_others_whole(also):
    net = line()
    server, _, horse, seen = stable(net, rider := FreeRider())
    ada = join(net, rc.Schema("test", [Horse, Whistle, FreeRider]), "eve")
    server.give(rider, player_of(ada, server))
    net.run(1.1)
    mine = copy_of(rider, ada)

    if also == "an outage":
        net.partition(server, ada)
    mount(mine, copy_of(horse, ada))
    if also == "a gift":
        ada.give(mine, None)
    elif also == "an outage":
        hover(ada, mine)
        net.run(2)
        net.heal()
    else:
        lose_next_tick(net, server)

    assert set(film(net, 2, lambda: look(seen))) == TOGETHER


def test_a_predicted_object_is_teleported_together_with_the_rest_of_its_tick():
    net = line()
    _, _, ship, mine = solo(net)

    ship.x, ship.jammed = FAR, True
    ship.net.teleport()

    assert set(film(net, 1, lambda: (mine.x, mine.jammed))) == {(0, False), (FAR, True)}


def test_a_shared_object_with_a_low_rate_jumps_for_its_viewers():
    class Tank(Ship, rate=2):
        @rc.predict(share=True)
        def move(self, keys: Keys, dt: float) -> None:
            super().move(keys, dt)

    net = line()
    server, schema = open_game(net, Tank)
    ada, bob = join(net, schema), join(net, schema, "bob")
    tank = server.spawn(Tank(), player_of(ada, server))
    ada.set_input(Keys())
    net.run(1.1)
    seen = copy_of(tank, bob)

    tank.x, tank.steps = FAR, 1
    tank.net.teleport()

    assert set(film(net, 1, lambda: (seen.x, seen.steps))) == {(0, 0), (FAR, 1)}
    settle(net, 1)


@pytest.mark.parametrize("mover", ["the host", "a peer"])
def test_in_a_mesh_every_peer_shows_a_teleport_whole(mover):
    net = line()
    host, peer, viewer = gather(net, 3, rc.Schema("ranch", [Horse, FreeRider]))
    node = host if mover == "the host" else peer
    horse, rider = host.spawn(Horse()), node.spawn(FreeRider(), node.player)
    hover(node, rider)
    net.run(1.1)

    def look_on_both():
        with host.smoothed():
            return look(copy_of(rider, host)), look(copy_of(rider, viewer))

    mount(rider, copy_of(horse, node))
    shots = [look_on_both()]
    lose_next_tick(net, host)
    shots += film(net, 1, look_on_both)

    assert {on_host for on_host, _ in shots} <= TOGETHER
    assert {on_viewer for _, on_viewer in shots} == TOGETHER


@pytest.mark.parametrize("to", [90, 110], ids=["as a ghost", "into the viewer's zone"])
def test_a_teleport_in_another_zone_is_shown_whole(to):
    class Scout(rc.Replica, position="pos"):
        pos: rc.Vec2 = smooth(rc.Vec2(85, 50))
        moved: bool = rc.field(default=False, rate=1)

    def setup(server):
        @server.on(rc.Joined)
        def welcome(event):
            event.player.see_around(server.spawn(Scout(pos=(102, 50)), event.player), 19)

    rig = Rig(atlas(setup, rc.Schema("plains", [Scout])))
    client = rig.join()
    rig.net.run(1.5)
    west = next(zone for zone in rig.zones.values() if zone.bounds and not zone.players)
    scout = west.spawn(Scout())
    rig.net.run(1.1)
    seen = copy_of(scout, client)

    scout.pos, scout.moved = (to, 50), True
    scout.net.teleport()

    assert set(film(rig.net, 1.5, lambda: (seen.pos.x, seen.moved))) == {(85, False), (to, True)}


@pytest.mark.parametrize("cls", [SlowRider, ForgetfulRider])
def test_a_recording_has_a_teleport_and_the_rest_of_its_tick_together(cls, tmp_path):
    net = line()
    server, _, horse, _ = stable(net, rider := cls())
    Recorder(server, tmp_path / "ride.rec")
    net.run(0.2)
    mount(rider, horse)
    net.run(0.6)
    server.close()

    shots = set()
    with Playback(tmp_path / "ride.rec", rc.Schema("test", [Horse, Whistle, cls])) as playback:
        for tick in range(playback.first_tick, playback.last_tick):
            playback.seek(tick)
            shots.add(look(playback.world.get(rider.net.id)))
    assert shots == TOGETHER


def test_a_teleport_that_arrives_with_the_download_is_drawn_with_the_rest_of_its_tick():
    net, schema = line(latency=0), rc.Schema("riders", [Horse, ReliableRider])
    server = rc.Server(schema, "server:1", network=net)
    rider, horse = server.spawn(ReliableRider()), server.spawn(Horse())
    client = rc.Client(schema, "server:1", loading=True, network=net)
    net.run(0.3)
    client.loaded()
    client.update()
    net.detach(client)
    net.run(0.3)
    rider.x, rider.horse = 0, horse
    rider.net.teleport()
    server.step()
    net.run(FRAME)
    shown = set()
    for _ in range(30):
        client.update()
        shown |= {(each.x, each.horse is not None) for each in client.world.all(Rider)}
        net.run(FRAME)
    assert shown == {(FAR, False), (0, True)}
