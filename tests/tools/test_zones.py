"""The tools in a cluster."""

from cluster import realm
from prometheus_client import CollectorRegistry

from replicast.nodes.shared.observers import Observer
from replicast.tools import Inspector, Metrics, Playback, Recorder


def picture(node):
    entities = (
        node.world._world_state.entities.values()
    )  # with the neighbour's, which a zone only sees
    ships = [e.body for e in entities if isinstance(e.body, realm.Ship)]
    return {s.net.id: (round(s.pos.x, 2), list(s.cargo), s.__entity__.owner) for s in ships}


def test_zones_and_a_client_replay_a_ship_s_crossing(tmp_path):
    pictures = {}

    def setup(zone):
        realm.setup(zone)
        Recorder(zone, tmp_path / zone.name)
        seen = pictures[zone.name] = {}
        zone._observers += (witness := Observer(),)
        witness._committed = lambda: seen.update({zone.tick: picture(zone)})

    rig = realm.Rig(realm.atlas(setup, zones=[]))
    ada = rig.join()
    recorder, ship = Recorder(ada, tmp_path / "ada"), rig.ship_of(ada)
    ship.pos, ship.velocity = (70, 50), (30, 0)
    rig.net.run(0.6)
    ship.cargo.append("ore")
    rig.net.run(1.6)
    assert ada.zone == "1,0"
    pictures["ada"] = {ada.tick: picture(ada)}
    recorder.close()
    for worker in rig.workers:
        worker.close()

    for name, seen in pictures.items():
        with Playback(tmp_path / name, realm.SCHEMA) as playback:
            for tick, expected in seen.items():
                playback.seek(tick)
                assert picture(playback) == expected
        assert any(ships[ship.net.id][1] == ["ore"] for ships in seen.values() if ships)


def test_a_zone_has_an_inspector_and_every_part_has_metrics(ask):
    rig, registry = realm.Rig(), CollectorRegistry()
    zone, ada = rig["0,0"], rig.join()
    Metrics(rig.gateways[0], registry=registry)
    Metrics(rig.worker_of("0,0"), registry=registry)
    Metrics(zone, registry=registry, labels={"zone": zone.name})
    with Inspector(zone) as inspector:
        rig.ship_of(ada).velocity = (1, 0)
        rig.net.run(2)
        overview = ask(inspector, "overview")
        (row,) = ask(inspector, "objects", player=ada.player.id)["rows"]

    assert overview["players"][0]["sent"] > 0 and row["why"] == "they own it"
    assert "pos" in dict(
        next(c for c in overview["traffic"]["sent"] if c["name"] == "Ship")["fields"]
    )
    assert registry.get_sample_value("replicast_gateway_players") == 1
    assert registry.get_sample_value("replicast_zone_bus_messages_sent_total") > 0
    assert registry.get_sample_value("replicast_players", {"zone": "0,0"}) == 1
