"""What fuzzing has found: values that no correct sender produces, sent under the right keys."""

import math
from dataclasses import dataclass

import pytest
from games import ADDRESS, copy_of, join, record, serve, settle

import replicast as rc
from replicast.kernel.bits import BitWriter
from replicast.link import Channel
from replicast.nodes.server import admission
from replicast.nodes.shared.hello import Leg, Notice
from replicast.replication import notes
from replicast.replication.sender import QueuedNote
from replicast.schema import records
from replicast.schema.kinds.collections import Keyed
from replicast.testing import Network


class Keys(rc.Input): ...


class Ship(rc.Replica):
    afloat: bool = rc.field(default=True, predicted=True)
    x: float = rc.field(default=0.0, min=0, max=9, precision=1, smooth=True, predicted=True)

    @rc.predict
    def move(self, keys: Keys, dt: float) -> None: ...


@dataclass(frozen=True)
class Mark:
    depth: float


class Chart(rc.Replica, authority=rc.OWNER):
    depths: set[float] = rc.field(default_factory=set, finite=False)
    names: dict[float, str] = rc.field(default_factory=dict, finite=False)
    marks: frozenset[Mark] = rc.field(default=frozenset(), finite=False)
    turn: rc.Quat = rc.field(default=rc.Quat(), smooth=True)


@pytest.fixture
def net():
    return Network(seed=1, step=1 / 30)


def assert_gives_up(net, client, words):
    net.run_until(lambda: client.closed, timeout=1)
    assert client.reason.cause is rc.Cause.PROTOCOL
    assert words in client.reason


@pytest.mark.parametrize(
    ("lie", "words"),
    [
        ({"player": -1}, "-1 is not a player's id"),  # which hung an uncompiled kernel
        ({"player": 0}, "0 is not a player's id"),
        ({"player": 1 << 36}, "68719476736 is not a player's id"),
        ({"ticket": bytes(32_000)}, "ticket"),  # too long to be said again in a hello
    ],
)
def test_a_client_refuses_an_impossible_welcome(net, monkeypatch, lie, words):
    truth = admission.welcome_for
    monkeypatch.setattr(admission, "pack_hello", records.pack)  # which does not check
    monkeypatch.setattr(admission, "welcome_for", lambda *it: truth(*it)._replace(**lie))
    _, schema = serve(net, Ship, Keys)

    assert_gives_up(net, rc.Client(schema, ADDRESS, network=net), words)


@pytest.mark.parametrize("tunnel", [b"", b"four"])
def test_a_client_refuses_a_tunnel_whose_id_is_of_the_wrong_size(net, monkeypatch, tunnel):
    truth = admission.welcome_for

    def pose_as_a_gateway(hosted, negotiator):
        leg = records.pack(Leg(tunnel, b"session", "north", 1, truth(hosted, negotiator)))
        hosted.session.channels.send(Channel.ORDERED, records.pack(Notice(5.0, 0.0, (), leg)))
        hosted.player.hold()

    monkeypatch.setattr(admission, "welcome_for", pose_as_a_gateway)
    monkeypatch.setattr(admission, "pack_hello", lambda _: b"")
    _, schema = serve(net, Ship, Keys)

    assert_gives_up(net, rc.Client(schema, ADDRESS, network=net), "a tunnel's id is 3 bytes")


@pytest.fixture
def voyage(net):
    """A client that predicts a ship, the ship as it has it, and the server's session with it."""
    server, schema = serve(net, Ship, Keys)
    client = join(net, schema)
    ship = server.spawn(Ship(), server.players[0])
    client.set_input(Keys())
    net.run(0.4)
    return client, copy_of(ship, client), server.players[0]._hosted_player.session


def correct(session, tick, *states):
    note = notes.Correction(tick, 0, 0, states)
    session.sender.queued_notes.append(QueuedNote(notes.pack_note(note), "unordered"))


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ([2], "Ship.afloat is out of range"),
        ([2**64 - 1, 0], "Ship.afloat is out of range"),  # to Python, the last member
        ([0, 0x7FF8 << 48], "Ship.x is out of range"),
        ([0], "ends too soon"),
    ],
)
def test_a_bad_correction_leaves_nothing_of_itself_behind(net, voyage, words, complaint):
    client, ship, session = voyage
    out = BitWriter()
    for word in words:
        out.flag(True)
        out.bits(word, 64)
    correct(session, 1000, (ship.net.id, 0, out.take()))

    assert_gives_up(net, client, complaint)
    assert (ship.afloat, ship.x) == (True, 0)


def test_a_correction_whose_tick_would_overflow_the_clock_is_refused(net, voyage):
    client, _, session = voyage
    correct(session, 1 << 53)

    assert_gives_up(net, client, "Correction.tick")


def test_a_state_whose_tick_would_overflow_the_clock_is_refused(net, voyage):
    client, _, session = voyage
    out = BitWriter()
    out.sized(1 << 53)
    out.small(0, 1)
    out.flag(False)
    session.link.send(net.now, [out.take()])

    assert_gives_up(net, client, "a counter is out of range")


@pytest.mark.parametrize(
    "write",
    [
        lambda chart: setattr(chart, "depths", {math.nan}),
        lambda chart: setattr(chart, "names", {math.nan: "deep"}),
        lambda chart: setattr(chart, "marks", {Mark(math.nan)}),
        lambda chart: chart.depths.add(math.nan),
        lambda chart: chart.names.update({math.nan: "deep"}),
    ],
)
def test_a_key_that_could_never_be_found_again_is_refused(net, monkeypatch, write):
    server, schema = serve(net, Chart)
    client, violations = join(net, schema), record(server, rc.Violation)
    chart = server.spawn(Chart(), server.players[0])
    net.run(0.4)
    monkeypatch.setattr(Keyed, "check_key", lambda kind, key: key)

    write(copy_of(chart, client))
    net.run(0.1)

    assert "does not equal itself" in violations[0].detail
    assert not chart.depths and not chart.names and not chart.marks


def test_without_smoothing_a_rotation_is_shown_as_it_was_sent(net):
    server, schema = serve(net, Chart)
    client, chart = join(net, schema), server.spawn(Chart())
    client.smoothing = "off"
    net.run(0.2)

    chart.turn = 0, 0, -1, 1  # not of unit length

    settle(net, 0.1)
    assert copy_of(chart, client).turn == (0, 0, -1, 1)
