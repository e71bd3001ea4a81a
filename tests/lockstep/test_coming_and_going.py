import gc
import tracemalloc

import pytest
from lockstep.arena import SCHEMA, Build, Table, Unit, heard, rules
from lockstep.soak import soak

import replicast as rc
from replicast.lockstep import Confirmed, Replay
from replicast.testing import Network


def history(match):
    """The turn at which each player was last told to have left, and what each has built."""
    facts = {}
    match.on(rc.Left)(lambda it: facts.update({it.player.name: match.turn}))
    match.on(Build)(lambda it: facts.update({it.name: match.turn}))
    return facts


@pytest.mark.parametrize(("rollback", "who"), [(0, 0), (6, 2)], ids=["the host", "another peer"])
def test_all_cut_a_player_off_at_one_turn_though_only_one_had_the_last_commands(net, rollback, who):
    table = Table(net, 3, rollback=rollback)
    spectator = table.add(spectator=True)
    leaver = table.start(players=3)[who]
    deaf = table.matches[1]
    facts = [history(match) for match in table.matches if match is not leaver]
    table.play(3)
    net.partition(table.peers[leaver], table.peers[deaf])
    leaver.issue(Build(name="last"))
    net.run(1)
    assert "last" not in facts[1 if who else 0]
    table.crash(leaver)
    table.play(4)
    assert facts[0] == facts[1] == facts[2] and facts[0]["last"] < facts[0][leaver.player.name]
    assert len(spectator.players) == 2
    table.assert_agreed()


def confide(peer, only):
    """Have a peer's match reach one other alone. The mesh would relay around a partition."""
    transmit = peer._transmit
    peer._transmit = lambda player, *data: player.name != only or transmit(player, *data)


def test_the_cut_is_agreed_though_the_one_who_knew_most_goes_having_told_only_some():
    table = Table(net := Network(latency=0.03, step=1 / 30), 4, delay=4)
    host, friend, confidant, leaver = table.start()
    facts = [history(match) for match in (host, friend)]
    confide(table.peers[leaver], only="p3")
    leaver.issue(Build(name="last"))
    net.run(0.3)
    confide(table.peers[confidant], only="p2")
    net.pause(table.peers[confidant])  # so that the others have compared notes before it speaks
    table.peers[leaver].close()
    net.run(0.3)
    net.resume(table.peers[confidant])
    net.run(0.4)
    assert "last" in facts[1] and "last" not in facts[0]
    table.peers[confidant].close()
    table.play(8)
    assert facts[0] == facts[1] and facts[0].keys() == {"last", "p3", "p4"}
    table.assert_agreed()


@pytest.mark.parametrize("rollback", [0, 6])
def test_checksums_of_turns_that_died_with_two_players_are_no_desync(rollback, tmp_path):
    table = Table(net := Network(latency=0.03, step=1 / 30), 3, delay=4, rollback=rollback)
    scribe = table.add(record=tmp_path / "pair.match")
    table.add(spectator=True)
    _, confidant, leaver, *_ = table.start(players=4)
    table.play(3)
    confide(table.peers[leaver], only="p2")
    net.run(1)
    assert confidant.confirmed > scribe.confirmed

    table.crash(leaver)
    table.crash(confidant)
    table.play(20)

    table.assert_agreed()
    scribe.close()
    replay = rules(Replay(tmp_path / "pair.match", SCHEMA))
    replay.run()
    assert replay.damage is None and replay.checksum == scribe.checksum


def test_a_desync_in_the_turn_of_a_cut_is_still_found(net):
    table = Table(net, 3)
    first, second, leaver = table.start()
    second.on(rc.Left)(lambda _: second.spawn(Unit()))

    table.crash(leaver)
    net.run_until(lambda: first.desync and second.desync, 30)

    assert first.desync.turn == second.desync.turn and len(first.desync.minority) == 1


def test_one_who_closes_the_match_leaves_all_the_turns_that_they_ran(net):
    table = Table(net, 2, delay=1)
    first, second = table.start()
    facts = history(first)
    second.on(Confirmed)(lambda it: it.turn == 9 and second.close())
    table.play(15, matches=[first])
    assert facts["p2"] >= 10 and table.checksums[first][9] == table.checksums[second][9]


def test_a_newcomer_joins_from_a_snapshot(net):
    table = Table(net, 1, busy=True)
    table.add(rollback=6)
    first, _ = table.start()
    table.play(20)
    late = table.add()
    reasons = heard(late, rc.Spawned, lambda it: it.reason)
    joins = [heard(match, rc.Joined, lambda it: it.player.name) for match in (first, late)]
    net.run_until(lambda: late.player in late.players)
    table.play(8)
    assert joins[0][-1] == joins[1][-1] == (joins[0][-1][0], "p3")
    assert reasons[0][1] is rc.SpawnReason.DOWNLOADED and min(table.checksums[late]) >= 10
    table.assert_agreed()


