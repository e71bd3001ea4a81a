"""A crash duplicates and destroys nothing, and a build destroys no value that it does not know."""

from random import Random

import pytest

import replicast as rc
from replicast.cluster import Atlas, ClusterError, Worker
from replicast.cluster.persistence import log, log_store
from replicast.kernel.tables import saved_rows
from replicast.storage import class_changes, world_changes
from replicast.testing import Bus, Network

STEP = 0.05


class Purse(rc.Replica):
    gold: int = 0
    weight: float = rc.field(default=0.0, precision=1, rate=1)
    name: str = ""
    coins: list[int] = rc.field(default_factory=list)

    @rc.call()
    def receive(self, gold: int) -> int:
        self.gold += gold
        return self.gold


class Zones:
    """Runs each zone on a worker of its own, in the build that the test chooses."""

    def __init__(self, classes=(Purse,), names="ab"):
        self.net, self.dead = Network(step=STEP), []
        self.bus, self.names, self.workers = Bus(self.net, latency=STEP), list(names), {}
        for name in names:
            self.start(name, classes)

    def start(self, name, classes=(Purse,)):
        """Kill the zone's worker, if it has one, and wait until another has restored the zone."""
        self.kill(name)
        schema = rc.Schema("bank", classes)
        game = Atlas(schema, lambda zone: None, zones=self.names, lease=0.5, tick_rate=1 / STEP)
        worker = self.workers[name] = Worker(game, bus=self.bus, zones=[name], network=self.net)
        self.net.run_until(lambda: worker.zones)
        return self[name]

    def kill(self, name):
        if worker := self.workers.pop(name, None):
            self.bus.cut(worker)
            self.net.crash(worker)
            self.dead.append(worker)  # kept, because the bus knows it by its identity

    def __getitem__(self, name):
        return self.workers[name].zones[name]

    def store(self, name):
        zone = self[name]
        self.net.run_until(lambda: zone.stats.checkpoints)
        before = zone.stats.checkpoints
        zone.checkpoint()
        self.net.run_until(lambda: zone.stats.checkpoints > before)

    def gold(self):
        return [purse.gold for name in self.names for purse in self[name].world.all(Purse)]


def test_a_trade_is_stored_with_the_handoff_that_follows_it():
    zones = Zones()
    ada, bob = zones["a"].spawn(Purse(gold=100)), zones["a"].spawn(Purse())
    zones.store("a")
    ada.gold, bob.gold = 0, 100
    zones["a"].hand_off(bob, "b")
    zones.net.run_until(lambda: len(zones["b"].world))
    zones.start("a")
    zones.net.run(1)

    assert zones.gold() == [0, 100]


def neighbours(names="ab"):
    """Return zones with a purse in the first two, and the first one's ghost of the other purse."""
    zones = Zones(names=names)
    payer = zones["a"].spawn(Purse(gold=100))
    zones["b"].share(zones["b"].spawn(Purse()))
    zones.store("a")  # the other is stored because it is shared
    zones.net.run_until(lambda: zones["a"].ghosts(Purse))
    return zones, payer, zones["a"].ghosts(Purse)[0]


@pytest.mark.parametrize("victims", ["a", "b", "ab"])
def test_a_call_between_zones_runs_once_whenever_either_dies(victims):
    outcomes = set()
    for steps in range(9):
        zones, payer, payee = neighbours()
        payer.gold -= 30
        reply = payee.receive(30)
        zones.net.run(steps * STEP)
        for name in victims:
            zones.kill(name)
        for name in victims:
            zones.start(name)
        zones.net.run(1)
        outcomes.add(tuple(zones.gold()))
        assert "a" in victims or reply.result() == 30

    assert outcomes == ({(100, 0), (70, 30)} if "a" in victims else {(70, 30)})


@pytest.mark.parametrize("steps", range(1, 7))
def test_a_payment_to_a_new_object_is_not_lost_when_its_zone_dies(steps):
    zones, payer, _ = neighbours()
    zones["b"].share(new := zones["b"].spawn(Purse()))
    with pytest.MonkeyPatch.context() as patch:
        if steps % 2:  # its write never gets through, while its messages do
            patch.setattr(zones["b"]._log, "write", lambda *_: None)
        zones.net.run(steps * STEP)
        zones.kill("b")
    if payee := zones["a"].world.get(new.net.id):
        payer.gold -= 30
        payee.receive(30)
    zones.start("b")
    zones.net.run(1)

    assert sum(zones.gold()) == 100


def test_a_late_call_follows_its_object_through_a_restored_zone():
    zones, payer, payee = neighbours("abc")
    zones.net.pause(zones.workers["a"])
    zones["b"].unshare(moving := zones["b"].world.all(Purse)[0])
    zones["b"].hand_off(moving, "c")
    zones.net.run_until(lambda: len(zones["c"].world))
    zones.start("b")
    payer.gold -= 30
    reply = payee.receive(30)
    zones.net.resume(zones.workers["a"])
    zones.net.run_until(lambda: reply.done)

    assert (reply.result(), zones.gold()) == (30, [70, 30])


def build(**fields):
    """Return a class named Chest, and a component named Lock, that have these fields."""
    body = {"__annotations__": {name: type(default) for name, default in fields.items()}, **fields}
    return type("Chest", (rc.Replica,), dict(body)), type("Lock", (rc.Component,), dict(body))


