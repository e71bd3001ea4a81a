from random import Random

import pytest
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from replicast.kernel.packets.acks import Ack, ReceiveWindow
from replicast.kernel.packets.codec import PacketCodec
from replicast.link.wire import DATAGRAM_SIZES

KEY = bytes(range(32))


def packets():
    return PacketCodec(0.0, (KEY, KEY), b"abc", DATAGRAM_SIZES, 0.1, lambda cargo, arrived: None)


@pytest.mark.parametrize("loss", [0, 0.02, 0.3, 0.95])
def test_an_ack_reports_exactly_the_packets_in_the_window_that_came(loss):
    random = Random(0)
    numbers = [number for number in range(3000) if random.random() >= loss]
    arrivals, ack, out = ReceiveWindow(), Ack(), bytearray(176)
    for number in sorted(numbers, key=lambda number: number + random.uniform(0, 50)):
        assert arrivals.is_fresh(number)
        arrivals.record(number, 0.0, 0)
    size = arrivals.write(out, 0.02)
    assert ack.read(bytes(out), 3000) == size
    reported = list(ack.numbers)[: ack.count]
    assert reported[::-1] == [number for number in numbers if number > numbers[-1] - 1024]
    assert ack.delay == 0.02
    assert not any(map(arrivals.is_fresh, numbers))


def test_a_late_packet_is_reported_although_newer_ones_are_already_known():
    sender, receiver = packets(), packets()
    late, *rest = [sender.seal(0.0, None, None, b"state") for _ in range(4)]
    for datagram in rest:
        receiver.open(datagram, 0.0)
    sender.open(receiver.seal(0.0, None, None, None), 0.0)
    receiver.open(sender.seal(0.0, None, None, None), 0.0)
    receiver.open(late, 0.0)
    sender.open(receiver.seal(0.0, None, None, None), 0.0)
    assert sender.flight.outcomes == [1, 2, 3, 0]


def test_nonsense_from_a_peer_with_the_key_raises_nothing_but_value_error():
    random, receiver, refused = Random(0), packets(), 0
    for number in range(5000):
        receiver.seal(number / 100, None, None, b"state")
        header = bytes([0x80 | random.randrange(16)]) + b"abc" + number.to_bytes(2, "little")
        body = random.randrange(number + 9).to_bytes(2, "little") + random.randbytes(40)
        nonce = bytes(4) + number.to_bytes(8, "little")
        sealed = ChaCha20Poly1305(KEY).encrypt(nonce, body[: random.randrange(42)], header)
        try:
            assert receiver.open(header + sealed, number / 100)
        except ValueError:
            refused += 1
    outcomes = [max(outcome, ~outcome) for outcome in receiver.flight.outcomes]
    assert refused and len(outcomes) == len(set(outcomes))
