"""Each route that an object takes from the node that spawns it to a node that sees it."""

from typing import Any, NamedTuple

from games import join, serve
from mesh_game import gather

import replicast as rc
from replicast.cluster import Atlas, Gateway, Tiles, Worker
from replicast.testing import Bus


class Route(NamedTuple):
    writer: Any
    viewer: Any
    between: Any = None  # a third node, or a cluster's bus


def server_to_client(net, classes):
    server, schema = serve(net, *classes)
    return Route(server, join(net, schema))


def server_to_local_client(net, classes):
    server, _ = serve(net, *classes)
    client = server.local_client("ada")
    net.run_until(lambda: client.ready)
    return Route(server, client)


def client_to_server(net, classes):
    server, schema = serve(net, *classes, max_owned=10_000)
    return Route(join(net, schema), server)


def client_to_client(net, classes):
    server, schema = serve(net, *classes, max_owned=10_000)
    return Route(join(net, schema), join(net, schema, "bob"), server)


def _peers(net, classes):
    return gather(net, 3, rc.Schema("test", classes), timeout=10, max_owned=10_000)


def host_to_peer(net, classes):
    host, one, other = _peers(net, classes)
    return Route(host, one, other)


def peer_to_host(net, classes):
    host, one, other = _peers(net, classes)
    return Route(one, host, other)


def peer_to_peer(net, classes):
    host, one, other = _peers(net, classes)
    return Route(one, other, host)


def _cluster(net, classes):
    """The client is in the zone "0,0". An object at x = 1,010 is near it, in the zone "1,0"."""
    schema, bus = rc.Schema("test", classes), Bus(net)
    atlas = Atlas(schema, lambda zone: None, tiles=Tiles(2, 1, size=1000, border=200))
    worker = Worker(atlas, bus=bus, network=net)
    Gateway("gateway:7777", bus=bus, network=net)
    client = rc.Client(schema, "gateway:7777", network=net)
    net.run_until(lambda: client.ready and len(worker.zones) == 2, timeout=60)
    return worker, bus, client


def zone_to_client(net, classes):
    worker, bus, client = _cluster(net, classes)
    return Route(worker.zones["0,0"], client, bus)


def zone_to_neighbours_client(net, classes):
    worker, bus, client = _cluster(net, classes)
    return Route(worker.zones["1,0"], client, bus)


def place_in(node):
    """A position that is the node's own, and near the border if it is a zone."""
    return (1010, 500) if getattr(node, "name", "") == "1,0" else (990, 500)
