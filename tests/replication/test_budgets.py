"""What happens when not everything fits."""

import math
import random
from collections import Counter

import pytest
from games import ADDRESS, copy_of, join, record, serve, settle
from replication.watching import TICK, cost, samples

import replicast as rc
from replicast.testing import Network


class Unit(rc.Replica, position="pos"):
    pos: rc.Vec2 = rc.Vec2(0, 0)
    stamp: int = 0
    noise: int = 0


class Boss(Unit, priority=4):
    pass


class Mural(rc.Replica):
    pixels: bytes = b""


class News(rc.Message):
    text: str


class Crowd:
    """Objects that all change in every tick, and one player."""

    def __init__(self, net, units, **options):
        self.net = net
        self.server, self.schema = serve(net, Unit, Boss, Mural, News, **options)
        self.units = [self.server.spawn(unit) for unit in units]
        self.client = join(net, self.schema, timeout=600)
        self.player = self.server.players[0]
        self.rng = random.Random(0)
        self.server.on(rc.Tick)(self.stir)

    def stir(self, event):
        for unit in self.units:
            unit.stamp, unit.noise = event.tick, self.rng.getrandbits(30)

    def ages(self, seconds):
        """For each object, the age in seconds of the player's copy at each tick."""
        copies, rows = [copy_of(unit, self.client) for unit in self.units], []
        self.net.run(1)
        for _ in range(round(seconds / TICK)):
            self.net.run(TICK)
            rows.append([(self.server.tick - copy.stamp) * TICK for copy in copies])
        return list(zip(*rows, strict=True))


def mean(ages):
    return sum(map(sum, ages)) / sum(map(len, ages))


def units(count, cls=Unit, x=0):
    return [cls(pos=(x, 0)) for _ in range(count)]


@pytest.mark.parametrize("budget", [500, 2000, 20_000])
def test_a_budget_is_kept_and_used(net, budget):
    crowd = Crowd(net, units(200))

    crowd.player.budget = budget
    net.run(1)

    assert 0.8 * budget < cost(net, crowd.player, 4) <= budget


def test_states_that_overdraw_a_budget_leave_half_of_it_to_reliable_data(net):
    crowd = Crowd(net, [])
    mural, heard = crowd.server.spawn(Mural()), record(crowd.client, News)
    crowd.server.on(rc.Tick)(lambda _: setattr(mural, "pixels", crowd.rng.randbytes(900)))
    net.run(1)
    crowd.player.budget = 3000

    crowd.server.send(News(text="n" * 10_000))
    net.run(5)
    seen = copy_of(mural, crowd.client).pixels
    net.run(1)
    assert not heard and copy_of(mural, crowd.client).pixels != seen

    net.run_until(lambda: heard, timeout=8)


def test_audits_leave_most_of_a_budget_to_the_game(net):
    crowd = Crowd(net, [], audit=TICK)
    for unit in units(100):
        crowd.server.spawn(unit)
    net.run(1)

    crowd.player.budget = 3000
    net.run(1)

    assert cost(net, crowd.player, 4) < 1500  # with the headers of their packets


def test_corrections_leave_room_in_a_budget_for_the_world(net):
    class Keys(rc.Input):
        push: int = 0

    class Runner(rc.Replica):
        x: float = rc.field(default=0.0, predicted=True)

        @rc.predict
        def move(self, keys: Keys, dt: float) -> None:
            self.x += keys.push * dt

    server, schema = serve(net, Unit, Keys, Runner, tick_rate=60)
    client = join(net, schema)
    runners = [server.spawn(Runner(), server.players[0]) for _ in range(8)]
    server.players[0].budget = 3000
    client.set_input(Keys(push=1))
    net.run(2)

    late = [server.spawn(unit) for unit in units(50)]
    net.run(2)

    assert all(copy_of(unit, client) for unit in late)
    assert 0 <= copy_of(runners[0], client).x - runners[0].x < 0.5


