"""What a zone stores: other builds read it, and damage to it is found and survived."""

import logging

import pytest
from cluster.realm import CLASSES, Clock, Pack, Rig, Shield, Ship, atlas

import replicast as rc
from replicast.cluster import ClusterError
from replicast.cluster.persistence.log import EntryKind, header_of
from replicast.cluster.persistence.log_store import LEAST_GROWTH

LOG = "zone.cave"


def furnished():
    """A cave whose log has two full copies, with handoffs between them and after them."""
    rig = Rig()
    client, cave = rig.join(zone="cave"), rig["cave"]
    ship = rig.ship_of(client)
    ship.gold, ship.cargo = 12, ["ore"]
    ship.net.add(Shield(strength=3))
    cave.share(cave.spawn(Clock(hour=7)))
    packs = [cave.spawn(Pack(items={name: 1})) for name in ("rope", "lamp")]
    for pack in packs:
        ship.chart = b"" if ship.chart else bytes(LEAST_GROWTH)  # so that the log is compacted
        cave.checkpoint()
        rig.net.run(0.2)
        cave.hand_off(pack, "0,0")
        rig.net.run(0.3)
    rig["1,0"].hand_off(rig["1,0"].spawn(Pack(items={"map": 1})), "cave")
    rig.net.run(0.3)
    rig.net.crash(rig.worker_of("cave"))
    rig.net.run(0.1)
    return rig


def contents(zone):
    (ship,), (clock,) = zone.world.all(Ship), zone.world.all(Clock)
    packs = [name for pack in zone.world.all(Pack) for name in pack.items]
    owner = ship.net.owner.name
    return owner, ship.gold, ship.cargo, ship.net.get(Shield).strength, clock.hour, packs


FURNITURE = "ada", 12, ["ore"], 3, 7, ["map"]


def damage(rig, kind, which=slice(-1, None), at=-3):
    log = rig.bus._logs[LOG]
    for entry in [entry for entry in log if header_of(entry).kind == kind][which]:
        data = bytearray(entry.data)
        data[at] ^= 1
        log[log.index(entry)] = entry._replace(data=bytes(data))
    return list(log)


def test_a_damaged_copy_gives_way_to_the_one_before(caplog):
    rig = furnished()
    first = next(e for e in damage(rig, EntryKind.COPY) if header_of(e).kind == EntryKind.CHANGES)
    rig.worker(zones=["cave"])
    with caplog.at_level(logging.ERROR):
        rig.settle(3)
    assert "of 'cave' is damaged" in caplog.text
    assert contents(rig["cave"]) == FURNITURE and len(rig["0,0"].world.all(Pack)) == 2
    assert first in rig.bus._logs[LOG]  # the last good base is kept


@pytest.mark.parametrize(
    ("harm", "words"),
    [
        (
            lambda rig: damage(rig, EntryKind.COPY) and damage(rig, EntryKind.CHANGES, slice(1)),
            "every full copy .* is damaged",
        ),
        (lambda rig: damage(rig, EntryKind.CHANGES), "damaged .* may be a handoff"),
        (lambda rig: damage(rig, EntryKind.CHANGES, at=5), "damaged .* may be a handoff"),
    ],
)
def test_a_log_that_cannot_be_trusted_is_left_as_it_is(harm, words):
    rig = furnished()
    before = harm(rig)
    rig.worker(zones=["cave"])
    with pytest.raises(ClusterError, match=f"cannot run the zone 'cave': .*{words}"):
        rig.net.run(3)
    assert rig.bus._logs[LOG] == before


def test_one_damaged_zone_does_not_stop_a_standby_for_the_others(caplog):
    rig = furnished()
    damage(rig, EntryKind.CHANGES)
    rig.net.crash(rig.worker_of("1,0"))
    standby = rig.worker()
    rig.net.run(2)
    assert list(standby.zones) == ["1,0"] and "cannot run the zone 'cave'" in caplog.text


def rebuilt(**annotations):
    """Return the schema of the game with a different Clock class, and that class."""
    clock = type("Clock", (rc.Replica,), {"__annotations__": annotations, "hour": 0, "minute": 30})
    return rc.Schema("realm", [clock if cls is Clock else cls for cls in CLASSES]), clock


def test_a_checkpoint_survives_an_added_field():
    rig, (schema, clock) = furnished(), rebuilt(minute=int, hour=int)
    rig.worker(atlas(schema=schema), zones=["cave"])
    rig.settle(3)
    assert [(each.hour, each.minute) for each in rig["cave"].world.all(clock)] == [(7, 30)]
    assert [each.hour for each in rig["0,0"].ghosts(Clock)] == [7]


@pytest.mark.parametrize(
    ("game", "words"),
    [
        (atlas(schema=rebuilt(hour=float)[0]), "Clock.hour is 'float.* here, but 'int.* in the"),
        (atlas(schema=rc.Schema("other", CLASSES)), "the game is 'other' here, but 'realm'"),
        (atlas(schema=rc.Schema("realm", [Ship, Shield, Pack])), "class Clock, which this build"),
        (atlas(tick_rate=60), "tick_rate is 60.0 here, but 30.0 in the cluster"),
        (atlas(columns=3), r"tiles is Tiles\(3, 1"),
    ],
)
def test_a_worker_of_another_game_is_told_how_it_differs(game, words):
    rig = furnished()
    before = list(rig.bus._logs[LOG])
    rig.worker(game, zones=["cave"])
    with pytest.raises(ClusterError, match=words):
        rig.net.run(3)
    assert rig.bus._logs[LOG] == before
