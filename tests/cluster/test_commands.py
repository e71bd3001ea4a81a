"""`replicast zone`, `replicast gateway` and `replicast demo zones`, with no bus."""

import os
import re
import signal
import subprocess
import sys
import time
from functools import partial

import pytest
from cluster import roaming
from games import complaints

import replicast as rc
from replicast.cli import build_parser, main
from replicast.cluster import Gateway, LocalBus, NatsBus, Worker
from replicast.testing import Network

GAME = f"{roaming.__file__}:atlas"
HOME = dict.fromkeys(["HOME", "USERPROFILE"], os.path.dirname(__file__))


@pytest.mark.skipif(os.name != "posix", reason="drains with SIGTERM")
def test_one_command_runs_every_zone_and_a_gateway():
    environment = os.environ | {"REPLICAST_ADDRESS": "127.0.0.1:0"}
    command = [sys.executable, "-m", "replicast", "zone", GAME]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            found = (re.search(r"with the invite (\S+#\S+)", line) for line in process.stderr)
            client = rc.Client(roaming.schema, next(filter(None, found))[1], timeout=60)
            signalled = False
            while not client.closed:
                client.update()
                if not signalled and len(client.world.all(roaming.Ship)) == 41:
                    signalled = process.send_signal(signal.SIGTERM) is None
                time.sleep(0.01)
            assert signalled and client.reason.cause is rc.Cause.CLOSED
            assert process.wait(60) == 0
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("arguments", "environment", "words"),
    [
        (["gateway"], {}, "a gateway needs --bus"),
        (["gateway"], {"REPLICAST_BUS": "http://u:secret@127.0.0.1"}, "as in nats://host:4222"),
        (["gateway", "--bus", "127.0.0.1:x"], {}, "as in nats://host:4222"),
        (["gateway", "--bus", "127.0.0.1:1", "--tls-ca", "none.pem"], {}, "no file none.pem"),
        (["gateway", "--bus", "127.0.0.1:1", "--tls-ca", __file__], {}, "in PEM"),
        (["gateway", "--bus", "127.0.0.1:1", "--credentials", "none"], {}, "does not exist"),
        (["gateway", "--bus", "127.0.0.1:1", "--credentials", __file__], {}, "not a NATS .creds"),
        (["gateway", "--bus", "127.0.0.1:1", "--tls-ca", "~/test_commands.py"], HOME, "in PEM"),
        (["gateway", "--bus", "nats://u:secret,x@127.0.0.1:1"], {}, "%2C"),
        (["zone", GAME], {"REPLICAST_ZONE": "Ada's moon"}, "cannot read REPLICAST_ZONE"),
        (["zone", GAME], {"REPLICAST_ADDRESS": '"127.0.0.1:0"'}, "is not an address"),
        (["zone", GAME, "--zone", "moon"], {}, "no zone named 'moon'; the atlas has '0,0'"),
        (["zone", GAME], {"REPLICAST_ZONE": "0,0 'dark cave'"}, "no zone named 'dark cave'"),
        (["zone", f"{roaming.__file__}:schema"], {}, "is no Atlas; its Atlases are: atlas"),
    ],
)
def test_a_mistake_takes_one_line(arguments, environment, words, monkeypatch, capsys):
    monkeypatch.setattr("logging.basicConfig", lambda **options: None)
    for name in [name for name in os.environ if name.startswith("REPLICAST_")]:
        monkeypatch.delenv(name)
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert main(arguments) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line and "secret" not in line


@pytest.mark.parametrize("value", ["nats://u:one # two@127.0.0.1", "'quoted'", " spaced "])
def test_a_variable_is_taken_exactly_as_it_is(value, monkeypatch):
    monkeypatch.setenv("REPLICAST_BUS", value)
    assert build_parser().parse_args(["gateway"]).bus == value


def test_credentials_that_are_not_utf_8_are_refused_by_name(tmp_path):
    path = tmp_path / "game.creds"
    path.write_text("--BEGIN NATS USER JWT--\nmade.up\n--BEGIN USER NKEY SEED--\nUP\n", "utf-16")
    with pytest.raises(ValueError, match=r"game\.creds as text; save it as UTF-8"):
        NatsBus("127.0.0.1:1", credentials=path)


def test_a_gateway_takes_its_limit_for_one_address(monkeypatch):
    net, bus = Network(seed=1), LocalBus()
    Worker(roaming.atlas, bus=bus, network=net)
    clients, causes = [], []

    class Visited(Gateway):
        def run(self):
            net.run_until(lambda: self.ready)
            home = net.nat()
            clients.extend(rc.Client(roaming.schema, self.invite, network=home) for _ in range(3))
            net.run_until(lambda: all(client.ready or client.closed for client in clients))
            causes.extend(client.reason.cause for client in clients if client.closed)
            self.drain()
            net.run_until(lambda: self.closed)

    monkeypatch.setattr("logging.basicConfig", lambda **options: None)
    monkeypatch.setattr("replicast.cli.gateway.nats_bus", lambda options: bus)
    monkeypatch.setattr("replicast.cli.gateway.Gateway", partial(Visited, network=net))
    assert main(["gateway", "gate:7777", "--bus", "unused", "--max-per-address", "2"]) == 0
    assert causes == [rc.Cause.FULL]


@pytest.mark.parametrize("login", ["u:12#secret", "u:se/cr?et", "sec/ret", "u:[se@cret"])
def test_no_part_of_a_login_is_taken_for_the_server(login):
    assert repr(NatsBus(f"nats://{login}@127.0.0.1:1")) == "NatsBus('nats://127.0.0.1:1')"


@pytest.mark.parametrize(("driver", "seconds"), [("dummy", "1.5"), ("no-such-driver", "0")])
def test_the_demo_ends_with_each_craft_in_one_zone(driver, seconds):
    options = ["--seconds", seconds, "--pilots", "2"]
    command = [sys.executable, "-m", "replicast", "demo", "zones", *options]
    environment = os.environ | {"SDL_VIDEODRIVER": driver}
    demo = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=180)
    assert (demo.returncode, complaints(demo.stderr)) == (0, [])
    assert ("No window" in demo.stdout) == (driver != "dummy")
    assert "Each of 162 crafts is in one zone" in demo.stdout
