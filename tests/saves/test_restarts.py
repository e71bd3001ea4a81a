"""What a server with a store has again after a close or a crash."""

import heapq
from collections import Counter
from dataclasses import dataclass

import pytest
from compatibility import sample_game as museum
from games import ADDRESS, join, record, settle
from saves.market import SCHEMA, Bank, Charm, Hero, Item, Spark, admit, log_in, start

import replicast as rc
from replicast import cli
from replicast.storage import world_changes
from replicast.testing import Network, Store


@pytest.fixture
def net():
    return Network(seed=1, latency=0.01, step=1 / 30)


def serve(net, store, schema=SCHEMA, **options):
    return rc.Server(schema, ADDRESS, store=store, network=net, **options)


@pytest.mark.parametrize("ending", ["close", "crash"])
def test_every_kind_of_value_is_back_exactly(net, tmp_path, ending):
    server = serve(net, tmp_path / "world.db", museum.SCHEMA)
    assert not server.restored
    join(net, museum.SCHEMA)
    urn = server.spawn(museum.Exhibit(**museum.FOUND), server.players[0])
    urn.beside = server.spawn(museum.Exhibit(pos=(0.1, 0.3)))
    urn.net.add(museum.Label(text="fragile"))
    server.tie(urn, urn.beside)
    net.run(1)
    museum.restore(urn)
    urn.net.groups = {"east", 2}
    net.run(1)
    urn.net.priority = 4
    if ending == "crash":
        net.run(1)
    server.close() if ending == "close" else net.crash(server)

    again = serve(net, tmp_path / "world.db", museum.SCHEMA)
    back, plinth = again.world.all(museum.Exhibit)
    assert again.restored and again.invite == server.invite and again.tick >= 60
    assert (back.net.id, museum.values_of(back)) == (urn.net.id, museum.RESTORED)
    assert (back.net.groups, back.net.priority, back.net.owner.name) == ({"east", 2}, 4, "ada")
    assert back.beside is plinth and plinth.pos == (0.1, 0.3) and not back.net.owner.connected
    assert back.net.get(museum.Label).text == "fragile"
    client = join(net, museum.SCHEMA, "bob")
    again.hide(back, again.players[0])
    net.run(0.2)
    assert len(client.world) == 0  # the plinth is tied to it
    again.close()


def test_arrays_unions_and_host_fields_are_saved_in_worlds_and_accounts(net, tmp_path, capsys):
    np = pytest.importorskip("numpy")
    from numpy.typing import NDArray

    @dataclass(frozen=True)
    class Move:
        to: int

    @dataclass(frozen=True)
    class Rest:
        ticks: int

    class Farm(rc.Replica, orphans="store"):
        tiles: NDArray[np.uint8] = rc.field(shape=(64, 64))
        order: Move | Rest | None = None
        notes: str = rc.field(default="", visible=rc.HOST)

    server = serve(net, path := tmp_path / "world.db", schema := rc.Schema("farms", [Farm]))
    server.on(rc.JoinRequested)(admit)
    join(net, schema)
    blank = np.zeros((64, 64), "uint8")
    farms = [server.spawn(Farm(tiles=blank), owner) for owner in (None, *server.players)]
    net.run(1)
    for farm in farms:
        farm.tiles[3, 4], farm.order, farm.notes = 9, Rest(2), "secret"
    net.run(1)
    net.crash(server)
    with serve(net, path, schema) as server, server.offline("ada") as world:
        farms = [*server.world, *world]
        found = [(each.tiles[3, 4], each.tiles.sum(), each.order, each.notes) for each in farms]
        assert found == [(9, 9, Rest(2), "secret")] * 2
        farms[1].tiles[0, 0] = 1
    with serve(net, path, schema) as server, server.offline("ada") as world:
        assert [each.tiles.sum() for each in world] == [10]
    assert cli.main(["store", "export", str(path)]) == 0
    assert capsys.readouterr().out.count('"order": {"Rest": {"ticks": 2}}') == 2


