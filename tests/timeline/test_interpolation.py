"""Smooth fields are drawn between known states, with everything else in step."""

import math
from types import SimpleNamespace

import pytest
from games import copy_of, join, player_of, record, settle
from timeline.flying import (
    FRAME,
    RATE,
    SPEED,
    STEP,
    Drone,
    Keys,
    board,
    film,
    open_game,
    poor_line,
    share_even,
    steps_of,
)

import replicast as rc
from replicast.testing import Network

TRUE_STEP = SPEED * FRAME


class Turret(rc.Replica):
    heading: float = rc.field(default=0.0, wrap=360, precision=0.1, smooth=True)
    tilt: rc.Quat = rc.field(default=rc.Quat(), smooth=True)
    pos: rc.Vec3 = rc.field(default=rc.Vec3(), smooth=True, snap=50)
    charge: float = rc.field(default=0.0, min=0, max=1, smooth=True)


class Blimp(Drone, rate=10):
    pass


class Cursor(rc.Replica, authority=rc.OWNER):
    x: float = rc.field(default=0.0, precision=0.01, smooth=True)


class Horn(rc.Message):
    x: float


def watch(net, obj, smoothing="interpolate"):
    """A server with one object, a client that has had it for a while, and its copy."""
    server, schema = open_game(net, Turret, Horn, Cursor, *{type(obj)} - {Drone, Turret})
    server.spawn(obj)
    client = join(net, schema)
    client.smoothing = smoothing
    net.run(2)
    return server, client, copy_of(obj, client)


def clean():
    return Network(latency=0.03, step=FRAME)


@pytest.mark.parametrize("cls", [Drone, Blimp])
@pytest.mark.parametrize("seed", [1, 3])
def test_constant_speed_is_drawn_evenly_on_a_poor_line(cls, seed):
    net = poor_line(seed)
    *_, copy = watch(net, cls(speed=SPEED))

    steps = steps_of(film(net, 10, lambda: copy.x))

    assert min(steps) >= 0
    assert share_even(steps, TRUE_STEP) >= 0.99


def test_another_players_ship_glides():
    net = poor_line()
    server, schema = open_game(net)
    ada, bob = join(net, schema), join(net, schema, "bob")
    ship, _ = board(net, server, ada)
    ada.set_input(Keys(push=1))
    net.run(2)

    steps = steps_of(film(net, 20, lambda: copy_of(ship, bob).x))

    assert min(steps) >= 0
    assert share_even(steps, TRUE_STEP) >= 0.97


