"""Keys that share a hash are heavy, so that no set or dictionary takes quadratic time to read."""

from itertools import islice, product

import pytest
from games import copy_of, join, record, serve

import replicast as rc
from replicast.schema.kinds.base import MAX_WEIGHT
from replicast.schema.tracked.hash_collisions import COLLISION_WEIGHT, FREE_COLLISIONS
from replicast.testing import Network

Key = tuple[int, int, int, int]
ALIKE = list(islice(product([n * (2**61 - 1) for n in range(4)], repeat=4), 100))
MOST = (
    FREE_COLLISIONS + MAX_WEIGHT // COLLISION_WEIGHT - 1
)  # since they have some weight of their own


class Chart(rc.Replica, authority=rc.OWNER, owner_spawn=True):
    cells: set[Key] = rc.field(default_factory=set)
    costs: dict[Key, int] = rc.field(default_factory=dict)
    layers: list[frozenset[Key]] = rc.field(default_factory=list)
    survey: set[Key] = rc.field(default_factory=set, authority=rc.HOST)


VALUES = {
    "cells": set,
    "costs": lambda keys: dict.fromkeys(keys, 0),
    "layers": lambda keys: [frozenset(keys)],
}


class Game:
    def __init__(self):
        self.net = Network(seed=1, step=1 / 30)
        self.server, schema = serve(self.net, Chart)
        self.violations = record(self.server, rc.Violation)
        self.chart = join(self.net, schema).spawn(Chart())
        self.net.run(0.2)
        self.hosts = copy_of(self.chart, self.server)

    def assert_agreed(self):
        self.net.run(0.3)
        self.net.assert_converged()
        assert not self.violations


@pytest.fixture
def game():
    assert len(set(map(hash, ALIKE))) == 1
    return Game()


@pytest.mark.parametrize("name", VALUES)
def test_a_crowd_goes_up_to_the_limit_and_a_larger_one_is_refused(game, monkeypatch, name):
    setattr(game.chart, name, VALUES[name](ALIKE[:MOST]))
    with pytest.raises(ValueError, match="would weigh"):
        setattr(game.chart, name, VALUES[name](ALIKE[: MOST + 1]))
    game.assert_agreed()

    monkeypatch.setattr("replicast.replication.weights.require_light", lambda *_: None)
    setattr(game.chart, name, VALUES[name](ALIKE[: MOST + 1]))
    game.net.run_until(lambda: game.violations)
    assert getattr(game.hosts, name) == VALUES[name](ALIKE[:MOST])


@pytest.mark.parametrize("name", ["cells", "costs"])
def test_a_crowd_cannot_be_gathered_by_edits(game, monkeypatch, name):
    held, make = getattr(game.chart, name), VALUES[name]
    for _ in range(2):
        held.clear()
        for key in ALIKE[: MOST - 1]:
            held.update(make([key]))
        with pytest.raises(ValueError, match="would weigh"):
            held.update(make(ALIKE[-2:]))
        assert len(held) == MOST - 1
        held.update(make(ALIKE[-1:]))
        (held.remove if name == "cells" else held.pop)(ALIKE[0])
        held.update(make(ALIKE[-2:]))
        game.assert_agreed()

    with monkeypatch.context() as patch:
        patch.setattr("replicast.replication.blob_values.require_light", lambda *_: None)
        held.update(make(ALIKE[:1]))
    game.net.run_until(lambda: game.violations)
    assert "would weigh" in game.violations[0].detail and len(getattr(game.hosts, name)) == MOST


def test_a_grid_about_the_origin_and_the_hosts_own_fields_pay_nothing(game):
    grid = list(product(range(-3, 4), repeat=4))
    grid += [(n, 9, 9, 9) for n in range(MAX_WEIGHT // 11 - len(grid))]  # each weighs 4 + 4 + 3
    game.chart.cells, game.hosts.survey = set(grid), set(ALIKE)
    game.net.run(0.3)
    game.assert_agreed()
