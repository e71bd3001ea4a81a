from random import Random

import pytest
from link.rig import BAD, Dialer, Host, Pair

from replicast.kernel.channels.frames import ProtocolError
from replicast.kernel.channels.send_stream import varint
from replicast.link import STATE, Cause, Channel, Channels, pipe
from replicast.testing.simulator import NetworkSimulator

ORDERED, UNORDERED, SEQUENCED = Channel


def assorted(seed, count):
    random = Random(seed)
    sizes = [0, 1, 5, 127, 128, 1150, 1200, 5000]
    return [random.randbytes(random.choice(sizes)) for _ in range(count)]


@pytest.mark.parametrize("seed", range(3))
def test_reliable_messages_arrive_once_both_ways_and_ordered_ones_in_order(seed):
    pair = Pair(seed=seed, reorder=0.1, **BAD)
    messages = assorted(seed, 150)
    for serial, message in enumerate(messages, 1):
        for side in (pair.server, pair.client):
            assert side.send(message, ORDERED) == side.send(message, UNORDERED) == serial
        assert pair.server.link.channels.delivered <= len(pair.client.received[ORDERED])
        pair.net.run(0.01)
    for side, other in ((pair.server, pair.client), (pair.client, pair.server)):
        channels = side.link.channels
        pair.net.run_until(lambda channels=channels: channels.queued == 0)
        assert other.received[ORDERED] == messages
        assert sorted(other.received[UNORDERED]) == sorted(messages)
        assert channels.delivered == len(messages)
        assert sorted(channels.unordered_done) == list(range(1, len(messages) + 1))


def test_sequenced_messages_never_go_back_and_long_ones_are_whole():
    pair = Pair(**BAD)
    for number in range(250):
        pair.client.send(bytes([number]) * (3000 if number % 2 else 10), SEQUENCED)
        pair.net.run(0.02)
    received = pair.server.received[SEQUENCED]
    numbers = [message[0] for message in received]
    assert numbers == sorted(set(numbers))
    assert {len(message) for message in received} == {10, 3000}
    assert all(len(set(message)) == 1 for message in received)


def test_sequenced_messages_are_dropped_rather_than_sent_late():
    pair = Pair(latency=0.02)
    pair.net.partition(pair.host, pair.dialer)
    for number in range(100):
        pair.client.send(bytes([number]) * 1000, SEQUENCED)
        pair.net.run(0.05)
    pair.net.heal()
    pair.net.run(2)
    assert all(message[0] > 90 for message in pair.server.received[SEQUENCED])


def test_nothing_waits_behind_a_huge_unordered_message():
    pair = Pair(latency=0.05)
    pair.server.send(bytes(30 << 20), UNORDERED)
    pair.net.run(0.2)
    for channel in Channel:
        assert pair.download(100, channel) < 0.08


def test_a_busy_ordered_channel_starves_no_other():
    pair = Pair(latency=0.05)
    pair.server.send(bytes(30 << 20))
    assert pair.download(20_000, UNORDERED) < 0.3
    assert pair.download(100, SEQUENCED) < 0.1


def test_small_messages_cost_about_one_byte_each():
    pair = Pair()
    before = pair.server.link.bytes_sent
    for _ in range(1000):
        pair.server.send(b"0123456789")
    pair.net.run(0.1)
    assert len(pair.client.received[ORDERED]) == 1000
    assert pair.server.link.bytes_sent - before < 11_500


