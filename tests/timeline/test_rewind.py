"""The server can read the world as a player saw it."""

import pytest
from games import copy_of, record
from timeline.flying import FRAME, RATE, SPEED, STEP, Drone, Keys, Ship, hold, poor_line, solo

import replicast as rc
from replicast.replication import notes
from replicast.testing import Network


class Aim(rc.Input):
    fire: bool = False
    x: float = 0.0


class Snipe(rc.Message):
    x: float


class Blimp(Drone, rate=10):
    pass


def range_day(net, target=None, owned=False, **options):
    """A target, its copy, and how far off each shot is: with a rewind, and without."""
    target = Drone(speed=SPEED) if target is None else target
    server, client, *_ = solo(net, Aim, Snipe, type(target), **options)
    server.spawn(target, server.players[0] if owned else None)
    errors = []

    def judge(shot):
        if getattr(shot, "fire", True):
            with server.rewind(shot.net.sender):
                rewound = target.x - shot.x
            errors.append((abs(rewound), target.x - shot.x))

    server.on(Aim)(judge)
    server.on(Snipe)(judge)
    net.run(2)
    return server, client, copy_of(target, client), errors


def shoot(net, client, copy, shots=40):
    for _ in range(shots):
        x = copy.x
        client.set_input(Aim(fire=True, x=x))
        net.run(FRAME)
        client.set_input(Aim(x=x))
        net.run(4 * FRAME)
    net.run(1)


@pytest.mark.parametrize(("cls", "limit"), [(Drone, 0.5), (Blimp, 0.7)])
def test_a_shot_at_the_drawn_target_hits(cls, limit):
    net = poor_line()
    _, client, copy, errors = range_day(net, cls(speed=SPEED), max_rewind=limit)

    shoot(net, client, copy)

    assert len(errors) == 40
    assert all(rewound < 0.1 * STEP and naive > 5 * STEP for rewound, naive in errors)


def test_a_message_is_judged_by_what_was_drawn_when_it_was_sent(net):
    _, client, copy, errors = range_day(net, max_rewind=1)

    for _ in range(20):
        client.send(Snipe(x=copy.x))
        net.run(0.1)
    net.run(2)

    assert sum(rewound < 0.1 * STEP for rewound, _ in errors) >= 19


def test_with_smoothing_off_the_newest_state_is_what_was_seen():
    net = poor_line()
    _, client, copy, errors = range_day(net)
    client.smoothing = "off"
    net.run(0.5)

    shoot(net, client, copy)

    assert max(rewound for rewound, _ in errors) < 0.1 * STEP


def test_an_object_that_a_player_owns_and_does_not_predict_is_rewound_too():
    net = poor_line()
    _, client, copy, errors = range_day(net, owned=True)

    shoot(net, client, copy, 5)

    assert max(rewound for rewound, _ in errors) < 0.1 * STEP


def test_a_players_predicted_ship_is_left_in_the_present(net):
    server, client, ship, _ = solo(net)
    hold(net, client, 1, push=1)
    now = ship.x

    with server.rewind(ship.net.owner) as past:
        assert ship.x == now
        assert past.all(Ship) == [ship]


@pytest.mark.parametrize("max_rewind", [0, 0.2, 1])
@pytest.mark.parametrize("claim", [0, 2**50])
def test_a_client_cannot_stretch_the_limit_or_reach_the_future(max_rewind, claim):
    net = Network(latency=0.01, step=FRAME)
    server, client, *_ = range_day(net, max_rewind=max_rewind)
    client._applier.presentation.stamp = lambda queued_notes: None
    (target,), moments = server.world.all(Drone), []

    @server.on(Snipe)
    def note(shot):
        now = target.x
        with server.rewind(shot.net.sender) as past:
            moments.append((server.tick - past.tick, now - target.x))

    client._manager.sender.post(notes.Viewing(claim))
    client.send(Snipe(x=0))
    net.run(0.5)

    ticks = 0 if claim else max_rewind * RATE
    assert moments == [pytest.approx((ticks, ticks * STEP))]


