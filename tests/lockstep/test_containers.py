"""Items move between containers in a match whose peers keep guessing wrong and rolling back."""

import zlib
from random import Random

import inventory
import pytest
from inventory import Hero, Item

import replicast as rc
from replicast.lockstep import Match
from replicast.lockstep.simulation.world_state import RollbackWorldState
from replicast.replication.containment.index import Containment
from replicast.testing import Network


class Rummage(rc.Message):
    how: int = 0


class Log(rc.Replica):
    digest: int = 0  # of the order of events, so that a difference reaches the checksum


SCHEMA = rc.Schema("inventory", [Item, Hero, Log, Rummage])


def rules(game, replays):
    @game.on(rc.Joined)
    def welcome(event):
        game.world.all(Log) or game.spawn(Log())
        game.spawn(inventory.equipped(), event.player)
        inventory.label(game.world)

    @game.on(Rummage)
    def rummage(command):
        hero = game.random.choice(game.world.all(Hero))
        if command.how == 0:
            game.give(hero, command.net.sender)
        elif command.how == 1:
            game.despawn(hero)
            game.spawn(hero, command.net.sender)

    def note(event):
        (log,) = game.world.all(Log)
        log.digest = zlib.crc32(str(event.obj.net.id).encode(), log.digest)

    game.on(rc.Despawned, Item)(note)
    game.on(rc.OwnerChanged, Item)(note)

    @game.on(rc.Tick)
    def tick(event):
        replays.append(game.replaying)
        inventory.check_places(game.world)
        inventory.act(game, game.random)


def play(seed):
    net, dice, replays = Network(seed=seed, latency=0.1, step=1 / 20), Random(seed), []
    host = rc.Peer(SCHEMA, "host:1", network=net, tick_rate=2)
    peers = [host, rc.Peer(SCHEMA, join="host:1", network=net)]
    matches = [Match(peer, turn_length=0.05, steps=1, delay=0, rollback=8) for peer in peers]
    for match in matches:
        rules(match, replays)
    net.run_until(lambda: len(matches[0].players) == 2)
    matches[0].start()
    net.run_until(lambda: all(match.confirmed > 0 for match in matches))
    for _ in range(12):
        dice.choice(matches).issue(Rummage(how=dice.randrange(3)))
        net.run(0.15)
    confirmed = min(match.confirmed for match in matches)
    net.run_until(lambda: min(match.confirmed for match in matches) > confirmed + 12)
    assert any(replays) and not any(match.closed for match in matches)


@pytest.mark.parametrize("seed", range(3))
def test_containers_are_rolled_back(seed):
    play(seed)


def test_the_check_notices_containers_that_are_not(monkeypatch):
    real = RollbackWorldState.restore

    def restore(world_state, *arguments):
        with monkeypatch.context() as patch:
            patch.setattr(Containment, "count", lambda *_: None)
            real(world_state, *arguments)

    monkeypatch.setattr(RollbackWorldState, "restore", restore)
    with pytest.raises(AssertionError, match=r"one place|another owner"):
        play(0)
