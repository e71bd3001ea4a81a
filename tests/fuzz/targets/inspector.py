"""The inspector's two readers: of a search that is typed, and of packets that a node was sent."""

import contextlib
import functools

from tools.space import ADDRESS, Chat, Order, Shield, Ship, plant_hog, schema, serve

import replicast as rc
from replicast.introspection import streams_of
from replicast.objects.schema_comparison import SharedSchema
from replicast.testing import Network
from replicast.tools.inspector import objects
from replicast.tools.inspector.dissector import Dissector
from replicast.tools.inspector.traffic import Flow

FORMS = ["frame", "state", "aside", "note", "search"]
SEARCHES = ['ship #3 owner:ada name="ada"', "health<=20 x>-1.5 mood!=calm cargo:ore order:go 12"]
SHARED_SCHEMA = SharedSchema(schema, schema._description)


@functools.cache
def played():
    net, sent = Network(step=1 / 30), []
    server = serve(net, rocks=2)
    plant_hog(server, 8)
    client = rc.Client(schema, ADDRESS, name="ada", network=net)
    net.run_until(lambda: client.ready)
    for stream, _ in streams_of(server):
        stream.tap = lambda _, form, data: sent.append(bytes([FORMS.index(form)]) + data)
    ship = server.spawn(Ship(order=Order("go", 1), cargo=["ore"]), owner=server.players[0])
    ship.net.add(Shield())
    net.run(0.1)
    ship.honk(1)
    ship.cargo.append("ice")
    server.send(Chat(text="hello"))
    server.give(ship, None)
    net.run(0.1)
    server.despawn(server.world.all(Ship)[0], Chat(text="bye"))
    net.run(0.1)
    return server.world._world_state, sent


def seeds():
    yield from (bytes([FORMS.index("search")]) + search.encode() for search in SEARCHES)
    yield from played()[1]


def feed(data):
    form, body = FORMS[sum(data[:1]) % len(FORMS)], data[1:]
    if form == "search":  # any text is one
        answer = objects.table(played()[0], None, body.decode(errors="replace"), "", 0)
        with contextlib.suppress(StopIteration):
            while True:
                next(answer)
    else:
        flow, called = Flow(), lambda id: SHARED_SCHEMA.classes[id % len(SHARED_SCHEMA.classes)]
        flow.offer(Dissector(SHARED_SCHEMA, called), form, body)
        flow.read(1, len(body))
        assert round(sum(flow.rates().values())) == len(body), "bytes are not accounted for"
