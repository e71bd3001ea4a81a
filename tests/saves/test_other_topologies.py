"""Saved games in a mesh, and accounts' objects in a cluster."""

import socket
from random import Random

import pytest
from cluster.processes import SERVER, Site, free_port, wait
from games import settle
from saves.market import SCHEMA, Bank, Hero, Item, Spark, add_rules, admit, hero_of, new_bank

import replicast as rc
from replicast.cluster import Atlas, Gateway, NatsBus, Worker
from replicast.testing import Bus, Network, Store


@pytest.fixture
def net():
    return Network(seed=1, latency=0.01, step=1 / 30)


def peer(net, name, host=None, **options):
    options |= {"join": host.invite} if host else {"account": name}
    node = add_rules(rc.Peer(SCHEMA, f"{name}:7777", name=name, network=net, **options))
    node.bank = node.place(new_bank() if host is None else Bank(), "bank")
    net.run_until(lambda: node.ready)
    net.run(0.3)
    return node


def gold(host):
    return {each.name: (hero_of(each).gold, len(hero_of(each).bag)) for each in host.players}


def test_another_peer_hosts_the_file_another_day(net):
    ada = peer(net, "ada", store=(store := Store(net)))
    bob, cy = peer(net, "bob", ada), peer(net, "cy", ada)
    for amount, player in enumerate(ada.players, 1):
        hero_of(player).gold = amount
        hero_of(player).bag.append(ada.bank.bag.pop())
    ids = {hero.net.id for hero in ada.world.all(Hero)}
    cy.close()
    net.run(0.5)
    with pytest.raises(rc.AuthorityError):
        bob.save()
    ada.close()
    bob.close()
    net.run(0.5)

    with pytest.raises(rc.StoreError, match="would overwrite"):
        rc.Peer(SCHEMA, "bob:7777", join="ada:7777", store=store, network=net)
    bob = peer(net, "bob", store=store)
    assert bob.restored and gold(bob) == {"bob": (2, 1)} and len(bob.bank.bag) == 9
    ada, cy = peer(net, "ada", bob), peer(net, "cy", bob)
    settle(net, 0.5)
    assert {hero.net.id for hero in cy.world.all(Hero)} == ids and bob.player.id > 3
    net.crash(bob)
    net.run_until(lambda: ada.is_host and cy.has_host, timeout=20)
    settle(net, 1)
    assert gold(ada)["cy"] == (3, 1) and len(ada.bank.bag) == 9


def test_each_peer_with_a_store_saves_while_it_is_the_host(net):
    first, second = Store(net), Store(net)
    ada = peer(net, "ada", store=first)
    bob = peer(net, "bob", ada, store=second)
    spent = ada.spawn(Item(number=99))
    ada.hand_over(ada.players[1])
    net.run_until(lambda: bob.is_host and ada.has_host)
    bob.bank.trades, hero_of(bob.player).gold = 1, 4
    bob.despawn(bob.world.get(spent.net.id))
    net.run(0.3)
    bob.hand_over(next(each for each in bob.players if each.name == "ada"))
    net.run_until(lambda: ada.is_host and bob.has_host)
    ada.bank.trades = 2
    net.run(1.5)
    net.crash(ada)
    net.crash(bob)
    for store, trades in ((first, 2), (second, 1)):
        with peer(net, "bob", store=store) as host:
            assert (host.bank.trades, gold(host)) == (trades, {"bob": (4, 0)})
            assert len(host.world.all(Item)) == 12
        net.run(0.1)


@pytest.mark.parametrize("ending", ["close", "crash", "hand over", "crash at a login"])
def test_offline_accounts_and_the_hosts_own_objects_pass_to_the_next_host(net, ending):
    ada = peer(net, "ada", timeout=0.5, grace=0)
    bob, cy, dee = (peer(net, name, ada) for name in ("bob", "cy", "dee"))
    for amount, player in enumerate(ada.players, 1):
        hero_of(player).gold = amount
    dee.close()
    net.run(1)
    if ending == "crash at a login":
        dee = add_rules(rc.Peer(SCHEMA, "dee:1", join=bob.invite, name="dee", network=net))
        dee.place(Bank(), "bank")
        net.run_until(lambda: len(ada.players) == 4)
    if ending == "hand over":
        ada.hand_over(ada.players[1])
        net.run_until(lambda: bob.is_host)
    net.crash(ada) if "crash" in ending else ada.close()
    net.run_until(lambda: bob.is_host and cy.has_host and bob.players[0].name != "ada")
    net.run(0.5)
    for name in ("ada", "dee") if dee.closed else ("ada",):
        peer(net, name, bob)
    settle(net, 1)
    assert gold(bob) == {"ada": (1, 0), "bob": (2, 0), "cy": (3, 0), "dee": (4, 0)}
    assert len(bob.world.all(Hero)) == 4