def test_on_a_quarter_of_the_need_no_object_waits_two_seconds(net):
    crowd = Crowd(net, [Unit(pos=(x, 0)) for x in range(200)])
    crowd.player.see_around(crowd.units[0], 200)
    net.run(2)

    crowd.player.budget = cost(net, crowd.player, 1) / 4

    assert max(map(max, crowd.ages(4))) < 2


def test_near_objects_are_fresher_than_far_ones(net):
    crowd = Crowd(net, units(100) + units(100, x=95))
    crowd.player.see_around(crowd.units[0], 100)

    crowd.player.budget = 4000
    ages = crowd.ages(4)

    assert mean(ages[:100]) < 0.6 * mean(ages[100:])


def test_the_priority_of_a_class_and_of_an_object_make_it_fresher(net):
    crowd = Crowd(net, units(40, Boss) + units(160))
    for unit in crowd.units[40:80]:
        unit.net.priority = 4

    crowd.player.budget = 4000
    ages = crowd.ages(4)

    assert mean(ages[:40]) < 0.6 * mean(ages[80:])
    assert mean(ages[40:80]) < 0.6 * mean(ages[80:])


def test_the_least_important_object_does_not_starve(net):
    crowd = Crowd(net, units(1) + units(100, Boss))
    crowd.units[0].net.priority = 0.2

    crowd.player.budget = 6000

    assert max(crowd.ages(8)[0]) < 5


def test_a_far_object_enters_although_nearer_ones_keep_coming():
    net = Network(latency=0.01)
    crowd = Crowd(net, units(1))
    crowd.player.see_around(crowd.units[0], 100)
    crowd.player.budget = 2000
    sparks = []

    @crowd.server.on(rc.Tick)
    def sparkle(_):
        sparks.extend(crowd.server.spawn(unit) for unit in units(5))
        while len(sparks) > 50:
            crowd.server.despawn(sparks.pop(0))

    net.run(1)
    far = crowd.server.spawn(Unit(pos=(90, 0)))

    net.run_until(lambda: copy_of(far, crowd.client), timeout=5)


def test_lifting_a_budget_makes_everything_fresh_again(net):
    crowd = Crowd(net, units(100))
    crowd.player.budget = 1000
    assert mean(crowd.ages(2)) > 0.5

    crowd.player.budget = None

    assert mean(crowd.ages(1)) < 0.15


def test_a_large_value_that_keeps_changing_stays_within_the_budget_and_starves_nothing():
    net = Network(latency=0.02)
    crowd = Crowd(net, units(5))
    mural = crowd.server.spawn(Mural())
    crowd.player.budget = 10_000
    crowd.server.on(rc.Tick)(lambda _: setattr(mural, "pixels", crowd.rng.randbytes(20_000)))
    net.run(1)

    assert cost(net, crowd.player, 10) < 12_000
    assert max(map(max, crowd.ages(5))) < 2
    assert copy_of(mural, crowd.client).pixels


@pytest.mark.parametrize(("budget", "size"), [(None, 16_000), (20_000, 1000)])
def test_a_teleport_into_a_crowd_is_spread_over_ticks_nearest_first(net, budget, size):
    server, schema = serve(net, Unit)
    distances = random.Random(0).sample(range(size), size)
    server.spawn_many(Unit, {"pos": [(1e6 + distance, 0) for distance in distances]})
    eye = server.spawn(Unit())
    server.on(rc.Joined)(lambda event: event.player.see_around(eye, size))
    client = join(net, schema)
    server.players[0].budget = budget

    seen, counts = [], set()
    client.on(rc.Spawned)(lambda event: seen.append(event.obj.pos.x - 1e6))

    def look():
        assert not seen or max(seen) == len(seen) - 1
        counts.add(len(seen))
        return len(seen) == size

    eye.pos = (1e6, 0)
    net.run_until(look, timeout=30)

    assert len(counts - {0}) > 1


def test_a_budget_set_on_joining_spreads_the_first_download(net):
    server, schema = serve(net, Unit)
    server.spawn_many(Unit, {"noise": range(1000)})
    server.on(rc.Joined)(lambda event: setattr(event.player, "budget", 5000))

    client = join(net, schema)

    assert len(client.world) < 1000
    assert cost(net, server.players[0], 2) <= 5500
    settle(net, 15)


