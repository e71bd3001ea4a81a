import pytest
from link.rig import BAD, Pair

from replicast.link import STATE, Channel


def use_allowance(side, limit=30_000):
    side.tick = lambda now: [bytes(1000)] * (min(limit, side.link.allowance(now)) // 1000)


def state_rate(pair, seconds):
    """The bytes of state a second that reach the client."""
    before = len(pair.client.received[STATE])
    pair.net.run(seconds)
    return (len(pair.client.received[STATE]) - before) * 1000 / seconds


def test_a_game_may_send_30_kb_a_tick_from_the_start():
    pair = Pair(latency=0.05)
    use_allowance(pair.server)
    pair.net.run(1)
    assert pair.server.states_sent >= 30 * 29


def test_a_world_downloads_quickly_at_30_updates_a_second():
    pair = Pair(latency=0.05, step=1 / 30)
    pair.download(300_000)
    assert pair.net.now < 1


@pytest.mark.parametrize("seed", range(3))
def test_three_megabytes_cross_a_lossy_network_with_little_waste(seed):
    pair = Pair(seed=seed, latency=0.05, jitter=0.025, loss=0.1)
    assert pair.download(3_000_000, Channel.UNORDERED) < 3
    assert pair.server.link.bytes_sent < 3_700_000


@pytest.mark.parametrize("seed", range(2))
def test_random_loss_and_jitter_do_not_lower_the_rate(seed):
    pair = Pair(seed=seed, **BAD)
    use_allowance(pair.server)
    assert state_rate(pair, 8) > 0.65 * 900_000


@pytest.mark.parametrize("bandwidth", [20_000, 100_000, 400_000])
def test_the_rate_settles_at_a_bottleneck(bandwidth):
    pair = Pair(latency=0.05, bandwidth=bandwidth)
    use_allowance(pair.server)
    pair.net.run(3)
    sent = pair.server.states_sent
    assert state_rate(pair, 10) > 0.8 * bandwidth
    assert (pair.server.states_sent - sent) * 1000 / 10 < bandwidth


def test_the_rate_recovers_when_a_bottleneck_goes():
    pair = Pair(latency=0.05, bandwidth=50_000)
    use_allowance(pair.server)
    pair.net.run(4)
    pair.net.bandwidth = None
    pair.net.run(4)
    assert state_rate(pair, 1) > 850_000


def test_a_longer_route_is_not_mistaken_for_a_queue_for_long():
    pair = Pair(latency=0.01)
    use_allowance(pair.server, 5000)
    pair.net.run(2)
    pair.net.latency = 0.15
    pair.net.run(4)
    assert state_rate(pair, 1) > 140_000


@pytest.mark.parametrize("reorder", [0, 0.2])
def test_a_route_that_grew_longer_in_a_quiet_spell_carries_the_full_rate(reorder):
    pair = Pair(latency=0.01)
    pair.server.tick = lambda now: [bytes(20)]
    pair.net.run(1)
    pair.net.latency, pair.net.reorder = 0.15, reorder
    pair.net.run(2)
    use_allowance(pair.server, 2000)
    pair.net.run(4)
    assert state_rate(pair, 1) > 55_000


def test_a_delay_that_a_nearly_idle_sender_did_not_cause_does_not_cut_its_rate():
    pair = Pair(latency=0.01)
    pair.server.tick = lambda now: [bytes(20)]
    pair.net.run(1)
    pair.net.latency = 0.1
    pair.net.run(0.5)
    pair.net.latency = 0.01
    pair.net.run(0.3)
    use_allowance(pair.server, 2000)
    assert state_rate(pair, 0.5) > 55_000


def acks_a_second(pair):
    before = pair.host.counters.packets_received
    pair.net.run(2)
    return (pair.host.counters.packets_received - before) / 2


def test_states_are_acknowledged_seldom_only_while_none_is_lost():
    pair = Pair(latency=0.02)
    pair.server.tick = lambda now: [bytes(300)]
    pair.net.run(1)
    assert acks_a_second(pair) <= 12
    assert min(pair.server.outcomes) >= 0
    pair.net.loss = 0.1
    pair.net.run(1)
    assert acks_a_second(pair) >= 20


@pytest.mark.parametrize("extra", range(3))
def test_the_last_state_on_a_clear_path_is_not_taken_for_lost(extra):
    pair = Pair(latency=0.02)
    pair.server.tick = lambda now: [bytes(300)] * (pair.server.states_sent < 40 + extra)
    pair.net.run(2)
    assert sorted(pair.server.outcomes) == list(range(40 + extra))


def test_state_and_a_download_share_a_bottleneck():
    pair = Pair(latency=0.05, bandwidth=200_000)
    use_allowance(pair.server)
    pair.net.run(3)
    before = len(pair.client.received[STATE])
    seconds = pair.download(500_000)
    assert seconds < 9
    assert (len(pair.client.received[STATE]) - before) * 1000 / seconds > 60_000


def test_a_silent_peer_is_sent_little_and_gets_the_full_rate_when_it_is_back():
    pair = Pair(latency=0.05)
    use_allowance(pair.server)
    pair.net.run(1)
    pair.net.partition(pair.host, pair.dialer)
    pair.server.send(bytes(1_000_000))
    pair.net.run(1)
    before = pair.server.link.bytes_sent
    pair.net.run(4)
    assert pair.server.link.bytes_sent - before < 4 * 10_000
    pair.net.heal()
    pair.net.run(2.5)
    assert pair.client.received[Channel.ORDERED] and state_rate(pair, 1) > 850_000


def test_a_bottleneck_with_no_queue_is_found_by_its_loss():
    pair = Pair(latency=0.05, bandwidth=200_000, queue=0)
    pair.server.send(bytes(20_000_000))
    pair.net.run(3)
    before = pair.server.link.bytes_sent
    pair.net.run(10)
    assert 150_000 < (pair.server.link.bytes_sent - before) / 10 < 400_000


def queue_waits(pair):
    """A list that gets how long each of the server's datagrams will wait at the bottleneck."""
    net, waits, free_at = pair.net, [], 0

    def sent(data, source, destination):
        nonlocal free_at
        if source == pair.host.address:
            waits.append(max(0, free_at - net.now))
            free_at = net.now + waits[-1] + (len(data) + 28) / net.bandwidth

    net.tap(sent)
    return waits


@pytest.mark.parametrize("channel", [Channel.ORDERED, Channel.UNORDERED])
@pytest.mark.parametrize(("latency", "jitter"), [(0.02, 0), (0.15, 0), (0.15, 0.1)])
def test_a_download_uses_a_narrow_line_without_filling_its_deep_queue(channel, latency, jitter):
    pair = Pair(latency=latency, jitter=jitter, bandwidth=32_000, queue=10, step=1 / 30)
    pair.net.run(2)
    waits = queue_waits(pair)
    assert pair.download(500_000, channel) < 20
    assert max(waits) < 1.5 and pair.server.link.bytes_sent < 560_000


def test_a_queue_that_states_have_filled_is_drained():
    pair = Pair(latency=0.05, bandwidth=32_000, queue=10, step=1 / 30)
    waits = queue_waits(pair)
    use_allowance(pair.server)
    pair.net.run(6)
    assert max(waits) < 4.5
    waits.clear()
    assert state_rate(pair, 10) > 25_000 and max(waits) < 0.5


def test_a_peer_that_polls_slowly_is_not_mistaken_for_a_queue():
    pair = Pair(latency=0.02)
    use_allowance(pair.server, 10_000)
    pair.net.run(1)
    pair.net.pause(pair.dialer)
    for step in range(60):
        if step == 50:
            pair.client.received[STATE].clear()
        pair.net.run(0.1)
        pair.dialer.update()
    assert len(pair.client.received[STATE]) > 280


def test_states_that_exceed_their_allowance_do_not_starve_messages():
    pair = Pair(latency=0.02, bandwidth=16_000, step=1 / 30)
    pair.server.tick = lambda now: [bytes(1100)] * (pair.server.link.allowance(now) > 0)
    pair.net.run(5)
    assert pair.download(20_000) < 6


def lose_the_address(pair):
    pair.net.rebind(pair.dialer)


def lose_large_packets(pair):
    pair.net.mtu = 576


def lose_the_acks(pair):
    transmit, until = pair.client.transmit, pair.net.now + 0.7
    pair.client.transmit = lambda now: now < until or transmit(now)


@pytest.mark.parametrize("outage", [lose_the_address, lose_large_packets, lose_the_acks])
def test_what_was_sent_during_an_outage_does_not_widen_the_window(outage):
    pair = Pair(latency=0.05, bandwidth=30_000, queue=10)
    pair.net.run(1)
    outage(pair)
    pair.server.send(bytes(200_000))
    bursts = []
    for _ in range(40):
        before = pair.server.link.bytes_sent
        pair.net.run(0.1)
        bursts.append(pair.server.link.bytes_sent - before)
    assert 10_000 < max(bursts) < 20_000  # the first window, and no more
