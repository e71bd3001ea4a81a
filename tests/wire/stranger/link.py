"""The page's section "Datagrams": bytes in, bytes out, with the time as an argument."""

import struct
import warnings

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from noise.connection import Keypair, NoiseConnection

VERSION = 2
ORDERED, UNORDERED, SEQUENCED, STATE = range(4)
WHOLE = 3  # in a stream frame, in place of a channel
A, F, S, C = 1, 2, 4, 8
PART = 392
RESEND = 0.1


def varint(value):
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def read_varint(data, at):
    if data[at] < 0x80:
        return data[at], at + 1
    rest, end = read_varint(data, at + 1)
    return data[at] & 0x7F | rest << 7, end


def nonce(number):
    return bytes(4) + number.to_bytes(8, "little")


def ending(data):
    return tuple(data.decode().split(" ", 1))


class Handshake:
    def __init__(self, hello, random, version):
        self.id = random.randbytes(3)
        self.verdict = self.keys = self.their_version = None
        self.prologue = b"rcst" + struct.pack("<H", version) + self.id
        self.noise = noise = NoiseConnection.from_name(b"Noise_XX_25519_ChaChaPoly_SHA256")
        noise.set_as_initiator()
        noise.set_prologue(self.prologue)
        for keypair in (Keypair.STATIC, Keypair.EPHEMERAL):
            noise.set_keypair_from_private_bytes(keypair, random.randbytes(32))
        with warnings.catch_warnings(action="ignore"):  # of a seeded ephemeral key
            noise.start_handshake()
        self.first = bytes(noise.write_message())
        self.cookie = bytes(16)
        self.ours = [hello[at : at + PART] for at in range(0, len(hello), PART)]
        self.theirs, self.held, self.counter = {}, 0, 0

    def datagrams(self):
        if self.keys is None:
            return [b"\x40" + self.prologue + self.first + self.cookie]
        parts = [(i, len(self.ours), p) for i, p in enumerate(self.ours) if not self.held >> i & 1]
        return [self._part(*part) for part in parts or [(0, 0, b"")]]

    def _part(self, index, count, data):
        self.counter += 1
        header = b"\x43" + self.server_id + self.cookie + self.third
        held = sum(1 << i for i in self.theirs).to_bytes(11, "little")
        body = held + bytes([index, count]) + data
        sealed = self.keys[0].encrypt(nonce(self.counter + 2**63), body, header)
        return header + struct.pack("<I", self.counter) + sealed

    def receive(self, datagram):
        kind, rest = datagram[0], datagram[4:]
        assert datagram[1:4] == self.id
        if kind in (0x41, 0x45):
            assert rest[:8] == self.first[:8]
        if kind == 0x41:
            self.cookie = rest[8:]
        elif kind == 0x45:
            (self.their_version,) = struct.unpack("<H", rest[8:])
        elif kind == 0x42 and self.keys is None:
            self.server_id = bytes(self.noise.read_message(rest))
            self.server_key = self.noise.noise_protocol.handshake_state.rs.public_bytes
            self.third = bytes(self.noise.write_message())
            split = self.noise.noise_protocol
            states = split.cipher_state_encrypt, split.cipher_state_decrypt
            self.keys = [ChaCha20Poly1305(state.k) for state in states]
        elif kind == 0x44:
            (counter,) = struct.unpack_from("<I", rest)
            body = self.keys[1].decrypt(nonce(counter + 2**63), rest[4:], datagram[:4])
            index, count = body[11:13]
            self.held |= int.from_bytes(body[:11], "little")
            if count:
                self.theirs[index] = body[13:]
                if len(self.theirs) == count:
                    self.verdict = b"".join(self.theirs[i] for i in range(count))


class Stream:
    def __init__(self):
        self.data, self.start, self.pieces = b"", 0, set()

    def add(self, offset, data):
        """The messages that are whole now."""
        self.pieces.add((offset, data))
        for offset, data in sorted(self.pieces):
            end = self.start + len(self.data)
            if offset <= end:
                self.data += data[end - offset :]
                self.pieces.remove((offset, data))
        while any(byte < 0x80 for byte in self.data[:9]):
            size, at = read_varint(self.data, 0)
            if at + size > len(self.data):
                break
            yield self.data[at : at + size]
            self.data, self.start = self.data[at + size :], self.start + at + size


