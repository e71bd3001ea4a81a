"""Real processes that are killed, run out of disk, or exit."""

import os
import subprocess
import sys

import pytest
from saves import kills
from saves.market import start

from replicast.testing import Network

pytestmark = [pytest.mark.system, pytest.mark.skipif(os.name != "posix", reason="it needs POSIX")]

START = """
import resource, sys, time
import replicast as rc
from saves.market import Item, start

server, bank = start(None, sys.argv[1], "127.0.0.1:0")

def save():
    reply = server.save()
    while not reply.done:
        server.update()
        time.sleep(0.01)
    return reply
"""
FULL = """
save().result()
server.on(rc.SaveFailed)(lambda event: print("announced"))
resource.setrlimit(resource.RLIMIT_FSIZE, (40_000, resource.RLIM_INFINITY))
server.spawn_many(Item, {"number": range(3000)})
try:
    save().result()
except rc.CallError:
    print("failed")
server.update()
resource.setrlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
save().result()
bank.trades = 7  # and it exits without a close
"""


def run(program, path):
    command = [sys.executable, "-c", START + program, path]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.run(command, capture_output=True, text=True, env=environment, timeout=60)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_kills_at_random_moments_conserve_every_coin_and_item(tmp_path):
    trades, accounts = kills.run(tmp_path / "world.db", 10)
    assert trades > 0 and accounts > 0


def test_a_file_that_cannot_grow_is_retried_and_an_exit_saves(tmp_path):
    done = run(FULL, tmp_path / "world.db")
    assert (done.returncode, sorted(done.stdout.split())) == (0, ["announced", "failed"]), done
    server, bank = start(Network(), tmp_path / "world.db")
    with server:
        assert (len(server.world), bank.trades) == (3013, 7)


def test_a_program_that_fails_while_it_builds_its_world_saves_none(tmp_path):
    assert run("1 / 0", tmp_path / "world.db").returncode == 1
    with start(Network(), tmp_path / "world.db")[0] as server:
        assert not server.restored


def test_a_server_in_another_process_is_refused(tmp_path):
    with start(Network(), tmp_path / "world.db")[0]:
        assert "another server has" in run("", tmp_path / "world.db").stderr