def test_the_past_has_only_what_the_player_could_see(net):
    server, *_ = solo(net)
    (player,) = server.players
    old, hidden, dead = (server.spawn(Drone()) for _ in range(3))
    server.hide(hidden, player)
    net.run(1)
    server.despawn(dead)
    server.spawn(Drone())
    net.run(1 / RATE)

    with server.rewind(player) as past:
        assert isinstance(past, rc.Past)
        assert past.all(Drone) == [old]


def test_a_fresh_download_does_not_change_what_the_player_could_see_before_it():
    net = Network(latency=0.1, step=1 / RATE)
    server, client, *_ = solo(net)
    (player,) = server.players
    kept, shown, hidden = (server.spawn(Drone()) for _ in range(3))
    server.hide(shown, player)
    net.run(3)
    player.hold()
    client.refresh()
    net.run(0.5)

    server.show(shown, player)
    server.hide(hidden, player)
    player.release()
    net.run(1 / RATE)

    with server.rewind(player) as past:
        assert past.all(Drone) == [kept, hidden]


@pytest.mark.parametrize("frames", [(0, 25, 50), (0, 4, 8)])
def test_a_rewind_does_not_slide_an_object_along_a_teleport(frames):
    net = poor_line()
    server, *_ = solo(net)
    drone, xs = server.spawn(Drone()), set()
    net.run(1)

    for frame in range(90):
        if frame in frames:
            drone.x += 1000
            drone.net.teleport()
        net.run(FRAME)
        with server.rewind(server.players[0]):
            xs.add(drone.x)

    assert xs == {0, 1000, 2000, 3000}


def test_the_present_returns_after_an_exception_and_writes_stand(net):
    server, *_ = solo(net)
    flying, hit, moved = (server.spawn(Drone(speed=SPEED)) for _ in range(3))
    net.run(1)
    now = flying.x

    with pytest.raises(LookupError), server.rewind(server.players[0]):
        assert flying.x < now
        hit.lap, moved.x = 1, -5
        for _ in range(50):  # which makes the columns grow
            server.spawn(Drone())
        raise LookupError

    assert (flying.x, hit.x, hit.lap, moved.x) == (now, now, 1, -5)


def test_nothing_of_a_rewind_is_sent():
    net = poor_line()
    server, client, *_ = solo(net)
    drone = server.spawn(Drone(speed=SPEED))
    net.run(1)
    changes = record(client, rc.Changed)

    @server.on(rc.Tick)
    def look(_):
        with server.rewind(server.players[0]):
            drone.lap += 1

    net.run(2)

    olds = [event.old["x"] for event in changes if "x" in event.old]
    assert olds == sorted(olds)
    assert drone.x == pytest.approx(3 * SPEED, abs=STEP)


def test_a_movement_method_can_rewind_on_both_sides():
    class Sniper(Ship):
        sighted: list = rc.local(default_factory=list)

        def shoot(self):
            with self.net.node.rewind(self.net.owner) as past:
                if not self.net.replaying:
                    self.sighted += [drone.x for drone in past.all(Drone)]

    net = poor_line()
    server, client, ship, mine = solo(net, Sniper, ship=Sniper())
    server.spawn(Drone(speed=SPEED))
    net.run(1)

    hold(net, client, 0.5, fire=True)
    net.run(1)

    assert len(ship.sighted) > 10
    assert ship.sighted == pytest.approx(mine.sighted, abs=1.6 * STEP)


def test_mistakes_with_a_rewind_are_named(net):
    server, client, *_ = solo(net)
    (player,) = server.players

    with server.rewind(player), pytest.raises(RuntimeError, match="rewound already"):
        server.rewind(player).__enter__()
    with pytest.raises(ValueError, match="not a player of this node"):
        server.rewind(client.player).__enter__()
    with pytest.raises(ValueError, match="max_rewind"):
        rc.Server(rc.Schema("odd", [Keys]), "other:1", network=net, max_rewind=5)
    with server.rewind(None) as past:
        assert past.tick == server.tick
