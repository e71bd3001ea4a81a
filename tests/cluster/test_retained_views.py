"""A client that crosses a border keeps what it has, and ends with exactly the new zone's state."""

from random import Random

import pytest
from cluster.realm import Rig, record

import replicast as rc
from replicast.cluster import Atlas, Tiles


def is_ally(chest, player):
    return chest.team == player.name and chest.net.node.name != chest.sealed_in


class Tree(rc.Replica, position="pos"):
    pos: rc.Vec2 = rc.Vec2(980, 500)


class Walker(rc.Replica, position="pos"):
    pos: rc.Vec2 = rc.field(default=rc.Vec2(980, 500), precision=0.01, smooth=True)


class Chest(Walker):
    team: str = ""
    sealed_in: str = ""
    chart: bytes = b""
    items: list[int] = rc.field(default_factory=list)
    model: int = rc.field(default=0, delivery="once")
    slow: int = rc.field(default=0, rate=2)
    next: "Chest | None" = None
    gold: int = rc.field(default=0, visible=rc.OWNER)
    code: int = rc.field(default=0, visible=is_ally)


class Lock(rc.Component):
    turns: int = 0


def forest(trees, classes=(Tree, Chest, Lock), radius=200, **conditions):
    def setup(zone):
        dice = Random(1)
        for _ in range(trees * (zone.name == "0,0")):
            zone.spawn(Tree(pos=(dice.uniform(900, 990), dice.uniform(450, 550))))

        @zone.on(rc.Joined)
        def welcome(event):
            own = zone.spawn(Tree(), owner=event.player)
            if radius:
                event.player.see_around(own, radius)

    tiles = Tiles(2, 1, size=1000, border=200)
    options = {"tiles": tiles, "lease": 1, "timeout": 3, "tick_rate": 20}
    rig = Rig(Atlas(rc.Schema("forest", classes), setup, **options), step=1 / 40, **conditions)
    client = rig.join()
    rig.net.run(0.5)
    return rig, client


def walk(rig, client, x):
    rig.find(next(each for each in client.world if each.net.mine).net.id).pos = (x, 500)


def cost_of_crossing(rig, client, x):
    before, zone = client.stats.bytes_received, client.zone
    walk(rig, client, x)
    rig.settle(1)
    assert client.zone != zone
    return client.stats.bytes_received - before


@pytest.mark.parametrize("radius", [200, None])
def test_crossing_a_border_does_not_download_the_view_again(radius):
    rig, client = forest(2000, [Tree], radius)
    download, events = client.stats.bytes_received, record(client, rc.Spawned, rc.Despawned)

    assert cost_of_crossing(rig, client, 1020) < download / 10
    assert cost_of_crossing(rig, client, 980) < download / 10
    assert not events


def test_large_values_and_collections_are_kept_and_go_on_changing():
    rig, client = forest(0)
    chest = rig["0,0"].spawn(Chest(chart=Random(1).randbytes(20_000), items=list(range(5000))))
    lock = chest.net.add(Lock())
    rig.settle(1)

    assert cost_of_crossing(rig, client, 1020) < 3000
    chest.items.insert(3, -1)
    chest.chart, chest.pos, lock.turns = bytes(9000), (975, 501), 1
    rig.settle(1)
    assert client.world.get(chest.net.id).items[3] == -1


def test_what_the_new_zone_hides_is_not_kept():
    rig, client = forest(0)
    shown = rig["0,0"].spawn(Chest(team="ada", code=1, gold=5))
    sealed = rig["0,0"].spawn(Chest(team="ada", code=2, sealed_in="1,0"))
    hidden = rig["0,0"].spawn(Tree())
    rig["1,0"].on(rc.Tick)(
        lambda _: [
            rig["1,0"].hide(rig["1,0"].world.get(hidden.net.id), p) for p in rig["1,0"].players
        ]
    )
    rig.settle(0.5)
    assert client.world.get(sealed.net.id).code == 2

    cost_of_crossing(rig, client, 1020)
    chests = [client.world.get(each.net.id) for each in (shown, sealed)]
    assert [(each.code, each.gold) for each in chests] == [(1, 0), (0, 0)]
    assert client.world.get(hidden.net.id) is None


@pytest.mark.parametrize("ticks", [1, 2, 3])
def test_a_refresh_that_meets_a_crossing_is_honoured(ticks):
    rig, client = forest(300, [Tree])
    download = client.stats.bytes_received
    walk(rig, client, 1020)
    rig.net.run(ticks / 20)
    client.refresh()
    rig.settle(1)

    assert client.stats.bytes_received > 1.6 * download


def test_a_dropped_connection_or_gateway_costs_no_download():
    rig, client = forest(500, [Tree])
    download, resumed = client.stats.bytes_received, record(client, rc.Resumed)
    rig.net.crash(rig.gateways[0])
    rig.net.run_until(lambda: resumed)
    rig.settle(0.5)

    assert client.stats.bytes_received - download < download / 2


def disturb(dice, zone, chests):
    if not (own := zone.world.all(Chest)):
        return
    chest = dice.choice(own)
    match dice.randrange(11):
        case 0:
            chest.chart = dice.randbytes(dice.choice([5, 3000]))
        case 1:
            chest.items.insert(0, dice.randrange(99))
        case 2:
            chest.pos = dice.uniform(780, 1220), 500
        case 3:
            chest.team, chest.code = dice.choice(["ada", ""]), dice.randrange(99)
        case 4:
            chest.next = dice.choice(own)
        case 5:
            chest.slow += 1
        case 6:
            chest.net.groups = dice.choice([set(), {"strangers"}])
        case 7:
            for lock in chest.net.components:
                lock.turns += 1
        case 8 if len(own) > 1:
            zone.untie(chest)
            zone.tie(*dice.sample(own, 2))
        case 9:
            zone.despawn(chest)
            chests(zone, 1)


def roam(seed, victim=None):
    """Walk to and fro over a border under loss, while both zones change what is in view."""
    dice = Random(seed)
    rig, client = forest(20, seed=seed, loss=0.15, jitter=0.02)

    def chests(zone, count):
        for _ in range(count):
            x = 950 if zone.name == "0,0" else 1050
            chest = zone.spawn(Chest(pos=(x, 500), sealed_in=dice.choice(["", "0,0", "1,0"])))
            if dice.random() < 0.3:
                chest.net.add(Lock())

    for zone in rig.zones.values():
        chests(zone, 12)
        zone.checkpoint()
    rig[client.zone].players[0].budget = dice.choice([None, 20_000])
    last = dice.randrange(30, 40)
    for step in range(last):
        for zone in rig.zones.values():
            disturb(dice, zone, chests)
            for own in zone.world.all(Tree) if step % 7 == 0 else ():
                if own.net.owner:
                    own.pos = (1020 if zone.name == "0,0" else 980), 500
        rig.net.run(0.05)
    if victim:
        rig.crash(victim)
        rig.wait_for_zones()
    rig.net.run(1)
    rig.net.loss = 0
    rig.settle(3)
    assert client.ready


@pytest.mark.parametrize("seed", range(3))
def test_the_view_is_exact_through_loss_changes_and_crashes(seed):
    roam(seed, [None, "0,0", "1,0"][seed % 3])