def test_a_close_between_updates_loses_nothing(net):
    server, bank = start(net, store := Store(net))
    _, hero = log_in(net, server, "ada")
    hero.gold, bank.trades = 7, 5
    hero.bag.append(bank.bag.pop())
    server.despawn(bank.bag.pop())
    server.close()

    server, bank = start(net, store)
    assert (bank.trades, len(bank.bag), server.world.all(Hero)) == (5, 10, [])
    _, back = log_in(net, server, "ada")
    assert (back.net.id, back.gold, back.bag[0].number) == (hero.net.id, 7, 11)


def test_what_left_handlers_do_at_a_close_is_saved(net):
    server, bank = start(net, store := Store(net))
    log_in(net, server, "ada")
    server.on(rc.Left)(lambda _: setattr(bank, "trades", 9))
    server.on(rc.Tick)(lambda _: server.close())
    net.run(0.1)
    assert start(net, store)[1].trades == 9


def test_an_edit_that_bypasses_a_list_is_saved(net):
    class Queue(rc.Replica):
        due: list[int] = rc.field(default_factory=list)

    schema = rc.Schema("queue", [Queue])
    with serve(net, store := Store(net), schema) as server:
        queue = server.spawn(Queue(due=[5]))
        net.run(1)
        heapq.heappush(queue.due, 2)
    assert serve(net, store, schema).world.all(Queue)[0].due == [2, 5]


@pytest.mark.parametrize("autosave", [0.3, 1, 2])
def test_a_crash_loses_at_most_autosave_seconds(net, autosave):
    store = Store(net)
    for step in range(6):
        server, bank = start(net, store, autosave=autosave)
        bank.trades = 0
        server.on(rc.Tick)(lambda _, bank=bank: setattr(bank, "trades", bank.trades + 1))
        net.run(autosave * (1 + step / 7))
        net.crash(server)
        with serve(net, store) as again:
            assert 0 <= bank.trades - again.world.all(Bank)[0].trades <= autosave * 30


def test_save_replies_once_the_tick_is_durable(net):
    server, bank = start(net, store := Store(net, latency=0.3), autosave=600)
    net.run(1)
    bank.trades = 1
    reply = server.save()
    net.run(0.25)
    assert not reply.done
    net.run_until(lambda: reply.done, timeout=0.2)
    assert reply.result() is None
    net.crash(server)
    assert start(net, store)[1].trades == 1


def test_a_full_disk_fails_save_is_announced_once_and_is_retried(net):
    server, bank = start(net, store := Store(net))
    failures = record(server, rc.SaveFailed)
    net.run(1)
    store.full, bank.trades = True, 1
    reply = server.save()
    net.run(3)
    with pytest.raises(rc.CallError, match="disk is full"):
        reply.result()
    assert ["disk is full" in each.reason for each in failures] == [True]
    store.full, bank.gold = False, 2
    net.run(2)
    net.crash(server)

    server, bank = start(net, store)
    assert (bank.trades, bank.gold) == (1, 2)
    store.full, bank.gold = True, 3
    with pytest.raises(rc.StoreError, match="disk is full"):
        server.close()
    store.full = False
    assert start(net, store)[1].gold == 2


def test_ids_are_not_reused_even_if_they_were_never_saved(net):
    store, seen = Store(net), []
    for ending in ["crash", "crash", "close", "crash"]:
        server = serve(net, store, autosave=600)
        net.run(0.1)
        client = join(net, SCHEMA)
        seen += [server.spawn(Item()).net.id, -client.player.id]
        client.close()
        net.crash(server) if ending == "crash" else server.close()
    assert len(set(seen)) == len(seen)


