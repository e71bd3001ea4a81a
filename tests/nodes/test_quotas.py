"""What one player can add to a host: at most `max_owned` objects, and `max_weight` of values."""

import inspect

import pytest
from games import copy_of, join, record, serve

import replicast as rc
from replicast.schema.kinds.base import BYTES_PER_WEIGHT, MAX_WEIGHT
from replicast.testing import Network


class Sack(rc.Replica, authority=rc.OWNER, owner_spawn=True, owner_despawn=True, orphans="host"):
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
    game.spawn(game.ada, numbers=[0] * 50, ledger=[0] * 20, data=bytes(10 * BYTES_PER_WEIGHT))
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


# Gifts, and joining again


def give_away(game, giver, to, count):
    made = [giver.spawn(Sack()) for _ in range(count)]
    game.net.run(0.3)
    recipient = next((player for player in giver.players if player.id == to.player.id), None)
    for sack in [sack for sack in made if sack.net.alive]:
        giver.give(sack, None if to is giver else recipient)
    game.net.run(0.3)


def test_what_a_player_has_made_counts_against_them_until_the_host_despawns_or_gives_it():
    game = Game(max_owned=4)
    for _ in range(3):
        give_away(game, game.ada, game.ada, 3)
    first, second, *others = game.server.world
    assert len(others) == 2
    game.server.despawn(first)
    game.server.give(second, None)
    assert [game.spawn(game.ada).net.alive for _ in range(3)] == [True, True, False]


def test_gifts_fill_at_most_half_of_a_players_quota_and_the_rest_stay_with_the_giver():
    game = Game(max_owned=4)
    give_away(game, game.ada, game.bob, 4)
    assert [sack.net.mine for sack in game.bob.world] == [True, True, False, False]
    assert "owns too much to be given a Sack" in game.violations[0].detail
    assert [game.spawn(game.bob).net.alive for _ in range(3)] == [True, True, False]


@pytest.mark.parametrize("limit", [{"max_weight": 100}, {"max_owned": 2}], ids=str)
@pytest.mark.parametrize("same", ["account", "token", "address"])
def test_joining_again_does_not_empty_the_quota(same, limit):
    game = Game(**limit)
    net, home, schema = game.net, game.net.nat(), rc.Schema("test", [Sack])
    if same == "account":
        game.server.on(rc.JoinRequested)(lambda request: request.admit(account=request.name))
    for visit in range(4):
        token, network = (
            "same" if same == "token" else str(visit),
            home if same == "address" else net,
        )
        with rc.Client(schema, game.server.invite, name="eve", token=token, network=network) as eve:
            net.run_until(lambda eve=eve: eve.ready)
            game.spawn(eve, numbers=[0] * 40)
        net.run(0.3)
    assert len(game.server.world) == 2
    assert game.spawn(join(net, schema, "cy"), numbers=[0] * 100).net.alive
