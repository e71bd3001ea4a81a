"""With `share`, viewers run an object's commands between the server's rare states."""

from games import copy_of, join, player_of, record, settle
from timeline.flying import (
    FRAME,
    SPEED,
    STEP,
    Keys,
    Ship,
    Shot,
    board,
    film,
    hold,
    open_game,
    poor_line,
    share_even,
    steps_of,
    tap,
)

import replicast as rc
from replicast.testing import Network

TRUE_STEP = SPEED * FRAME


class Tank(Ship, rate=2, orphans="stay"):
    @rc.predict(share=True)
    def move(self, keys: Keys, dt: float) -> None:
        super().move(keys, dt)


def convoy(net):
    """The server, the driver, a viewer, the tank, and the viewer's copy."""
    server, schema = open_game(net, Tank)
    ada, bob = join(net, schema), join(net, schema, "bob")
    tank, _ = board(net, server, ada, Tank())
    return server, ada, bob, tank, copy_of(tank, bob)


def test_a_viewer_follows_every_turn_between_two_states_a_second():
    net = Network(latency=0.04, step=FRAME)
    server, ada, bob, tank, copy = convoy(net)
    track, errors = {}, []
    server.on(rc.Tick)(lambda event: track.update({event.tick: tank.x}))
    net.run(0.5)

    for turn in range(15):
        ada.set_input(Keys(push=(-1) ** turn))
        errors += film(net, 0.2, lambda: abs(copy.x - track[round(bob.drawn_time)]))

    assert max(errors) <= STEP / 2 + 0.01  # since the time is rounded


def test_a_shared_object_glides_on_a_poor_line():
    net = poor_line()
    _, ada, _, _, copy = convoy(net)
    ada.set_input(Keys(push=1))
    net.run(2)

    steps = steps_of(film(net, 10, lambda: copy.x))

    assert min(steps) >= 0
    assert share_even(steps, TRUE_STEP) > 0.9


def test_the_servers_state_corrects_a_viewer(net):
    _, ada, _, tank, copy = convoy(net)

    hold(net, ada, 0.5, push=1)
    tank.x += 77
    hold(net, ada, 0.5, push=1)

    settle(net, 2)
    assert copy.x > 300


def test_a_teleport_by_the_server_snaps_for_a_viewer(net):
    *_, tank, copy = convoy(net)

    tank.x = 5000
    tank.net.teleport()

    assert set(film(net, 2, lambda: copy.x)) == {0, 5000}


def test_a_viewer_plays_each_effect_once_and_spawns_nothing():
    net = Network(latency=0.04, step=FRAME)
    server, ada, bob, _, copy = convoy(net)

    for _ in range(5):
        tap(net, ada, fire=True)
        net.run(0.3)
    net.run(1)

    assert copy.bangs == len(bob.world.all(Shot)) == len(server.world.all(Shot)) == 5


def test_a_shared_object_that_is_shown_hidden_and_shown_is_one_and_still_runs(net):
    server, ada, bob, tank, _ = convoy(net)
    ada.set_input(Keys(push=1))

    server.hide(tank, player_of(bob, server))
    net.run(1.5)
    assert bob.world.all(Tank) == []
    server.show(tank, player_of(bob, server))
    net.run(2)

    (copy,) = bob.world.all(Tank)
    assert copy.ran[-1] == Keys(push=1)


def test_a_command_ends_with_its_player(net):
    _, ada, *_ = convoy(net)
    ada.set_input(Keys(push=1))
    net.run(1)

    ada.close()

    settle(net, 4)


def test_commands_of_a_class_without_share_are_not_passed_on(net):
    server, schema = open_game(net)
    ada, bob = join(net, schema), join(net, schema, "bob")
    ship, _ = board(net, server, ada)

    hold(net, ada, 1, push=1)

    assert copy_of(ship, bob).ran == []


def test_a_state_that_arrives_with_an_interruption_is_not_drawn_over():
    net = Network(latency=0.04, step=FRAME)
    server, schema = open_game(net, Tank, timeout=2, grace=10)
    ada, bob = join(net, schema), join(net, schema, "bob")
    tank, _ = board(net, server, ada, Tank())
    interruptions = record(bob, rc.Interrupted)
    hold(net, ada, 0.3, push=0)

    net.pause(bob)
    tank.x = 77
    net.run(3)
    net.resume(bob)
    net.run(1)

    assert interruptions and copy_of(tank, bob).x == 77
