"""What one peer sends straight to another takes only its share of that peer's update."""

import pytest
from games import copy_of, player_of, record
from mesh_game import Ship, gather

import replicast as rc
from replicast.kernel.sessions.sender import frame_of
from replicast.link import Channel
from replicast.nodes.server.frame_slicer import PART_STEPS
from replicast.nodes.server.hosted_player import MAX_UPWARD
from replicast.nodes.shared.session import LAST
from replicast.schema.kinds.base import MAX_WEIGHT
from replicast.testing import Network


class Load(rc.Message):
    numbers: list[int] = rc.field(default_factory=list)


class Kite(rc.Replica, authority=rc.OWNER):
    x: float = rc.field(default=0, precision=0.01, smooth=True)


SCHEMA = rc.Schema("floods", [Load, Kite])


@pytest.fixture
def net():
    return Network(seed=1, step=1 / 30)


def test_a_direct_message_goes_up_to_the_limit_and_no_further(net, monkeypatch):
    _, b, c = gather(net, 3, SCHEMA)
    loads, violations = record(c, Load), record(c, rc.Violation)
    heavy = Load(numbers=[0] * (MAX_WEIGHT + 1))
    with pytest.raises(ValueError, match="this Load would weigh"):
        b.send(heavy)
    monkeypatch.setattr("replicast.nodes.shared.message_codec.require_light", lambda *_: None)
    b.send(heavy, player_of(c, b))
    b.send(Load(numbers=[0] * MAX_WEIGHT), player_of(c, b))
    net.run_until(lambda: loads)
    assert [len(load.numbers) for load in loads] == [MAX_WEIGHT]
    assert "heavier than a player may send" in violations[0].detail


def test_heavy_messages_are_read_over_several_updates(net, monkeypatch):
    monkeypatch.setattr("replicast.mesh.state.direct_messages.WEIGHT_PER_MESSAGE", 1)
    _, b, c = gather(net, 3, SCHEMA)
    heard = []
    c.on(Load)(lambda load: heard.append((net.now, load.numbers[0])))
    for number in range(6):
        b.send(Load(numbers=[number] * 250), player_of(c, b))
    net.run(0.5)
    times, numbers = zip(*heard, strict=True)
    assert numbers == tuple(range(6)) and len(set(times)) == 3


def test_a_batch_is_applied_in_parts_when_time_is_short(net, monkeypatch):
    _, b, c = gather(net, 3, SCHEMA)
    kites = [b.spawn(Kite(), b.player) for _ in range(PART_STEPS + 1)]
    line, looks, held = c._mesh.direct_sessions[b.player.id], [], []

    def is_late():
        looks.append(net.now)
        return looks[-200:] == [net.now] * 200

    monkeypatch.setattr(line.playout, "_is_late", is_late)
    net.run_until(lambda: held.append(len(line.received)) or held[-1] == len(kites))
    assert len(set(held)) > 3 and not c.stats.refused
    for kite in kites:
        kite.x = 1
    net.run(1)
    assert [kite.x for kite in c.world.all(Kite)] == [1] * len(kites)


def test_state_for_ticks_that_do_not_come_ends_the_link(net, monkeypatch):
    monkeypatch.setattr("replicast.mesh.state.sliced_playout.MAX_UPWARD", MAX_UPWARD >> 10)
    _, b, c = gather(net, 3, SCHEMA)
    b.spawn(Kite(), b.player)
    net.run(0.5)
    violations, channels = (
        record(c, rc.Violation),
        b._mesh.direct_sessions[c.player.id].session.channels,
    )
    for _ in range(3):
        channels.send(Channel.ORDERED, LAST + frame_of(1 << 30, [], bytes(MAX_UPWARD >> 11)))
    net.run_until(lambda: violations)
    assert "waits for its tick" in violations[0].detail


def test_a_write_that_the_host_undoes_is_undone_for_those_who_had_it_directly(net):
    peers = gather(net, 3, max_weight=10)
    ship = peers[1].spawn(Ship(log=[1] * 10), peers[1].player)
    net.run(0.5)
    ship.log.append(2)
    net.run(1)
    assert [copy_of(ship, peer).log for peer in peers] == [[1] * 10] * 3
