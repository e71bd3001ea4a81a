"""Items move between containers in every tick, while one host after another goes."""

from random import Random

import inventory
import pytest
from games import copy_of
from inventory import Hero, Item

import replicast as rc
from replicast.mesh.state.backup_store import BackupStore
from replicast.testing import Network


class Purse(rc.Replica, authority=rc.OWNER):
    coins: set[Item] = rc.field(default_factory=set, contains=True, visible=rc.OWNER)


def gather(net, peers):
    schema = rc.Schema("inventory", [Item, Hero, Purse])
    mesh = [rc.Peer(schema, "host:1", network=net, timeout=1.0, grace=0, tick_rate=10)]
    for _ in range(peers - 1):
        mesh.append(rc.Peer(schema, join="host:1", network=net))
        net.run_until(lambda: mesh[-1].ready)
    return mesh


def play(seed):
    net, dice = Network(seed=seed, latency=0.03, jitter=0.01, loss=0.05, step=1 / 20), Random(seed)
    mesh = gather(net, 4)
    for player in mesh[0].players:
        mesh[0].spawn(inventory.equipped(), player)
    inventory.label(mesh[0].world)

    def run(steps, acting=True):
        for _ in range(steps):
            net.run(1 / 20)
            for peer in mesh:
                if not peer.is_host:
                    inventory.check_secrets(peer)
                inventory.check_places(peer.world)
                if peer.is_host and acting:
                    inventory.act(peer, dice)

    while len(mesh) > 2:
        run(30)
        mesh.remove(host := next(peer for peer in mesh if peer.is_host))
        host.close() if dice.random() < 0.3 else net.crash(host)
        while not any(peer.is_host for peer in mesh):
            run(1)
    run(20)
    run(30, acting=False)
    net.assert_converged()


@pytest.mark.parametrize("seed", range(3))
def test_containers_outlast_their_hosts(seed):
    play(seed)


@pytest.mark.parametrize(
    ("sabotage", "noticed"),
    [(inventory.forget_received_contents, "one place"), (inventory.open_every_container, "leaked")],
)
def test_the_checks_notice(monkeypatch, sabotage, noticed):
    sabotage(monkeypatch)
    with pytest.raises(AssertionError, match=noticed):
        play(0)


def test_contents_go_with_a_container_that_its_owner_despawns_as_the_host_crashes():
    host, heir, owner = gather(net := Network(seed=1, latency=0.02, step=1 / 20), 3)
    purse = host.spawn(Purse(coins={Item()}), host.players[2])
    net.run(1)
    net.crash(host)
    owner.despawn(copy_of(purse, owner))
    net.run(3)
    assert heir.is_host and not list(heir.world) and not list(owner.world)


def test_with_no_backup_an_item_whose_last_move_is_lost_stays_hidden(monkeypatch):
    monkeypatch.setattr(BackupStore, "restore", lambda *_: None)
    host, heir, behind = gather(net := Network(seed=1, latency=0.02, step=1 / 20), 3)
    hero = host.spawn(Hero(hand=(gem := Item())))
    net.run(1)
    net.partition([host, heir], behind)
    hero.hand, hero.pack = None, [gem]
    net.run_until(lambda: copy_of(gem, heir) is None)
    net.crash(host)
    net.heal()
    net.run(3)
    assert heir.is_host and copy_of(gem, heir) and copy_of(gem, behind) is None
    copy_of(hero, heir).hand = copy_of(gem, heir)
    net.run(1)
    assert copy_of(gem, behind)
