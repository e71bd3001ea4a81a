"""Loading, holding, messages-only clients, listen servers and several worlds."""

from functools import partial

import pytest
from games import ADDRESS, copy_of, join, player_of, record, serve, settle

import replicast as rc
from replicast.testing import Network


class Ship(rc.Replica, authority=rc.OWNER, owner_spawn=True):
    x: int = 0
    log: list[int] = rc.field(default_factory=list)


class House(rc.Replica, authority=rc.OWNER, orphans="stay"):
    x: int = 0


class Note(rc.Message):
    data: bytes = b""


CLASSES = (Ship, House, Note)


def test_a_loading_client_joins_and_downloads_when_it_says_so(net):
    server, schema = serve(net, *CLASSES)
    seen = record(server, rc.Connected, rc.Joined)
    doomed, kept = server.spawn(Ship()), server.spawn(Ship())
    client = rc.Client(schema, ADDRESS, network=net, loading=True)
    net.run(4)
    assert [type(event) for event in seen] == [rc.Connected]
    assert not client.ready and len(client.world) == 0 and not server.players
    server.despawn(doomed)
    client.loaded()
    net.run_until(lambda: client.ready)
    assert list(client.world) == [copy_of(kept, client)] and len(seen) == 2


def test_a_held_player_exchanges_messages_and_joins_on_release(net):
    server, schema = serve(net, *CLASSES)
    server.spawn(Ship())

    @server.on(rc.Connected)
    def greet(event):
        event.player.hold()
        server.send(Note(data=b"map"), event.player)

    server.on(Note)(lambda note: note.net.sender.release())
    client = rc.Client(schema, ADDRESS, network=net)
    seen = record(client, Note, rc.Joined, rc.Spawned, rc.Ready)
    net.run(4)
    assert seen == [Note(data=b"map")]
    client.send(Note())
    settle(net)
    assert [type(event) for event in seen] == [Note, rc.Joined, rc.Spawned, rc.Ready]


def test_one_who_never_joins_takes_a_slot_and_is_abandoned_not_left(net):
    server, schema = serve(net, *CLASSES, max_players=1)
    seen = record(server, rc.Joined, rc.Left, rc.Abandoned)
    loading = rc.Client(schema, ADDRESS, network=net, loading=True)
    net.run(4)
    late = rc.Client(schema, ADDRESS, network=net)
    net.run_until(lambda: late.closed)
    loading.close()
    net.run(1)
    assert late.reason.cause is rc.Cause.FULL and [type(e) for e in seen] == [rc.Abandoned]


def test_a_player_waits_as_long_as_their_client_answers_and_no_longer():
    net = Network(latency=0.01, step=0.1)
    server, schema = serve(net, *CLASSES)
    seen = record(server, rc.Connected, rc.Abandoned)
    client = rc.Client(schema, ADDRESS, network=net, loading=True)
    net.run(300)
    assert len(seen) == 1 and seen[0].player.stats.bytes_sent < 300 * 200
    net.pause(client)
    net.run(41)
    assert seen[1].reason.cause is rc.Cause.TIMED_OUT


@pytest.mark.parametrize("local", [False, True])
def test_a_player_is_ready_from_each_download_until_they_move_or_leave(net, local):
    server, schema = serve(net, *CLASSES)
    connected = record(server, rc.Connected)
    remote = partial(rc.Client, schema, ADDRESS, network=net)
    client = (server.local_client if local else remote)(loading=True)
    net.run_until(lambda: connected)
    player = connected[0].player
    for world in (server.world, server.add_world("cave")):
        server.spawn(Ship(log=list(range(5000))), world=world)
        player.move_to(world)
        net.run(2)
        assert not player.ready and not client.ready
        client.loaded()
        net.run_until(lambda: player.ready)
        net.run(1 / 120)  # a pipe delivers before its reader is updated
        assert client.ready and len(client.world) == 1
    player.kick()
    assert not player.ready


