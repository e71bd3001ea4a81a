"""A client follows the server's tick, whatever its own clock does."""

import pytest
from games import ADDRESS, copy_of, join, settle
from timeline.flying import (
    FRAME,
    RATE,
    STEP,
    Drone,
    Keys,
    board,
    film,
    hold,
    open_game,
    poor_line,
    steps_of,
)

import replicast as rc
from replicast.testing import Network

TICKS_PER_FRAME = RATE * FRAME


def connect(net, clock):
    server, schema = open_game(net)
    client = rc.Client(schema, ADDRESS, network=clock)
    net.run_until(lambda: client.ready, timeout=60)
    return server, client, *board(net, server, client)


def assert_in_step(net, server, client):
    errors = film(net, 1, lambda: client.time - server.tick)
    assert -2 < min(errors) <= max(errors) < 3  # the tick is whole, and time is not


def test_time_is_the_servers_tick_and_what_is_drawn_is_behind_it(net):
    server, client, *_ = connect(net, net)

    assert_in_step(net, server, client)
    assert max(client.drawn_time, client.tick) <= server.tick


@pytest.mark.parametrize("rate", [0.98, 1, 1.02])
def test_time_runs_evenly_through_jitter_and_drift(rate):
    net = poor_line()
    server, client, *_ = connect(net, net.skewed(rate=rate, offset=-12345.6))
    net.run(3)

    times = film(net, 4, lambda: (client.time, client.drawn_time))

    for clock in zip(*times, strict=True):
        assert steps_of(clock) == pytest.approx([TICKS_PER_FRAME] * 240, rel=0.05)
    assert_in_step(net, server, client)


@pytest.mark.parametrize("seconds", [-3600, 0.3, 3600])
@pytest.mark.parametrize("who", ["client", "server"])
def test_time_recovers_from_a_jump_of_either_clock_and_never_goes_back(who, seconds):
    net = poor_line()
    clocks = {"client": net.skewed(), "server": net.skewed()}
    server, schema = open_game(clocks["server"])
    client = rc.Client(schema, ADDRESS, network=clocks["client"])
    net.run_until(lambda: client.ready)
    ship, mine = board(net, server, client)

    clocks[who].jump(seconds)
    times = film(net, 5, lambda: (client.time, client.drawn_time))

    assert all(min(steps_of(clock)) >= 0 for clock in zip(*times, strict=True))
    assert_in_step(net, server, client)
    corrections = client.stats.corrections
    hold(net, client, 0.5, push=1)
    settle(net, 1)
    assert mine.x == ship.x == pytest.approx(150, abs=20)
    assert client.stats.corrections == corrections


@pytest.mark.parametrize("who", ["client", "server"])
def test_time_recovers_from_a_paused_process(net, who):
    server, client, ship, _ = connect(net, net)
    paused = {"client": client, "server": server}[who]
    client.set_input(Keys(push=1))

    net.pause(paused)
    times = film(net, 3, lambda: client.time)
    net.resume(paused)
    times += film(net, 4, lambda: client.time)

    assert min(steps_of(times)) >= 0
    assert_in_step(net, server, client)
    before = ship.x
    net.run(1)
    assert ship.x - before == pytest.approx(300, abs=40)


def test_time_stands_after_a_second_of_silence():
    net = Network(latency=0.01, step=FRAME)
    server, client, *_ = connect(net, net)

    net.partition(server, client)
    net.run(5)

    assert client.time == pytest.approx(client.tick + RATE, abs=3)


def test_the_drawing_delay_follows_the_jitter():
    net = Network(seed=1, latency=0.1, step=FRAME)
    _, client, *_ = connect(net, net)

    def delay():
        net.run(6)
        return client.time - client.drawn_time - client.stats.rtt / 2 * RATE

    calm = delay()
    net.jitter = 0.09
    stormy = delay()
    net.jitter = 0

    assert calm == pytest.approx(2, abs=0.3)
    assert stormy > calm + 1
    assert delay() < calm + 0.5


def test_a_listen_servers_own_player_has_a_clock_too():
    net = Network(step=FRAME)
    server, _ = open_game(net)
    client = server.local_client()
    net.run_until(lambda: client.ready)
    ship, mine = board(net, server, client)

    hold(net, client, 1, push=1)

    assert_in_step(net, server, client)
    assert mine.x == ship.x == pytest.approx(300, abs=10)
    assert client.stats.corrections == 0


@pytest.mark.parametrize("tick_rate", [5, 20, 128])
def test_any_tick_rate_is_followed(tick_rate):
    net = poor_line()
    server, schema = open_game(net, tick_rate=tick_rate)
    client = join(net, schema)
    ship, mine = board(net, server, client)

    hold(net, client, 2, push=1)
    settle(net, 2)

    assert mine.x == ship.x == pytest.approx(600, abs=65)
    assert client.stats.corrections <= 1
    assert abs(client.time - server.tick) < max(2, 0.03 * tick_rate)


@pytest.mark.parametrize("seconds_a_step", [0, 0.001])
def test_a_server_that_is_stepped_faster_than_the_clock_is_shown_without_delay(seconds_a_step):
    net = Network(step=FRAME)
    server, client, ship, _ = connect(net, net)
    drone = server.spawn(Drone())
    client.set_input(Keys(push=1))

    def step(times):
        for _ in range(times):
            net.advance(seconds_a_step)
            server.step()
            client.update()

    step(5)
    for lap in range(1, 30):
        drone.lap = drone.x = lap
        step(1)
        assert (copy_of(drone, client).lap, copy_of(drone, client).x) == (lap, lap)
    assert ship.x > 25 * STEP


class News(rc.Message):
    pass


@pytest.mark.parametrize("seed", range(10, 25))
def test_time_does_not_go_back_when_messages_overtake_the_first_correction(seed):
    net = Network(seed=seed, step=FRAME)
    server, schema = open_game(net, News)
    server.on(rc.Tick)(lambda event: event.tick % 2 and server.send(News()))
    client = rc.Client(schema, ADDRESS, network=net, replicate=False)
    net.run_until(lambda: client.ready)
    net.jitter = 0.1

    times = film(net, 1, lambda: client.time)

    assert times == sorted(times)
