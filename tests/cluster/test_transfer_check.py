"""Data that passes every checksum, but that no zone or gateway would write, is refused."""

import logging
import zlib
from dataclasses import replace

import pytest
from cluster.realm import Pack, Rig, Shield, Ship, atlas

import replicast as rc
from replicast.cluster import ClusterError
from replicast.cluster.bus import protocol
from replicast.cluster.persistence import log as zone_log
from replicast.cluster.persistence.config import ClusterConfig
from replicast.cluster.persistence.records import Setup, Transfer
from replicast.cluster.persistence.versioning import stamped, unstamped
from replicast.cluster.zone import durability
from replicast.cluster.zone.peering import neighbour
from replicast.cluster.zone.peering.protocol import GhostVisibility, enveloped
from replicast.nodes.shared.hello import ClientHello, pack_hello, unpack_hello
from replicast.schema.records import pack
from replicast.storage.stored_names import stored_name


def snapshot(cls, **changes):
    def spoil(transfer):
        found = next(each for each in transfer.snapshots.values() if each.cls == cls.__name__)
        transfer.snapshots[found.id] = replace(found, **changes)

    return spoil


def saved_player(change):
    def spoil(transfer):
        transfer.players = {id: change(each) for id, each in transfer.players.items()}

    return spoil


def cross_with(spoil, monkeypatch):
    """Returns once the handoff has been written, spoiled, and offered for a while."""
    rig = Rig(atlas(columns=1), step=1 / 30)
    client = rig.join()
    (ship := rig.ship_of(client)).net.add(Shield())
    rig.net.run(0.1)
    true = Transfer.pack
    with monkeypatch.context() as patch:
        patch.setattr(Transfer, "pack", lambda transfer: spoil(transfer) or true(transfer))
        rig["0,0"].hand_off(ship, "cave")
        rig.net.run(0.6)
    return rig, client


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (snapshot(Ship, fields={"name": b"\xff"}), ""),
        (snapshot(Ship, fields={stored_name(Ship.hits): b"1"}), "is stored in 1 bytes"),
        (snapshot(Ship, owner=1 << 62), "past the limit"),
        (snapshot(Shield, tie=1), "a component is tied"),
        (snapshot(Shield, extra=b""), "only a component is part of an object"),
        (saved_player(lambda it: it._replace(budget=-1.0)), "a budget is out of range"),
        (saved_player(lambda it: it._replace(route=it.route._replace(slot=-1))), "a slot's number"),
    ],
)
def test_a_transfer_that_cannot_be_unpacked_stays_with_its_sender(
    spoil, words, monkeypatch, caplog
):
    rig, _ = cross_with(spoil, monkeypatch)

    assert "'0,0' keeps a handoff that cannot be read" in caplog.text and words in caplog.text
    assert not rig["cave"].world.all(Ship) and not rig["cave"].players
    assert rig["0,0"].world.all(Ship) and rig["0,0"].players


def test_a_session_with_wild_numbers_is_begun_afresh(monkeypatch):
    wild = saved_player(
        lambda it: it._replace(
            connection=it.connection and it.connection._replace(last_input=1 << 62)
        )
    )
    rig, client = cross_with(wild, monkeypatch)
    rig.ship_of(client).gold = 5

    rig.net.run_until(lambda: [ship.gold for ship in client.world.all(Ship)] == [5])
    assert len(rig["cave"].players) == 1


def test_a_player_whose_schema_is_damaged_is_refused_and_the_zone_goes_on(monkeypatch):
    def damage(it):
        hello = unpack_hello(ClientHello, it.hello)._replace(schema=b"not zlib")
        return it._replace(hello=pack_hello(hello))

    rig, client = cross_with(saved_player(damage), monkeypatch)

    assert client.reason.cause is rc.Cause.SCHEMA
    assert not rig["cave"].players and "cave" not in rig["0,0"]._parts.outbox.pending