def test_a_messages_only_client_is_sent_no_objects_and_writes_none(net):
    server, schema = serve(net, *CLASSES)
    server.on(Note)(server.send)
    client = join(net, schema, replicate=False)
    ship, heard = server.spawn(Ship(), server.players[0]), record(client, Note)
    ship.x = 1
    client.send(Note())
    settle(net)
    assert heard == [Note()] and len(client.world) == 0
    with pytest.raises(RuntimeError, match="replicate=False"):
        client.spawn(Ship())
    assert server.players[0].ready


def test_a_listen_servers_player_sees_what_a_remote_one_sees(net):
    server, schema = serve(net, *CLASSES)
    ship = server.spawn(Ship())
    net.run(0.1)
    ship.x = 1
    clients = server.local_client("ada"), rc.Client(schema, ADDRESS, network=net)
    seen = [record(c, rc.Spawned, rc.Changed, rc.Despawned, rc.Ready, Note) for c in clients]
    net.run_until(lambda: all(client.ready for client in clients))
    for change in (lambda: setattr(ship, "x", 2), lambda: server.send(Note())):
        change()
        settle(net)
    server.despawn(ship)
    settle(net)
    for events in seen:
        assert [type(e) for e in events] == [rc.Spawned, rc.Ready, rc.Changed, Note, rc.Despawned]
        assert (events[0].reason, events[2].old) == (rc.SpawnReason.DOWNLOADED, {"x": 1})
        assert events[0].obj is not ship


def test_a_listen_servers_player_writes_spawns_and_leaves_like_any_other(net):
    server, schema = serve(net, *CLASSES)
    local, remote = server.local_client("host"), join(net, schema)
    ship = local.spawn(Ship())
    net.run(0.2)
    ship.x = 3
    settle(net)
    assert copy_of(ship, remote).x == 3
    local.close()
    settle(net)
    assert len(remote.world) == 0 and [player.name for player in remote.players] == ["ada"]


def test_a_listen_servers_player_can_be_refused_and_kicked():
    net = Network()
    server, _ = serve(net, *CLASSES, max_players=1)
    first, second = server.local_client(), server.local_client()
    net.run(0.2)
    server.players[0].kick("bye")
    net.run(0.2)
    assert first.reason == "bye" and second.reason.cause is rc.Cause.FULL


@pytest.mark.parametrize("played", [0, 1])
def test_a_listen_servers_player_is_disconnected_when_it_closes(played):
    net = Network()
    server, _ = serve(net, *CLASSES)
    local = server.local_client()
    net.run(played)
    server.close()
    net.run(0.1)
    assert local.reason == "the server was closed"


def test_a_local_client_that_is_never_updated_is_dropped_at_the_backlog_limit():
    net = Network()
    server, _ = serve(net, *CLASSES, backlog=1 << 20)
    net.pause(server.local_client())
    left = record(server, rc.Left)
    server.on(rc.Tick)(lambda tick: server.send(Note(data=bytes(100_000))))
    net.run(10)
    assert [event.reason.cause for event in left] == [rc.Cause.OVERFLOW]


def test_a_local_client_that_is_not_updated_is_soon_sent_no_more_state_and_catches_up():
    net = Network(step=1 / 30)
    server, _ = serve(net, *CLASSES)
    ships, local = [server.spawn(Ship()) for _ in range(1000)], server.local_client()
    net.run(0.1)
    net.pause(local)
    sent = []
    for tick in range(700):
        for n, ship in enumerate(ships):
            ship.x = (tick * n + 1) ** 5 % 2**62
        server.step()
        sent.append(server.players[0].stats.bytes_sent)
    assert sent[-1] == sent[-50]
    net.resume(local)
    settle(net, 1)


def test_worlds_on_one_port_keep_their_objects_apart(net):
    server, schema = serve(net, *CLASSES)
    cave = server.add_world("cave")
    server.on(rc.Joined)(lambda e: e.player.move_to(server.worlds[e.player.name]))
    ours, theirs = server.spawn(Ship()), server.spawn(Ship(), world=cave)
    main, caver = join(net, schema, "main"), join(net, schema, "cave")
    settle(net)
    assert list(main.world) == [copy_of(ours, main)]
    assert list(caver.world) == [copy_of(theirs, caver)] and caver.world.name == "cave"
    assert cave.players == [player_of(caver, server)]


