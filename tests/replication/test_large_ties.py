import itertools

from games import join, player_of, serve

import replicast as rc
from replicast.testing import Network


class Link(rc.Replica):
    pass


def test_a_long_chain_of_ties_is_one_tie():
    """It is longer than Python's recursion limit, which the uncompiled kernel is held to."""
    net = Network(seed=1)
    server, schema = serve(net, Link)
    client = join(net, schema)
    links = [server.spawn(Link()) for _ in range(1200)]
    for half in (links[:500], links[500:]):
        for first, second in itertools.pairwise(half):
            server.tie(second, first)
    server.tie(links[0], links[-1], links[1])
    net.run_until(lambda: len(client.world))
    assert len(client.world) == 1200
    server.hide(links[700], player_of(client, server))
    net.run(0.2)
    assert len(client.world) == 0