class Channels:
    """What outlives a connection."""

    def __init__(self):
        self.streams, self.done, self.newest = {}, set(), 0
        self.offset, self.serials = 0, {UNORDERED: 0, SEQUENCED: 0}
        self.unacknowledged = {}  # each stream frame, and when it is to be sent

    def send(self, channel, message):
        data, serial, start = varint(len(message)) + message, b"", 0
        if channel == ORDERED:
            start, self.offset = self.offset, self.offset + len(data)
        else:
            self.serials[channel] += 1
            serial = varint(self.serials[channel])
        for at in range(0, len(data), 900):
            piece = data[at : at + 900]
            frame = varint(len(piece) * 4 + channel) + serial + varint(start + at) + piece
            self.unacknowledged[channel, frame] = 0

    def receive(self, data):
        at = 0
        while at < len(data):
            head, at = read_varint(data, at)
            size, channel = divmod(head, 4)
            serial, at = read_varint(data, at) if channel else (0, at)
            offset, at = (0, at) if channel == WHOLE else read_varint(data, at)
            piece, at = data[at : at + size], at + size
            if channel == WHOLE:
                channel, piece = SEQUENCED, varint(size) + piece
            key = channel, serial
            if key in self.done or (channel == SEQUENCED and serial <= self.newest):
                continue
            for message in self.streams.setdefault(key, Stream()).add(offset, piece):
                if channel != ORDERED:
                    self.done.add(key)
                if channel == SEQUENCED:
                    self.newest = serial
                yield channel, message


class Connection:
    def __init__(self, handshake, channels):
        self.channels, self.ending = channels, None
        self.keys, self.server_id = handshake.keys, handshake.server_id
        self.number, self.cargo, self.controls = 0, {}, []
        self.had, self.highest, self.highest_at = set(), -1, 0
        self.ack_due = 0

    def receive(self, datagram, now):
        """Each message, with its channel, and then any state."""
        flags, low = datagram[0], int.from_bytes(datagram[4:6], "little")
        number = self.highest + (low - self.highest + 2**15) % 2**16 - 2**15
        if number in self.had or number < max(0, self.highest - 1023):
            return
        try:
            body = self.keys[1].decrypt(nonce(number), datagram[6:], datagram[:6])
        except InvalidTag:
            return
        self.had.add(number)
        if number > self.highest:
            self.highest, self.highest_at = number, now
        if flags & C:
            self._control(body)
            return
        if flags & A:
            body = self._read_ack(body)
        if flags & (F | S):
            self.ack_due = now
        if flags & F:
            end = 2 + int.from_bytes(body[:2], "little") if flags & S else len(body)
            yield from self.channels.receive(body[2 if flags & S else 0 : end])
            body = body[end:]
        if flags & S:
            yield STATE, body

    def _control(self, body):
        if body[0] == 0:
            self.ending = ending(body[9:])
        elif body[0] == 1:
            self.controls.append(b"\x02" + body[1:])

    def _read_ack(self, body):
        last = self.number - 1
        number = last - (last - int.from_bytes(body[:2], "little")) % 2**16
        came, at = [True], 3
        while True:
            block, at = body[at], at + 1
            came += [block >> i & 1 for i in range(6)] if block & 0x40 else [True] * (block & 0x3F)
            if not block & 0x80:
                break
        for back, bit in enumerate(came):
            if bit:
                self.channels.unacknowledged.pop(self.cargo.pop(number - back, None), None)
        return body[at:]

    def _ack(self, now):
        """It always reaches 120 packets back."""
        delay = min(round((now - self.highest_at) * 1000), 255)
        blocks = bytearray(
            0xC0 | sum((self.highest - 1 - back - i in self.had) << i for i in range(6))
            for back in range(0, 120, 6)
        )
        blocks[-1] &= 0x7F
        return struct.pack("<HB", self.highest % 2**16, delay) + blocks

    def seal(self, flags, body):
        header = bytes([0x80 | flags]) + self.server_id + struct.pack("<H", self.number % 2**16)
        self.number += 1
        return header + self.keys[0].encrypt(nonce(self.number - 1), body, header)

    def datagrams(self, now):
        while self.controls:
            yield self.seal(C, self.controls.pop())
        for key, due in list(self.channels.unacknowledged.items()):
            if now >= due:
                self.channels.unacknowledged[key], self.cargo[self.number] = now + 3 * RESEND, key
                if key[0] == SEQUENCED:
                    del self.channels.unacknowledged[key]
                yield self.seal(F, key[1])
        if now >= self.ack_due:
            self.ack_due = now + 0.19
            yield self.seal(A, self._ack(now)) if self.had else self.seal(0, b"")
