"""One node on real sockets: `python node_process.py KIND OPTIONS`, with the options as JSON.

It writes its state as a line of JSON whenever that changes. For each line that it reads, it spawns
a ship with that many bytes aboard, and it leaves at the end of its input.
"""

import json
import os
import queue
import sys
import threading
import time
from dataclasses import asdict

import replicast as rc


class Ship(rc.Replica):
    hold: bytes = b""


def state_of(node):
    if isinstance(node, rc.LanBrowser):
        return {"games": [asdict(game) for game in node.games]}
    return {
        "ready": node.ready,
        "code": node.code,
        "invite": getattr(node, "invite", None),
        "reason": getattr(node, "reason", None),
        "is_host": getattr(node, "is_host", None),
        "players": len(node.players),
        "paths": sorted(path.kind for path in node.paths.values()),
        "holds": [len(ship.hold) for ship in node.world.all(Ship)],
    }


def read_into(orders):
    for line in sys.stdin:
        orders.put(int(line))
    orders.put(None)


def main(kind, options):
    orders, told = queue.SimpleQueue(), None
    threading.Thread(target=read_into, args=[orders], daemon=True).start()
    with getattr(rc, kind)(rc.Schema("space", [Ship]), **json.loads(options)) as node:
        while True:
            node.update()
            if (state := state_of(node)) != told:
                told = state
                sys.stdout.write(json.dumps(state) + "\n")
                sys.stdout.flush()
            if not orders.empty():
                if (size := orders.get()) is None:
                    return
                node.spawn(Ship(hold=os.urandom(size)))
            time.sleep(0.03)


if __name__ == "__main__":
    main(*sys.argv[1:])
