"""All that one player has written weighs at most `max_weight`."""

import inspect

import pytest
from games import copy_of, join, record, serve

import replicast as rc
from replicast.schema.kinds.base import BYTES_PER_WEIGHT, MAX_WEIGHT
from replicast.testing import Network


class Sack(rc.Replica, authority=rc.OWNER, owner_spawn=True, owner_despawn=True):
    numbers: list[int] = rc.field(default_factory=list)
    data: bytes = b""
    ledger: list[int] = rc.field(default_factory=list, authority=rc.HOST)


class Game:
    def __init__(self, **options):
        self.net = Network(seed=1, step=1 / 30)
        self.server, schema = serve(self.net, Sack, **options)
        self.ada, self.bob = join(self.net, schema), join(self.net, schema)
        self.violations = record(self.server, rc.Violation)

    def spawn(self, client, **values):
        sack = client.spawn(Sack(**values))
        self.net.run(0.3)
        return sack

    def has_room_for(self, client, weight):
        """Exactly."""
        over = self.spawn(client, numbers=[0] * (weight + 1))
        return not over.net.alive and self.spawn(client, numbers=[0] * weight).net.alive


@pytest.fixture
def game():
    return Game(max_weight=100)


def test_a_spawn_past_the_limit_is_refused_and_says_why(game):
    ends = record(game.ada, rc.Despawned)
    game.spawn(game.ada, numbers=[0] * 30, ledger=[0] * 20, data=bytes(10 * BYTES_PER_WEIGHT))
    assert game.has_room_for(game.ada, 40) and game.has_room_for(game.bob, 100)
    assert ends[0].reason is rc.DespawnReason.REFUSED
    assert "past max_weight, which is 100" in ends[0].detail


@pytest.mark.parametrize(
    "write",
    [
        lambda sack: sack.numbers.append(1),
        lambda sack: setattr(sack, "numbers", [1] * 41),
        lambda sack: setattr(sack, "data", bytes(BYTES_PER_WEIGHT)),
        lambda sack: setattr(sack, "data", bytes(20 * BYTES_PER_WEIGHT)),  # which travels apart
    ],
)
def test_a_write_past_the_limit_is_undone(game, write):
    other, sack = (game.spawn(game.ada, numbers=[0] * count) for count in (60, 40))
    write(sack)
    game.net.run(0.5)
    game.net.assert_converged()
    assert (sack.numbers, sack.data) == ([0] * 40, b"")
    assert ["max_weight" in each.detail for each in game.violations] == [True]

    del other.numbers[:20]
    game.net.run(0.2)
    write(sack)
    game.net.run(0.5)
    game.net.assert_converged()
    assert (sack.numbers, sack.data) != ([0] * 40, b"") and len(game.violations) == 1


@pytest.mark.parametrize(
    ("act", "room"),
    [
        (lambda game, sack: game.ada.despawn(sack), 100),
        (lambda game, sack: setattr(sack, "numbers", [1] * 10), 90),
        (lambda game, sack: game.server.correct(copy_of(sack, game.server), numbers=[1] * 70), 100),
        (lambda game, sack: game.ada.give(sack, None), 40),
        (lambda game, sack: game.ada.give(sack, game.ada.players[1]), 40),
    ],
)
def test_what_gives_the_room_back(game, act, room):
    act(game, game.spawn(game.ada, numbers=[0] * 60))
    game.net.run(0.3)
    assert game.has_room_for(game.ada, room) and game.has_room_for(game.bob, 100)


def test_a_player_pays_only_for_what_they_add_to_a_gift(game):
    gift = game.server.spawn(Sack(numbers=[0] * 500), game.server.players[0])
    game.net.run(0.3)
    copy_of(gift, game.ada).numbers += [1] * 30
    game.net.run(0.3)
    assert len(gift.numbers) == 530 and game.has_room_for(game.ada, 70)


def test_the_default():
    game, most = Game(message_rate=1e6), inspect.signature(rc.Server).parameters["max_weight"]
    for _ in range(most.default // MAX_WEIGHT):
        game.spawn(game.ada, numbers=[0] * MAX_WEIGHT)
    game.net.run(1)
    assert not game.violations and game.has_room_for(game.ada, 0)
