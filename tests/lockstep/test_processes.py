"""Real sockets, and processes whose strings hash differently."""

import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

pytestmark = pytest.mark.system

PROGRAM = """
import random, sys, time
import replicast as rc
from lockstep.arena import SCHEMA, Unit, act, rules
from replicast.lockstep import Confirmed, Match

join, rollback, careless = sys.argv[1] or None, int(sys.argv[2]), sys.argv[3] == "careless"
bad = rc.Conditions(latency=0.005, jitter=0.003, loss=0.05)
with rc.Peer(SCHEMA, "127.0.0.1:0", join=join, conditions=bad) as peer:
    match, checksums = rules(Match(peer, turn_length=0.02, steps=1, rollback=rollback)), []
    match.on(Confirmed)(lambda it: (checksums.append(it.checksum), act(match, random, 0.8)))

    @match.on(rc.Tick)
    def christen(event):
        if event.tick == 21 and careless:
            match.spawn(Unit(name="".join(set("abcdefgh"))))

    print(peer.address, flush=True)
    told, end = False, time.monotonic() + 120
    while time.monotonic() < end:  # or until the test ends it
        peer.update()
        time.sleep(0.003)
        if peer.is_host and not match.started and len(match.players) == 3:
            match.start()
        if not told and (match.desync or len(checksums) >= 40):
            told = not print(repr(str(match.desync or checksums[:40])), flush=True)
"""


def outcomes(manner):
    with ExitStack() as stack:
        address, processes = "", []
        for seed, rollback in [(1, 0), (2, 0), (3, 8)]:
            process = subprocess.Popen(
                [sys.executable, "-c", PROGRAM, address, str(rollback), manner],
                env=os.environ | {"PYTHONHASHSEED": str(seed)},
                cwd=Path(__file__).parent.parent,
                stdout=subprocess.PIPE,
                text=True,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            own = process.stdout.readline().strip()
            address = address or own
            processes.append(process)
        return [process.stdout.readline() for process in processes]


def test_processes_with_different_hash_seeds_agree():
    first, *others = outcomes("careful")
    assert others == [first, first] and first.count(",") == 39


def test_a_rule_that_depends_on_the_hash_seed_is_caught():
    first, *others = outcomes("careless")
    assert others == [first, first]
    assert "Desync in turn 20" in first and ".name is '" in first.replace("\\", "")
