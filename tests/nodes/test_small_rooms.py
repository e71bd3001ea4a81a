"""Many worlds on one server, whose players send an input in every tick."""

import enum
import math

import pytest

import replicast as rc
from replicast import testing

ADDRESS = "server:1"


class Gear(enum.Enum):
    LOW = 1
    HIGH = 2


class Steer(rc.Input):
    dx: float = rc.field(default=0.0, min=-1, max=1, precision=0.01)
    dy: float = rc.field(default=0.0, min=-1, max=1, precision=0.01)


class Everything(rc.Input):
    real: float = 0.0
    reach: float = math.inf
    whole: int = 0
    fire: bool = False
    gear: Gear = Gear.LOW
    aim: rc.Vec2 = rc.field(default=rc.Vec2())
    word: str | None = None


class Ship(rc.Replica):
    x: float = rc.field(default=0.0, precision=0.01, smooth=True, predicted=True)

    @rc.predict
    def fly(self, steer: Steer, dt: float) -> None:
        self.x += steer.dx * dt


class Drone(rc.Replica):
    x: float = rc.field(default=0.0, smooth=True)
    log: list[int] = rc.field(default_factory=list)
    leader: "Drone | None" = None


SCHEMA = rc.Schema("rooms", [Steer, Everything, Ship, Drone])


def start(worlds=0, **conditions):
    net = testing.Network(seed=1, **conditions)
    server = rc.Server(SCHEMA, ADDRESS, network=net)
    rooms = [server.add_world(str(n)) for n in range(worlds)]
    client = rc.Client(SCHEMA, ADDRESS, network=net)
    net.run_until(lambda: client.ready)
    return net, server, client, rooms


@pytest.mark.parametrize("frame_rate", [30, 60, 144])
def test_a_players_acks_go_with_their_inputs(frame_rate):
    net, server, client, _ = start(latency=0.025, step=1 / frame_rate)
    server.spawn(Ship(), owner=server.players[0])

    def play(seconds):
        for _ in range(seconds * frame_rate):
            client.set_input(Steer(dx=math.sin(net.now * 3)))
            net.run(1 / frame_rate)
        return server.tick, client.stats.packets_sent, client.stats.bytes_sent

    ticks, packets, size = (b - a for a, b in zip(play(1), play(2), strict=True))
    assert packets <= 1.05 * ticks
    assert size <= 47 * ticks
    assert server.players[0].stats.loss == client.stats.loss == 0


@pytest.mark.parametrize("reach", [2.5, math.inf])
def test_an_input_arrives_with_every_kind_of_field(reach):
    net, server, client, _ = start()
    heard = []
    server.on(Everything)(heard.append)
    sent = Everything(
        real=-0.1, reach=reach, whole=-(2**63), fire=True, gear=Gear.HIGH, aim=(1, 2), word="go"
    )
    client.set_input(sent)
    net.run(0.3)
    assert heard[-1] == sent
    assert heard[-1].net.sender is server.players[0]


def test_a_player_finds_what_was_written_while_a_world_was_empty():
    net, server, client, rooms = start(worlds=100)
    drone, doomed = (server.spawn(Drone(), world=rooms[90]) for _ in range(2))
    drone.leader = doomed
    for n in range(10):
        net.run(1 / 30)
        drone.x += 1
        drone.log.append(n)
    server.despawn(doomed)
    net.run(0.1)
    drone.x = 50
    server.players[0].move_to(rooms[90])
    net.run(0.5)
    [seen] = client.world.all(Drone)
    assert (seen.x, seen.log, seen.leader) == (50, list(range(10)), None)


def test_a_rewind_goes_no_further_back_than_a_worlds_first_player():
    net, server, _, rooms = start(worlds=100, latency=0.1)
    drone, [player] = server.spawn(Drone(), world=rooms[90]), server.players
    net.run(0.1)
    drone.x = 50
    net.run(1)
    player.move_to(rooms[90])
    for _ in range(10):
        with server.rewind(player):
            assert drone.x == 50
        net.run(1 / 30)
