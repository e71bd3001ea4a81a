"""Objects with `orphans="store"`, which leave with their player and wait for their account."""

import pytest
from games import copy_of, record, settle
from saves.market import SCHEMA, Bank, Charm, Hero, Item, admit, hero_of, log_in, log_out, start

import replicast as rc
from replicast.testing import Network, Store


@pytest.fixture
def net():
    return Network(seed=1, latency=0.01, step=1 / 30)


@pytest.mark.parametrize("kept", ["in memory", "in the store", "over a restart"])
def test_an_accounts_objects_leave_and_come_back_with_the_references_to_them(net, kept):
    server, bank = start(net, store := None if kept == "in memory" else Store(net))
    (ada, hero), (bob, friend) = log_in(net, server, "ada"), log_in(net, server, "bob")
    hero.gold, hero.friend, friend.friend, bank.members = 5, friend, hero, [hero, friend]
    hero.bag.append(bank.bag.pop())
    hero.bag[0].net.add(Charm(power=2))
    ids = hero.net.id, hero.bag[0].net.id
    gone = record(bob, rc.Despawned)
    log_out(net, server, ada)
    settle(net, 1.1)
    assert server.world.all(Hero) == [friend] and bank.members == [None, friend]
    assert [event.reason for event in gone] == [rc.DespawnReason.OWNER_LEFT] * len(gone) != []
    bank.members.append(None)  # an edit keeps the reference
    if kept == "over a restart":
        server.close()
        server, bank = start(net, store)
        bob, friend = log_in(net, server, "bob")

    ada, hero = log_in(net, server, "ada")
    assert (hero.net.id, hero.bag[0].net.id) == ids and len(server.world.all(Hero)) == 2
    assert (hero.gold, hero.bag[0].net.get(Charm).power) == (5, 2)
    assert (hero.friend, friend.friend, bank.members) == (friend, hero, [hero, friend, None])
    settle(net, 0.3)
    assert copy_of(friend, bob).friend is copy_of(hero, bob) is not None


def test_what_a_player_made_and_writes_is_theirs_to_write_again(net):
    class Plan(rc.Replica, authority=rc.OWNER, owner_spawn=True, orphans="store"):
        steps: list["Plan | None"] = rc.field(default_factory=list)

    schema, store = rc.Schema("plans", [Plan]), Store(net)
    for run in range(4):
        if run % 2 == 0:
            server = rc.Server(schema, "server:1", store=store, network=net)
            server.on(rc.JoinRequested)(admit)
            violations = record(server, rc.Violation)
        with rc.Client(schema, server.invite, name="ada", network=net) as client:
            net.run_until(lambda client=client: client.ready)
            plan = client.spawn(Plan())
            client.world.all(Plan)[0].steps.append(plan)
            settle(net, 0.3)
            plans = server.world.all(Plan)
            assert (len(plans), plans[0].steps, violations) == (run + 1, plans, [])
        net.run(0.2)
        if run % 2:
            server.close()


def test_a_login_in_the_tick_of_the_logout_gets_the_objects(net):
    server, _ = start(net, Store(net))
    log_in(net, server, "bob")
    _, hero = log_in(net, server, "ada")
    hero.gold = 5
    hero.net.owner.kick()
    server.local_client("ada")
    settle(net, 0.5)
    assert [each.gold for each in server.world.all(Hero)] == [0, 5]


def test_a_guests_objects_are_despawned(net):
    server, _ = start(net, store := Store(net))
    log_out(net, server, log_in(net, server, "")[0])
    log_in(net, server, "")[1].bag.append(Item())
    server.close()
    server, bank = start(net, store)
    assert list(server.world) == [bank, *bank.bag]


def test_objects_follow_their_player_to_another_world_where_they_next_log_in(net):
    server, _ = start(net, store := Store(net))
    cave = server.add_world("cave")
    log_in(net, server, "bob")
    _, hero = log_in(net, server, "ada")
    hero.bag.append(item := Item(number=7))
    id, player = hero.net.id, hero.net.owner
    settle(net, 0.2)
    for world in (cave, server.world):
        player.move_to(world)
    settle(net, 0.3)
    player.move_to(cave)
    assert hero_of(player) is hero and (hero.net.id, hero.bag) == (id, [item]) and item in cave
    settle(net, 1.1)
    net.crash(server)

    server, _ = start(net, store)
    client, hero = log_in(net, server, "ada")
    assert (hero.net.world.name, client.world.name, hero.bag[0].number) == ("cave", "cave", 7)


def test_the_game_trades_with_an_offline_account_and_no_hooks_run_for_it(net):
    server, bank = start(net, store := Store(net))
    client, hero = log_in(net, server, "ada")
    with pytest.raises(ValueError, match="'ada' is in the game"), server.offline("ada"):
        pass
    log_out(net, server, client)
    events = record(server, rc.Spawned, rc.Despawned)
    with server.offline("ada") as world:
        (offline,) = world.all(Hero)
        bank.gold, offline.gold = 990, 10
        offline.bag.append(bank.bag.pop())
        server.spawn(Hero(gold=1), world=world)
    with server.offline("nobody") as world:
        assert not len(world)
    net.run(1.1)
    assert [type(each) for each in events] == [rc.Despawned] and list(server.worlds) == ["main"]
    assert not offline.net.alive
    net.crash(server)

    server, bank = start(net, store)
    log_in(net, server, "ada")
    back, gift = server.world.all(Hero)
    assert (back.net.id, back.gold, back.bag[0].number, gift.gold) == (hero.net.id, 10, 11, 1)
    assert (bank.gold, len(bank.bag), gift.net.owner.account) == (990, 11, "ada")


def test_no_save_or_login_happens_while_an_account_is_open(net):
    server, bank = start(net, store := Store(net))
    log_out(net, server, log_in(net, server, "ada")[0])
    net.run(1)
    with server.offline("ada"):
        bank.gold -= 1
        client = rc.Client(SCHEMA, server.invite, name="ada", network=net)
        net.run(2)
        assert not client.ready
        net.crash(server)
    assert start(net, store)[1].gold == 1000


@pytest.mark.parametrize("online", [True, False])
def test_a_deleted_account_is_gone_from_the_file(net, tmp_path, online):
    server, _ = start(net, path := tmp_path / "world.db")
    client, hero = log_in(net, server, "ada lovelace")
    hero.gold = 5
    net.run(1)
    if not online:
        log_out(net, server, client)
        net.run(1)
    deleted = server.delete_account("ada lovelace")
    assert not deleted.done
    net.run(0.2)
    assert deleted.result() is None
    assert client.closed and not server.world.all(Hero)
    server.close()
    assert b"lovelace" not in path.read_bytes()
    with start(net, path)[0] as server:
        assert log_in(net, server, "ada lovelace")[1].gold == 0 and server.world.all(Bank)


def test_a_stored_class_must_be_saved():
    with pytest.raises(rc.SchemaError, match="cannot have saved=False"):

        class Ghost(rc.Replica, orphans="store", saved=False):
            pass
