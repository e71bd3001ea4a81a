"""Values, classes and joining."""

import random
from functools import reduce

import pytest
from games import ADDRESS, copy_of, join, record, serve

import replicast as rc
from replicast.nodes.shared import hello, negotiator
from replicast.testing import Network

MiB = 1 << 20


def replica(name="Thing", /, **annotations):
    return type(rc.Replica)(name, (rc.Replica,), {"__annotations__": annotations})


class Note(rc.Message):
    number: int = 0
    data: bytes = b""
    more: bytes = b""


class Rock(rc.Replica):
    pass


@pytest.fixture
def net():
    return Network(step=1 / 30)


@pytest.mark.parametrize(
    ("annotation", "one", "most"),
    [(bytes, b"x", 16 * MiB), (str, "x", 16 * MiB), (list[int], [0], MiB)],
)
def test_length(net, annotation, one, most):
    thing = replica(it=annotation)
    server, schema = serve(net, thing)
    obj = server.spawn(thing(it=one * most))
    with pytest.raises(ValueError, match=f"{most:,}"):
        obj.it = one * (most + 1)
    assert copy_of(obj, join(net, schema)).it == one * most


def test_message(net):
    server, schema = serve(net, Note)
    heard, most = record(join(net, schema), Note), 16 * MiB - 16  # the rest is lengths
    with pytest.raises(ValueError, match="past the limit"):
        server.send(Note(data=bytes(most), more=bytes(17)))
    server.send(Note(data=bytes(most)))
    net.run_until(lambda: heard, 30)
    assert len(heard[0].data) == most


def test_steps(net):
    class Far(rc.Replica):
        x: float = rc.field(default=0.0, precision=1)

    server, schema = serve(net, Far)
    ends = [server.spawn(Far(x=sign * 2**50)) for sign in (1, -1)]
    for end in ends:
        with pytest.raises(ValueError, match=r"Far\.x"):
            end.x += end.x / 2**50
    assert [far.x for far in join(net, schema).world] == [2**50, -(2**50)]


def test_lanes(net):
    values = {f"n{number}": number for number in range(1024)}
    wide = replica(**dict.fromkeys(values, int))
    server, schema = serve(net, wide)
    assert copy_of(server.spawn(wide(**values)), join(net, schema)).n1023 == 1023
    with pytest.raises(rc.SchemaError, match="more than 1024 values"):
        rc.Schema("wider", [replica(one_more=int, **dict.fromkeys(values, int))])


def test_depth(net):
    deep = reduce(lambda inner, _: list[inner], range(15), int)
    value = reduce(lambda inner, _: [inner], range(15), 7)
    server, schema = serve(net, thing := replica(it=deep))
    assert copy_of(server.spawn(thing(it=value)), join(net, schema)).it == value
    with pytest.raises(rc.SchemaError, match="16 deep"):
        rc.Schema("deeper", [replica(it=list[deep])])


@pytest.mark.parametrize(
    ("name", "fits", "too_long", "limit"),
    [
        (lambda size: "x" * size, 2 * MiB // 3 - 1000, 2 * MiB // 3, "2,097,152 bytes$"),
        (
            lambda size: "x" + random.Random(1).randbytes(size).hex(),
            9_000,
            25_000,
            "24,576 bytes compressed",
        ),
    ],
    ids=["text", "compressed"],
)
def test_description(net, name, fits, too_long, limit):
    """A field's name is in it three times."""
    assert join(net, serve(net, replica(**{name(fits): int}))[1]).ready
    with pytest.raises(rc.SchemaError, match=f"over the limit of {limit}"):
        rc.Server(rc.Schema("long", [replica(**{name(too_long): int})]), "other:1", network=net)


def test_key(net):
    server, schema = serve(net, Rock)
    key = "k" * 1022  # and its quotes
    with pytest.raises(ValueError, match="at most 1024"):
        server.place(Rock(), key + "k")
    placed, client = server.place(Rock(), key), rc.Client(schema, ADDRESS, network=net)
    ours = client.place(Rock(), key)
    net.run_until(lambda: client.ready)
    assert ours.net.id == placed.net.id


def test_players(net):
    server, schema = serve(net, Rock)
    clients = [rc.Client(schema, ADDRESS, network=net) for _ in range(257)]
    net.run_until(lambda: all(client.ready or client.closed for client in clients))
    assert len(server.players) == 256
    assert [client.reason.cause for client in clients if client.closed] == [rc.Cause.FULL]


def test_players_in_a_lifetime(net, monkeypatch):
    monkeypatch.setattr(
        "replicast.nodes.server.admission.MOST_PLAYERS", 3
    )  # of which one is the server
    _, schema = serve(net, Rock)
    for _ in range(2):
        join(net, schema).close()
    last = rc.Client(schema, ADDRESS, network=net)
    net.run_until(lambda: last.closed)
    assert last.reason.cause is rc.Cause.FULL


@pytest.mark.parametrize(("option", "most"), [("name", 256), ("token", 4096)])
def test_name_and_token(net, option, most):
    server, schema = serve(net, Rock)
    with pytest.raises(ValueError, match=option):
        rc.Client(schema, server.invite, network=net, **{option: "x" * (most + 1)})
    join(net, schema, server_key=server.public_key, **{option: "x" * most})
    assert getattr(server.players[0], option) == "x" * most


@pytest.mark.parametrize(
    ("players", "objects", "first"), [(32, 0, 32), (33, 0, 32), (2, 19_999, 2), (2, 20_000, 1)]
)
def test_downloads(net, players, objects, first):
    server, schema = serve(net, Rock)
    for _ in range(objects):
        server.spawn(Rock())
    clients = [rc.Client(schema, ADDRESS, network=net, loading=True) for _ in range(players)]
    net.run(1)
    ticks = []
    server.on(rc.Joined)(lambda _: ticks.append(server.tick))
    for client in clients:
        client.loaded()
    net.run_until(lambda: len(ticks) == players)
    assert ticks == [ticks[0]] * first + [ticks[0] + 1] * (players - first)


def test_refreshes(net):
    server, schema = serve(net, Vein := replica("Vein", ore=bytes))
    server.spawn(Vein(ore=random.Random(1).randbytes(5000)))  # which compression cannot shrink
    client, times = join(net, schema), []
    for _ in range(2):
        before = client.stats.bytes_received
        client.refresh()
        net.run_until(lambda before=before: client.stats.bytes_received > before + 3000)
        times.append(net.now)
        net.run(0.5)
    assert times[1] - times[0] == pytest.approx(2, abs=0.1)


def test_builds():
    packed = [
        hello.pack_schema(rc.Schema("test", [replica(f"Other{n}", x=int)])) for n in range(17)
    ]
    known = negotiator.SchemaNegotiator(rc.Schema("test", [Rock]))
    first = [known.agreement(build) for build in packed[:16]]
    assert [known.agreement(build) for build in packed[:16]] == first
    known.agreement(packed[16])
    assert known.agreement(packed[0]) is not first[0]


def test_early_messages(net):
    server, schema = serve(net, Note)
    client, heard = rc.Client(schema, ADDRESS, network=net), record(server, Note)
    for number in range(10_000):
        client.send(Note(number=number))
    with pytest.raises(RuntimeError, match="10,000 messages"):
        client.send(Note())
    net.run_until(lambda: len(heard) == 10_000)
    assert heard[-1].number == 9999
