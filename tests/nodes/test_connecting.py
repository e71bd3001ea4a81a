"""Connecting, every way of being refused, and every way that a connection ends."""

from bisect import bisect_left
from random import Random

import pytest
from games import ADDRESS, copy_of, join, player_of, record, serve, settle

import replicast as rc
from replicast.link.wire import SEALED
from replicast.testing import Network


class Crate(rc.Replica):
    weight: int = 0


class Note(rc.Message):
    n: int = 0


def refusal(net, schema, address=ADDRESS, **options):
    client = rc.Client(schema, address, network=net, **options)
    seen = record(client, rc.Disconnected, rc.Ready)
    net.run_until(lambda: client.closed, timeout=30)
    assert seen == [rc.Disconnected(client.reason)]
    assert not client.ready
    return client.reason


def test_everyone_lists_the_same_players_in_the_order_they_joined(net):
    server, schema = serve(net, Crate)
    clients = [join(net, schema, name) for name in ("ada", "bo", "cy")]
    net.run(2)
    for node in (server, *clients):
        assert [(p.id, p.name) for p in node.players] == [(1, "ada"), (2, "bo"), (3, "cy")]
    assert clients[1].player is clients[1].players[1]


def test_a_full_server_refuses_until_a_slot_is_free(net):
    server, schema = serve(net, Crate, max_players=1)
    first = join(net, schema)
    reason = refusal(net, schema)
    assert reason.cause is rc.Cause.FULL and "full" in reason
    first.close()
    net.run_until(lambda: not server.players)
    assert join(net, schema).player.id == 2


def test_a_wrong_token_is_refused_in_the_words_of_the_game(net):
    server, schema = serve(net, Crate)

    @server.on(rc.JoinRequested)
    def check(request):
        assert "sesame" not in repr(request)
        if request.token != "sesame":
            request.refuse(f"wrong password,\n{request.name}")

    reason = refusal(net, schema, name="eve", token="barley", server_key=server.public_key)
    assert (reason, reason.cause) == ("wrong password, eve", rc.Cause.REFUSED)
    ada = join(net, schema, token="sesame", server_key=server.public_key)
    assert player_of(ada, server).token == "sesame"


@pytest.mark.parametrize("handler", [lambda request: False, lambda request: 1 / 0])
def test_an_admission_handler_that_returns_false_or_raises_refuses(net, handler):
    server, schema = serve(net, Crate)
    server.on(rc.JoinRequested)(handler)
    assert refusal(net, schema).cause is rc.Cause.REFUSED


def test_a_server_with_another_key_never_hears_the_token(net):
    server, schema = serve(net, Crate)
    requests = record(server, rc.JoinRequested)
    reason = refusal(net, schema, token="secret", server_key="ab" * 32)
    assert reason.cause is rc.Cause.WRONG_KEY and "key" in reason
    assert requests == []


def test_a_key_file_lets_a_pin_outlive_the_server(net, tmp_path):
    server, schema = serve(net, Crate, key_file=tmp_path / "key")
    pin = server.public_key
    server.close()
    serve(net, Crate, key_file=tmp_path / "key")
    assert join(net, schema, server_key=pin).ready


def test_a_damaged_key_file_is_named_and_takes_no_port(tmp_path):
    net, path = Network(), tmp_path / "key"
    path.write_text("not a key")
    path.chmod(0o600)
    with pytest.raises(ValueError, match=path.name):
        serve(net, Crate, key_file=path)
    assert serve(net, Crate)[0].ready


def test_another_schema_is_refused_by_class_and_field(net):
    serve(net, Crate)

    class Other:
        class Crate(rc.Replica):
            weight: str = ""

    reason = refusal(net, rc.Schema("test", [Other.Crate]))
    assert reason.cause is rc.Cause.SCHEMA and "Crate.weight" in reason


def test_silence_is_reported_with_the_address_after_the_timeout(net):
    reason = refusal(net, rc.Schema("test", [Crate]), "nowhere:1234", timeout=2)
    assert reason.cause is rc.Cause.NO_ANSWER and "nowhere:1234" in reason
    assert 2 <= net.now < 2.5


def test_a_port_in_use_is_named_and_the_first_server_plays_on(net):
    _, schema = serve(net, Crate)
    with pytest.raises(OSError, match=r"server:7777.*in use"):
        serve(net, Crate)
    assert join(net, schema).ready


@pytest.mark.parametrize("kind", [rc.Server, rc.Client])
@pytest.mark.parametrize("address", ["server", "server:port", "server:77777", "::1:7777"])
def test_a_mistyped_address_raises_at_once(kind, address):
    net = Network()
    with pytest.raises(ValueError, match=address):
        kind(rc.Schema("test", [Crate]), address, network=net)
    assert net.nodes == []


@pytest.mark.parametrize(
    ("kind", "option", "value"),
    [
        (rc.Server, "tick_rate", 0),
        (rc.Server, "tick_rate", float("nan")),
        (rc.Server, "max_players", 0),
        (rc.Server, "grace", -1),
        (rc.Server, "timeout", "10"),
        (rc.Client, "server_key", "abc"),
        (rc.Client, "name", "x" * 257),
        (rc.Client, "token", 7),
        (rc.Client, "conditions", {"loss": 0.1}),
    ],
)
def test_a_bad_option_is_named(kind, option, value):
    with pytest.raises((TypeError, ValueError), match=option):
        kind(rc.Schema("test", [Crate]), ADDRESS, network=Network(), **{option: value})


