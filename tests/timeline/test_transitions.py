"""An object that begins or ceases to be predicted goes on from where it was drawn."""

import pytest
from games import copy_of, join, player_of, settle
from mesh_game import gather
from timeline.flying import FRAME, STEP, Keys, Ship, Shot, film, open_game, poor_line, steps_of

import replicast as rc
from replicast.testing import Network


class Car(Ship, claimable=True):
    pass


class Bus(Car, rate=5):
    @rc.predict(share=True)
    def move(self, keys: Keys, dt: float) -> None:
        super().move(keys, dt)


def road(cls=Car, net=None):
    """Two players who both push forward, a car of the first's, and its copies."""
    net = net or Network(seed=1, latency=0.075, step=FRAME)
    server, schema = open_game(net, cls)
    server.on(rc.OwnerRequested)(lambda request: request.grant())
    clients = join(net, schema), join(net, schema, "bob")
    car = server.spawn(cls(), player_of(clients[0], server))
    for client in clients:
        client.set_input(Keys(push=1))
    net.run(2)
    return net, server, clients, car, [copy_of(car, client) for client in clients]


def assert_no_leap(xs, back=STEP):
    assert -back < min(steps_of(xs)) and max(steps_of(xs)) < 2 * STEP


@pytest.mark.parametrize("cls", [Car, Bus])
@pytest.mark.parametrize("way", ["to the host", "to another player", "claimed", "by its owner"])
def test_a_predicted_object_does_not_leap_on_its_former_owner_or_its_next(cls, way):
    net, server, (ada, bob), car, (adas, bobs) = road(cls)

    if way == "claimed":
        bob.claim(bobs)
    elif way == "by its owner":
        ada.give(adas, None)
    else:
        server.give(car, None if way == "to the host" else player_of(bob, server))
    shots = film(net, 1.5, lambda: (adas.x, bobs.x))

    assert not adas.net.mine
    for xs in zip(*shots, strict=True):
        assert_no_leap(xs)
    bob.set_input(Keys())
    settle(net, 1.5)


def test_an_object_that_keeps_moving_does_not_go_back_at_all():
    net, server, (_, bob), car, (adas, _) = road()

    server.give(car, player_of(bob, server))

    assert min(steps_of(film(net, 1.5, lambda: adas.x))) >= 0


@pytest.mark.parametrize("away", [0.1, 0.4, 1.5])
def test_an_object_that_is_given_back_does_not_leap(away):
    net, server, (ada, _), car, (adas, _) = road(net=poor_line())

    server.give(car, None)
    xs = film(net, away, lambda: adas.x)
    server.give(car, player_of(ada, server))
    xs += film(net, 1.5, lambda: adas.x)

    assert_no_leap(xs)
    assert adas.x > car.x


def test_turning_prediction_off_and_on_does_not_make_an_object_leap():
    net, _, (ada, _), _, (adas, _) = road()
    xs = []

    for ada.prediction in (False, True):
        xs += film(net, 1, lambda: adas.x)

    assert_no_leap(xs, back=0.01)


@pytest.mark.parametrize("ticks", [-1, 0, 1, 6])
def test_a_teleport_around_a_change_of_owner_is_still_a_jump(ticks):
    net, server, (_, bob), car, copies = road()

    def teleport():
        car.x = -9000
        car.net.teleport()

    acts = [lambda: server.give(car, player_of(bob, server)), teleport]
    first, second = acts if ticks >= 0 else reversed(acts)
    first()
    shots = film(net, 2 * FRAME * abs(ticks), lambda: [copy.x for copy in copies])
    second()
    shots += film(net, 1, lambda: [copy.x for copy in copies])

    for xs in zip(*shots, strict=True):
        assert not any(-8000 < x < 0 for x in xs)
        assert -9000 <= min(xs) < -8800


def test_a_predicted_teleport_that_the_server_never_made_is_undone_by_a_jump():
    net, server, (ada, _), car, (adas, _) = road()

    server.give(car, None)
    ada.set_input(Keys(blink=True))
    ada.set_input(Keys())
    xs = film(net, 1, lambda: adas.x - car.x)

    assert max(xs) > 900
    assert not any(200 < x < 900 for x in xs)


def test_in_a_mesh_a_predicted_object_does_not_leap_back_on_its_former_owner():
    net = Network(seed=1, latency=0.075, step=FRAME)
    host, peer = gather(net, 2, rc.Schema("road", [Keys, Car, Shot]))
    car = host.spawn(Car(), player_of(peer, host))
    peer.set_input(Keys(push=1))
    net.run(2)
    seen = copy_of(car, peer)

    host.give(car, None)

    assert_no_leap(film(net, 1.5, lambda: seen.x))
    assert seen.x == pytest.approx(car.x)
