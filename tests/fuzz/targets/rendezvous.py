"""Strangers and members talk to a rendezvous, which may never send a stranger more than it got."""

from collections import Counter

from aioice import stun

from fuzz.lies import nothing_swallowed
from fuzz.targets._rooms import LIMITS, SOURCES, WHERE, Predictable, overheard, step, steps
from replicast.rendezvous import Rendezvous, wire
from replicast.rendezvous.registry import MEMBER_LIFETIME
from replicast.rendezvous.wire import MemberRole, RendezvousKind
from replicast.testing import Network

ATTRIBUTES = [
    {},
    {"SOFTWARE": "a client", "PRIORITY": 1, "ICE-CONTROLLED": 2},
    {"XOR-MAPPED-ADDRESS": ("192.0.2.1", 1), "MAPPED-ADDRESS": ("2001:db8::1", 1)},
    {"ERROR-CODE": (400, "bad"), "CHANNEL-NUMBER": 1, "FINGERPRINT": 0},
]
COOKIE_AT = wire.ENTER_PREFIX.size


def seeds():
    code, script = overheard(WHERE)
    yield script
    for attributes in ATTRIBUTES:
        request = stun.Message(stun.Method.BINDING, stun.Class.REQUEST, bytes(12), attributes)
        yield step(SOURCES[1], bytes(request)) * 2
    code = code.replace("-", "").encode()
    for roles in (
        (MemberRole.SERVER, MemberRole.CLIENT, MemberRole.CLIENT),
        (MemberRole.PEER, MemberRole.PEER, MemberRole.JOINER),
    ):
        yield b"".join(step(SOURCES[n], entry(n, role, code)) for n, role in enumerate(roles, 1))


def entry(number, role, code):
    fields = wire.MAGIC, wire.VERSION, bytes([number]) * 16, b"", role, code, number
    return wire.ENTER.pack(RendezvousKind.ENTER, *fields, wire.NO_HINT) + b"10.0.0.1:1 [fd00::1]:1"


def feed(data):
    net, answers, credit, verified = Network(), [], Counter(), {SOURCES[-1]}
    service = Rendezvous(WHERE, network=Predictable(net), relay_rate=300, **LIMITS)
    net.tap(lambda answer, _, to: answers.append((answer, to)))

    def say(datagram, source):
        answers.clear()
        credit[source] += len(datagram)
        net.inject(datagram, source, WHERE)
        service.update()
        for answer, to in answers:
            credit[to] -= len(answer)
            assert to in verified or credit[to] >= 0, "it amplifies"

    with nothing_swallowed():
        for source, pause, datagram in steps(data):
            if source == WHERE:
                continue
            net.advance(pause)
            if datagram[:1] == bytes([RendezvousKind.ENTER]):
                datagram = with_cookie(datagram, b"")
            say(datagram, source)
            if answers and answers[0][0][0] == RendezvousKind.COOKIE:
                verified.add(source)
                say(with_cookie(datagram, wire.COOKIE.unpack(answers[0][0])[2]), source)
        net.advance(MEMBER_LIFETIME + 1)
        service.update()
    assert (service.stats.rooms, service.stats.members) == (0, 0), "a member is never removed"


def with_cookie(entry, cookie):
    cookie, end = cookie.ljust(wire.COOKIE_BYTES), COOKIE_AT + wire.COOKIE_BYTES
    return (entry[:COOKIE_AT] + cookie + entry[end:])[: len(entry)]
