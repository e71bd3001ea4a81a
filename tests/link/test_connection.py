import hashlib
import subprocess
import sys
from pathlib import Path

import pytest
from link.rig import BAD, Pair

import replicast.link
from replicast.link import MAX_DATAGRAM, MAX_STATE, STATE, Cause, Channel
from replicast.system import format_address


def stream_states(side, per_tick=1, size=8):
    """Have a side send states that hold their own numbers."""
    side.tick = lambda now: [
        (side.states_sent + n).to_bytes(size, "little") for n in range(per_tick)
    ]


def arrived(side):
    return [int.from_bytes(state, "little") for state in side.received[STATE]]


@pytest.mark.parametrize("size", [8, MAX_STATE])
def test_every_state_gets_one_outcome_and_only_those_that_arrived_are_acknowledged(size):
    pair = Pair(**BAD)
    log = pair.record()
    for side in (pair.server, pair.client):
        stream_states(side, 3, size)
    pair.net.run(10)
    stream_states(pair.server, 0)
    pair.net.run(0.4)
    outcomes, got = pair.server.outcomes, arrived(pair.client)
    assert sorted(max(outcome, ~outcome) for outcome in outcomes) == list(
        range(pair.server.states_sent)
    )
    assert len(got) == len(set(got))
    assert {outcome for outcome in outcomes if outcome >= 0} <= set(got)
    assert sum(outcome < 0 for outcome in outcomes) / len(outcomes) < 0.38
    assert max(len(data) for data, _, _ in log) <= MAX_DATAGRAM


def test_a_lost_last_state_is_reported_soon_after_a_round_trip():
    pair = Pair(latency=0.05)
    pair.net.run(5)
    pair.net.partition(pair.host, pair.dialer)
    pair.server.link.send(pair.net.now, [b"last"])
    pair.net.run(0.17)
    assert pair.server.outcomes == [~0]


@pytest.mark.parametrize("per_tick", [1, 20])
def test_jitter_is_seldom_taken_for_loss(per_tick):
    pair = Pair(latency=0.05, jitter=0.025)
    stream_states(pair.server, per_tick)
    pair.net.run(15)
    assert sum(outcome < 0 for outcome in pair.server.outcomes) < 0.01 * len(pair.server.outcomes)
    assert pair.server.link.loss < 0.005


def test_both_ends_learn_the_round_trip_and_the_loss():
    pair = Pair(**BAD)
    stream_states(pair.server, 2)
    pair.net.run(2)
    assert pair.server.link.loss == pytest.approx(0.3, abs=0.12)
    pair.net.run(10)
    for link in (pair.server.link, pair.client.link):
        assert link.loss == pytest.approx(0.3, abs=0.08)
        assert link.rtt == pytest.approx(0.1, abs=0.025)


def test_a_packet_costs_26_bytes_and_a_message_shares_it_with_a_state():
    pair = Pair(latency=0.05)
    pair.server.tick = lambda now: [bytes(800)]
    pair.net.run(1)
    log = pair.record()
    pair.net.run(1)
    assert {len(data) for data, _, _ in log} == {826, 26}
    log.clear()
    pair.server.send(b"spawn")
    pair.server.link.send(pair.net.now, [b"state"])
    assert len(log) == 1


def test_an_idle_connection_stays_up_on_a_few_keep_alives():
    pair = Pair(**BAD)
    log = pair.record()
    pair.net.run(30)
    assert pair.server.link.ending is pair.client.link.ending is None
    assert 4 <= len(log) / 2 / 30 <= 6
    assert all(data[0] >= 0x40 for data, _, _ in log)  # STUN's first two bits are zero


def test_a_state_that_is_too_large_raises():
    pair = Pair()
    with pytest.raises(ValueError, match="at most"):
        pair.server.link.send(pair.net.now, [bytes(MAX_STATE + 1)])


def test_packet_numbers_go_on_past_their_sixteen_bits():
    pair = Pair(latency=0.01, loss=0.05, step=1 / 30)
    stream_states(pair.server, 300)
    pair.net.run_until(lambda: pair.server.states_sent > 67_000)
    assert max(arrived(pair.client)) > 66_000 and max(pair.server.outcomes) > 66_000
    assert pair.dialer.counters.packets_dropped == 0


def test_garbage_truncated_forged_and_replayed_packets_are_dropped_and_counted():
    pair = Pair()
    log = pair.record()
    pair.client.send(b"once")
    pair.net.run(0.1)
    real = max((data for data, source, _ in log if source == pair.dialer.address), key=len)
    bad = [real, real + b"\0", real + bytes(2000)]
    bad += [real[:size] for size in range(len(real))]
    bad += [real[:i] + bytes([real[i] ^ 0x10]) + real[i + 1 :] for i in range(len(real))]
    bad += [bytes([first]) + pair.net.entropy(first % 90) for first in range(256)]
    for source in (pair.dialer.address, "elsewhere:1"):
        for data in bad:
            pair.net.inject(data, source, pair.host.address)
    pair.net.run(0.5)
    assert pair.host.counters.packets_dropped == 2 * len(bad)
    assert pair.server.received[Channel.ORDERED] == [b"once"]
    assert pair.server.link.ending is None
    assert all(destination != "elsewhere:1" for _, _, destination in log)


