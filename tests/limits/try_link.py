"""The link, and the networks under it."""

from bisect import bisect
from types import SimpleNamespace

import pytest
from link.rig import Dialer, Host, Pair

from replicast.kernel.channels.send_stream import varint
from replicast.link import STATE, Cause, Channel, Channels, pipe, server_handshake, wire
from replicast.system import Conditions, NetworkWrapper, conditioner
from replicast.testing.simulator import NetworkSimulator

MiB = 1 << 20


@pytest.mark.parametrize("excess", [0, 1])
def test_unreliable_size(excess):
    pair = Pair(step=1 / 30)
    pair.download(8 * MiB)  # so that the rate has risen
    pair.server.send(bytes(MiB + excess), Channel.SEQUENCED)
    pair.net.run(2)
    assert len(pair.client.received[Channel.SEQUENCED]) == 1 - excess


@pytest.mark.parametrize(("wait", "sent"), [(0.24, True), (0.26, False)])
def test_unreliable_wait(wait, sent):
    channels = Channels()
    channels.send(Channel.SEQUENCED, b"perishable")
    channels._sequenced.age(0)
    assert (b"perishable" in channels.fill(wait, 1000)[0]) is sent


@pytest.mark.parametrize("excess", [0, 1])
def test_half_received_unreliable(excess):
    channels, inbox = Channels(), []
    head = varint(1 << 2 | Channel.SEQUENCED)
    for serial in range(1, 5 + excess):
        channels.receive(head + varint(serial) + varint(0) + varint(1), inbox)
    channels.receive(head + varint(1) + varint(1) + b"x", inbox)
    assert inbox == ([] if excess else [(Channel.SEQUENCED, b"x")])


@pytest.mark.parametrize("excess", [0, 1])
def test_datagram(excess):
    pair = Pair()
    link = pair.client.link
    pair.net.pause(pair.dialer)
    frames = (varint(n << 2 | Channel.ORDERED) + varint(0) + bytes(n) for n in range(1100, 1200))
    packets = (link._packets.seal(pair.net.now, each, None, None) for each in frames)
    packet = next(packet for packet in packets if len(packet) == 1184 + excess)
    pair.net.inject(packet, pair.dialer.address, pair.host.address)
    pair.net.run(0.02)
    assert pair.host.counters.packets_dropped == excess


def test_greeting():
    net = NetworkSimulator()
    host, dialer = Host(net), Dialer(net, hello=bytes(32 << 10))
    net.run_until(lambda: dialer.side)
    assert len(host.hellos[0].payload) == 32 << 10
    with pytest.raises(ValueError, match="at most 32,768"):
        Dialer(net, hello=bytes((32 << 10) + 1))


def test_rate():
    pair = Pair(step=1 / 120)
    pair.download(8 * MiB)
    assert 7e6 < 16e6 / pair.download(16_000_000) <= 8e6


def test_in_flight():
    pair, times = Pair(step=1 / 120, latency=0.1), []
    pair.net.tap(lambda _, source, to: source == pair.host.address and times.append(pair.net.now))
    pair.download(16 * MiB)
    in_a_round_trip = [bisect(times, time + 0.195) - at for at, time in enumerate(times)]
    assert 880 <= max(in_a_round_trip) <= 896


def test_lead():
    channels, sent = Channels(), 0
    channels.send(Channel.ORDERED, bytes(5 * MiB))
    while frames := channels.fill(0, 1 << 16)[0]:
        sent += len(frames)
    assert sent == pytest.approx(4 * MiB, abs=1000)


@pytest.mark.parametrize(("count", "cause"), [(29_990, None), (30_010, Cause.TIMED_OUT)])
def test_unanswered(count, cause):
    pair = Pair()
    link = pair.server.link
    for _ in range(count):
        link._packets.seal(pair.net.now, b"", None, None)
    pair.net.pause(pair.dialer)
    pair.server.send(b"anyone?")
    pair.net.run(1.2)
    assert (link.ending and link.ending.reason) is cause


@pytest.mark.parametrize(("behind", "dropped"), [(1023, 0), (1024, 1)])
def test_window(behind, dropped):
    pair = Pair()
    seal = pair.client.link._packets.seal
    packets = [seal(pair.net.now, b"", None, None) for _ in range(behind + 1)]
    pair.net.pause(pair.dialer)
    for packet in (packets[-1], packets[0]):
        pair.net.inject(packet, pair.dialer.address, pair.host.address)
    pair.net.run(0.1)
    assert pair.host.counters.packets_dropped == dropped


def knocks(count):
    """A host that has been sent that many knocks, each with its cookie, from ten addresses."""
    net = NetworkSimulator()
    host, sockets = Host(net), [net.listen((f"knocker{n}", 1)) for n in range(10)]
    net.pause(host)
    door, now = host.endpoint._acceptor, net.now
    for number in range(count):
        id, socket = number.to_bytes(3, "little"), sockets[number % len(sockets)]
        fields = wire.HandshakeKind.KNOCK, wire.MAGIC, wire.PROTOCOL_VERSION, id, net.entropy(32)
        knock = wire.KNOCK.pack(*fields, bytes(wire.COOKIE_BYTES))
        door.handle_knock(knock, socket.address, now)
        ((answer, _),) = socket.receive()
        knock = knock[: -wire.COOKIE_BYTES] + answer[-wire.COOKIE_BYTES :]
        taken = door.handle_knock(knock, socket.address, now)
    return door, sockets, taken


@pytest.mark.parametrize("excess", [0, 1])
def test_knocks(excess):
    door, sockets, taken = knocks(4096 + excess)
    assert taken is not bool(excess)
    door.poll(0)
    answers = [datagram for socket in sockets for datagram in socket.receive()]
    assert len(answers) == server_handshake.EXCHANGES_PER_CALL == 32


def test_handshakes():
    door, _, _ = knocks(2049)
    for _ in range(2048 // 32):
        door.poll(0)
    first, *others = door._handshakes
    door.poll(0)
    assert len(others) == 2047 and list(door._handshakes)[:-1] == others
    door.poll(9.9)
    assert len(door._handshakes) == 2048 and first not in door._handshakes
    door.poll(10)
    assert not door._handshakes


@pytest.mark.parametrize("place", [8, 9])
def test_addresses(place):
    class Names(NetworkWrapper):
        def lookup(self, address):
            found = [*((f"dead{n}", 7777) for n in range(place - 1)), ("server", 7777)]
            return SimpleNamespace(poll=lambda: found)

    net = NetworkSimulator()
    Host(net)
    dialer = Dialer(Names(net), "many:7777")
    net.run_until(lambda: dialer.settled, 30)
    assert bool(dialer.side) is (place == 8)


def test_unread():
    near, far = pipe(Channels(), Channels())
    for _ in range(5):
        near.channels.send(Channel.ORDERED, bytes(MiB))
        near.send(0)
    near.send(0, [b"state"])
    assert [kind for kind, _ in far.inbox] == [Channel.ORDERED] * 4 and STATE not in far.inbox[-1]
    far.inbox.clear()
    near.send(0)
    assert len(far.inbox) == 1


def test_datagrams_held_back_and_read():
    net = NetworkSimulator()
    far = net.listen(("far", 1))
    near = conditioner.ConditionedNetwork(net, Conditions(latency=1)).listen(("near", 1))
    for count in [4096] * 16 + [1]:
        for _ in range(count):
            far.send(b"x", near.address)
        assert not near.receive()
    net.advance(1.1)
    assert [len(near.receive()) for _ in range(9)] == [8192] * 8 + [0]