def test_a_moved_player_loses_one_world_and_plays_in_the_next(net):
    server, schema = serve(net, *CLASSES)
    client, cave = join(net, schema), server.add_world("cave")
    player = server.players[0]
    old = server.spawn(Ship(), player)
    settle(net)
    seen = record(client, rc.Spawned, rc.Despawned, rc.Moved, rc.Ready)
    copy_of(old, client).x = 1
    player.move_to(cave)
    new = server.spawn(Ship(), player)
    settle(net)
    assert [type(event) for event in seen] == [rc.Despawned, rc.Moved, rc.Spawned, rc.Ready]
    copy_of(new, client).x = 2
    copy_of(new, client).log.append(2)
    client.spawn(Ship(x=3))
    settle(net)
    assert [ship.x for ship in cave] == [2, 3] and not old.net.alive
    assert server.stats.refused == 0


def test_what_a_owner_spawned_for_one_world_never_lands_in_the_next(net):
    server, schema = serve(net, *CLASSES)
    client, cave = join(net, schema), server.add_world("cave")
    client.spawn(Ship())
    client.place(House(), "barn")
    unmatched = record(client, rc.Unmatched)
    server.players[0].move_to(cave)
    client.update()
    settle(net)
    assert len(cave) == len(client.world) == server.stats.refused == 0 and not unmatched


def test_what_stays_behind_is_the_hosts_to_write_until_its_owner_returns(net):
    server, schema = serve(net, *CLASSES)
    client, cave = join(net, schema), server.add_world("cave")
    player = server.players[0]
    house = server.spawn(House(), player)
    player.move_to(cave)
    house.x = 1
    settle(net)
    player.move_to(server.world)
    settle(net)
    copy_of(house, client).x += 1
    settle(net)
    assert house.x == 2


def test_a_loading_client_loads_each_world_that_it_is_moved_to(net):
    server, schema = serve(net, *CLASSES)
    cave = server.add_world("cave")
    server.place(House(x=1), "barn")
    server.place(House(x=2), "barn", world=cave)
    client = rc.Client(schema, ADDRESS, network=net, loading=True)
    for world, x in [(server.world, 1), (cave, 2), (server.world, 1)]:
        for player in server.players:
            player.move_to(world)
        net.run(3)
        assert not client.ready
        barn = client.place(House(), "barn")
        client.loaded()
        net.run_until(lambda: client.ready)
        assert barn.x == x


def test_a_world_can_be_removed_once_its_players_have_gone(net):
    server, schema = serve(net, *CLASSES)
    cave = server.add_world("cave")
    join(net, schema)
    ship, player = server.spawn(Ship(), world=cave), server.players[0]
    player.move_to(cave)
    with pytest.raises(ValueError, match="still has players"):
        server.remove_world(cave)
    player.move_to(server.world)
    server.remove_world(cave)
    settle(net)
    assert not ship.net.alive and list(server.worlds) == ["main"]
    with pytest.raises(ValueError, match="not one of this node's worlds"):
        player.move_to(cave)


def test_a_client_knows_only_a_players_id_and_name():
    net = Network()
    client = join(net, serve(net, *CLASSES)[1])
    with pytest.raises(rc.AuthorityError, match="the rest is the host's"):
        client.player.kick()


def test_an_object_that_a_node_cannot_act_on_is_refused_with_the_cause(net):
    server, schema = serve(net, *CLASSES)
    ship, wreck = server.spawn(Ship()), server.spawn(Ship())
    server.despawn(wreck)
    copy = copy_of(ship, join(net, schema))
    for obj, cause in ((Ship(), "not spawned yet"), (wreck, "despawned"), (copy, "another node")):
        with pytest.raises(ValueError, match=cause):
            server.despawn(obj)
    with pytest.raises(RuntimeError, match="not ready"):
        rc.Client(schema, ADDRESS, network=net).spawn(Ship())
