"""Bugs that random games have found, cut down. A seed stops playing the same game once an action
is added, and these do not."""

import heapq
from concurrent.futures import ThreadPoolExecutor

import pytest
from games import copy_of, join, player_of, record, serve, settle

import replicast as rc


class Gun(rc.Replica, authority=rc.OWNER):
    heat: int = rc.field(default=0, rate=0.2)


class Bullet(rc.Replica, authority=rc.OWNER, owner_spawn=True):
    speed: int = 0


def test_a_refused_spawn_does_not_stop_the_tick_however_many_come_at_once(net):
    server, schema = serve(net, Bullet)
    server.on(rc.SpawnRequested)(lambda request: False)
    client = join(net, schema)

    for speed in range(40):
        client.spawn(Bullet(speed=speed))
    settle(net)

    assert len(client.world) == 0


@pytest.mark.parametrize("reason", ["destroyed", "out_of_view"])
def test_a_client_loses_its_object_that_is_gone_before_it_was_ever_sent_back(net, reason):
    server, schema = serve(net, Bullet)
    client = join(net, schema)
    ends = record(client, rc.Despawned)

    @server.on(rc.Spawned)
    def take(event):
        if reason == "destroyed":
            server.despawn(event.obj)
        else:
            server.give(event.obj, None)
            server.hide(event.obj, player_of(client, server))

    client.spawn(Bullet())
    settle(net)

    assert [end.reason for end in ends] == [reason]


def test_a_value_that_its_rate_holds_up_goes_with_the_object_to_a_new_owner(net):
    server, schema = serve(net, Gun)
    client = join(net, schema)
    gun = server.spawn(Gun())
    settle(net, 1.0)

    gun.heat = 9
    server.give(gun, player_of(client, server))
    settle(net, 8.0)

    assert gun.heat == copy_of(gun, client).heat == 9


class Drone(rc.Replica, position="pos"):
    pos: rc.Vec2 = rc.Vec2()
    speed: int = 0


def test_an_object_seen_only_through_a_tie_leaves_in_the_tick_in_which_the_other_is_despawned(net):
    server, schema = serve(net, Drone)
    client = join(net, schema)
    player = player_of(client, server)
    player.see_around(server.spawn(Drone(), player), 10)
    own, other = server.spawn(Drone(), player), server.spawn(Drone(pos=(500, 0)))
    server.tie(own, other)
    settle(net)
    copy = copy_of(other, client)

    server.despawn(own)
    other.speed = 5
    settle(net)

    assert not copy.net.alive
    assert copy.speed == 0


class Mine(rc.Replica, owner_despawn=True, orphans="stay"):
    pass


def test_a_despawn_that_crosses_a_move_does_not_hide_the_object_on_coming_back(net):
    server, schema = serve(net, Mine)
    client = join(net, schema)
    player = player_of(client, server)
    mine = server.spawn(Mine(), player)
    settle(net)

    client.despawn(copy_of(mine, client))
    player.move_to(server.add_world("cellar"))
    settle(net)
    player.move_to(server.world)
    settle(net)

    assert copy_of(mine, client).net.mine


def test_what_a_departed_player_still_owns_keeps_their_name(net):
    server, schema = serve(net, Mine)
    ada, bob = join(net, schema), join(net, schema, "bob")
    mine = server.spawn(Mine(), player_of(ada, server))
    settle(net)
    owner = copy_of(mine, bob).net.owner
    server.hide(mine, player_of(bob, server))
    player_of(ada, server).kick()
    settle(net)

    server.show(mine, player_of(bob, server))
    settle(net)

    assert copy_of(mine, bob).net.owner is owner


def test_a_despawn_that_crosses_a_download_does_not_hide_the_object_for_good(net):
    server, schema = serve(net, Mine)
    client = join(net, schema)
    player = player_of(client, server)
    mine = server.spawn(Mine(), player)
    settle(net)
    client.refresh()
    player.hold()
    net.run(2.0)

    client.despawn(copy_of(mine, client))
    server.give(mine, None)
    server.hide(mine, player)
    player.release()
    settle(net)
    server.show(mine, player)
    settle(net)

    assert copy_of(mine, client) is not None


class Flare(rc.Replica, authority=rc.OWNER, owner_spawn=True, owner_despawn=True):
    pass


@pytest.mark.parametrize("giver", ["maker", "server"])
def test_a_maker_gets_back_what_was_given_away_before_its_despawn_arrived(net, giver):
    server, schema = serve(net, Flare)
    client = join(net, schema)

    flare = client.spawn(Flare())
    net.pause(server)
    if giver == "maker":
        client.give(flare, None)
    else:
        server.on(rc.Spawned)(lambda event: server.give(event.obj, None))
    net.run(0.2)
    client.despawn(flare)
    net.run(0.2)
    net.resume(server)
    settle(net)

    assert [each.net.owner for each in client.world.all(Flare)] == [None]


@pytest.mark.parametrize("second", ["agrees", "defers"])
def test_a_thread_can_answer_a_deferred_login_while_a_later_handler_runs(net, second):
    server, schema = serve(net, Mine)
    requests = record(server, rc.JoinRequested)
    server.on(rc.JoinRequested)(lambda request: request.defer())

    @server.on(rc.JoinRequested)
    def take_a_while(request):
        if second == "defers":
            request.defer()
        with ThreadPoolExecutor() as pool:  # the first handler's answer
            pool.submit(request.admit, account="ada").result()

    client = rc.Client(schema, server.invite, network=net)
    net.run_until(lambda: requests)
    if second == "defers":
        net.run(1)
        assert not server.players
        requests[0].admit()
    net.run_until(lambda: client.ready)

    assert server.players[0].account == "ada"


class Queue(rc.Replica, authority=rc.OWNER):
    jobs: list[int] = rc.field(default_factory=list)


def test_a_list_that_heapq_changed_before_the_spawn_goes_to_its_owner(net):
    server, schema = serve(net, Queue)
    client, queue = join(net, schema), Queue()

    heapq.heappush(queue.jobs, 1)
    server.spawn(queue, player_of(client, server))
    settle(net)

    assert queue.jobs == copy_of(queue, client).jobs == [1]


def test_a_list_can_be_assigned_taken_away_and_despawned_between_two_of_a_clients_ticks(net):
    server, schema = serve(net, Queue)
    client = join(net, schema)
    queue = server.spawn(Queue(), player_of(client, server))
    settle(net)
    net.loss = 0
    net.pause(client)
    server.give(queue, None)
    net.run(0.2)
    copy = copy_of(queue, client)
    server.despawn(queue)
    net.run(0.5)

    copy.jobs = [1]
    net.resume(client)
    settle(net)

    assert client.ready and not copy.net.alive
