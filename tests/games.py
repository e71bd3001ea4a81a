"""The few lines that most tests begin and end with."""

import replicast as rc

ADDRESS = "server:7777"


def serve(net, *classes, **options):
    """A server for a game of these classes, and the game's schema."""
    schema = rc.Schema("test", classes)
    return rc.Server(schema, ADDRESS, network=net, **options), schema


def join(net, schema, name="ada", **options):
    """A client that is ready."""
    client = rc.Client(schema, ADDRESS, name=name, network=net, **options)
    net.run_until(lambda: client.ready, timeout=60)
    return client


def complaints(stderr):
    """The lines of a program's standard error, but for the warning of an uncompiled install."""
    return [line for line in stderr.splitlines() if "kernel is not compiled" not in line]


def settle(net, seconds=3.0):
    net.run(seconds)
    net.assert_converged()


def copy_of(obj, node):
    """The replica of `obj` on another node, or None."""
    return node.world.get(obj.net.id)


def player_of(client, server):
    """The server's `Player` for a client."""
    return next(player for player in server.players if player.id == client.player.id)


def record(node, *kinds):
    """A list that collects the node's events and messages of these kinds."""
    seen = []
    for kind in kinds:
        node.on(kind)(seen.append)
    return seen


def mutate(data, random):
    """`data`, cut short, lengthened or with some bits changed."""
    data, at = bytearray(data), random.randrange(len(data))
    match random.randrange(6):
        case 0:
            del data[at + 1 :]
        case 1:
            data[at:at] = random.randbytes(random.randrange(1, 9))
        case 2:
            data[at : at + 8] = b"\xff" * 8
        case _:
            data[at] ^= 1 << random.randrange(8)
    return bytes(data)
