"""A rendezvous, other members and strangers talk to the socket of one who is joining a room."""

from fuzz.lies import nothing_swallowed
from fuzz.targets._rooms import MEMBER, WHERE, Predictable, overheard, step, steps
from replicast.rendezvous import wire
from replicast.rendezvous.network import ROOM, RendezvousNetwork
from replicast.rendezvous.wire import MemberRole, RefusalCode, RendezvousKind
from replicast.system import parse_address
from replicast.testing import Network


def seeds():
    _, script = overheard(MEMBER)
    yield script
    token = next(steps(script))[2][1 : 1 + wire.TOKEN_BYTES]
    yield (
        step(WHERE, wire.REFUSED.pack(RendezvousKind.REFUSED, token, RefusalCode.EXPIRED)) + script
    )
    yield script + step(WHERE, wire.STRANGER.pack(RendezvousKind.STRANGER, token))


def feed(data):
    net = Network()
    room = RendezvousNetwork(
        Predictable(net), WHERE, MemberRole.JOINER, "BCD-FGH", 5, lambda outcome: None
    )
    socket, lookup = room.listen(parse_address(MEMBER)), room.lookup(ROOM)
    socket.poll()
    with nothing_swallowed():
        for source, pause, datagram in steps(data):
            net.advance(pause)
            net.inject(datagram, source, MEMBER)
            senders = [sender for _, sender in socket.receive()]
            for to in senders + ((isinstance(room.outcome, str) and lookup.poll()) or []):
                socket.send(b"a game's datagram", to)
            assert all(path.kind for path in socket.paths.values())
    room.close()
