"""Each input reaches the server once and in order, and no client gets more than its share."""

from itertools import count
from random import Random

import pytest
from games import ADDRESS, join, record, serve, settle
from timeline.flying import (
    FRAME,
    RATE,
    STEP,
    Drone,
    Keys,
    Ship,
    board,
    film,
    open_game,
    poor_line,
    solo,
    steps_of,
)

import replicast as rc
from replicast.kernel.bits import BitWriter
from replicast.replication import notes
from replicast.replication.sender import QueuedNote
from replicast.testing import Network


def test_every_input_is_applied_once_and_in_order(net):
    server, client, ship, mine = solo(net)
    handled, dropped = record(server, Keys), server.stats.inputs_dropped

    for serial in range(1, 181):
        client.set_input(Keys(serial=serial))
        net.run(FRAME)
    client.set_input(Keys())
    net.run(1)

    sent, applied, seen = (
        [k.serial for k in ks if k.serial] for ks in (mine.ran, ship.ran, handled)
    )
    assert len(sent) == pytest.approx(3 * RATE, abs=3)
    assert sent == applied == seen
    assert server.stats.inputs_dropped == dropped
    assert {keys.net.sender for keys in handled} == set(server.players)


@pytest.mark.parametrize("frames_a_second", [7, 30, 61, 240])
def test_a_press_of_one_frame_is_never_lost(frames_a_second):
    net = poor_line()
    _, client, ship, _ = solo(net)
    dice, presses = Random(1), 0
    net.pause(client)

    def frame(keys):
        client.set_input(keys)
        client.update()
        net.run(1 / frames_a_second)

    while presses < 10:
        frame(Keys(fire=True))
        presses += 1
        for _ in range(round(dice.uniform(0.1, 0.2) * frames_a_second) + 1):
            frame(Keys())
    for _ in range(frames_a_second):
        frame(Keys())

    assert steps_of([keys.fire for keys in ship.ran]).count(1) == presses
    if frames_a_second > 2 * RATE:
        assert ship.ammo == 100 - presses


def test_a_press_between_two_updates_arrives_with_the_values_of_that_moment(net):
    _, client, ship, _ = solo(net)

    client.set_input(Keys(fire=True, serial=3))
    client.set_input(Keys())
    net.run(1)

    assert [keys for keys in ship.ran if keys != Keys()] == [Keys(fire=True, serial=3)]


def test_a_slow_frame_rate_does_not_slow_the_ship():
    net = Network(latency=0.02, step=FRAME)
    _, client, ship, _ = solo(net, tick_rate=120)
    net.pause(client)
    client.set_input(Keys(push=1))

    for _ in range(30):
        client.update()
        net.run(0.1)

    assert ship.x == pytest.approx(900, abs=60)


def test_an_input_holds_until_the_next_and_is_a_copy(net):
    _, client, ship, _ = solo(net)
    keys = Keys(push=1)

    client.set_input(keys)
    keys.push = -1
    net.run(2)

    assert ship.x > 500


def test_an_input_set_before_connecting_is_used(net):
    server, schema = open_game(net)
    handled = record(server, Keys)
    client = rc.Client(schema, ADDRESS, network=net)

    client.set_input(Keys(serial=5))
    net.run_until(lambda: handled, timeout=60)

    assert handled[0].serial == 5


def test_a_client_without_objects_can_still_send_inputs(net):
    server, schema = open_game(net)
    handled = record(server, Keys)
    client = join(net, schema, replicate=False)

    client.set_input(Keys(serial=5))
    net.run(3)

    assert len(handled) > 2 * RATE


def test_the_buffer_grows_to_fit_jitter_and_shrinks_after_it():
    net = Network(seed=3, latency=0.08, step=FRAME)
    server, _, ship, mine = solo(net)

    def waiting():
        return len(mine.ran) - len(ship.ran)

    calm = waiting()
    net.jitter = 0.07
    net.run(4)
    missed = server.stats.inputs_missed
    net.run(4)
    assert server.stats.inputs_missed - missed <= 3
    assert waiting() > calm

    net.jitter = 0
    net.run(8)
    assert waiting() <= calm + 1


def test_a_silent_players_ship_waits_and_then_gets_the_default_input():
    net = Network(latency=0.01, step=FRAME)
    server, client, ship, _ = solo(net)
    client.set_input(Keys(push=1))
    net.run(1)
    net.pause(client)
    net.run(0.1)
    handled, missed, ran, x = (
        record(server, Keys),
        server.stats.inputs_missed,
        len(ship.ran),
        ship.x,
    )

    net.run(0.1)
    assert len(ship.ran) == ran
    net.run(0.9)

    assert ship.x == x
    assert ship.ran[ran:] == [Keys()] * (len(ship.ran) - ran)
    assert len(ship.ran) - ran == pytest.approx(0.8 * RATE, abs=2)
    assert server.stats.inputs_missed - missed == RATE
    assert handled == []


def test_an_object_gets_the_default_while_its_owner_sends_another_class(net):
    class Menu(rc.Input):
        row: int = 0

    server, client, ship, _ = solo(net, Menu)
    handled = record(server, Menu)

    client.set_input(Menu(row=2))
    settle(net, 1)

    assert handled[-1].row == 2
    assert ship.ran[-1] == Keys()