def test_a_connection_follows_a_client_to_its_new_address():
    pair = Pair(**BAD)
    before = pair.server.link.address
    pair.net.rebind(pair.dialer)
    assert pair.download(10_000) < 4
    assert pair.server.link.address != before
    assert pair.host.counters.address_changes == 1


def test_a_forged_source_address_draws_no_flood_and_steals_no_connection():
    pair = Pair(latency=0.05)
    stream_states(pair.server, 10, 1000)
    log = pair.record()

    def race(data, source, destination):
        if source == pair.dialer.address:
            pair.net.inject(data, "victim:1", destination)

    pair.net.tap(race)
    pair.net.run(3)
    claimed = sum(len(data) for data, source, _ in log if source == pair.dialer.address)
    assert sum(len(data) for data, _, to in log if to == "victim:1") < 1.5 * claimed
    assert format_address(pair.server.link.address) == pair.dialer.address


def test_a_silent_peer_times_out():
    pair = Pair(latency=0.05)
    pair.net.crash(pair.dialer)
    pair.net.run(9.8)
    assert pair.server.link.ending is None
    pair.net.run(0.4)
    assert pair.server.link.ending.reason is Cause.TIMED_OUT


def test_our_own_pause_does_not_count_against_the_peer():
    pair = Pair(latency=0.05)
    pair.dialer.dial.endpoint.port.timeout = 60
    pair.net.pause(pair.host)
    pair.net.run(20)
    pair.net.resume(pair.host)
    assert pair.download(1000) < 0.2


@pytest.mark.parametrize("seed", range(5))
def test_a_close_does_not_overtake_the_last_message(seed):
    pair = Pair(seed=seed, latency=0.05, jitter=0.025)
    pair.client.send(b"bye")
    pair.client.link.close(pair.net.now)
    pair.net.run(0.1)
    assert pair.server.received[Channel.ORDERED] == [b"bye"]
    assert (pair.server.link.ending.reason, pair.server.link.ending.remote) == ("closed", True)


def test_a_peer_that_missed_the_close_is_told_again():
    pair = Pair(latency=0.05)
    pair.net.loss = 1
    pair.server.link.close(pair.net.now, Cause.KICKED, "for cheating")
    pair.net.loss = 0
    pair.net.run(0.5)
    assert pair.client.link.ending.detail == "for cheating"


@pytest.mark.parametrize("seed", range(5))
def test_finishing_delivers_the_last_message_under_heavy_loss(seed):
    pair = Pair(seed=seed, **BAD)
    pair.net.run(1)
    pair.host.sides.clear()  # from here on only the endpoint sends
    pair.server.send(b"you are out")
    pair.server.link.finish(pair.net.now, Cause.KICKED)
    pair.net.run(3)
    assert pair.client.received[Channel.ORDERED] == [b"you are out"]
    assert pair.client.link.ending.reason is Cause.KICKED


def test_finishing_gives_up_on_a_silent_peer():
    pair = Pair()
    pair.net.crash(pair.dialer)
    pair.server.send(b"anyone?")
    pair.server.link.finish(pair.net.now)
    pair.net.run(2.1)
    assert pair.server.link.ending.reason is Cause.CLOSED


def transcript():
    pair = Pair(seed=3, bandwidth=200_000, reorder=0.1, **BAD)
    log = pair.record()
    pair.server.tick = lambda now: [bytes(min(MAX_STATE, pair.server.link.allowance(now)))]
    pair.download(500_000, Channel.UNORDERED)
    return hashlib.sha256(repr((log, pair.server.link.loss)).encode()).hexdigest()


def test_a_seed_gives_the_same_bytes_in_another_process_on_the_uncompiled_kernel():
    paths = [str(Path(replicast.link.__file__).parents[2]), str(Path(__file__).parents[1])]
    folders = [str(each.parent) for each in Path(paths[0], "replicast/kernel").rglob("__init__.py")]
    script = f"""
import sys
from importlib.machinery import FileFinder, SourceFileLoader
sys.path[:0] = {paths!r}
for folder in {folders!r}:
    sys.path_importer_cache[folder] = FileFinder(folder, (SourceFileLoader, [".py"]))
from link.test_connection import transcript
assert sys.modules["replicast.kernel.packets.codec"].__file__.endswith(".py")
print(transcript())
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stdout.strip() == transcript(), run.stderr
