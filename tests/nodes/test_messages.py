"""Messages, in each delivery and each direction."""

import pytest
from games import ADDRESS, copy_of, join, player_of, record, serve

import replicast as rc
from replicast.testing import Network


class Ship(rc.Replica, authority=rc.OWNER, owner_spawn=True):
    hull: int = 0


class Ordered(rc.Message):
    n: int = 0
    ship: Ship | None = None
    data: bytes = b""


class Unordered(Ordered, delivery="unordered"):
    pass


class Unreliable(Ordered, delivery="unreliable"):
    pass


class Decree(rc.Message, by=rc.HOST):
    pass


CLASSES = (Ship, Ordered, Unordered, Unreliable, Decree)


@pytest.fixture(params=["down", "up"])
def ends(request, net):
    """A sender and a receiver."""
    server, schema = serve(net, *CLASSES)
    client = join(net, schema)
    return (server, client) if request.param == "down" else (client, server)


def stream(net, ends, kind):
    heard = record(ends[1], kind)
    for n in range(100):
        ends[0].send(kind(n=n))
        net.run(0.02)
    net.run(3)
    return [message.n for message in heard]


def test_reliable_messages_arrive_once_and_in_order(net, ends):
    assert stream(net, ends, Ordered) == list(range(100))


def test_unordered_messages_arrive_once_and_do_not_wait_for_a_lost_one(net, ends):
    heard = stream(net, ends, Unordered)
    assert sorted(heard) == list(range(100))
    assert (heard != sorted(heard)) == bool(net.loss)


def test_unreliable_messages_never_repeat_or_go_back(net, ends):
    heard = stream(net, ends, Unreliable)
    assert heard == sorted(set(heard))
    assert 40 < len(heard) < 100 if net.loss else len(heard) == 100


@pytest.mark.parametrize("kind", [Ordered, Unordered, Unreliable])
def test_an_object_spawned_in_the_same_tick_exists_in_the_handler(net, ends, kind):
    hulls = []
    ends[1].on(kind)(lambda message: hulls.append((message.n, message.ship.hull)))
    for n in range(20):
        ends[0].send(kind(n=n, ship=ends[0].spawn(Ship(hull=n))))
        net.run(0.05)
    net.run(3)
    assert all(n == hull for n, hull in hulls)
    assert len(hulls) >= (5 if kind is Unreliable else 20)


@pytest.mark.parametrize("kind", [Ordered, Unordered])
def test_a_message_of_many_packets_arrives_whole(net, ends, kind):
    heard, data = record(ends[1], kind), bytes(range(256)) * 400
    ends[0].send(kind(data=data))
    net.run_until(lambda: heard, timeout=60)
    assert heard[0].data == data


def test_a_client_may_send_more_in_one_update_than_one_frame_holds():
    net = Network(latency=0.01, step=1 / 30)
    server, schema = serve(net, *CLASSES)
    client, heard = join(net, schema), record(server, Ordered)
    for n in range(9):
        client.send(Ordered(n=n, data=bytes(4 << 20)))
    net.run_until(lambda: client.closed or len(heard) == 9, timeout=30)
    assert [message.n for message in heard] == list(range(9))


def test_thousands_in_one_update_keep_their_order(net, ends):
    heard = record(ends[1], Ordered)
    for n in range(2500):
        ends[0].send(Ordered(n=n))
    net.run_until(lambda: len(heard) == 2500, timeout=60)
    assert [message.n for message in heard] == list(range(2500))


def test_a_message_is_sent_as_it_was_at_the_time(net, ends):
    heard, message = record(ends[1], Ordered), Ordered(n=1)
    ends[0].send(message)
    message.n = 2
    net.run_until(lambda: heard)
    assert heard[0].n == 1


def test_the_server_sends_to_one_to_some_or_to_all(net):
    server, schema = serve(net, *CLASSES)
    heard = [record(join(net, schema, name), Ordered) for name in "abc"]
    a, b, _ = server.players
    server.send(Ordered(n=1), a)
    server.send(Ordered(n=2), iter([a, b, a]))
    server.send(Ordered(n=3), [])
    server.send(Ordered(n=4))
    net.run(3)
    assert [[message.n for message in each] for each in heard] == [[1, 2, 4], [2, 4], [4]]


def test_the_server_knows_the_sender_and_can_pass_a_message_on(net):
    server, schema = serve(net, *CLASSES)
    ada, bo = join(net, schema), join(net, schema, "bo")
    at_server, at_bo = record(server, Ordered), record(bo, Ordered)
    server.on(Ordered)(server.send)
    ada.send(Ordered(n=1))
    net.run_until(lambda: at_bo)
    assert at_server[0].net.sender is player_of(ada, server)
    assert at_bo == [Ordered(n=1)] and at_bo[0].net.sender is None


def test_messages_sent_before_connecting_follow_the_join(net):
    server, schema = serve(net, *CLASSES)
    seen = record(server, rc.Joined, Ordered)
    rc.Client(schema, ADDRESS, network=net).send(Ordered(n=1))
    net.run_until(lambda: len(seen) == 2)
    assert seen == [rc.Joined(server.players[0]), Ordered(n=1)]


def test_a_reference_to_what_is_hidden_or_gone_reads_none(net):
    server, schema = serve(net, *CLASSES)
    client = join(net, schema)
    heard, seen, hidden, gone = record(client, Ordered), *(server.spawn(Ship()) for _ in range(3))
    server.hide(hidden, server.players[0])
    server.despawn(gone)
    for ship in (seen, hidden, gone):
        server.send(Ordered(ship=ship))
    net.run(3)
    assert [message.ship for message in heard] == [copy_of(seen, client), None, None]


def test_a_mistake_in_sending_raises_where_it_is_made():
    class Stranger(rc.Message):
        pass

    net = Network()
    server, schema = serve(net, *CLASSES)
    client = join(net, schema)
    with pytest.raises(TypeError, match="Stranger"):
        server.send(Stranger())
    with pytest.raises(TypeError, match="Stranger"):
        server.on(Stranger)
    with pytest.raises(TypeError, match=r"send\(Ordered\(\)\)"):
        server.send(Ordered)
    with pytest.raises(ValueError, match="not spawned"):
        server.send(Ordered(ship=Ship()))
    with pytest.raises(ValueError, match="not a player of this node"):
        server.send(Ordered(), client.player)
    with pytest.raises(rc.AuthorityError, match="Decree"):
        client.send(Decree())
    with pytest.raises(rc.AuthorityError, match="only to the server"):
        client.send(Ordered(), client.player)


def test_a_player_whose_backlog_overflows_is_dropped_and_told_why(net):
    server, schema = serve(net, *CLASSES, backlog=100_000)
    client = join(net, schema)
    left = record(server, rc.Left)
    for _ in range(20):
        server.send(Ordered(data=bytes(10_000)))
    net.run(2)
    assert left[0].reason.cause is client.reason.cause is rc.Cause.OVERFLOW
