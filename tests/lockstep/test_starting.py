"""Who may start a match, and how a peer finds it. A peer that misbehaves is changed from inside."""

import pytest
from lockstep.arena import MESH, SCHEMA, Table

import replicast as rc
from replicast.testing import Network


def quiet_table(count):
    return Table(Network(latency=0.02, step=1 / 15), count, game=lambda match: None, steps=1)


def bare_peer(table, name):
    peer = rc.Peer(SCHEMA, f"{name}:7777", join="p1:7777", name=name, network=table.net, **MESH)
    table.net.run_until(lambda: peer.ready)
    return peer


@pytest.mark.parametrize("change", ["leaves", "hands over", "has no match"])
def test_a_match_that_no_host_started_draws_nobody_in(change):
    table = quiet_table(3)
    first, second, third = table.matches
    late, host, rogue = bare_peer(table, "late"), second, third
    if change == "leaves":
        table.peers[first].close()
    elif change == "hands over":
        table.peers[first].hand_over(table.peers[first].players[1])
        rogue = first
    else:
        first.close()
        host = None
    table.net.run(1)
    rogue._adapter.start(666, table.net.now)
    table.add_match(late)
    table.net.run(1)
    honest = [match for match in table.live if match is not rogue]
    assert rogue.started and len(honest) >= 2 and not any(match.started for match in honest)
    if host is not None:
        host.start()
        table.play(3, matches=honest)


def test_a_newcomer_finds_the_match_through_a_new_host_that_has_none():
    table = quiet_table(1)
    successor = bare_peer(table, "next")
    table.add()
    first, second = table.start()
    table.peers[first].close()
    table.net.run_until(lambda: successor.is_host)
    late = table.add_match(rc.Peer(SCHEMA, "late:1", join="next:7777", network=table.net))
    table.net.run_until(lambda: late.player in late.players)
    table.play(2)
    assert len(second.players) == 2
    table.assert_agreed()


def test_a_start_that_missed_the_next_host_still_counts():
    table = quiet_table(3)
    first, second, third = table.matches
    table.net.run(0.5)
    table.net.partition(table.peers[first], table.peers[second])
    first.start()
    table.net.run_until(lambda: third.started)
    table.crash(first)
    assert not second.started
    table.net.run_until(lambda: second.confirmed > 3, 20)
    assert [player.name for player in third.players] == ["p2", "p3"]
    table.assert_agreed()


def test_a_peer_gets_in_though_it_never_heard_from_a_player_who_left_at_the_start():
    table = quiet_table(1)
    peer = bare_peer(table, "late")
    host, leaver = table.matches[0], table.add()
    table.net.run(0.5)
    table.net.partition(table.peers[leaver], table.peers[host])  # so the host hears of it late
    leaver.close()
    table.net.run(0.2)
    late = table.add_match(peer)
    table.net.run_until(lambda: len(host.players) == 3)
    host.start()
    table.net.heal()
    table.net.run_until(lambda: late.confirmed > 3, 20)
    assert [player.name for player in late.players] == ["p1", "late"]
    table.assert_agreed()


def test_a_newcomer_gets_in_though_the_only_player_that_it_has_heard_from_leaves():
    table = quiet_table(2)
    first, second = table.start()
    peer = bare_peer(table, "late")
    table.net.run(0.4)  # the greetings that come before it has a match are lost
    table.net.pause(table.peers[second])
    late = table.add_match(peer)
    table.net.run_until(lambda: late._adapter.peers.status.match)  # but it has no snapshot yet
    first.close()
    table.net.run(0.5)
    table.net.resume(table.peers[second])
    table.net.run_until(lambda: late.closed or late.player in late.players)
    assert not late.closed
    table.play(2)
    table.assert_agreed()