def test_nobody_waits_for_a_newcomer():
    table = Table(net := Network(latency=0.04, step=1 / 60), 2)
    first, _ = table.start()
    net.run(3)
    stalls, late = first.stats.stalls, table.add()
    net.run(4)
    assert len(first.players) == 3 and first.stats.stalls == stalls
    assert abs(late.turn - first.turn) <= 1


def test_a_ticket_brings_a_player_back_to_their_objects_where_strangers_only_watch(net):
    table = Table(net, 3, late_join=False)
    first, _, gone = table.start()
    table.crash(gone)
    back, stranger = table.add(ticket=gone.ticket), table.add()
    net.run_until(lambda: back.player in back.players, 60)
    table.play(10)
    assert (back.player.id, back.player.name) == (gone.player.id, "p3")
    assert back.world.get(4).net.mine and back.world.get(4).net.owner is back.player
    assert [p.name for p in first.players] == ["p1", "p2", "p3"] and stranger.player is None
    with pytest.raises(rc.AuthorityError, match="only a player may issue"):
        stranger.issue(Build())
    table.assert_agreed()


def test_what_a_player_leaves_behind_goes_as_its_class_says():
    class Kept(rc.Replica, orphans="stay"):
        pass

    class Freed(rc.Replica, orphans="host"):
        pass

    class Lost(rc.Replica):
        pass

    def game(match):
        match.on(rc.Joined)(lambda it: [match.spawn(c(), it.player) for c in (Kept, Freed, Lost)])

    table = Table(Network(), 2, game=game, schema=rc.Schema("left", [Kept, Freed, Lost]))
    first, second = table.start()
    second.close()
    table.play(5)
    left = [(type(obj), obj.net.owner and obj.net.owner.name) for obj in first.world][3:]
    assert left == [(Kept, "p2"), (Freed, None)]


def test_a_silent_spectator_holds_up_nobody_and_costs_no_more_memory_as_time_goes_on():
    net = Network(latency=0.02, step=0.125)
    table = Table(net, 2, turn_length=0.5, steps=1, delay=3, game=lambda match: None)
    spectator = table.add(spectator=True)
    players = table.start(players=2)[:2]
    stalls, adapter = players[0].stats.stalls, spectator._adapter
    adapter.receive, adapter.update = lambda *note: None, lambda now: None  # its link stays up
    table.play(70, matches=players)
    sizes = []
    tracemalloc.start()
    for _ in range(3):
        table.play(60, matches=players)
        for noted in table.checksums.values():
            noted.clear()
        gc.collect()
        ours = [tracemalloc.Filter(True, f"*replicast?{it}?*") for it in ("lockstep", "link")]
        sizes.append(sum(t.size for t in tracemalloc.take_snapshot().filter_traces(ours).traces))
    tracemalloc.stop()
    assert 0 < sizes[2] < sizes[1] + 3000 and players[0].stats.stalls == stalls
    del adapter.receive, adapter.update
    table.play(10)
    table.assert_agreed()


def test_a_spectator_is_told_when_every_player_has_left(net):
    table = Table(net, 1)
    spectator = table.add(spectator=True)
    endings = heard(spectator, rc.Disconnected, lambda it: it.reason)
    table.start(players=1)[0].close()
    net.run_until(lambda: spectator.closed)
    assert [reason for _, reason in endings] == ["every player has left the match"]


@pytest.mark.parametrize(
    ("peers", "turns", "mode"), [(8, 20, "lockstep"), (8, 20, "rollback"), (4, 80, "mixed")]
)
def test_a_randomized_match(peers, turns, mode):
    done = soak(turns + len(mode), peers, turns, mode, interval=3)
    assert done["drop"] and bool(done["rollbacks"]) == (mode != "lockstep")


@pytest.mark.parametrize("who", [0, 1], ids=["host", "guest"])
def test_the_others_wait_for_a_player_who_stalls(who):
    table = Table(net := Network(latency=0.02, step=1 / 20), 2 + who, busy=True, grace=30)
    matches = table.start()
    match, other = matches[who], matches[who - 1]
    lefts, player = [heard(each, rc.Left) for each in matches], match.player
    net.pause(table.peers[match])
    net.run(6)
    assert [it.name for it in other.waiting_for] == [player.name]
    net.resume(table.peers[match])
    table.play(20)
    table.assert_agreed()
    assert match.player is player and not any(lefts) and table.violations == []


def test_a_start_that_a_host_made_as_it_stalled_still_counts():
    table = Table(net := Network(latency=0.02, step=1 / 20), 3, grace=30)
    first, *rest = table.matches
    net.run_until(lambda: len(first.players) == 3)
    net.run(0.3)
    net.partition(table.peers[first], [table.peers[match] for match in rest])
    first.start(seed=1)
    net.run(4)
    net.heal()
    net.run_until(lambda: all(match.confirmed > 3 for match in table.matches), 10)
    table.assert_agreed()
