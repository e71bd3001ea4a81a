"""Makes nodes as if they had long been running: with every counter just short of an `edge`.

Edges are powers of two from 2¹⁶ up, so what is cut to fewer bits wraps at the same moment.

    what                     held in                        on the wire
    packet numbers, nonces   64 bits                        the low 16
    input numbers            the tick                       the low 12, in a predicted spawn
    a mesh's terms           a Python int                   modulo 240, as a sublink
    a gateway's slots        a Python int                   the low 32
    a match's stamps         the clock, in seconds          the low 16, in milliseconds
    a host's object ids      a block, and 27 bits in it     whole; a full block gives way to another
    player ids               36 bits, and 24 in a mesh      whole; they run out, and do not wrap
    a player's object ids    27 bits                        likewise
    all the rest             64 bits, or a Python int       whole

This is the only place in the soaks that reaches inside replicast.
"""

from collections import defaultdict
from contextlib import ExitStack
from itertools import chain, count
from unittest.mock import patch

from replicast.cluster import Gateway, LocalBus, Zone
from replicast.cluster.persistence.config import ClusterClock
from replicast.cluster.zone.handoffs import Handoffs
from replicast.link import Channels, Connection
from replicast.link.channels import SavedChannels
from replicast.link.reassembly import Received
from replicast.link.streams import SavedStream
from replicast.lockstep.simulation.checkpoint import SimulationCounters
from replicast.lockstep.simulation.turns import MatchRoster
from replicast.lockstep.sync.mesh_adapter import MeshAdapter
from replicast.mesh.links import protocol
from replicast.mesh.state.direct_messages import DirectMessages
from replicast.mesh.state.mesh import MeshState
from replicast.nodes.client.client import Client
from replicast.nodes.server.admission import ServerAdmission
from replicast.nodes.server.tick_loop import TickLoop
from replicast.nodes.shared.manager import NodeState, ObjectManager, ids_in
from replicast.replication.receiver import MOST_PLAYERS, Receiver
from replicast.replication.sender import Sender
from replicast.schema.kinds.composites import LAST_SERIAL

PLAYERS_LEFT, SERIALS_LEFT = 100, 100_000  # of those that run out


class Watched:
    """An iterator that remembers what it last gave."""

    def __init__(self, numbers):
        self._numbers, self.last = numbers, 0

    def __iter__(self):
        return self

    def __next__(self):
        self.last = next(self._numbers)
        return self.last


