import socket
from dataclasses import dataclass, field
from types import SimpleNamespace

import pytest
from games import join
from prometheus_client import REGISTRY, CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families
from tools import space

import replicast as rc
from replicast.rendezvous import Rendezvous
from replicast.testing import Network
from replicast.tools import Metrics


def parse(text):
    families = list(text_string_to_metric_families(text.decode()))
    assert len({family.name for family in families}) == len(families)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def test_a_server_s_stats_are_served_until_it_closes(fetch):
    net = Network(seed=1)
    with space.serve(net) as server:
        url = f"http://{Metrics(server, '127.0.0.1:0').address}/metrics"
        join(net, space.schema)
        net.run(1)
        found = parse(fetch(url)[1])

        assert found["replicast_bytes_sent_total",] == server.stats.bytes_sent > 0
        assert (found["replicast_players",], found["replicast_objects",]) == (1, 21)
        assert found["replicast_tick_duration_seconds_count",] == found["replicast_tick",] > 29
        assert ("replicast_tick_time_seconds",) in found
    with pytest.raises(OSError, match="refused"):
        fetch(url)


def test_no_other_socket_can_take_its_port():
    with space.serve(Network()) as server, socket.socket() as other:
        host, port = Metrics(server, "127.0.0.1:0").address.split(":")
        with pytest.raises(OSError, match=f"cannot listen on {host}:{port}"):
            Metrics(server, f"{host}:{port}")
        other.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        with pytest.raises(OSError):
            other.bind((host, int(port)))


def test_several_sources_share_a_registry_by_their_labels():
    net, registry = Network(), CollectorRegistry()
    north, south = (rc.Server(space.schema, f"{name}:1", network=net) for name in ("n", "s"))
    Metrics(north, registry=registry, labels={"zone": "north"})
    Metrics(south, registry=registry, labels={"zone": "south"})
    Metrics(Rendezvous("meet:1", network=net), registry=registry)
    north.spawn(space.Rock())
    north.step()

    found = parse(generate_latest(registry))
    assert (found["replicast_objects", "north"], found["replicast_objects", "south"]) == (1, 0)
    assert (
        found["replicast_rendezvous_rooms",]
        == found["replicast_rendezvous_bytes_relayed_total",]
        == 0
    )
    with pytest.raises(ValueError, match="tell them apart"):
        Metrics(south, registry=registry, labels={"zone": "north"})


def test_any_stats_dataclass_goes_to_the_default_registry():
    @dataclass
    class PostOfficeStats:
        letters: int = 3
        queue: int = field(default=2, metadata={"gauge": True})
        load: float = 0.5
        motto: str = "not a number"

    with Metrics(SimpleNamespace(stats=PostOfficeStats())):
        found = parse(generate_latest(REGISTRY))
    assert {name: value for (name, *_), value in found.items() if "replicast" in name} == {
        "replicast_post_office_letters_total": 3,
        "replicast_post_office_queue": 2,
        "replicast_post_office_load": 0.5,
    }
    assert b"replicast" not in generate_latest(REGISTRY)
    with pytest.raises(TypeError, match="something with stats"):
        Metrics("127.0.0.1:9100")