def test_a_viewpoint_on_an_object_with_no_position_is_left_out(monkeypatch):
    def spoil(transfer):
        shield = next(id for id, each in transfer.snapshots.items() if each.cls == "Shield")
        saved_player(lambda it: it._replace(viewpoints=(*it.viewpoints, (shield, 5.0, 1.0))))(
            transfer
        )

    rig, client = cross_with(spoil, monkeypatch)
    rig["cave"].spawn(Ship(name="near", pos=(55, 50)))
    rig["cave"].spawn(Ship(name="far", pos=(500, 50)))
    rig.settle(0.3)

    assert {ship.name for ship in client.world.all(Ship)} == {"ada", "near"}


def test_a_ghost_component_that_is_said_to_be_tied_is_not(monkeypatch):
    rig = Rig(step=1 / 30)
    first, second = (rig["0,0"].spawn(Ship(pos=(95, y))) for y in (40, 60))

    def tied(it):
        return enveloped(it._replace(tie=first.net.id) if isinstance(it, GhostVisibility) else it)

    monkeypatch.setattr(neighbour, "enveloped", tied)
    shield = Shield(strength=3)
    second.net.add(shield)
    rig.settle(0.5)

    assert rig["1,0"].world.get(shield.net.id).strength == 3


@pytest.mark.parametrize(("seat", "address"), [(1, "nowhere"), (1 << 32, "a:1")])
def test_an_attach_request_from_no_possible_slot_is_dropped(seat, address, caplog):
    rig = Rig(atlas(columns=1))
    request = protocol.encode(protocol.AttachRequest(b"gateway", seat, address, b"", 0, b""))
    rig.gateways[0]._connection.publish(protocol.zone_subject("cave"), request)
    with caplog.at_level(logging.WARNING):
        rig.net.run(0.1)

    assert "a message on zone.cave was dropped" in caplog.text


@pytest.mark.parametrize("name", ["tick_rate", "origin", "timeout", "grace"])
def test_a_config_that_is_out_of_range_is_called_damaged(name):
    rig = Rig(atlas(columns=1))
    log = rig.bus._logs["charter"]
    charter = ClusterConfig.unpack(unstamped(log[-1].data, ""))._replace(**{name: 1e308})
    log[-1] = log[-1]._replace(data=stamped(pack(charter)))
    rig.gateway("late:1")

    with pytest.raises(ClusterError, match=f"charter is damaged: its {name} is out of range"):
        rig.net.run(0.1)


def test_a_count_of_ids_that_is_at_its_very_end_means_that_they_are_used_up():
    rig = Rig(atlas(columns=1))
    log = rig.bus._logs["ids"]
    log[-1] = log[-1]._replace(data=stamped(b"\xff" * 8))
    rig.crash("cave")

    with pytest.raises(ClusterError, match="the cluster has used up its ids"):
        rig.net.run(3)


def test_a_checkpoint_with_an_impossible_id_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(durability, "Setup", lambda schema, _: Setup(schema, (("Pack 1", -1),)))
        rig = Rig(atlas(lambda zone: zone.spawn(Pack()), columns=1))
    rig.net.run(0.1)
    rig.crash("cave")

    with pytest.raises(ClusterError, match="that its setup spawned is out of range"):
        rig.net.run(3)


def test_an_entry_of_no_known_kind_is_called_damaged():
    rig = Rig(atlas(columns=1))
    rig.net.run(0.3)
    rig.crash("cave")
    rig.net.run(0.1)
    log = rig.bus._logs["zone.cave"]
    header = zone_log.header_of(log[-1])._replace(kind=9, part=0, parts=1, crc=0)
    head = zone_log.HEADER.pack(*header)
    log[-1] = log[-1]._replace(data=head + zone_log.CHECK.pack(zlib.crc32(head)))

    with pytest.raises(ClusterError, match=r"cannot run the zone 'cave'.*is damaged"):
        rig.net.run(3)