def test_an_owner_s_object_and_one_that_a_message_names_do_not_wait_their_turn(net):
    class Look(rc.Message):
        at: Unit | None

    server, schema = serve(net, Unit, Look)
    client = join(net, schema)
    player, named = server.players[0], []
    player.budget = 1000
    client.on(Look)(lambda look: named.append(look.at and look.at.noise))

    queue = server.spawn_many(Unit, {"noise": range(1000)})
    own = server.spawn(Unit(), owner=player)
    server.send(Look(at=queue[500]))
    net.run_until(lambda: named)

    assert named == [500]
    assert copy_of(own, client) is not None
    assert len(client.world) < 100


def test_many_joins_at_once_are_spread_over_ticks():
    net = Network(latency=0.01)
    server, schema = serve(net, Unit)
    server.spawn_many(Unit, {"noise": range(20)})
    joins = Counter()
    server.on(rc.Joined)(lambda _: joins.update([server.tick]))
    server.on(rc.Connected)(lambda event: (event.player.hold(), waiting.append(event.player)))
    waiting = []
    clients = [rc.Client(schema, ADDRESS, network=net) for _ in range(80)]
    net.run_until(lambda: len(waiting) == 80)

    for player in waiting:
        player.release()
    net.run_until(lambda: all(client.ready for client in clients))

    assert max(joins.values()) <= 32
    settle(net, 0.2)


def test_a_slow_link_gets_less_and_stays_current():
    net = Network(latency=0.02)
    crowd = Crowd(net, units(200))
    need = cost(net, crowd.player, 2)

    net.bandwidth = need / 4
    net.run(3)

    assert cost(net, crowd.player, 3) < need / 3
    assert max(map(max, crowd.ages(3))) < 1.5


def test_a_client_that_cannot_keep_up_with_reliable_data_is_dropped_with_the_reason():
    net = Network(latency=0.02)
    crowd = Crowd(net, units(10), backlog=100_000)
    left = record(crowd.server, rc.Left)

    net.bandwidth = 10_000
    crowd.server.on(rc.Tick)(lambda _: crowd.server.send(News(text="x" * 1000)))
    net.run_until(lambda: left and crowd.client.reason, timeout=30)

    assert left[0].reason.cause is crowd.client.reason.cause is rc.Cause.OVERFLOW
    assert "100,000 bytes" in left[0].reason


def test_a_client_that_stops_reading_costs_little_and_is_timed_out(net):
    crowd = Crowd(net, units(100), timeout=8, grace=1)
    other, left = join(net, crowd.schema, "bob"), record(crowd.server, rc.Left)
    copy, need = copy_of(crowd.units[0], other), cost(net, crowd.player, 1)

    net.pause(crowd.client)
    seen = samples(net, 5, lambda: (crowd.server.tick - copy.stamp, crowd.player.stats.backlog))

    assert max(lag for lag, _ in seen) * TICK < 0.4
    assert max(backlog for _, backlog in seen) < 1000
    assert cost(net, crowd.player, 2) < need / 4
    net.run_until(lambda: left)
    assert (left[0].player, left[0].reason.cause) == (crowd.player, rc.Cause.TIMED_OUT)


def test_a_client_that_reads_again_catches_up(net):
    crowd = Crowd(net, units(100))

    net.pause(crowd.client)
    net.run(5)
    net.resume(crowd.client)
    net.run(2)

    assert mean(crowd.ages(1)) < 0.3


@pytest.mark.parametrize("bad", [-1, 0, 499, math.nan, math.inf, "fast"])
def test_a_bad_budget_is_refused(bad):
    player = Crowd(Network(), []).player

    with pytest.raises((ValueError, TypeError), match="budget"):
        player.budget = bad

    assert player.budget is None


@pytest.mark.parametrize("bad", [-1, 0, math.nan, math.inf])
def test_a_bad_priority_is_refused(bad):
    with pytest.raises(ValueError, match="priority"):
        Unit().net.priority = bad