class Cluster:
    """Two zones, each with a bank and a worker of its own."""

    def __init__(self, net, **bus):
        self.net, self.bus = net, Bus(net, **bus)
        self.atlas = Atlas(SCHEMA, self.set_up, zones=["east", "west"], lease=0.5)
        self.gateway = Gateway("gate:7777", bus=self.bus, network=net)
        self.workers = {}
        for name in self.atlas.zones:
            self.start(name)

    def set_up(self, zone):
        add_rules(zone).place(new_bank(), "bank")
        zone.spawn(Spark())

    def start(self, name):
        self.workers[name] = worker = Worker(
            self.atlas, bus=self.bus, zones=[name], network=self.net
        )
        self.net.run_until(lambda: worker.zones and self.gateway.ready, timeout=30)

    def restart(self, name):
        self.net.crash(self.workers[name])
        self.start(name)

    def zone(self, name):
        return self.workers[name].zones[name]

    def client(self, zone, name="ada"):
        return rc.Client(SCHEMA, "gate:7777", name=name, zone=zone, network=self.net)

    def log_in(self, zone, name="ada"):
        client = self.client(zone, name)
        self.net.run_until(lambda: client.ready, timeout=60)
        return client

    def all(self, cls):
        return [obj for name in self.workers for obj in self.zone(name).world.all(cls)]


def test_an_accounts_objects_come_back_in_whichever_zone_it_logs_in_to(net):
    cluster = Cluster(net)
    client = cluster.log_in("east")
    (hero,) = cluster.all(Hero)
    hero.gold, hero.bag = 5, [Item(number=77)]
    client.close()
    net.run_until(lambda: not cluster.all(Hero))
    client = cluster.log_in("west")
    (back,) = cluster.zone("west").world.all(Hero)
    assert (back.net.id, back.gold, back.bag[0].number) == (hero.net.id, 5, 77)

    back.gold = 6
    reply = client.join("east")
    net.run_until(lambda: reply.done and cluster.zone("east").players)
    assert [(each.net.world.name, each.gold) for each in cluster.all(Hero)] == [("east", 6)]
    cluster.all(Hero)[0].gold = 7
    saved = cluster.zone("east").save()
    net.run_until(lambda: saved.done)
    cluster.zone("east").spawn(Spark())
    net.run(1.5)
    cluster.restart("east")
    assert cluster.zone("east").restored and len(cluster.zone("east").world.all(Spark)) == 1
    cluster.zone("east").despawn(cluster.all(Hero)[0].bag.pop())
    cluster.zone("east").players[0].kick()
    net.run(0.1)
    cluster.log_in("west")
    assert [(each.gold, each.bag) for each in cluster.all(Hero)] == [(7, [])]


@pytest.mark.parametrize("crash_after", [None, 2])
def test_an_account_may_be_larger_than_a_message_of_the_bus(net, crash_after):
    cluster, random = Cluster(net, max_payload=4096), Random(0)
    client = cluster.log_in("east")
    numbers = [random.getrandbits(60) for _ in range(1000)]
    cluster.all(Hero)[0].bag = [Item(number=number) for number in numbers]
    client.close()
    if crash_after:  # that many parts
        (log,) = (each for name, each in cluster.bus._logs.items() if name.startswith("objects."))
        net.run_until(lambda: len(log) > crash_after)
        cluster.restart("east")
    net.run_until(lambda: not cluster.all(Hero))
    cluster.log_in("west")
    (hero,) = cluster.all(Hero)
    assert [item.number for item in hero.bag] == numbers


class Diary(rc.Replica, orphans="store"):
    pages: list[bytes] = rc.field(default_factory=list, visible=rc.HOST)


