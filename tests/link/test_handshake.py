import pytest
from link.rig import BAD, Dialer, Host

from replicast.link import (
    MAX_HELLO,
    Cause,
    Channels,
    Counters,
    Dial,
    Refusal,
    flood_protection,
    server_handshake,
    wire,
)
from replicast.link.wire import HandshakeKind
from replicast.system import NetworkWrapper
from replicast.testing.simulator import NetworkSimulator


@pytest.mark.parametrize("seed", range(10))
def test_a_client_is_admitted_once_and_quickly_under_heavy_loss(seed):
    net = NetworkSimulator(seed=seed, **BAD)
    host, dialer = Host(net), Dialer(net)
    net.run_until(lambda: dialer.side, timeout=2.5)
    net.run(1)
    assert [hello.payload for hello in host.hellos] == [b"hello"]
    assert host.hellos[0].key == dialer.dial.endpoint.public_key
    assert (dialer.dial.welcome, dialer.dial.server_key) == (b"welcome", host.endpoint.public_key)


@pytest.mark.parametrize("size", [0, 392, 393, MAX_HELLO])
@pytest.mark.parametrize("bandwidth", [None, 30_000])
def test_greetings_of_any_size_arrive_whole_encrypted_and_in_small_datagrams(size, bandwidth):
    net = NetworkSimulator(bandwidth=bandwidth, **BAD)
    seen = []
    net.tap(lambda data, *_: seen.append(data))
    hello, host = net.entropy(size), Host(net)
    host.welcome = net.entropy(size)
    dialer = Dialer(net, hello=hello)
    net.run_until(lambda: dialer.side)
    assert (host.hellos[0].payload, dialer.dial.welcome) == (hello, host.welcome)
    assert max(map(len, seen)) <= wire.MAX_DATAGRAM
    assert not size or not any(hello[:16] in data or host.welcome[:16] in data for data in seen)


def test_a_hello_that_is_too_large_is_refused_at_once():
    with pytest.raises(ValueError, match="at most 32,768 bytes"):
        Dialer(NetworkSimulator(), hello=bytes(MAX_HELLO + 1))


def test_a_refusal_reaches_the_client_with_its_reason():
    net = NetworkSimulator(**BAD)
    host, dialer = Host(net), Dialer(net)
    host.refusal = Refusal(Cause.FULL, "all 8 places are taken")
    net.run_until(lambda: dialer.settled)
    ending = dialer.dial.ending
    assert (ending.reason, ending.detail, ending.remote) == (Cause.FULL, host.refusal.detail, True)
    assert len(host.hellos) == 1


def test_the_hello_goes_only_to_a_server_with_the_pinned_key():
    net = NetworkSimulator(**BAD)
    host = Host(net)
    wary, trusting = Dialer(net, pin=bytes(32)), Dialer(net, pin=host.endpoint.public_key)
    hello_sources = set()
    net.tap(lambda data, source, _: data[0] == HandshakeKind.HELLO and hello_sources.add(source))
    net.run_until(lambda: wary.settled and trusting.side)
    assert wary.dial.ending.reason is Cause.WRONG_KEY
    assert hello_sources == {trusting.address}


def test_silence_is_reported_as_no_answer_naming_the_address():
    net = NetworkSimulator()
    dialer = Dialer(net, timeout=2)
    net.run_until(lambda: dialer.settled, timeout=2.1)
    assert dialer.dial.ending.reason is Cause.NO_ANSWER
    assert "server:7777" in dialer.dial.ending.detail


def test_an_unknown_host_is_reported_as_such():
    class Nameless(NetworkSimulator):
        def lookup(self, address):
            return self

        def poll(self):
            raise OSError("the host name 'server' is unknown")

    assert Dialer(Nameless()).dial.ending.reason is Cause.UNKNOWN_HOST


def test_each_address_of_a_name_is_tried_but_only_one_is_greeted():
    class Multihomed(NetworkSimulator):
        def lookup(self, address):
            return self

        def poll(self):
            return [("dead", 7777), ("one", 7777), ("two", 7777)]

    net = Multihomed(latency=0.2)
    one, two, dialer = Host(net, "one:7777"), Host(net, "two:7777"), Dialer(net)
    net.run(3)
    assert dialer.side and (len(one.hellos), len(two.hellos)) == (1, 0)


def test_a_client_that_stalls_past_its_deadline_still_connects():
    net = NetworkSimulator(latency=0.05)
    Host(net)
    dialer = Dialer(net, timeout=2)
    net.run(0.02)
    net.pause(dialer)
    net.run(5)
    net.resume(dialer)
    net.run_until(lambda: dialer.side)


def test_another_protocol_version_is_reported_as_such():
    net = NetworkSimulator()
    Host(net)
    dialer = Dialer(net, "proxy:7777")

    def relay(data, source, destination):
        if destination == "proxy:7777":
            net.inject(data[:5] + b"\x63\x00" + data[7:], source, "server:7777")

    net.tap(relay)
    net.run_until(lambda: dialer.settled)
    assert dialer.dial.ending.reason is Cause.VERSION


