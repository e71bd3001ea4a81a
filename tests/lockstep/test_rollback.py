"""Running ahead on guesses, putting the state back, and the sync test."""

import itertools
import random

import pytest
from lockstep.arena import Build, Pad, Poke, Shield, Strike, Table, Unit, describe, heard, rules

import replicast as rc
from replicast.lockstep import NondeterminismError, RolledBack, Started
from replicast.schema.kinds.base import MAX_WEIGHT
from replicast.testing import Network

FIGHT = {"turn_length": 1 / 30, "steps": 1, "delay": 0, "rollback": 8}


def test_own_input_runs_at_once_and_peers_agree_with_one_in_lockstep(net):
    table = Table(net, 2, busy=True, **FIGHT)
    patient = table.add(delay=3, rollback=0)
    first, *_ = table.start()
    table.play(30)
    net.run_until(lambda: not first.waiting_for)
    issued, built = first.turn, heard(first, Build, lambda it: it.name)
    first.issue(Build(name="now"))
    table.play(20)
    assert {turn for turn, name in built if name == "now"} <= {issued, issued + 1} and built
    assert first.stats.rollbacks and not patient.stats.rollbacks
    table.assert_agreed()


def test_a_held_input_is_guessed_right_and_a_changed_one_once_wrong():
    table = Table(net := Network(latency=0.08), 2, **FIGHT)
    first, second = table.start()
    net.run(3)
    ticks = heard(first, rc.Tick, lambda it: (it.tick, first.replaying))
    second.set_input(Pad(push=1))
    net.run(2)
    assert (first.stats.rollbacks, second.stats.rollbacks) == (1, 0)
    fresh = [tick for _, (tick, again) in ticks if not again]
    assert fresh == list(range(fresh[0], fresh[-1] + 1)) and len(fresh) in (59, 60, 61)
    assert len(ticks) - len(fresh) == first.stats.steps_repeated in (2, 3)


def test_a_contradiction_that_arrives_when_the_window_is_full_is_rolled_back(net):
    table = Table(net, 2, **FIGHT)
    first, second = table.start()
    net.partition(table.peers[first], table.peers[second])
    net.run(0.1)
    second.issue(Build(name="late"))
    net.run(1)
    assert first.turn == first.confirmed + 8 and first.waiting_for
    assert len(first.world.all(Unit)) == 2
    net.heal()
    table.play(20)
    assert first.stats.rollbacks and first.world.all(Unit)[-1].name == "late"
    table.assert_agreed()


def test_a_rollback_brings_back_the_very_objects_as_they_were():
    table = Table(net := Network(latency=0.01), 2, **FIGHT)
    first, second = table.start()
    mine, theirs = first.world.all(Unit)
    for how, unit in itertools.product([0, 1, 2, 3, 4], [mine, theirs]):
        first.issue(Poke(unit=unit, how=how))
    table.play(5)
    mine.sprite, chores, shield = "drawn", theirs.chores, mine.net.get(Shield)
    seen = {}
    first.on(rc.Tick)(lambda it: seen.setdefault(first.turn + 1, describe(first)))
    backs = heard(first, RolledBack, lambda it: (it, describe(first), mine.net.get(Shield)))
    net.partition(table.peers[first], table.peers[second])
    net.run(0.04)
    second.set_input(Pad(push=1))
    net.run(0.1)
    for command in (Strike(unit=mine), Build(), Poke(unit=theirs, how=2)):
        first.issue(command)
    net.run(0.1)
    guessed = first.world.all(Unit)[-1]
    net.heal()
    table.play(10)
    ((turn, (event, state, part)),) = backs
    assert state == seen[turn] and event.turn == turn and part is shield
    assert (event.removed, set(event.revived)) == ((guessed,), {mine, shield})
    assert mine.sprite == "drawn" and theirs.chores is chores and len(chores) == 2
    assert not guessed.net.alive and first.world.get(guessed.net.id) is not None


def test_peers_with_unequal_clocks_are_held_to_one_pace():
    net = Network(latency=0.04, step=1 / 60)
    table = Table(net, 1, **FIGHT)
    peer = rc.Peer(table.schema, "fast:1", join="p1:7777", network=net.skewed(rate=1.04))
    table.add_match(peer)
    slow, fast = table.start()
    net.run(10)
    assert abs(slow.turn - fast.turn) <= 2 and 300 <= slow.turn <= 320
    assert slow.stats.stalls == fast.stats.stalls == 0