@pytest.mark.system
@pytest.mark.skipif(SERVER is None, reason="nats-server is not installed")
def test_nats_holds_an_account_of_several_megabytes_until_it_is_deleted(tmp_path):
    pytest.importorskip("nats", reason="nats-py is not installed")
    schema, random = rc.Schema("diaries", [Diary]), Random(0)
    pages = [random.randbytes(50_000) for _ in range(50)]
    address = f"127.0.0.1:{free_port(socket.SOCK_DGRAM)}"
    atlas = Atlas(schema, lambda zone: zone.on(rc.JoinRequested)(admit), zones=["east"])
    with Site(tmp_path) as site:
        site.nats()
        worker = site.enter_context(Worker(atlas, bus=NatsBus(site.url)))
        gateway = site.enter_context(Gateway(address, bus=NatsBus(site.url)))
        wait(lambda: worker.zones and gateway.ready, worker, gateway)
        zone = worker.zones["east"]

        def visit(new_diary=None):
            with rc.Client(schema, address, name="ada") as client:
                wait(lambda: client.ready, worker, gateway, client)
                found = [list(diary.pages) for diary in zone.world.all(Diary)]
                if new_diary is not None:
                    zone.spawn(new_diary, zone.players[0])
            wait(lambda: not zone.players, worker, gateway, client)
            return found

        assert visit(Diary(pages=pages)) == [] and visit() == [pages]
        deleted = zone.delete_account("ada")
        wait(lambda: deleted.done, worker, gateway)
        assert deleted.result() is None and visit() == []


@pytest.mark.parametrize("where", ["offline", "east", "west", "west, which crashes"])
def test_a_zone_deletes_an_account_wherever_its_player_is(net, where):
    cluster = Cluster(net)
    client = cluster.log_in("west")
    cluster.all(Hero)[0].gold = 5
    client.close()
    net.run_until(lambda: not cluster.all(Hero))
    if where != "offline":
        client = cluster.log_in(where[:4])
        net.run(0.2)
    deleted = cluster.zone("east").delete_account("ada")
    if "crashes" in where:
        cluster.restart("west")
    net.run_until(lambda: deleted.done)
    assert not any(cluster.zone(name).players for name in cluster.workers)
    assert where not in cluster.workers or client.reason.cause is rc.Cause.KICKED
    assert deleted.result() is None and not cluster.all(Hero)
    cluster.restart("east")
    cluster.log_in("west")
    assert [hero.gold for hero in cluster.all(Hero)] == [0]


def test_a_zone_says_what_it_cannot_do_for_an_account(net):
    zone = (cluster := Cluster(net)).zone("east")
    with pytest.raises(TypeError, match="in a Joined handler"):
        zone.offline("ada")
    deleted = zone.delete_account("ada")
    cluster.workers["east"].close()
    with pytest.raises(rc.CallError, match="the zone closed"):
        deleted.result()


def play_cluster(seed, rounds):
    random, cluster = Random(seed), Cluster(net := Network(seed=seed, latency=0.01, step=1 / 30))
    clients = {}
    for _ in range(rounds):
        name, zone = random.choice(["ada", "bob"]), random.choice(["east", "west"])
        if (client := clients.pop(name, None)) is not None:
            client.close()
        net.run(random.choice([0, 0.05, 0.1, 0.3]))
        clients[name] = cluster.client(zone, name)
        for _ in range(random.randrange(15)):
            net.run(1 / 30)
            for hero in cluster.all(Hero):
                (bank,) = hero.net.world.all(Bank)
                bank.gold, hero.gold = bank.gold - 1, hero.gold + 1
        if random.random() < 0.4:
            cluster.restart(random.choice(["east", "west"]))
    net.run_until(lambda: all(each.ready or each.closed for each in clients.values()), timeout=60)
    for name in ("ada", "bob"):
        cluster.log_in("east", name)
    net.run(1)
    heroes = cluster.all(Hero)
    assert len(heroes) == 2 and sum(each.gold for each in heroes + cluster.all(Bank)) == 2000
    return sum(hero.gold for hero in heroes)


def test_logins_and_crashes_in_a_cluster_conserve_every_coin():
    assert play_cluster(0, 8) > 0
