"""A match's players, a latecomer and a watcher lie to each other, the host under its signature.

In the scene one player leaves, one joins from a snapshot, and at last the games drift apart.
"""

from functools import partial
from types import SimpleNamespace

from lockstep.arena import Pad, Unit

import replicast as rc
from fuzz.lies import Plot, mutate, nothing_swallowed, plots  # noqa: F401
from fuzz.targets import _matches
from fuzz.targets._matches import PARTS, SCHEMA, STATE, act, rules
from replicast.lockstep import Match
from replicast.lockstep.simulation.turns import TurnInput
from replicast.lockstep.sync import protocol
from replicast.mesh.state.announcement import Announcement
from replicast.schema.records import pack, unpack
from replicast.testing import Network

TOPICS = [kind.__name__ for kind in protocol.KINDS if kind is not protocol.InputRun]
TOPICS += ["TurnInput", "TurnInput", "JoinSnapshot", "bytes"]
TOPICS += [f"JoinSnapshot.{part}" for part in PARTS]
TOPICS += ["StateDump.state.class_states", "InputPacket.run"]
INSIDES = _matches.INSIDES | {"StateDump.state": STATE}
TURN = 0.25  # seconds


class Wires:
    """Stands in for a mesh, whose handshakes would take most of the time. See `mesh` for those."""

    def __init__(self):
        self.net, self.peers = Network(step=TURN / 2), []
        self.announcement = Announcement(SimpleNamespace(broadcast=lambda message: None))

    def add(self, **options):
        self.peers.append(peer := WiredPeer(self, len(self.peers) + 1))
        self.net.attach(peer)
        return rules(Match(peer, turn_length=TURN, steps=1, delay=1, **options))


class WiredPeer(rc.Peer):
    ready, player = True, None
    is_away = staticmethod(lambda player: False)
    players = property(lambda self: [peer.player for peer in self.wires.peers])
    host = property(lambda self: self.players[0])
    is_host = property(lambda self: self.player is self.host)

    def __init__(self, wires, id):
        self.wires, self.player, self.adapter = wires, rc.Player(id, f"p{id}"), None
        self._network, self._manager, self.schema = wires.net, self, SCHEMA

    def _attach(self, adapter):
        self.adapter = adapter
        return self.wires.announcement

    def _detach(self):
        self.adapter = None

    def _transmit(self, player, data, reliable):
        if adapter := self.wires.peers[player.id - 1].adapter:
            adapter.receive(self.player, data)
        return True

    def update(self):
        if self.adapter:
            self.adapter.update(self._network.now)


def corrupt(match, plot):
    peer, peers, send = match._peer, match._adapter.peers, match._peer._transmit

    def transmit(player, data, reliable):
        _, note = protocol.unpack_note(data)
        data = plot.tell(type(note).__name__, note, partial(protocol.pack_note, peers.status.match))
        return send(player, plot.tell("bytes", data), reliable)

    peer._transmit = transmit


def forge_records(match, plot):
    own = match._adapter.session.exchange.own
    write = own.write
    own.write = lambda records, key: write(
        [plot.tell("TurnInput", unpack(TurnInput, record), pack) for record in records], key
    )


def seeds():
    return plots(TOPICS)


def feed(data):
    wires, plot = Wires(), Plot(data, TOPICS, INSIDES)
    liar, guesser, leaver = matches = [wires.add(), wires.add(rollback=2), wires.add()]
    for match in matches:
        corrupt(match, plot)

    def play(turns):
        for _ in range(turns):
            for match in matches:
                act(match)
            wires.net.run(TURN)

    with nothing_swallowed():
        play(1)
        liar.start(seed=1)
        forge_records(liar, plot)
        liar.set_input(Pad(push=1))
        play(4)
        leaver.close()
        matches.append(latecomer := wires.add())
        corrupt(latecomer, plot)
        play(10)
        matches.append(spectator := wires.add(spectator=True))
        corrupt(spectator, plot)
        play(2)
        guesser.on(rc.Tick)(lambda _: guesser.spawn(Unit()))
        play(5)
        wires.net.advance(11)  # past the desync diagnosis's timeout
        play(1)
    reports = [str(match.desync) for match in matches if match.desync]
    assert data or (latecomer.player and spectator.started and len(reports) >= 3), "a stale scene"