def test_the_longest_name_and_token_get_in(net):
    server, schema = serve(net, Crate)
    random = Random(1)
    token = "".join(chr(random.randrange(0x10000, 0x20000)) for _ in range(4096))
    client = join(net, schema, "🚀" * 256, token=token, server_key=server.public_key)
    assert player_of(client, server).token == token


def test_the_longest_hello_that_gets_in_can_also_come_back(net):
    name = "x" + Random(1).randbytes(15_000).hex()
    wide = type(Note)("Wide", (rc.Message,), {"__annotations__": {name: int}, name: 0})
    server, schema = serve(net, wide, grace=5)

    def is_refused(length):
        try:
            rc.Client(schema, server.invite, token="🚀" * length, network=Network()).close()
        except ValueError as error:
            return "the token and the schema's description make a hello of" in str(error)
        return False

    length = bisect_left(range(4097), True, key=is_refused)
    assert 0 < length < 4096
    with pytest.raises(ValueError, match="make a hello of"):
        rc.Peer(schema, join=server.invite, token="🚀" * length, network=Network())
    client = join(net, schema, "", token="🚀" * (length - 1), timeout=1, server_key=rc.ANY_KEY)
    seen = record(client, rc.Interrupted, rc.Resumed)
    net.partition(client, server)
    net.run_until(lambda: seen)
    net.heal()
    net.run_until(lambda: isinstance(seen[-1], rc.Resumed))


def test_a_kicked_player_gets_their_messages_and_then_the_reason(net):
    server, schema = serve(net, Note)
    ada, bo = join(net, schema), join(net, schema, "bo")
    heard, left = record(ada, Note, rc.Disconnected), record(server, rc.Left)
    gossip, player = record(bo, rc.Left), player_of(ada, server)
    server.send(Note(n=1), player)
    player.kick("no camping")
    player.kick("twice")
    net.run(4)
    assert heard == [Note(n=1), rc.Disconnected("no camping")]
    assert left == [rc.Left(player, "no camping")] and not player.connected
    assert ada.reason.cause is left[0].reason.cause is gossip[0].reason.cause is rc.Cause.KICKED
    assert "camping" not in gossip[0].reason
    assert [p.name for p in bo.players] == ["bo"]


def test_a_player_kicked_by_the_handler_of_an_earlier_join_never_joins():
    net = Network()
    server, _ = serve(net, Crate)
    waiting, seen = record(server, rc.Connected), record(server, rc.Joined, rc.Left, rc.Abandoned)
    server.on(rc.Joined)(lambda event: waiting[1].player.kick())
    server.local_client("ada")
    server.local_client("bo")
    settle(net, 1)
    assert [(type(e), e.player.name) for e in seen] == [(rc.Joined, "ada"), (rc.Abandoned, "bo")]
    assert [p.name for p in server.players] == ["ada"]


def test_a_closing_client_is_heard_to_its_last_message():
    net = Network(latency=0.05)
    server, schema = serve(net, Note)
    seen = record(server, Note, rc.Left)
    with join(net, schema) as client:
        client.send(Note(n=1))
    net.run(0.5)
    assert seen[0] == Note(n=1) and seen[1].reason.cause is rc.Cause.CLOSED
    client.close()
    client.update()
    with pytest.raises(RuntimeError, match="closed"):
        client.send(Note())


def test_a_closing_server_sends_its_last_tick_and_says_so():
    net = Network(latency=0.05)
    server, schema = serve(net, Crate, Note)
    client = join(net, schema)
    seen = record(client, Note, rc.Disconnected)
    crate = server.spawn(Crate())
    server.send(Note(n=1))
    server.close()
    net.run(0.5)
    assert seen == [Note(n=1), rc.Disconnected("the server was closed")]
    assert copy_of(crate, client) is not None


def test_a_quiet_connection_lasts_and_a_cut_one_times_out_on_both_sides(net):
    server, schema = serve(net, Crate, timeout=3, grace=0)
    client = join(net, schema, timeout=3)
    left = record(server, rc.Left)
    net.run(10)
    net.partition(server, client)
    net.run(1.5)
    assert client.ready and not left
    net.run(2)
    assert client.reason.cause is left[0].reason.cause is rc.Cause.TIMED_OUT


def cut_short(data, random):
    return data[: random.randrange(len(data))]


def forged(data, random):
    at = random.randrange(len(data))
    return data[:at] + bytes([data[at] ^ 1 << random.randrange(8)]) + data[at + 1 :]


def garbage(data, random):
    return random.randbytes(random.randrange(1500))


def replayed(data, random):
    return data


@pytest.mark.parametrize("spoil", [cut_short, forged, garbage, replayed])
def test_bad_packets_are_counted_and_change_nothing(net, spoil):
    server, schema = serve(net, Crate, Note)
    packets, targets, random = [], [], Random(1)
    net.tap(lambda *packet: packets.append(packet))
    client = join(net, schema)
    crate = server.spawn(Crate())
    heard = [record(node, Note, rc.Joined, rc.Left, rc.Disconnected) for node in (server, client)]
    for n in range(20):
        crate.weight = n
        client.send(Note(n=n))
        server.send(Note(n=n))
        net.run(0.1)
        for data, source, destination in random.choices(packets, k=40):
            net.inject(spoil(data, random), source, destination)
            if spoil is replayed or data[0] >= SEALED:  # a changed knock may be a stranger's first
                targets.append(destination)
    settle(net)
    assert heard == [[Note(n=n) for n in range(20)]] * 2
    for node in (server, client):  # the first copy of a packet that was lost is news
        assert node.stats.packets_dropped > 0.8 * targets.count(node.address) > 50