def test_a_sync_test_passes_a_deterministic_game():
    table = Table(Network(step=1 / 30), 1, busy=True, sync_test=True, steps=1, turn_length=1 / 30)
    table.start()
    table.play(250)
    assert len(table.matches[0].world) > 3


def leak_python_random(game, unit):
    unit.health = random.getrandbits(60)


def leak_a_local(game, unit):
    unit.sprite = (unit.sprite or 0) + 1
    unit.chores.append(unit.sprite)


def leak_a_draw(game, unit):
    unit.sprite = unit.sprite or game.random.uint32()


def leak_a_spawn(game, unit):
    unit.sprite = unit.sprite or game.spawn(Unit())


@pytest.mark.parametrize(
    ("leak", "words"),
    [
        (leak_python_random, r"Unit#2\.health is \d+, not \d+"),
        (leak_a_local, r"Unit#2\.chores is \[2\], not \[1\]"),
        (leak_a_draw, r"match\.random is at \d+"),
        (leak_a_spawn, r"Unit#3\.net\.alive is absent, not a Unit"),
    ],
)
def test_a_sync_test_names_what_is_not_deterministic(leak, words):
    table = Table(Network(), 1, sync_test=True)
    (match,) = table.start()
    match.on(rc.Tick)(lambda it: it.tick == 11 and leak(match, match.world.all(Unit)[0]))
    with pytest.raises(NondeterminismError, match=f"tick 11, in turn 3, .*:\n  {words}"):
        table.play(5)


def test_values_that_change_in_place_or_name_the_unspawned_are_restored_exactly():
    codec = rc.Codec(
        bytearray, write=rc.Writer.write_bytes, read=lambda r: bytearray(r.read_bytes())
    )

    class Map(rc.Replica):
        fog: bytearray = rc.field(default_factory=bytearray, codec=codec)
        next: "Map | None" = None
        strays: int = 0

    def game(match):
        match.on(Started)(lambda event: match.spawn(Map()))

        @match.on(rc.Tick)
        def tick(event):
            (it,) = match.world.all(Map)
            it.fog.append(event.tick)
            it.strays += it.next is not None
            it.next = Map()

    table = Table(Network(), 1, game=game, schema=rc.Schema("map", [Map]), sync_test=True)
    (match,) = table.start()
    table.play(3)
    (it,) = match.world.all(Map)
    assert (list(it.fog), it.strays) == (list(range(1, match.tick + 1)), 0)


def test_state_that_could_not_be_restored_exactly_is_refused():
    class Path(rc.Replica):
        points: list[float] = rc.field(default_factory=list, precision=0.1)

    def game(match):
        match.on(Started)(lambda event: match.spawn(Path()))

    table = Table(Network(), 1, game=game, schema=rc.Schema("path", [Path]))
    with pytest.raises(rc.SchemaError, match=r"Path\.points would not be restored exactly"):
        table.start()


def test_a_tracked_state_must_save_bytes():
    table = Table(Network(), 1, game=lambda m: rules(m).track("fog", save=list, restore=list))
    with pytest.raises(TypeError, match="saving 'fog' must give bytes, not list"):
        table.start()


def test_a_match_sends_no_values_and_so_has_no_limit_on_their_weight():
    class Pack(rc.Component):  # on a server, a player could write it
        items: list[int] = rc.field(default_factory=list)

    class Mule(rc.Replica, authority=rc.OWNER):
        data: bytes = b""

    def game(match):
        match.on(Started)(lambda event: match.spawn(Mule()).net.add(Pack()))
        match.on(rc.Tick)(lambda event: match.world.all(Pack)[0].items.extend([0] * 5000))

    schema = rc.Schema("mule", [Mule, Pack])
    table = Table(Network(), 1, game=game, schema=schema, sync_test=True)
    (match,) = table.start()
    table.play(1)
    assert len(match.world.all(Pack)[0].items) == 5000 * match.tick < MAX_WEIGHT
    match.on(rc.Tick)(lambda it: it.tick == 8 and match.spawn(Mule(data=bytes(5 << 20))))
    table.play(1)
    assert len(match.world.all(Mule)) == 2 and len(match.world.all(Pack)[0].items) > MAX_WEIGHT