@pytest.mark.parametrize("seed", range(4))
def test_channels_resume_on_new_connections_with_nothing_lost_or_repeated(seed):
    net = NetworkSimulator(seed=seed, **BAD)
    host, ours, theirs = Host(net), Channels(), Channels()
    host.channels = lambda: theirs
    messages = assorted(seed, 120)
    dialers = []
    for start in range(0, len(messages), 30):
        if dialers:
            net.crash(dialers[-1])
        dialers.append(Dialer(net, channels=ours))
        net.run_until(lambda: dialers[-1].side)
        for message in messages[start : start + 30]:
            for channels in (ours, theirs):
                channels.send(ORDERED, message)
                channels.send(UNORDERED, message)
            net.run(0.01)
    net.run_until(lambda: ours.queued == theirs.queued == 0)
    for sides in (host.sides, [dialer.side for dialer in dialers]):
        assert [m for side in sides for m in side.received[ORDERED]] == messages
        assert sorted(m for side in sides for m in side.received[UNORDERED]) == sorted(messages)


def test_messages_that_a_replaced_connection_had_not_handed_over_pass_to_the_new_one():
    pair = Pair()
    pair.server.link.inbox += [(ORDERED, b"unread"), (STATE, b"stale")]
    pair.server.link.owner = None
    pair.host.channels = lambda: pair.server.link.channels
    successor = Dialer(pair.net)
    pair.net.run_until(lambda: successor.side)
    received = pair.host.sides[1].received
    assert (received[ORDERED], received[STATE]) == ([b"unread"], [])


def test_a_backlog_past_its_limit_ends_the_connection():
    pair = Pair()
    pair.server.link.channels.backlog = 10_000
    for _ in range(11):
        pair.server.send(bytes(1000))
    pair.net.run(0.5)
    assert pair.server.link.channels.queued <= 10_100
    assert pair.server.link.ending.reason is pair.client.link.ending.reason is Cause.OVERFLOW


def test_a_message_larger_than_the_receiver_allows_ends_the_connection():
    net = NetworkSimulator()
    host, dialer = Host(net), Dialer(net)
    host.channels = lambda: Channels(max_incoming=10_000)
    net.run_until(lambda: dialer.side)
    dialer.side.send(bytes(20_000))
    net.run(0.5)
    assert dialer.side.link.ending.reason is Cause.PROTOCOL
    assert dialer.side.link.channels.delivered == 0


@pytest.mark.parametrize(
    "frame",
    [
        lambda n: varint(1 << 2 | ORDERED) + varint(2 * n) + b"x",
        lambda n: varint(1 << 2 | UNORDERED) + varint(n) + varint(0) + b"\x7f",
        lambda n: varint(1 << 2 | UNORDERED) + varint(1 << 60) + varint(0) + b"x",
        lambda n: varint(1 << 2 | SEQUENCED) + varint(1) + varint(2 * n) + b"x",
    ],
    ids=["gaps", "unfinished messages", "a leap in serials", "sequenced gaps"],
)
def test_a_peer_cannot_make_reassembly_grow_without_bound(frame):
    channels = Channels(max_incoming=100_000)
    with pytest.raises(ProtocolError):
        for n in range(1, 1000):
            channels.receive(frame(n), [])


def test_random_frames_raise_nothing_but_violations():
    random = Random(0)
    violations = 0
    for _ in range(5000):
        try:
            Channels(max_incoming=10_000).receive(random.randbytes(random.randrange(12)), [])
        except ProtocolError:
            violations += 1
    assert violations


def test_a_pipe_delivers_everything_at_once():
    near, far = pipe(Channels(), Channels())
    huge = bytes(5 << 20)
    expected = [(ORDERED, huge), (UNORDERED, b""), (SEQUENCED, b"c"), (STATE, b"state")]
    for _ in range(2):
        for channel, data in ((ORDERED, huge), (UNORDERED, b""), (SEQUENCED, b"c")):
            near.channels.send(channel, data)
        near.send(0.0, [b"state"])
        assert far.inbox == expected
        far.inbox.clear()
    assert (near.outcomes, near.channels.delivered, near.channels.queued) == ([0, 1], 2, 0)
    assert near.channels.unordered_done == [1, 2]
    near.finish(0.0, Cause.KICKED)
    assert (far.ending.reason, far.ending.remote, near.ending.remote) == ("kicked", True, False)