def test_values_that_a_build_lacks_survive_its_checkpoints_and_handoffs():
    old, new, newer = build(gold=0, note=""), build(coins=0), build(gold="", coins=0)
    zones = Zones(old)
    zones["a"].spawn(old[0](gold=500, note="mine")).net.add(old[1](gold=7, note="brass"))
    zones.store("a")
    zones.start("b", new)
    (chest,) = zones.start("a", new).world.all(new[0])
    chest.coins = 3
    zones["a"].hand_off(chest, "b")
    zones.net.run_until(lambda: len(zones["b"].world))
    zones.store("b")
    assert [chest.gold for chest in zones.start("b", newer).world.all(newer[0])] == [""]
    zones.store("b")
    assert [chest.coins for chest in zones.start("b", new).world.all(new[0])] == [3]
    zones.store("b")

    (chest,) = zones.start("b", old).world.all(old[0])
    lock = chest.net.get(old[1])
    assert (chest.gold, chest.note, lock.gold, lock.note) == (500, "mine", 7, "brass")


@pytest.mark.parametrize("kept", [0, 1])
def test_a_class_or_component_that_a_build_lacks_is_there_after_rolling_back(kept):
    classes = build(gold=0)
    zones = Zones(classes, "a")
    zones["a"].spawn(classes[0](gold=1)).net.add(classes[1](gold=2))
    zones.store("a")
    with pytest.raises(ClusterError, match="which this build lacks"):
        zones.start("a", [classes[kept]])

    (chest,) = zones.start("a", classes).world.all(classes[0])
    assert (chest.gold, chest.net.get(classes[1]).gold) == (1, 2)


def state_of(zone):
    def tie(purse):
        return sorted(each.id for each in purse.__entity__.tie or ())

    return [
        (p.net.id, p.gold, p.weight, p.name, list(p.coins), p.net.groups, p.net.priority, tie(p))
        for p in zone.world.all(Purse)
    ]


@pytest.mark.parametrize(("seed", "batch"), [(0, 128), (1, 128), (2, 128), (0, 1), (3, 1)])
def test_a_restored_zone_is_one_whole_tick_while_its_log_is_compacted(seed, batch, monkeypatch):
    monkeypatch.setattr(class_changes, "LEAST_BATCH", batch)
    monkeypatch.setattr(world_changes, "STEPS_PER_TICK", 4)
    monkeypatch.setattr(class_changes, "CHUNK", 4)
    monkeypatch.setattr(log_store, "LEAST_GROWTH", 1)
    monkeypatch.setattr(log, "PART_BYTES", 1500)
    random, zones = Random(seed), Zones(names="a")

    def play(zone):
        for _ in range(random.choice([0, 3, 12])):
            purses, number = zone.world.all(Purse), random.randrange(100)
            if len(purses) < 20:
                zone.spawn(Purse(gold=number, coins=[number]))
                continue
            purse, other = random.sample(purses, 2)
            random.choice(
                [
                    lambda p, n: zone.despawn(p),
                    lambda p, n: p.coins.append(n),
                    lambda p, n: setattr(p, "gold", n),
                    lambda p, n: setattr(p, "weight", n / 1000),  # which is too little to send
                    lambda p, n: setattr(p, "name", str(n)),
                    lambda p, n: setattr(p.net, "groups", {n}),
                    lambda p, n: setattr(p.net, "priority", n + 1),
                    lambda p, n, other=other: zone.tie(p, other) if n % 2 else zone.untie(p),
                ]
            )(purse, number)

    for _ in range(4):
        zone = zones["a"]
        states = [state_of(zone)]
        zone.on(rc.Tick)(lambda _, zone=zone: play(zone) or zone.checkpoint())
        for _ in range(random.randrange(40, 80)):
            zones.net.run(STEP)
            states.append(state_of(zone))
        restored = state_of(zones.start("a"))
        assert restored in states[-20 if batch > 1 else -40 :]  # tiny batches make long writes
    assert len(zones.bus._logs["zone.a"]) < 100


def test_a_burst_of_objects_is_stored_as_it_is_when_the_checkpoint_comes(monkeypatch):
    monkeypatch.setattr(world_changes, "STEPS_PER_TICK", 64)
    monkeypatch.setattr(world_changes, "MANY", 100)
    monkeypatch.setattr(saved_rows, "MANY", 100)
    zones = Zones(names="a")
    zone, random = zones["a"], Random(0)
    purses = []
    for count in (600, 400):  # the second time, the arrays grow in steps
        purses += [zone.spawn(Purse(gold=n, coins=[n])) for n in range(count)]
        for _ in range(12):
            zones.net.run(STEP)
            zone.despawn(purses.pop(random.randrange(len(purses))))
            purses.append(zone.spawn(Purse(name="late")))
            random.choice(purses).coins.append(1)
            random.choice(purses).gold += 1
        zones.store("a")
    zones.store("a")

    assert state_of(zone) == state_of(zones.start("a"))


def test_what_is_written_follows_what_has_changed():
    zones = Zones(names="a")
    purses = [zones["a"].spawn(Purse(name="x" * 20, coins=[1, 2])) for _ in range(1000)]
    zones.store("a")
    assert zones["a"].stats.checkpoint_bytes > 50_000
    purses[500].gold, purses[501].gold = 1, 0
    zones.store("a")

    assert zones["a"].stats.checkpoint_bytes < 150
