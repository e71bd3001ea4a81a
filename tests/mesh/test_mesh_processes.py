"""A mesh on real loopback sockets, with each peer in a process of its own."""

import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import pytest
from mesh_game import SCHEMA, Crate, Note, Ship

import replicast as rc

pytestmark = pytest.mark.system

PEER = """
import replicast as rc
from mesh_game import SCHEMA, Crate, Note, Ship

print("loaded", flush=True)
name, _, join = input().partition(" ")
peer = rc.Peer(SCHEMA, "127.0.0.1:0", join or None, name, timeout=3, grace=1)

@peer.on(rc.Ready)
def launch(event):
    if peer.is_host:
        peer.spawn(Crate())
    peer.spawn(Ship(name=name, target=peer.world.all(Crate)[0]), peer.player)
    print(peer.address, flush=True)

@peer.on(rc.Tick)
def beat(tick):
    for obj in peer.world.all(Ship) + peer.world.all(Crate):
        if obj.net.mine and (obj.net.owner or isinstance(obj, Crate)):
            obj.beat += 1

peer.on(Note)(lambda note: peer.close())
peer.run()
"""


def launch(stack):
    program = f"import sys; sys.path.insert(0, {str(Path(__file__).parents[1])!r})\n{PEER}"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    process = stack.enter_context(subprocess.Popen([sys.executable, "-c", program], **pipes))
    stack.callback(process.kill)
    return process


def start_peer(process, name, join=""):
    print(name, join, file=process.stdin, flush=True)
    return process.stdout.readline().strip()


def run_until(peer, predicate):
    deadline = time.monotonic() + 60
    while not predicate():
        assert time.monotonic() < deadline and not peer.closed, peer.reason
        peer.update()
        time.sleep(0.005)


def see_beating(peer, *objects):
    before = [obj.beat for obj in objects]
    run_until(peer, lambda: all(obj.beat > n + 3 for obj, n in zip(objects, before, strict=True)))


def test_a_game_outlives_a_host_that_is_killed_and_then_one_that_leaves():
    with ExitStack() as stack:
        a, b, c = processes = [launch(stack) for _ in "abc"]
        assert [process.stdout.readline() for process in processes] == ["loaded\n"] * 3
        through_c = start_peer(c, "c", start_peer(b, "b", start_peer(a, "a")))
        d = stack.enter_context(rc.Peer(SCHEMA, join=through_c, name="d"))
        run_until(d, lambda: len(d.world.all(Ship)) == 3)
        [crate], ships = d.world.all(Crate), sorted(d.world.all(Ship), key=lambda ship: ship.name)
        see_beating(d, crate, *ships)

        a.kill()
        run_until(d, lambda: d.host.name == "b" and len(d.players) == 3)
        see_beating(d, crate, *ships[1:])

        d.send(Note(), d.host)
        run_until(d, lambda: d.host.name == "c" and len(d.players) == 2)
        see_beating(d, crate, ships[2])
        assert b.wait(60) == 0
        assert set(d.world) == {crate, *ships} and all(ship.target is crate for ship in ships)
        assert [ship.net.owner and ship.net.owner.name for ship in ships] == [None, None, "c"]