class Ageing(ExitStack):
    """All that is made inside the block is old."""

    def __init__(self, edge):
        super().__init__()
        self._edge = edge
        self._gauges = defaultdict(list)

    def __enter__(self):
        for cls, method, age in [
            (Connection, "__init__", self._packets),
            (Channels, "__init__", self._channels),
            (Sender, "__init__", self._sender),
            (Receiver, "__init__", self._receiver),
            (TickLoop, "__init__", self._tick_loop),
            (NodeState, "__init__", self._node_state),
            (ObjectManager, "create", self._object),
            (ServerAdmission, "__init__", self._admission),
            (Client, "_prepare", self._client),
            (MeshState, "become", self._first_host),
            (DirectMessages, "__init__", self._direct_messages),
            (LocalBus, "__init__", self._bus),
            (ClusterClock, "__init__", self._clock),
            (Gateway, "__init__", self._gateway),
            (Handoffs, "__init__", self._handoffs),
            (Zone, "__init__", self._zone),
        ]:
            self.enter_context(patch.object(cls, method, followed_by(getattr(cls, method), age)))
        self.enter_context(
            patch.object(MeshAdapter, "_open", self._opening_late(MeshAdapter._open))
        )
        self.enter_context(patch("replicast.cluster.persistence.config.FIRST_ID", self._edge - 5))
        return self

    def crossed(self):
        """The names of the counters that have reached their edge, and so wrapped."""
        return {name for name, gauges in self._gauges.items() if any(past() for past in gauges)}

    def wind(self, network, lead):
        """Set the clock `lead` seconds short of the edge, in milliseconds."""
        network.advance(self._start("milliseconds", 1000 * lead, lambda: network.now * 1000) / 1000)

    def _start(self, name, lead, read, edge=None):
        """Where a counter is to start. It is then watched through `read`."""
        edge = edge or self._edge
        self._gauges[name].append(lambda: read() >= edge)
        return edge - lead

    def _count(self, name, lead):
        numbers = Watched(count(self._start(name, lead, lambda: numbers.last)))
        return numbers

    def _end_of_block(self, end, blocks):
        """The last few ids of the block that has `end`, and then those of `blocks`."""
        first = self._start("blocks of ids", 3, lambda: ids.last, end + 1)
        ids = Watched(chain(range(first, end + 1), ids_in(blocks)))
        return ids

    # The link

    def _packets(self, connection, _):
        flight, arrivals = connection._packets.flight, connection._packets.arrivals
        first = self._start("packets", 40, lambda: min(flight.newest_acked, arrivals.newest))
        flight.next_number = flight.overtake_cursor = flight.overdue_cursor = arrivals.floor = first
        flight.window_cursor = first
        flight.newest_acked = arrivals.newest = first - 1

    def _channels(self, channels, _):
        offset = self._start("stream offsets", 300, lambda: channels._ordered.acked)
        serial = self._start("message serials", 8, lambda: min(channels._serials))
        stream = SavedStream(0, offset, b"", ())
        received = Received(stream, serial, (), serial, serial)
        channels.load(SavedChannels((serial,) * 3, serial, stream, (), (), received))

    # Objects

    def _sender(self, sender, _):
        sender.frames = sender.delivered = self._start("frames", 8, lambda: sender.delivered)

    def _receiver(self, receiver, _):
        receiver.frames = self._start("frames", 8, lambda: receiver.frames)

    def _tick_loop(self, tick_loop, _):
        """Inputs are numbered by the tick."""
        tick_loop.tick = tick_loop.tick or self._start("ticks", 80, lambda: tick_loop.tick)

    def _node_state(self, node_state, _):
        node_state.serials = iter(range(LAST_SERIAL - SERIALS_LEFT, LAST_SERIAL + 1))
        node_state.calls.numbers = self._count("calls", 4)

    def _object(self, manager, entity):
        if manager.hosting and entity.class_layout.name == "Flag":
            entity.epoch = self._start("epochs", 3, lambda: entity.epoch)

    def _admission(self, admission, _):
        """Players are numbered across the edge, and from then on near the end of all ids."""
        last = range(MOST_PLAYERS - PLAYERS_LEFT, MOST_PLAYERS)
        blocks = admission._blocks = chain(range(self._edge - 1, self._edge + 2), last)
        admission._host.node_state.serials = self._end_of_block(LAST_SERIAL, blocks)

    def _client(self, client, _):
        client._frames = self._start("clients' ticks", 20, lambda: client._frames)
        self._start("player ids", 0, lambda: client._manager.player_id)

    # A mesh, and a match

    def _first_host(self, mesh, _):
        if mesh.me.id == 1:
            mesh.last_player = protocol.MOST_PLAYERS - PLAYERS_LEFT
            mesh.term = self._start("terms", 1, lambda: mesh.term)

    def _direct_messages(self, direct_messages, _):
        direct_messages._numbers = self._count("barriers", 1)

    def _opening_late(self, open):
        """A match begins from the snapshot of a late turn, in which nothing has happened yet."""

        def open_late(adapter, snapshot, now):
            stepper, manager = adapter._stepper, adapter._stepper.manager
            if snapshot.roster.turn == 0:
                stepper.open(snapshot)
                turn = self._start("turns", 30, lambda: stepper.turn)
                manager.counters = SimulationCounters(
                    self._start("steps", 40, lambda: manager.counters.tick),
                    self._start("a match's ids", 10, lambda: manager.counters.last_id),
                )
                slots = tuple(slot._replace(first=turn) for slot in snapshot.roster.slots)
                snapshot = stepper.snapshot(MatchRoster(turn, slots), manager.save())
            open(adapter, snapshot, now)

        return open_late

    # A cluster

    def _bus(self, bus, _):
        bus._logs.last_number = self._start("log entries", 10, lambda: bus._logs.last_number)

    def _clock(self, clock, _):
        first = self._start("the cluster's ticks", 80, lambda: clock._ticks)
        clock._origin -= first / clock._rate

    def _gateway(self, gateway, _):
        gateway._numbers = self._count("slots", 1)

    def _handoffs(self, handoffs, _):
        handoffs._numbers = self._count("handoffs", 1)

    def _zone(self, zone, _):
        node_state = zone._manager.node_state
        ids = self._end_of_block(next(node_state.serials) | LAST_SERIAL, zone._blocks)
        node_state.serials = node_state.calls.numbers = ids


def followed_by(method, age):
    def aged(self, *arguments, **options):
        result = method(self, *arguments, **options)
        age(self, result)
        return result

    return aged
