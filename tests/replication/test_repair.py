"""Refreshing, and the audit that finds a replica gone wrong."""

import random

import pytest
from games import copy_of, join, record, serve, settle
from replication.watching import TICK

import replicast as rc
from replicast.replication.world_state import WorldState


class Crate(rc.Replica):
    weight: int = 0
    x: float = rc.field(default=0.0, precision=0.1)
    slow: int = rc.field(default=0, rate=2)
    photo: bytes = b""
    items: list[int] = rc.field(default_factory=list)
    under: "Crate | None" = None
    price: int = rc.field(default=0, per_viewer=lambda crate, player: crate.price + player.id)


def corrupt(copy, **values):
    """Do what only a bug could: write to a replica without the authority."""
    entity = copy.__entity__
    for name, value in values.items():
        column = entity.class_layout.columns[name]
        column.store(entity.store.tables[column.group], entity.row, value)


@pytest.mark.parametrize("whole_world", [False, True])
def test_a_refresh_mends_a_replica_in_place(net, whole_world):
    server, schema = serve(net, Crate)
    crate = server.spawn(Crate(weight=5, items=[1]))
    client = join(net, schema)
    copy = copy_of(crate, client)
    events = record(client, rc.Spawned, rc.Changed, rc.Despawned, rc.Ready)
    corrupt(copy, weight=6)

    client.refresh(None if whole_world else copy)
    settle(net)
    crate.weight = 7
    settle(net)

    assert events == [rc.Changed(copy, {"weight": 6}), rc.Changed(copy, {"weight": 5})]


def test_a_client_asks_by_itself_for_an_object_whose_update_it_cannot_place(net, monkeypatch):
    def forgetful(state, tick_rate):
        for table in state.stores[0].tables:
            table.window = 0

    server, schema = serve(net, Crate)
    crates = [server.spawn(Crate()) for _ in range(20)]
    with monkeypatch.context() as bug:  # it forgets the states which differences are taken from
        bug.setattr(WorldState, "set_tick_rate", forgetful)
        client = join(net, schema)
    net.latency = 0.25
    net.run(2)
    for tick in range(100):
        for crate in crates[tick // 5 :]:
            crate.weight += 1
        net.run(TICK)

    settle(net, 6)

    assert [crate.weight for crate in client.world.all(Crate)] == list(range(5, 105, 5))


@pytest.mark.parametrize("delivery", ["latest", "reliable"])
def test_a_client_asks_again_for_a_value_that_it_failed_to_read(net, delivery):
    failures = []

    def read(source):
        if failures:
            raise failures.pop()
        return complex(source.read_int())

    def write(out, value):
        out.write_int(int(value.real))

    class Dial(rc.Replica):
        value: complex = rc.field(
            delivery=delivery, codec=rc.Codec(complex, write=write, read=read, immutable=True)
        )

    server, schema = serve(net, Dial)
    dial = server.spawn(Dial(value=1 + 0j))
    client = join(net, schema)
    dial.value = 2 + 0j
    failures.append(OSError("the atlas is not loaded"))
    settle(net)

    assert copy_of(dial, client).value == 2 and client.stats.refused == 1


@pytest.mark.parametrize("name", ["weight", "price"])
def test_an_audit_names_the_field_that_is_wrong_and_mends_it(net, name):
    server, schema = serve(net, Crate, audit=0.5)
    crates = [server.spawn(Crate(weight=n)) for n in range(150)]
    client = join(net, schema)
    found = record(client, rc.Diverged)

    corrupt(copy := copy_of(crates[140], client), **{name: -1})
    settle(net, 5)

    assert set(found) == {rc.Diverged(copy, name)}


def test_without_an_audit_a_wrong_field_stays_wrong(net):
    server, schema = serve(net, Crate)
    crate = server.spawn(Crate())

    corrupt(copy_of(crate, join(net, schema)), weight=-1)

    with pytest.raises(AssertionError, match="weight"):
        settle(net)


@pytest.mark.parametrize("seed", range(3))
def test_an_audit_raises_no_false_alarm_in_a_busy_game(net, seed):
    server, schema = serve(net, Crate, audit=TICK)
    crates = [server.spawn(Crate()) for _ in range(6)]
    found = record(join(net, schema), rc.Diverged)
    rng = random.Random(seed)

    for tick in range(240):
        crate = rng.choice(crates)
        match rng.randrange(7):
            case 0:
                crate.weight = crate.price = tick
            case 1:
                crate.x += 0.03
            case 2:
                crate.slow = tick
            case 3:
                crate.photo = rng.randbytes(rng.choice([5, 1500]))
            case 4:
                crate.items.append(tick)
            case 5:
                crate.under = rng.choice(crates)
            case 6:
                rng.choice([server.hide, server.show, server.show])(crate, server.players[0])
        net.run(TICK)
    settle(net)

    assert found == []
