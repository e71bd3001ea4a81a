"""A line that cannot carry every spawn goes without the short-lived, and messages stay timely."""

from collections import deque
from random import Random

import pytest
from games import ADDRESS, copy_of, record, settle
from replication import topologies

import replicast as rc
from replicast.testing import Network

NARROW = 32_000  # bytes a second


class Bullet(rc.Replica, owner_spawn=True, owner_despawn=True, authority=rc.OWNER, position="pos"):
    pos: rc.Vec2 = rc.Vec2(0, 0)
    born: float = 0.0
    trail: bytes = b""


class Shell(rc.Replica):
    born: float = 0.0
    trail: bytes = b""
    pos: rc.Vec2 = rc.Vec2(0, 0)


class Rocket(Bullet):
    fuse: int = 0
    twin: "Rocket | None" = None
    label: str = rc.field(
        default="", per_viewer=lambda rocket, player: f"{rocket.fuse}", authority=rc.HOST
    )

    @rc.call(to=rc.EVERYONE, by=rc.OWNER)
    def burst(self) -> None:
        self.net.node.bursts.append(self.fuse)


class Say(rc.Message):
    at: float = 0.0
    about: Rocket | None = None


class Barrage:
    """Fires bullets that live for a second, and sends a message, in each of the writer's ticks."""

    def __init__(self, route, bandwidth=NARROW, count=8, size=250, cls=Bullet, owned=False):
        self.net = net = Network(seed=1, latency=0.02, step=1 / 60)
        self.writer, self.viewer, self.between = route(net, [Bullet, Shell, Rocket, Say])
        self.place = topologies.place_in(self.writer)
        self.lags, self.live, self.fired, self.firing = [], deque(), 0, True
        self.writer.bursts, self.viewer.bursts = [], []
        self.viewer.on(Say)(lambda say: say.at and self.lags.append(net.now - say.at))
        net.bandwidth, dice = bandwidth, Random(1)
        owner = self.writer.players[0] if owned else None

        def fire(tick):
            for _ in range(count * self.firing):
                bullet = cls(pos=self.place, born=net.now, trail=dice.randbytes(size))
                self.live.append(self.writer.spawn(bullet, owner))
                self.fired += 1
            while self.live and self.live[0].born < net.now - 1:
                self.writer.despawn(self.live.popleft())
            self.writer.send(Say(at=net.now))

        self.writer.on(rc.Tick)(fire)

    def congested(self):
        self.net.run(3)
        return self

    def waiting_rocket(self, **values):
        """One that has been spawned for a tick or more, and has not been sent."""
        for _ in range(20):
            rocket = self.writer.spawn(Rocket(pos=self.place, **values))
            self.net.run(0.45)
            if copy_of(rocket, self.viewer) is None:
                return rocket
            self.writer.despawn(rocket)
        raise AssertionError("no rocket had to wait")


def test_eighty_bullets_a_tick_do_not_delay_messages_on_a_narrow_line():
    game = Barrage(topologies.server_to_client, count=80, size=0)
    game.net.run(6)

    assert max(game.lags[-60:]) < 0.5
    assert len(game.viewer.world) > 500  # those that are sent are not the ones about to die

    game.firing = False
    settle(game.net)


@pytest.mark.parametrize(
    "route",
    [
        topologies.client_to_server,
        topologies.host_to_peer,
        topologies.peer_to_peer,
        topologies.zone_to_client,
    ],
)
def test_messages_stay_timely_in_every_topology(route):
    game = Barrage(route, size=400)
    violations = record(game.viewer, rc.Violation)
    game.net.run(7)

    assert max(game.lags[-30:]) < 1
    assert not violations

    game.firing = False
    settle(game.net)


@pytest.mark.parametrize("limit", [None, "budget", "viewpoint"])
def test_a_players_own_bullets_wait_too(limit):
    game = Barrage(topologies.server_to_client, cls=Shell, owned=True)
    player = game.writer.players[0]
    if limit == "budget":
        player.budget = NARROW
    elif limit == "viewpoint":
        player.see_around(game.writer.spawn(Rocket()), 100)
    game.net.run(6)

    assert max(game.lags[-30:]) < 1


def test_a_fast_line_is_sent_every_bullet_even_behind_a_large_spawn():
    game = Barrage(topologies.server_to_client, bandwidth=None, size=20)
    spawns = record(game.viewer, rc.Spawned)
    game.writer.spawn(Shell(trail=Random(1).randbytes(1_000_000)))
    game.net.run(2)
    game.firing = False
    settle(game.net, 1.5)

    assert [event.reason for event in spawns] == [rc.SpawnReason.CREATED] * (game.fired + 1)


