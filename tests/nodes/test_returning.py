"""A player outlives an address, and within a grace period a connection."""

import pytest
from games import copy_of, join, record, serve, settle

import replicast as rc


class Ship(rc.Replica, authority=rc.OWNER, owner_spawn=True):
    x: int = 0
    hull: int = rc.field(default=0, authority=rc.HOST)


class Note(rc.Message):
    n: int


class Aside(Note, delivery="unordered"):
    pass


COMINGS = (rc.Joined, rc.Left, rc.Interrupted, rc.Resumed, rc.Ready, rc.Disconnected)


def game(net, patience=2, **options):
    server, schema = serve(net, Ship, Note, Aside, **{"timeout": 2, "grace": 10} | options)
    client = join(net, schema, timeout=patience)
    ship = server.spawn(Ship(), server.players[0])
    net.run_until(lambda: copy_of(ship, client))
    return server, client, ship


def test_a_player_whose_address_changes_carries_on(net):
    server, client, ship = game(net)
    seen, before = record(server, *COMINGS), server.players[0].address
    net.rebind(client)
    copy_of(ship, client).x = ship.hull = 1
    settle(net)
    assert server.players[0].address != before and ship.x == 1 and seen == []


@pytest.mark.parametrize(("timeout", "patience"), [(2, 2), (2, 30), (30, 2)])
@pytest.mark.parametrize("new_address", [False, True])
def test_one_who_returns_in_time_has_lost_and_repeated_nothing(net, timeout, patience, new_address):
    server, client, ship = game(net, patience, timeout=timeout)
    player, copy, doomed = server.players[0], copy_of(ship, client), server.spawn(Ship())
    seen = [record(node, *COMINGS) for node in (server, client)]
    heard = [record(node, Note) for node in (server, client)]
    for n in range(40):
        if n == 5:
            net.partition(server, client)
        for node in (server, client):
            node.send(Note(n=n))
            node.send(Aside(n=n))
        copy.x = ship.hull = n
        net.run(0.1)
    server.despawn(doomed)
    server.spawn(Ship(x=-1))
    client.spawn(Ship(x=-2))
    if new_address:
        net.rebind(client)
    net.heal()
    settle(net, 8)
    for notes in heard:
        assert [note.n for note in notes if type(note) is Note] == list(range(40))
        assert sorted(note.n for note in notes if type(note) is Aside) == list(range(40))
    for events in seen:
        assert [type(event) for event in events] == [rc.Interrupted, rc.Resumed]
    assert list(server.players) == [player] and player.connected and copy_of(ship, client) is copy
    assert [each.x for each in server.world] == [39, -1, -2]


def test_one_who_stays_away_leaves_when_the_grace_period_ends(net):
    server, client, ship = game(net, grace=4)
    left = record(server, rc.Left)
    net.partition(server, client)
    net.run(4)
    assert ship.net.alive and not server.players[0].connected and not client.closed
    net.run(2.5)
    assert left[0].reason.cause is client.reason.cause is rc.Cause.TIMED_OUT
    assert not ship.net.alive


def test_a_slot_is_kept_on_a_full_server(net):
    server, client, _ = game(net, max_players=1)
    net.partition(server, client)
    net.run(3)
    other = server.local_client()
    net.heal()
    settle(net, 5)
    assert other.reason.cause is rc.Cause.FULL and server.players[0].connected


def test_one_who_was_kicked_while_away_cannot_come_back(net):
    server, client, _ = game(net)
    net.partition(server, client)
    net.run(3)
    server.players[0].kick()
    net.heal()
    net.run_until(lambda: client.closed)
    assert client.reason.cause is rc.Cause.EXPIRED


@pytest.mark.parametrize("same_key", [False, True])
def test_a_restarted_server_is_not_mistaken_for_the_old_one(net, tmp_path, same_key):
    key_file = tmp_path / "key" if same_key else None
    server, client, _ = game(net, key_file=key_file)
    net.crash(server)
    successor, _ = serve(net, Ship, Note, Aside, key_file=key_file, grace=10)
    net.run_until(lambda: client.closed)
    assert client.reason.cause is rc.Cause.EXPIRED and "restarted" in client.reason
    assert not successor.players


def test_one_who_is_sent_too_much_while_away_is_dropped(net):
    server, client, _ = game(net, backlog=2000)
    left = record(server, rc.Left)
    net.partition(server, client)
    net.run(3)
    for n in range(1000):
        server.send(Note(n=n))
    net.run(0.5)
    assert left[0].reason.cause is rc.Cause.OVERFLOW


def test_a_goodbye_needs_no_grace_period(net):
    server, client, _ = game(net)
    client.close()
    net.run_until(lambda: not server.players, timeout=1)