def test_a_world_that_was_never_saved_is_not_restored(net):
    store = Store(net)
    net.crash(first := serve(net, store))
    with pytest.raises(ZeroDivisionError), serve(net, store) as server:
        assert not server.restored and server.invite == first.invite
        server.spawn(Item())
        server.spawn(Item(number=1 // 0))
    with serve(net, store) as server:
        assert not server.restored and not len(server.world)
    assert serve(net, store).restored


def test_ctrl_c_halfway_through_a_trade_keeps_the_last_whole_tick(net):
    server, bank = start(net, store := Store(net))
    net.run(1)

    @server.on(rc.Tick)
    def interrupted(tick):
        bank.gold -= 1
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt), server:
        net.run(1)
    assert start(net, store)[1].gold == 1000


def test_level_objects_bind_again_and_destroyed_ones_stay_so(net):
    def load_level(node):
        return [node.place(Item(number=1), key) for key in ("kept", "looted")]

    with serve(net, store := Store(net)) as server:
        kept, looted = load_level(server)
        kept.number = 2
        kept.net.add(Charm(power=3))
        server.spawn(Bank(bag=[kept]))
        server.despawn(looted)

    server = serve(net, store)
    spawns = record(server, rc.Spawned)
    again, looted = load_level(server)
    assert (again.net.id, again.number, again.net.get(Charm).power) == (kept.net.id, 2, 3)
    assert server.world.all(Bank)[0].bag == [again] and not looted.net.alive
    client = rc.Client(SCHEMA, ADDRESS, network=net)
    theirs = load_level(client)
    settle(net, 0.5)
    assert [(each.net.alive, each.number) for each in theirs] == [(True, 2), (False, 1)]
    assert [event.obj for event in spawns].count(again) == 1
    assert server.place(Item(), "looted").net.alive  # it grows back
    with pytest.raises(ValueError, match="already placed"):
        server.place(Item(), "kept")


def test_worlds_are_back_and_a_removed_one_is_not(net):
    with serve(net, store := Store(net)) as server:
        cave, gone = server.add_world("cave: 1"), server.add_world("gone")
        server.despawn(server.place(Item(), "key", world=gone))
        server.spawn(Item(), world=gone)
        item = server.spawn(Item(), world=cave)
        net.run(1)
        item.number = 4  # in a world at rest
        server.remove_world(gone)
    with serve(net, store) as server:
        assert list(server.worlds) == ["main", "cave: 1"]
        assert [item.number for item in server.add_world("cave: 1")] == [4]
        server.add_world("gone")
        with pytest.raises(ValueError, match="a name of its own"):
            server.add_world("cave: 1")
    server = serve(net, store)
    assert not len(server.worlds["gone"])
    assert server.place(Item(), "key", world=server.worlds["gone"]).net.alive


def test_unsaved_classes_and_what_they_contain_are_left_out(net):
    with serve(net, store := Store(net)) as server:
        moved, taken = server.spawn(Item(number=1)), Item(number=2)
        moved.net.add(Charm())
        spark = server.spawn(Spark(bag=[taken]))
        net.run(1)
        spark.bag[0] = moved
        net.run(1)
    server = serve(net, store)
    assert [each.number for each in server.world] == [2] and not server.world.all(Charm)


def test_restored_objects_get_a_registered_subclass(net):
    class ServerBank(Bank):
        audits: int = rc.local(default=3)

    store = Store(net)
    for trades in range(3):
        with serve(net, store) as server:
            server.register(Bank, ServerBank)
            (bank,) = server.world.all(Bank) or [server.spawn(ServerBank(bag=[Item()]))]
            assert (type(bank), bank.audits, bank.trades) == (ServerBank, 3, trades)
            assert bank.bag[0].net.container is bank
            bank.trades += 1


def test_a_key_file_comes_before_the_stores_key(net, tmp_path):
    plain = serve(net, None, key_file=tmp_path / "key")
    with plain, pytest.raises(RuntimeError, match="has no store"):
        plain.save()
    assert serve(net, Store(net), key_file=tmp_path / "key").invite == plain.invite


@pytest.mark.parametrize("ticks_after_a_save", [0, 4, 8])
def test_a_burst_of_spawns_is_saved_in_time_and_in_even_shares(ticks_after_a_save, monkeypatch):
    monkeypatch.setattr(world_changes, "STEPS_PER_TICK", 4)
    net, shares = Network(step=1 / 30), Counter()
    server = rc.Server(SCHEMA, store=(store := Store(net)), network=net)
    net.run((1 + ticks_after_a_save) / 30)
    pack = world_changes._identity  # which is called once for each new object
    monkeypatch.setattr(
        world_changes, "_identity", lambda *it: shares.update([server.tick]) or pack(*it)
    )
    for number in range(600):
        server.spawn(Item(number=number))
    net.run(1 - ticks_after_a_save / 30)
    net.crash(server)
    assert shares.total() == 600 and max(shares.values()) <= 60
    assert len(rc.Server(SCHEMA, store=store, network=net).world.all(Item)) == 600
