"""Plays a scene between real nodes, and takes the layers off what each was sent."""

import functools
import itertools
from typing import NamedTuple
from unittest.mock import patch

from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from wire.stranger import link

from fuzz.duel import game
from fuzz.duel.game import CLIENT, SERVER
from fuzz.duel.script import Cue, Kind
from replicast.link import client_handshake, wire
from replicast.testing import Network

OVERTURE, CODA = ". " * 5, " ." * 4  # time to join, and for the last move to be drawn
PART_AT = {wire.HandshakeKind.HELLO: wire.HELLO.size, wire.HandshakeKind.VERDICT: wire.VERDICT.size}


class Side(NamedTuple):
    """All that one node was sent and did, and the other's keys: for sealing, and for opening."""

    cues: list[Cue]
    keys: list[ChaCha20Poly1305]

    @property
    def greeting_at(self):
        """The place of the first part of the hello or verdict."""
        return next(at for at, cue in enumerate(self.cues) if _is_part(cue))

    @property
    def connected_at(self):
        return max(at for at, cue in enumerate(self.cues) if _is_part(cue)) + 1

    @property
    def header(self):
        """Of a part. It holds the id of the node, as packets do."""
        datagram = self.cues[self.greeting_at].data
        return datagram[: PART_AT[datagram[0]]]

    def parts(self):
        """The script from the greeting on, with nothing sealed."""
        return [self._open(cue) for cue in self.cues[self.greeting_at :]]

    def greeting(self):
        parts = {cue.data[11]: cue.data[13:] for cue in self.parts() if cue.kind is Kind.PART}
        return b"".join(parts.values())

    def packets(self):
        return [self._open(cue) for cue in self.cues[self.connected_at :]]

    def messages(self):
        channels, cues = link.Channels(), []
        for cue in self.packets():
            cues += _contents(cue.data, channels) if cue.kind is Kind.PACKET else [cue]
        return cues

    def _open(self, cue):
        data = cue.data
        if _is_part(cue):
            at = len(self.header)
            nonce = link.nonce(int.from_bytes(data[at : at + 4], "little") + 2**63)
            return Cue(Kind.PART, self.keys[0].decrypt(nonce, data[at + 4 :], data[:at]))
        if cue.kind is Kind.DATAGRAM:
            nonce = link.nonce(int.from_bytes(data[4:6], "little"))
            body = self.keys[0].decrypt(nonce, data[6:], data[:6])
            return Cue(Kind.PACKET, data[:1] + data[4:6] + body)
        return cue


def _is_part(cue):
    return cue.kind is Kind.DATAGRAM and cue.data[0] in PART_AT


def _contents(packet, channels):
    flags, body = packet[0], packet[3:]
    if flags & link.A:
        body = body[next(at for at in itertools.count(3) if body[at] < 0x80) + 1 :]
    if flags & link.F:
        start = 2 if flags & link.S else 0
        end = start + int.from_bytes(body[:2], "little") if start else len(body)
        for channel, message in channels.receive(body[start:end]):
            yield Cue(Kind(Kind.ORDERED + channel), message)
        body = body[end:]
    if flags & link.S:
        yield Cue(Kind.STATE, body)


@functools.cache
def record(scene=""):
    """Each `Side`, by its node's address. Every scene has the same handshake."""
    with patch.object(
        client_handshake, "Connection", wraps=client_handshake.Connection
    ) as connections:
        cues = _play(scene)
    keys = [*map(ChaCha20Poly1305, connections.call_args.kwargs["keys"])]  # of the last to join
    return {SERVER: Side(cues[SERVER], keys), CLIENT: Side(cues[CLIENT], keys[::-1])}


def _play(scene):
    net, cues = Network(), {SERVER: [], CLIENT: []}
    server, bystander = game.start_server(net), game.start_client(net, "bystander")
    nodes = {SERVER: server, CLIENT: game.start_client(net)}
    bystander.set_input(game.Keys(push=1))

    def overhear(data, source, destination):
        if {source, destination} == {SERVER, CLIENT}:
            cues[destination].append(Cue(Kind.DATAGRAM, data))

    net.tap(overhear)
    for word in (OVERTURE + scene + CODA).split():
        if word == ".":
            net.advance(game.TICK)
            for address, node in nodes.items():
                cues[address].append(Cue(Kind.UPDATE))
                node.update()
                if address == SERVER:
                    bystander.update()
        else:
            address = SERVER if word[0].isupper() else CLIENT
            moves = game.MOVES[address]
            cues[address].append(Cue(Kind.MOVE, bytes([list(moves).index(word.lower())])))
            moves[word.lower()](nodes[address])
    return cues