def test_what_is_drawn_is_what_the_server_had_at_the_drawn_time(net):
    server, client, copy = watch(net, drone := Drone(speed=SPEED))
    origin = drone.x - server.tick * STEP

    errors = film(net, 2, lambda: abs(copy.x - origin - client.drawn_time * STEP))

    assert sorted(errors)[len(errors) * 9 // 10] < 0.02


@pytest.mark.parametrize("smoothing", ["interpolate", "ease"])
def test_angles_and_rotations_take_the_short_way(smoothing):
    net, axis = clean(), (0, 0, 1)
    turret = Turret(heading=350, tilt=rc.Quat.from_axis_angle(axis, math.radians(350)))
    *_, copy = watch(net, turret, smoothing)

    turret.heading, turret.tilt = 10, rc.Quat.from_axis_angle(axis, math.radians(10))
    headings, tilts = zip(*film(net, 1, lambda: (copy.heading, copy.tilt)), strict=True)

    assert all(350 <= heading < 360 or 0 <= heading <= 10.01 for heading in headings)
    assert all(tilt.rotate((1, 0, 0)).x > 0.98 for tilt in tilts)
    assert [tilt.length() for tilt in tilts] == pytest.approx([1] * len(tilts))
    assert len(set(headings)) > 2 < len(set(tilts))
    net.assert_converged()


def test_extrapolation_is_bounded_and_taken_back():
    net = clean()
    server, client, copy = watch(net, Drone(speed=SPEED))

    net.partition(server, client)
    xs = film(net, 2, lambda: copy.x)

    newest = copy.net.latest("x")
    assert max(xs) == pytest.approx(newest + 0.15 * SPEED)
    assert xs[-1] == newest


def test_an_object_that_was_catching_up_is_carried_on_at_its_true_speed():
    net = clean()
    server, client, copy = watch(net, drone := Drone(speed=SPEED))
    drone.speed = 0
    net.run(1)
    drone.speed, net.latency = SPEED, 0.2  # so that its first state is overdue when it arrives
    net.run(2 * FRAME)

    net.partition(server, client)

    assert max(film(net, 1, lambda: copy.x)) <= copy.net.latest("x") + 0.15 * SPEED


def test_extrapolation_stays_in_a_fields_range():
    net = clean()
    server, client, copy = watch(net, turret := Turret())

    for charge in (0.3, 0.6, 0.9):
        turret.charge = charge
        net.run(1 / RATE)
    net.partition(server, client)

    assert max(film(net, 1, lambda: copy.charge)) == 1


def test_an_object_that_stops_is_not_carried_past_the_spot():
    net = clean()
    *_, copy = watch(net, drone := Drone(speed=SPEED))

    drone.speed = 0

    assert max(film(net, 1, lambda: copy.x)) == pytest.approx(drone.x)


@pytest.mark.parametrize("smoothing", ["interpolate", "ease"])
def test_teleports_snap(net, smoothing):
    *_, copy = watch(net, drone := Drone(speed=1), smoothing)
    xs = []

    for _ in range(10):
        drone.x += 1000
        drone.net.teleport()
        xs += film(net, 0.4, lambda: copy.x)

    assert all(x % 1000 < 20 for x in xs)
    assert xs[-1] > 9000


@pytest.mark.parametrize("smoothing", ["interpolate", "ease"])
def test_a_step_longer_than_snap_is_a_jump_and_a_shorter_one_is_not(smoothing):
    net = clean()
    *_, copy = watch(net, turret := Turret(), smoothing)

    turret.pos = (0, 60, 0)
    assert set(film(net, 1, lambda: copy.pos.y)) == {0, 60}
    turret.pos = (0, 100, 0)
    assert len(set(film(net, 1, lambda: copy.pos.y))) > 2


def test_values_that_are_not_finite_are_jumped_to_and_from():
    net = clean()
    *_, copy = watch(net, turret := Turret())

    for x in (math.inf, math.nan, 1.0):
        before, turret.pos = copy.pos.x, (x, 0, 0)
        assert set(film(net, 0.5, lambda: repr(copy.pos.x))) == {repr(before), repr(x)}


def test_an_object_that_starts_after_resting_neither_drifts_nor_leaps(net):
    server, client, copy = watch(net, drone := Drone())

    drone.speed, start = SPEED, server.tick
    frames = film(net, 1, lambda: (client.drawn_time, copy.x))

    assert all(x <= max(0, time - start) * STEP + 0.02 for time, x in frames)
    assert frames[-1][1] == pytest.approx((frames[-1][0] - start) * STEP, abs=0.02)
    assert max(steps_of([x for _, x in frames])) < 3 * TRUE_STEP


def test_spawns_despawns_fields_and_messages_line_up_with_the_motion():
    net = Network(seed=2, latency=0.075, jitter=0.02, step=FRAME)
    server, client, copy = watch(net, drone := Drone(speed=SPEED))
    doomed, horns = server.spawn(Drone()), record(client, Horn)
    net.run(1)

    drone.lap, born = 1, server.spawn(Drone())
    server.despawn(doomed)
    server.send(Horn(x=drone.x))
    place = drone.x + STEP  # at the end of the tick that sends all that

    def happened():
        signs = [copy.lap, copy_of(born, client), not copy_of(doomed, client), horns]
        return {bool(sign) for sign in signs}

    for x, signs in film(net, 1, lambda: (copy.x, happened())):
        assert signs == {x >= place - 0.01}


def test_the_newest_value_stays_readable():
    net = clean()
    server, client, copy = watch(net, drone := Drone(speed=SPEED))
    origin = drone.x - server.tick * STEP

    drone.lap = 1
    net.run_until(lambda: copy.net.latest("lap") == 1)

    assert copy.lap == 0
    assert copy.x < copy.net.latest("x") == pytest.approx(origin + client.tick * STEP)
    assert drone.net.latest("x") == drone.x
    with pytest.raises(AttributeError, match="Drone has no replicated field 'speed'"):
        copy.net.latest("speed")


def test_easing_closes_on_the_newest_value_and_delays_nothing():
    net = clean()
    _, _, copy = watch(net, drone := Drone(), "ease")

    drone.x, drone.lap = 100, 1
    net.run_until(lambda: copy.net.latest("lap") == 1)
    assert copy.lap == 1
    steps = steps_of(film(net, 0.4, lambda: copy.x))

    assert steps == sorted(steps, reverse=True)
    assert steps[-1] > 0
    settle(net, 1)


def test_easing_snaps_over_a_teleport_that_arrives_with_later_states():
    net = clean()
    _, client, copy = watch(net, drone := Drone(speed=1), "ease")

    net.pause(client)
    drone.x = 1000
    drone.net.teleport()
    net.run(0.15)
    net.resume(client)
    net.run(FRAME)

    assert copy.x >= 1000


def test_with_smoothing_off_the_newest_value_is_shown(net):
    *_, copy = watch(net, Drone(speed=SPEED), "off")

    assert all(film(net, 1, lambda: copy.x == copy.net.latest("x")))


def test_smoothing_can_change_at_any_time(net):
    _, client, copy = watch(net, drone := Drone(speed=SPEED))

    for smoothing in ("off", "interpolate", "ease", "interpolate", "off", "ease"):
        client.smoothing = smoothing
        assert all(0 <= gap < SPEED / 2 for gap in film(net, 0.3, lambda: drone.x - copy.x))
    drone.speed = 0

    settle(net, 2)
    with pytest.raises(ValueError, match="smoothing is one of"):
        client.smoothing = True


def test_an_object_that_returns_to_view_does_not_slide_from_where_it_was(net):
    class Tower(Drone, keep=True):
        pass

    server, _, copy = watch(net, tower := Tower())
    server.hide(tower, server.players[0])
    net.run(1)
    tower.x = 500
    net.run(0.5)

    server.show(tower, server.players[0])

    assert set(film(net, 2, lambda: copy.x)) == {0, 500}


def test_a_refresh_holds_the_motion_up_for_one_tick_at_most():
    net = clean()
    _, client, copy = watch(net, Drone(speed=SPEED))

    client.refresh(copy)
    steps = steps_of(film(net, 1, lambda: copy.x))

    assert min(steps) >= 0
    assert max(steps) <= STEP + 1.1 * TRUE_STEP


def test_what_an_owner_writes_is_exact_for_it_and_smooth_for_others():
    net = clean()
    server, schema = open_game(net, Cursor)
    ada, bob = join(net, schema), join(net, schema, "bob")
    cursor = server.spawn(Cursor(), owner=player_of(ada, server))
    net.run(1)
    mine, theirs, xs = copy_of(cursor, ada), copy_of(cursor, bob), []

    for frame in range(120):
        mine.x = frame * TRUE_STEP
        net.run(FRAME)
        assert mine.x == frame * TRUE_STEP
        xs.append(theirs.x)
    assert share_even(steps_of(xs[30:]), TRUE_STEP) == 1

    mine.x = 9000
    mine.net.teleport()
    assert not any(600 < x < 9000 for x in film(net, 1, lambda: theirs.x))
    with pytest.raises(rc.AuthorityError):
        theirs.net.teleport()


def test_mirrors_and_arrays_show_the_drawn_values():
    net = clean()
    _, client, copy = watch(net, Drone(speed=SPEED))
    client.mirror(copy, sprite := SimpleNamespace(x=0))

    for _ in range(10):
        net.run(FRAME)
        with client.world.columns(Drone) as drones:
            assert sprite.x == drones["x"][0] == copy.x


def test_what_has_arrived_is_dispatched_when_the_server_closes():
    net = clean()
    server, client, copy = watch(net, drone := Drone(speed=SPEED))
    events = record(client, Horn, rc.Disconnected)

    server.send(Horn(x=1))
    server.close()
    net.run(1)

    assert [type(event) for event in events] == [Horn, rc.Disconnected]
    assert copy.x == pytest.approx(drone.x)


@pytest.mark.parametrize(
    ("kind", "options", "complaint"),
    [
        (int, {"smooth": True}, "only floats, vectors and rotations"),
        (float, {"smooth": True, "delivery": "reliable"}, "only latest values"),
        (float, {"snap": 3}, "snap is for a field with smooth=True"),
        (float, {"smooth": True, "snap": 0}, "snap must be a positive number"),
    ],
)
def test_a_field_that_cannot_be_smooth_is_refused(kind, options, complaint):
    with pytest.raises(rc.SchemaError, match=f"Odd.value: {complaint}"):

        class Odd(rc.Replica):
            value: kind = rc.field(**options)

        rc.Schema("odd", [Odd])
