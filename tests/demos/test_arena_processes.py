"""The arena demo as a user runs it: real processes, on loopback."""

import os
import re
import signal

import pytest

import replicast as rc
from replicast import cli
from replicast.demos.arena.check import SCHEMA

pytestmark = pytest.mark.system

posix = pytest.mark.skipif(os.name != "posix", reason="sends a signal")


@pytest.fixture
def arena(launch):
    return lambda options, **settings: launch(f"demo arena {options}", **settings)


def finish(demo):
    out, _ = demo.communicate(timeout=120)
    assert "Traceback" not in out
    return demo.returncode, out


def read_until(demo, text):
    return next(line for line in demo.stdout if text in line)


def test_a_lone_player_gets_a_window_and_ends_equal_to_the_server(arena):
    status, out = finish(arena("--seconds 1 --name ada --latency 0.075 --loss 0.05"))
    assert (status, "No window" in out) == (0, False)
    assert "player 1 ada matches the server" in out


def test_it_plays_by_itself_when_the_window_cannot_open(arena):
    status, out = finish(arena("--seconds 0", driver="no-such-driver"))
    assert status == 0
    assert "No window: no-such-driver" in out


@posix
@pytest.mark.parametrize(("role", "players"), [("--serve", 1), ("--host", 2)])
def test_players_join_as_told_or_by_address_and_are_compared_at_the_end(arena, role, players):
    server = arena(f"{role} 127.0.0.1:0 --headless --seconds 100")
    address = read_until(server, "Listening").split()[2].rstrip(".")
    told = read_until(server, "--join").strip().removeprefix("replicast demo arena ")
    assert re.fullmatch(f'--join "{address}#[0-9a-f]{{64}}"', told)
    stayer = arena(f"{told} --headless --seconds 100 --name ada --loss 0.1")
    read_until(server, "ada joined")

    status, out = finish(arena(f"--join {address} --headless --seconds 0.5 --name bo"))
    assert status == 0
    assert "bo matches the server" in out and "reliable values" in out

    read_until(server, "bo left")
    server.send_signal(signal.SIGINT)
    status, out = finish(server)
    assert (status, out.count("matches the server")) == (0, players)
    status, out = finish(stayer)
    assert status == 0
    assert "ada matches the server" in out and "reliable" not in out


@posix
def test_a_killed_player_in_their_grace_period_is_left_out_of_the_comparison(
    arena, monkeypatch, capsys
):
    real_server = rc.Server

    def serve(*arguments, **options):
        server = real_server(*arguments, timeout=0.5, **options)
        victim = arena(f'--join "{server.invite}" --headless --seconds 100 --name bo')
        server.on(rc.Joined)(lambda event: victim.kill())
        server.on(rc.Interrupted)(lambda event: signal.raise_signal(signal.SIGINT))
        return server

    monkeypatch.setattr(rc, "Server", serve)
    options = "--serve 127.0.0.1:0 --headless --seconds 60 --settle 5"
    assert cli.main(["demo", "arena", *options.split()]) == 0
    out = capsys.readouterr().out
    assert "bo is not answering" in out and "bo left" not in out
    assert out.endswith("No player is here to compare.\n")


def test_a_player_who_quits_does_not_wait_for_a_server_that_was_killed(arena, monkeypatch, capsys):
    server = arena("--serve 127.0.0.1:0 --headless --seconds 100")
    invite = read_until(server, "--join").split('"')[1]
    real_client = rc.Client

    def connect(*arguments, **options):
        client = real_client(*arguments, timeout=2, **options)
        client.on(rc.Ready)(lambda event: server.kill())
        return client

    monkeypatch.setattr(rc, "Client", connect)
    assert cli.main(["demo", "arena", "--join", invite, "--headless", "--seconds", "0.1"]) == 1
    out, err = capsys.readouterr()
    assert "Trying to reconnect" in out and "nothing was compared" in err


@pytest.mark.parametrize("demo", ["arena", "mesh"])
def test_a_damaged_invite_takes_one_line(demo, capsys):
    assert cli.main(["demo", demo, "--headless", "--join", "127.0.0.1:7777#3f9a"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "is not an invite" in line


def test_it_fails_when_the_players_are_given_no_time_to_match(capsys):
    assert cli.main(["demo", "arena", "--headless", "--seconds", "0", "--settle", "0"]) == 1
    assert capsys.readouterr().out.endswith("Not converged.\n")


@pytest.mark.parametrize("role", ["--join", "--host", "--serve"])
@pytest.mark.parametrize(
    ("address", "complaint"), [("localhost", "port is missing"), ("", "empty")]
)
def test_a_bad_address_is_named(role, address, complaint, capsys):
    assert cli.main(["demo", "arena", "--headless", role, address]) == 1
    assert complaint in capsys.readouterr().err


def test_an_invite_with_a_room_code_is_sent_to_the_mesh_demo(capsys):
    assert cli.main(["demo", "arena", "--headless", "--join", f"K7Q-2MX#{'3f' * 32}"]) == 1
    assert "use `replicast demo mesh` with --rendezvous" in capsys.readouterr().err


def test_a_port_that_is_taken_is_named(capsys):
    with rc.Server(SCHEMA, "127.0.0.1:0") as other:
        assert cli.main(["demo", "arena", "--serve", other.address]) == 1
        assert other.address in capsys.readouterr().err
