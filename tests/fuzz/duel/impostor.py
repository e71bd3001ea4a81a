"""Sends what a script says, under the keys of the node that it stands in for."""

import itertools
import struct
import types
import zlib

from wire.stranger import link
from wire.stranger.client import HELLO, WELCOME

from fuzz.duel.game import CLIENT, SERVER
from fuzz.duel.recording import record
from fuzz.duel.script import Kind


class Impostor:
    def __init__(self, net, victim):
        """`victim` is an address."""
        self._net, self._victim = net, victim
        self._address = CLIENT if victim == SERVER else SERVER
        self._side = side = record()[victim]
        self._header = side.header
        self._counters = itertools.count(1)
        handshake = types.SimpleNamespace(keys=side.keys, server_id=self._header[1:4])
        self._connection = link.Connection(handshake, link.Channels())
        self._acknowledging = False  # unless the script has packets of its own to number
        net.tap(self._overhear)

    @property
    def ending(self):
        """The cause and detail that the victim has closed with, if it has."""
        return self._connection.ending

    def perform(self, kind, data):
        match kind:
            case Kind.DATAGRAM:
                self._send(data)
            case Kind.STRAY:
                self._net.inject(data, "elsewhere:7777", self._victim)
            case Kind.PART:
                self._send_part(data)
            case Kind.GREETING:
                self._greet(data)
            case Kind.DESCRIPTION:
                self._greet(self._describe(zlib.compress(data)))
            case Kind.PACKET:
                data = data.ljust(3, b"\0")
                self._connection.number = int.from_bytes(data[1:3], "little")
                self._send(self._connection.seal(data[0], data[3:]))
            case Kind.STATE:
                self._acknowledging = True
                self._send(self._connection.seal(link.S, data))
            case _:
                self._acknowledging = True
                self._connection.channels.send(kind - Kind.ORDERED, data)
                self.flush()

    def flush(self):
        for datagram in self._connection.datagrams(self._net.now) if self._acknowledging else ():
            self._send(datagram)

    def _overhear(self, data, source, destination):
        if destination == self._address and data[0] >= 0x80:
            list(self._connection.receive(data, self._net.now))

    def _describe(self, schema):
        greeting = self._side.greeting()
        if self._victim == SERVER:
            hello = HELLO.unpack(greeting)
            return HELLO.pack((*hello[:5], schema, *hello[6:]))
        return greeting[:1] + WELCOME.pack((*WELCOME.unpack(greeting[1:])[:-1], schema))

    def _greet(self, greeting):
        starts = range(0, len(greeting) or 1, link.PART)
        for index, start in enumerate(starts):
            header = struct.pack("<11xBB", index, len(starts))
            self._send_part(header + greeting[start : start + link.PART])

    def _send_part(self, body):
        counter = next(self._counters)
        sealed = self._side.keys[0].encrypt(link.nonce(counter + 2**63), body, self._header)
        self._send(self._header + struct.pack("<I", counter) + sealed)

    def _send(self, datagram):
        self._net.inject(datagram, self._address, self._victim)
