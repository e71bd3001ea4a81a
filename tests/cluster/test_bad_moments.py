"""Closing, groups, handoffs and goodbyes hold up when something else has gone wrong."""

import enum
from contextlib import suppress
from dataclasses import dataclass

import pytest
from cluster.realm import Pack, Rig, atlas, setup

import replicast as rc
from replicast.cluster import Gateway, Worker


def small(**options):
    return Rig(atlas(columns=1, tick_rate=10, lease=1, timeout=2, **options), step=0.05)


def test_a_simulated_worker_closes_after_another_process_has_crashed(monkeypatch):
    rig = small()
    rig.bus.latency = 0.01
    rig.join()
    rig.net.crash(rig.gateways[0])
    rig.net.run(1.5)
    worker, update, turns = rig.worker_of("cave"), Worker.update, iter(range(1000))
    monkeypatch.setattr(Worker, "update", lambda it: (next(turns), update(it)))  # or it would hang
    worker.close()

    assert worker.closed


def test_a_join_whose_gateway_dies_just_after_the_handshake_has_had_no_answer(monkeypatch):
    rig = small()
    monkeypatch.setattr(Gateway, "_notify", lambda *_: None)  # its last packets are lost
    client = rig.connect(timeout=1)
    rig.net.run_until(lambda: rig.gateways[0].stats.players)
    rig.net.crash(rig.gateways[0])
    rig.net.run_until(lambda: client.closed)

    assert client.reason.cause is rc.Cause.NO_ANSWER and "during the join" in client.reason


class Team(enum.Enum):
    RED = 1
    BLUE = 2


def test_enum_groups_survive_a_handoff_and_a_crash():
    local = enum.Enum("Local", "RED")  # which cannot be looked up by its name
    rig = small()
    client, zone = rig.join(), rig["0,0"]
    zone.players[0].groups = mine = {Team.RED, (local.RED, 1)}
    for name, group in {"a": Team.RED, "b": Team.BLUE, "c": (local.RED, 1), "d": local.RED}.items():
        rig["cave"].spawn(Pack(items={name: 1})).net.groups = {group}
    rig["cave"].checkpoint()
    zone.hand_off(zone.players[0], "cave")
    rig.net.run(1)
    rig.crash("cave")
    rig.wait_for_zones()
    rig.settle(1.5)

    groups = rig["cave"].players[0].groups
    assert groups == mine and any(group is Team.RED for group in groups)
    assert sorted(name for pack in client.world.all(Pack) for name in pack.items) == ["a", "c"]


def test_a_group_that_cannot_be_stored_is_refused_where_it_is_assigned():
    rig = small()
    rig.join()
    zone, unspawned = rig["0,0"], Pack()
    for holder in (zone.spawn(Pack()).net, zone.players[0]):
        with pytest.raises(TypeError, match="a group that may pass to another node"):
            holder.groups = {object()}
        assert not holder.groups
    unspawned.net.groups = {1.5}
    with pytest.raises(TypeError, match=r"not 1\.5"):
        zone.spawn(unspawned)

    assert len(zone.world.all(Pack)) == 1


@dataclass
class Tag:
    """A value with a codec of its own."""

    number: int


def build(refused):
    def read(source):
        if (number := source.read_bits(8)) == refused:
            raise ValueError("no such tag")
        return Tag(number)

    codec = rc.Codec(Tag, write=lambda out, tag: out.write_bits(tag.number, 8), read=read)

    class Item(rc.Replica, visible=rc.OWNER):
        tag: Tag = rc.field(codec=codec)

    return Item, atlas(lambda zone: None, rc.Schema("tags", [Item]), 1, tick_rate=10, lease=1)


def test_a_value_that_its_codec_cannot_read_back_is_refused_where_it_is_assigned():
    item, game = build(refused=13)
    rig = Rig(game, step=0.05)
    held = rig["cave"].spawn(item(tag=Tag(1)))
    with pytest.raises(ValueError, match=r"Item\.tag cannot be read back .*no such tag"):
        held.tag = Tag(13)
    rig.net.run(0.2)
    held.tag.number = 13  # in place, which is found at the end of the tick
    with pytest.raises(ValueError, match="no such tag"):
        rig.net.run(0.2)
    rig["cave"].checkpoint()
    for _ in range(6):
        with suppress(ValueError):
            rig.net.run(0.05)
    rig.crash("cave")
    rig.wait_for_zones()

    assert rig.find(held.net.id).tag.number == 1


@pytest.mark.parametrize("dies", [None, "0,0", "cave"])
def test_a_handoff_that_another_build_cannot_read_comes_back(dies, caplog):
    (item, game), (_, other) = build(refused=None), build(refused=13)
    rig = Rig(game, step=0.05)
    rig.worker_of("cave").drain()
    rig.worker(other, zones=["cave"])
    rig.net.run(1)
    client, zone = rig.join(), rig["0,0"]
    bad = zone.spawn(item(tag=Tag(13)), owner=zone.players[0]).net.id
    good = zone.spawn(item(tag=Tag(1))).net.id
    for id in (bad, good):
        zone.hand_off(zone.world.get(id), "cave")
    rig.net.run_until(lambda: "is sent back" in caplog.text)
    if dies:
        rig.net.crash(rig.worker_of(dies))
        rig.worker(other if dies == "cave" else game, zones=[dies])
    rig.net.run(3)

    assert (rig.zones_holding(bad), rig.zones_holding(good)) == (["0,0"], ["cave"])
    assert client.ready and client.zone == "0,0" and client.world.get(bad).tag == Tag(13)


@pytest.mark.parametrize("moment", ["outage", "long outage", "crash", "crossing", "admission"])
def test_a_goodbye_is_never_lost(moment):
    left = []

    def watch(zone):
        setup(zone)
        zone.on(rc.Left)(left.append)

    rig = small(setup=watch)
    zone = rig["0,0"]
    if moment == "admission":
        zone.on(rc.Connected)(lambda _: rig.bus.restart(0.3))
        client = rig.connect()
        rig.net.run_until(lambda: zone.players)
    else:
        client = rig.join()
        rig.net.run(0.3)
    if moment == "crossing":
        zone.hand_off(zone.players[0], "cave")
        rig.net.run_until(lambda: not zone.players)
    if moment == "crash":
        rig.crash("0,0")
    else:
        rig.bus.restart(2.5 if moment == "long outage" else 0.3)
    client.close()
    rig.net.run_until(lambda: left, timeout=5)

    assert [event.reason.cause for event in left] == [rc.Cause.CLOSED]