def test_lasting_objects_all_come_in_order_with_each_ticks_together():
    net = Network(seed=1, latency=0.02, bandwidth=NARROW)
    server, client, _ = topologies.server_to_client(net, [Shell, Say, Rocket])
    spawned, counts, said = [], set(), record(client, Say)
    client.on(rc.Spawned)(lambda _: counts.add(len(client.world) % 10))
    for _ in range(45):
        spawned += [server.spawn(Shell(trail=Random(1).randbytes(400))).net.id for _ in range(10)]
        net.run(1 / 30)
    server.send(Say())

    net.run_until(lambda: said)
    assert len(client.world) < len(spawned)
    settle(net, 8)
    assert [shell.net.id for shell in client.world] == spawned
    assert counts == {0}


def test_an_object_that_lives_on_comes_with_its_tie_while_the_barrage_lasts():
    game = Barrage(topologies.server_to_client).congested()
    twins = []
    game.viewer.on(rc.Spawned, Rocket)(lambda event: twins.append(event.obj.twin is not None))
    for _ in range(5):
        one = game.writer.spawn(Rocket())
        one.twin = game.writer.spawn(Rocket(twin=one))
        game.writer.tie(one, one.twin)
        game.net.run(0.1)
    game.net.run(3)

    assert twins == [True] * 10


BOTH_WAYS = [topologies.server_to_client, topologies.client_to_server, topologies.peer_to_host]


@pytest.mark.parametrize("route", BOTH_WAYS)
def test_a_message_brings_the_object_that_it_names(route):
    game = Barrage(route).congested()
    rocket, named = game.waiting_rocket(), []
    game.viewer.on(Say)(lambda say: say.at or named.append(say.about))

    game.writer.send(Say(about=rocket))
    game.net.run_until(lambda: named)

    assert named == [copy_of(rocket, game.viewer)] != [None]
    game.firing = False
    settle(game.net, 8)


@pytest.mark.parametrize("route", BOTH_WAYS[:2])
@pytest.mark.parametrize("naming", ["message", "call", "farewell"])
def test_an_object_that_is_named_in_its_last_tick_comes_and_goes(route, naming):
    game = Barrage(route).congested()
    rocket, told = game.waiting_rocket(), game.viewer.bursts
    starts, ends = [], []
    game.viewer.on(Say)(lambda say: say.at or told.append(say.about.fuse))
    game.viewer.on(rc.Spawned, Rocket)(lambda e: starts.append((e.obj.net.alive, e.obj.label)))
    game.viewer.on(rc.Despawned, Rocket)(ends.append)

    rocket.fuse = 7
    if naming == "message":
        game.writer.send(Say(about=rocket))
    elif naming == "call":
        rocket.burst()
    game.writer.despawn(rocket, Say(at=7) if naming == "farewell" else None)
    rocket.fuse = 8
    game.net.run(2)

    (end,) = ends
    assert starts == [(True, "7" if game.writer.address == ADDRESS else "")]
    assert (told or [end.message.at], end.obj.fuse) == ([7], 7)


def test_a_message_from_peer_to_peer_has_its_object_sent_ahead_of_its_turn():
    game = Barrage(topologies.peer_to_peer).congested()
    rocket, spawns = game.writer.spawn(Rocket()), record(game.between, rc.Spawned)

    game.writer.send(Say(about=rocket), to=game.writer.players[-1])
    game.net.run(0.1)
    game.writer.despawn(rocket)
    game.net.run(3)

    assert rocket.net.id in [event.obj.net.id for event in spawns]


def test_a_client_that_fires_is_not_sent_back_what_has_died():
    game = Barrage(topologies.client_to_server)
    server, client, lags = game.viewer, game.writer, []
    game.net.bandwidth, server.players[0].budget = None, NARROW
    server.on(rc.Tick)(lambda _: server.send(Say(at=game.net.now)))
    client.on(Say)(lambda say: lags.append(game.net.now - say.at))
    ends = record(client, rc.Despawned)
    game.net.run(6)

    assert max(lags[-30:]) < 1
    assert {end.reason for end in ends} == {rc.DespawnReason.DESTROYED}


def test_a_zone_that_falls_behind_its_neighbour_still_sends_it_what_lives_on():
    game = Barrage(topologies.zone_to_neighbours_client, bandwidth=None)
    game.net.run(0.5)
    game.between.loss = 1
    game.net.run(1.8)
    rocket = game.writer.spawn(Rocket(pos=game.place))
    game.net.run(0.2)
    game.between.loss, game.firing = 0, False
    game.net.run(4)

    assert game.viewer.world.all(Bullet) == [copy_of(rocket, game.viewer)]


def test_a_client_can_give_away_an_object_that_waits():
    game = Barrage(topologies.client_to_server).congested()
    rocket = game.waiting_rocket()

    game.writer.give(rocket, None)
    game.net.run(3)

    assert copy_of(rocket, game.viewer).net.owner is None