def test_an_input_can_name_an_object(net):
    class Aim(rc.Input):
        target: Drone | None = None

    server, client, *_ = solo(net, Aim)
    drone, handled = server.spawn(Drone()), record(server, Aim)
    net.run(2)

    client.set_input(Aim(target=client.world.all(Drone)[0]))
    net.run(1)
    assert handled[-1].target is drone

    server.despawn(drone)
    settle(net, 2)
    assert handled[-1].target is None


def test_inputs_do_not_use_up_a_low_message_rate():
    net = Network(latency=0.01, step=FRAME)
    _, client, ship, _ = solo(net, message_rate=5)

    client.set_input(Keys(push=1))
    net.run(4)

    assert ship.x == pytest.approx(1200, abs=40)


def test_a_client_with_a_fast_clock_moves_no_faster():
    net = poor_line()
    server, schema = open_game(net)
    client = rc.Client(schema, ADDRESS, network=net.skewed(rate=2))
    net.run_until(lambda: client.ready)
    ship, _ = board(net, server, client)
    first = server.tick

    client.set_input(Keys(push=1))
    net.run(4)

    assert 0 < ship.x <= (server.tick - first) * STEP


class Forger:
    """A modified client, which numbers and packs its inputs as it likes."""

    def __init__(self, **options):
        self.net = net = Network(latency=0.01, step=FRAME)
        self.server, schema = open_game(net, **options)
        self.client = join(net, schema)
        self.ship = self.server.spawn(Ship(), owner=self.server.players[0])
        self.stats = self.server.stats
        net.run(4)

    def send(self, newest, inputs=1, push=200):
        """`push` is the field's word: 200 steps above the least is 1.0."""
        fields, out = BitWriter(), BitWriter()
        fields.flag(False)
        fields.flag(False)
        fields.bits(push, 8)
        fields.bits(0, 16)
        out.small(inputs, 2)
        for place in range(inputs):
            out.small(min(place, 1), 0)
            out.small(0, 6)
            out.flag(place > 0)
            if place == 0:
                out.small(0, 0)
                out.blob(fields.take())
        self.post(notes.Inputs(newest, out.take()))

    def post(self, note):
        self.client._manager.sender.queued_notes.append(
            QueuedNote(notes.pack_note(note), "unreliable")
        )


def test_a_flood_of_inputs_moves_no_faster_and_is_counted():
    forger = Forger()
    first = forger.server.tick
    numbers = count(first - 60, 4)

    for _ in range(RATE):
        forger.send(next(numbers), inputs=4)
        forger.net.run(1 / RATE)

    ticks = forger.server.tick - first
    assert 0.9 * ticks * STEP < forger.ship.x <= (ticks + 0.25 * RATE + 1) * STEP
    assert forger.stats.inputs_dropped > 2 * RATE


def test_a_repeated_input_is_applied_once():
    forger = Forger()
    number = forger.server.tick

    for _ in range(20):
        forger.send(number)
        forger.net.run(FRAME)

    assert forger.ship.x == pytest.approx(STEP)


@pytest.mark.parametrize(
    ("ticks_off", "push"),
    [(10 * RATE, 200), (2**60, 200), (-100, 200), (0, 255)],
    ids=["future", "far future", "past", "out of range"],
)
def test_a_bad_input_is_dropped_and_counted_and_the_next_is_applied(ticks_off, push):
    forger = Forger()

    forger.send(forger.server.tick + ticks_off, push=push)
    forger.net.run(0.2)
    assert (forger.ship.x, forger.stats.inputs_dropped) == (0, 1)

    forger.send(forger.server.tick)
    forger.net.run(0.2)
    assert forger.ship.x == pytest.approx(STEP)


def test_garbage_in_place_of_inputs_is_counted_and_raises_nothing(caplog):
    forger, dice = Forger(), Random(1)

    for _ in range(200):
        forger.post(notes.Inputs(forger.server.tick, dice.randbytes(dice.randrange(12))))
        forger.net.run(1 / RATE)

    assert forger.stats.inputs_dropped > 50
    assert not forger.client.closed
    assert not caplog.records


def test_an_input_sent_as_a_message_is_refused():
    forger = Forger()
    handled = record(forger.server, Keys)

    forger.post(notes.Post(0, bytes(4)))
    forger.net.run(0.2)

    assert (handled, forger.stats.refused) == ([], 1)


def test_an_exception_in_a_movement_method_stops_nobody_on_the_server(net, caplog):
    class Faulty(Ship):
        def move(self, keys: Keys, dt: float) -> None:
            if keys.fire and not self.net.predicting:
                raise LookupError("no gun")
            super().move(keys, dt)

    _, client, ship, _ = solo(net, Faulty, ship=Faulty())

    client.set_input(Keys(fire=True))
    client.set_input(Keys(push=1))
    xs = film(net, 1, lambda: ship.x)

    assert "no gun" in caplog.text
    assert xs[-1] > 100


def test_mistakes_with_inputs_are_named(net):
    class Stranger(rc.Input):
        pass

    class Needy(rc.Input):
        push: float

    _, schema = open_game(net)
    client = join(net, schema)

    for wrong in (Stranger(), Keys, None):
        with pytest.raises(TypeError, match="is not an Input that the Schema lists"):
            client.set_input(wrong)
    with pytest.raises(TypeError, match="set_input"):
        client.send(Keys())
    with pytest.raises(ValueError, match=r"Keys\.push"):
        Keys(push=2)
    with pytest.raises(rc.SchemaError, match=r"Needy\.push needs a default"):
        serve(net, Needy)
