"""The mesh demo as a user runs it: real processes, on loopback."""

import os
import re
import shlex
import signal

import pytest

from replicast import cli

pytestmark = [pytest.mark.system, pytest.mark.skipif(os.name != "posix", reason="sends signals")]


def finish(process):
    out = process.stdout.read()
    assert "Traceback" not in out
    return process.wait(), out


def read_until(process, pattern):
    return next(found for line in process.stdout if (found := re.search(pattern, line)))


@pytest.mark.parametrize(("option", "successor"), [("--headless", "(bo|cy)"), ("", "your peer")])
def test_the_host_is_killed_and_the_survivors_play_on_and_match(
    monkeypatch, capsys, option, successor
):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    status = cli.main(f"demo mesh {option} --seconds 0.4 --peers 3 --timeout 3 --loss 0.03".split())
    out, err = capsys.readouterr()
    assert status == 0, out + err
    with pytest.raises(ProcessLookupError):
        os.kill(int(re.search(r"Killing ada \(pid (\d+)", out)[1]), 0)
    assert re.search(f"All follow {successor} after", out)
    assert "Play has resumed" in out and out.count("matches the host") == 1


def test_a_room_code_and_a_joiner_s_invite_outlive_a_host_that_quits(launch, capsys):
    service = read_until(launch("rendezvous 127.0.0.1:0"), r"127\.0\.0\.1:\d+")[0]
    play = f"demo mesh --headless --timeout 30 --rendezvous {service}"
    ada = launch(f"{play} --seconds 100 --name ada --host 127.0.0.1:0")
    code = read_until(ada, r"room code is (\S+)")[1]
    told = f'replicast (demo mesh --join "{code}#[0-9a-f]{{64}}" --rendezvous "{service}")$'
    bo = launch(f"{read_until(ada, told)[1]} --headless --timeout 30 --seconds 100 --name bo")
    read_until(bo, "Listening on 127.0.0.1")
    by_bo = read_until(bo, told)[1]

    ada.send_signal(signal.SIGINT)
    status, out = finish(ada)
    assert (status, "bo is the host now" in out, "ada matches the host" in out) == (0, True, True)
    assert cli.main(f"{play} --seconds 0 --name cy --join {code.lower()}".split()) == 0
    assert "cy matches the host" in capsys.readouterr().out
    assert cli.main(shlex.split(f"{by_bo} --headless --timeout 30 --seconds 0 --name dee")) == 0
    assert "dee matches the host" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ("--join localhost", "port is missing"),
        ("--join K7Q-2MX", "pass --rendezvous too"),
        ("--listen 127.0.0.1:0", "goes with --join"),
        ("--rendezvous 127.0.0.1:1", "goes with --host"),
    ],
)
def test_a_mistake_is_named(options, complaint, capsys):
    assert cli.main(["demo", "mesh", "--headless", *options.split()]) == 1
    assert complaint in capsys.readouterr().err
