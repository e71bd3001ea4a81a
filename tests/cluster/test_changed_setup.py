"""A restored zone whose `setup` has changed does not silently mix up its objects."""

import pytest

import replicast as rc
from replicast.cluster import Atlas, ClusterError, Worker
from replicast.testing import Bus, Network


class Chest(rc.Replica):
    name: str = ""
    gold: int = 0


SCHEMA = rc.Schema("vault", [Chest])


def build(names, chests):
    """A name that begins with # is spawned with a key."""

    def setup(zone):
        for name in names.split():
            chest = Chest(name=name)
            chests.append(zone.place(chest, name) if name[0] == "#" else zone.spawn(chest))

    return Atlas(SCHEMA, setup, zones=["vault"], checkpoint=0.2, lease=1)


class Vault:
    def __init__(self, names):
        self.net, self.worker = Network(seed=1), None
        self.bus = Bus(self.net)
        for gold, chest in enumerate(self.start(names), 1):
            chest.gold = gold
        self.net.run(0.5)

    def start(self, names):
        if self.worker is not None:
            self.net.crash(self.worker)
        chests = []
        self.worker = Worker(build(names, chests), bus=self.bus, network=self.net)
        self.net.run_until(lambda: self.worker.zones)
        return chests


@pytest.mark.parametrize(
    ("before", "after"),
    [("bank", "new bank"), ("a b c", "a c"), ("orc orc", "boss orc orc"), ("a b", "x y a")],
)
def test_shifted_places_stop_the_zone_and_lose_nothing(before, after):
    vault = Vault(before)
    with pytest.raises(ClusterError, match=r"Chest where it spawned \d, and some have changed"):
        vault.start(after)
    assert [chest.gold for chest in vault.start(before)] == [1, 2, 3][: len(before.split())]


@pytest.mark.parametrize(("after", "gold"), [("a b new", [1, 2, 0]), ("#new a b", [0, 1, 2])])
def test_an_object_may_be_added_last_or_with_a_key(after, gold, caplog):
    vault = Vault("a b")
    for _ in range(2):
        assert [chest.gold for chest in vault.start(after)] == gold
        vault.net.run(0.5)
    assert "the setup of" not in caplog.text


@pytest.mark.parametrize(("before", "after"), [("a", "a a"), ("a", "x y"), ("a b", "b a")])
def test_places_that_may_have_shifted_are_logged(before, after, caplog):
    assert Vault(before).start(after)[0].gold == 1
    assert "the setup of 'vault' spawns 2 Chest" in caplog.text
