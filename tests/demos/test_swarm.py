"""The swarm demo as a user runs it: real processes, on loopback.

Children inherit the demo's output pipes, so `communicate` returns only when all of them have ended.
"""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import pytest

TIMEOUT = 120
posix = pytest.mark.skipif(os.name != "posix", reason="sends signals to a process group")


@contextmanager
def swarm(options, **environment):
    small = ["--birds", "60", "--clients", "1"]
    inherited = {k: v for k, v in os.environ.items() if "DISPLAY" not in k and "SDL" not in k}
    with subprocess.Popen(
        [sys.executable, "-m", "replicast", "demo", "swarm", *small, *options.split()],
        env=inherited | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        start_new_session=True,
        # A test run in the background would pass on its deafness to Ctrl-C.
        preexec_fn=hear_ctrl_c if os.name == "posix" else None,
    ) as demo:
        try:
            yield demo
        finally:
            with suppress(ProcessLookupError):
                demo.kill()


def hear_ctrl_c():
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def finish(demo):
    out, err = demo.communicate(timeout=TIMEOUT)
    assert err == ""
    return demo.returncode, out


def read_until(demo, text):
    assert any(text in line for line in demo.stdout), f"it ended without saying {text!r}"


@contextmanager
def playing():
    with swarm("--headless --seconds 100", FORCE_COLOR="1", TERM="xterm") as demo:
        read_until(demo, "Ctrl-C")
        yield demo


def test_every_client_ends_equal_to_the_server():
    with swarm("--headless --seconds 1 --clients 2 --loss 0.15") as demo:
        status, out = finish(demo)
    assert status == 0
    assert "round trip" in out
    for client in (1, 2):
        assert f"client {client} matches the server: 62 objects" in out


def test_the_check_fails_when_packets_are_given_no_time_to_arrive():
    with swarm("--headless --seconds 0 --latency 0.15 --loss 0 --settle 0") as demo:
        status, out = finish(demo)
    assert status == 1
    assert ".pos is Vec2" in out
    assert out.endswith("Not converged.\n")


def test_it_draws_a_window_where_there_is_a_display():
    with swarm("--seconds 0.5", SDL_VIDEODRIVER="dummy") as demo:
        status, out = finish(demo)
    assert status == 0
    assert "No window" not in out


def test_it_carries_on_when_the_window_cannot_open():
    with swarm("--seconds 0", SDL_VIDEODRIVER="no-such-driver") as demo:
        status, out = finish(demo)
    assert status == 0
    assert "No window: no-such-driver" in out


@posix
def test_ctrl_c_ends_the_game_and_still_compares():
    with playing() as demo:
        os.killpg(demo.pid, signal.SIGINT)
        status, out = finish(demo)
    assert status == 0
    assert "Converged." in out


@posix
def test_ctrl_c_while_the_processes_start_quits_quietly():
    with swarm("--headless --seconds 100 --latency 2") as demo:
        read_until(demo, "birds")
        os.killpg(demo.pid, signal.SIGINT)
        status, _ = finish(demo)
    assert status == 130


@posix
def test_no_process_outlives_a_demo_that_is_killed():
    with playing() as demo:
        demo.kill()
        status, _ = finish(demo)
    assert status == -signal.SIGKILL