def test_a_stranger_gets_less_than_it_sent_and_no_key_exchange():
    net = NetworkSimulator()
    Host(net)
    replies = []
    net.tap(lambda data, *_: replies.append(data))
    knock = wire.KNOCK.pack(
        HandshakeKind.KNOCK, wire.MAGIC, wire.PROTOCOL_VERSION, b"abc", net.entropy(32), bytes(16)
    )
    net.inject(knock, "stranger:1", "server:7777")
    net.run(0.1)
    net.inject(knock[:-16] + replies[0][-16:], "stranger:2", "server:7777")
    net.run(2 * flood_protection.PERIOD)
    net.inject(knock[:-16] + replies[0][-16:], "stranger:1", "server:7777")
    net.run(0.1)
    assert [reply[0] for reply in replies] == [HandshakeKind.COOKIE] * 3
    assert all(len(reply) <= len(knock) for reply in replies)


@pytest.mark.parametrize("seed", range(3))
def test_damaged_copies_that_arrive_first_do_not_spoil_a_handshake(seed):
    net = NetworkSimulator(seed=seed, latency=0.05)
    host, dialer = Host(net), Dialer(net)

    def forge(data, source, destination):
        for position in range(seed, len(data), 9):
            damaged = data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]
            net.inject(damaged, source, destination)
            net.inject(data[:position], source, destination)

    net.tap(forge)
    net.run_until(lambda: dialer.side)
    assert len(host.hellos) == 1


@pytest.mark.parametrize("pause", [0, server_handshake.HANDSHAKE_PATIENCE + 1])
def test_a_replayed_handshake_admits_nobody_and_is_counted_and_not_answered(pause):
    net = NetworkSimulator()
    recording = []
    net.tap(lambda data, *route: data[0] < wire.SEALED and recording.append((data, *route)))
    host, dialer = Host(net), Dialer(net)
    net.run_until(lambda: dialer.side)
    net.run(pause)
    assert host.counters.packets_dropped == dialer.counters.packets_dropped == 0
    for datagram in recording:
        net.inject(*datagram)
    net.run(1)
    assert len(host.hellos) == 1 and dialer.side.link.ending is None
    assert host.counters.packets_dropped == dialer.counters.packets_dropped == 3
    assert len(recording) == 6


@pytest.mark.parametrize("moment", [0.06, 0.16, 0.26])
def test_a_client_whose_address_changes_during_the_handshake_gets_in(moment):
    net = NetworkSimulator(latency=0.05)
    host, dialer = Host(net), Dialer(net)
    net.run(moment)
    net.rebind(dialer)
    net.run_until(lambda: dialer.side)
    host.sides[0].send(b"found you")
    net.run_until(lambda: dialer.side.received[0])


def test_a_thousand_clients_behind_one_address_all_get_in():
    class OneAddress(NetworkSimulator):
        def open(self, remote):
            return self.listen(("campus", 0))

    net = OneAddress(latency=0.02, loss=0.1, step=1 / 30)
    host = Host(net)
    dialers = [Dialer(net) for _ in range(1000)]
    net.run_until(lambda: all(dialer.side for dialer in dialers), timeout=5)
    assert len(host.hellos) == 1000


def test_one_address_that_knocks_without_end_does_not_keep_another_waiting(monkeypatch):
    class Campus(NetworkWrapper):
        def open(self, remote):
            return self.listen(("campus", 0))

    monkeypatch.setattr("replicast.link.server_handshake.MAX_QUEUED", 48)
    monkeypatch.setattr("replicast.link.server_handshake.MAX_QUEUED_EACH", 24)
    monkeypatch.setattr("replicast.link.server_handshake.MAX_HANDSHAKES", 3)
    monkeypatch.setattr("replicast.link.server_handshake.EXCHANGES_PER_CALL", 4)
    net = NetworkSimulator(latency=0.05, step=1 / 30)
    host, crowd = Host(net), [Dialer(Campus(net)) for _ in range(150)]
    net.run(0.3)
    other = Dialer(net)
    net.run_until(lambda: other.side, timeout=0.7)
    assert len(host.hellos) < len(crowd) / 4


def test_an_endpoint_can_accept_and_dial_at_once():
    net = NetworkSimulator(**BAD)
    one, two = Host(net, "one:1"), Host(net, "two:2")
    dials = [
        Dial(net, Counters(), to, hello=b"", channels=Channels(), endpoint=host.endpoint)
        for host, to in ((one, ("two", 2)), (two, ("one", 1)))
    ]
    for dial in dials:
        net.run_until(lambda dial=dial: dial.poll(net.now) or dial.connection)
    assert one.hellos[0].address == ("two", 2) and two.hellos[0].key == one.endpoint.public_key
