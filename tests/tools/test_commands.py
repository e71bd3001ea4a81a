import io
import json
import os
import re
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from games import complaints, record
from rich.console import Console
from tools import space

import replicast as rc
from replicast.cli import build_parser, load_report, main
from replicast.system import NetworkWrapper
from replicast.testing import Network
from replicast.tools.load_test import run_bots

HERE = Path(__file__).parent
GAME = """
import replicast as rc

class Ship(rc.Replica, keep=True):
    name: str
    hull: {} = rc.field(default=0, visible=rc.OWNER)
    {}

schema = rc.Schema("space", [Ship])
"""
SERVING = """
import sys

server = rc.Server(schema, "127.0.0.1:0")
server.spawn(Ship(name=sys.argv[2]))
server.run()
"""


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """The status, and all that was printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    before = set(sys.modules)
    yield lambda *words: (main(list(map(str, words))), "".join(capsys.readouterr()))
    for name in {"game", "my-game", "old", "new"} - before:
        sys.modules.pop(name, None)


@contextmanager
def started(*words, cwd=HERE):
    command, pipe = [sys.executable, "-m", "replicast", *map(str, words)], subprocess.PIPE
    paths = os.pathsep.join(map(os.path.abspath, sys.path))
    with subprocess.Popen(
        command,
        cwd=cwd,
        stdout=pipe,
        stderr=pipe,
        text=True,
        env=os.environ | {"PYTHONPATH": paths},
    ) as process:
        try:
            yield process
        finally:
            process.kill()


# replicast schema


def test_a_schema_prints_as_a_table_with_only_what_is_unusual(run):
    Path("game.py").write_text(GAME.format("int", ""))
    status, table = run("schema", "game:schema")
    assert status == 0
    assert re.search(
        r"Ship +Replica +keep=True *\n +hull +int +visible to owner *\n +name +str +required", table
    )
    Path("my-game.py").write_text(GAME.format("int", "") + "class Held: it = schema")
    for target in ("game.py", "game", "./game.py:schema", "my-game.py:Held.it", "my-game:Held.it"):
        assert run("schema", target) == (0, table)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])  # as PowerShell saves it
def test_two_versions_are_compared_as_code_or_as_saved_json(run, encoding):
    Path("old.py").write_text(GAME.format("int", ""))
    Path("old.json").write_text(run("schema", "old:schema", "--json")[1], encoding=encoding)
    Path("new.py").write_text(GAME.format("int", "paint: int = 0"))
    Path("v3").mkdir()
    Path("v3/new.py").write_text(GAME.format("float", ""))

    friendly = "They can play together.\n  Ship.paint is only on the server, and is never sent\n"
    assert run("schema", "new.py:schema", "old.json") == (0, friendly)
    status, verdict = run("schema", "v3/new.py:schema", "new.py:schema", "--json")
    assert status == 1 and json.loads(verdict)["conflicts"][0].startswith("Ship.hull is 'float")


def test_a_name_that_the_console_cannot_show_is_escaped(run, monkeypatch):
    Path("game.py").write_text(GAME.format("int", "größe: int = 0"), encoding="utf-8")
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert run("schema", "game")[0] == 0
    assert rb"gr\xf6\xdfe" in console.buffer.getvalue()


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("gmae:schema", "there is no module 'gmae' in .*, which has: game"),
        ("game:shema", "game has no 'shema'; its Schemas are: schema"),
        (
            "game:Ship",
            "game:Ship is <class 'game.Ship'>, which is no Schema; its Schemas are: schema",
        ),
        ("game.schema", "a name inside it follows a colon, as in game:schema"),
        ("gmae.py:schema", "there is no file gmae.py; the Python files there are: game.py"),
        ("replicast.demos.swram:schema", "no module 'swram' in replicast.demos, which has: swarm"),
        ("json:schema", "json has no 'schema'; it has no Schema, only: "),
        ("./game", "there is no file game; the Python files there are: game.py"),
        ("./", ". is not a Python file; the Python files there are: game.py"),
        ("./other.json:schema", "other.json is not a Python file"),
        (":schema", "expected module:name"),
        ("missing.json", "missing.json: No such file"),
        ("other.json", "was not written by replicast schema --json"),
    ],
)
def test_a_mistyped_target_says_what_was_found_instead(run, target, words):
    Path("game.py").write_text(GAME.format("int", ""))
    Path("other.json").write_text('{"version": 1}')
    status, printed = run("schema", target)
    assert status == 1 and re.search(words, printed) and printed.count("\n") == 1


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"fields": {"x": None}}, "'schema.classes.Ship.fields.x' is not text"),
        ({"sort": 1}, "'schema.classes.Ship.sort' is not text"),
        ({"groups": ["x"]}, "'schema.classes.Ship.groups[]' is not a list"),
        ({"sort": "\ud800"}, "surrogates"),
    ],
)
def test_a_saved_schema_of_the_wrong_form_is_refused_by_the_part(run, change, words):
    ship = {"sort": "Replica", "required": [], "groups": []}
    ship |= {"options": {}, "fields": {}, "calls": {}} | change
    Path("saved.json").write_text(json.dumps({"version": 1, "game": "", "classes": {"Ship": ship}}))
    status, printed = run("schema", "saved.json")
    assert status == 1 and "saved.json was not written by" in printed and words in printed


@pytest.mark.parametrize("files", [("whole.json", "cut.json"), ("cut.json", "whole.json")])
def test_a_saved_schema_that_lacks_a_group_conflicts(run, files):
    ship = {"sort": "Replica", "required": [], "options": {}, "fields": {"x": "int"}, "calls": {}}
    for name, groups in (("whole.json", [["x"]]), ("cut.json", [])):
        classes = {"Ship": ship | {"groups": groups}}
        Path(name).write_text(json.dumps({"version": 1, "game": "", "classes": classes}))
    status, printed = run("schema", *files)
    assert status == 1 and "the rule of Ship.x" in printed


# replicast export, and replicast inspect


def test_export_writes_json_lines_and_refuses_a_foreign_file(run):
    status, lines = run("export", HERE / "sample-v1.rec")
    assert status == 0 and json.loads(lines.splitlines()[-1])["event"] == "despawned"
    for command in ("export", "inspect"):
        status, printed = run(command, HERE.parent.parent / "LICENSE")
        assert status == 1 and "is not a recording" in printed
        assert "is a lockstep match" in run(command, HERE.parent / "lockstep/sample.match")[1]
    assert "inspect=True" in run("inspect", "127.0.0.1:7777")[1]
    Path("game.py").touch()
    assert re.search("no module 'gmae' in .*, which has: game", run("inspect", "-m", "gmae")[1])


@pytest.mark.parametrize("words", ["export sample-v1.rec", "schema space:schema --json"])
def test_a_command_whose_reader_has_gone_ends_quietly(words):
    with started(*words.split()) as process:
        process.stdout.close()
        assert (complaints(process.stderr.read()), process.wait(60)) == ([], 0)


def url_from(process):
    return re.search(r"http://\S+", next(filter(complaints, process.stderr)))[0]


def test_inspect_opens_a_recording(fetch):
    with started("inspect", "sample-v1.rec", "--no-browser") as process:
        url = url_from(process)
        last = json.loads(fetch(f"{url}api/overview")[1])["recording"]["last"]
        assert fetch(f"{url}api/play?tick={last}", "POST")[0] == 200
        assert json.loads(fetch(f"{url}api/objects")[1])["rows"][0]["class"] == "Rock"


def test_inspect_runs_a_program_unchanged(tmp_path, fetch):
    (tmp_path / "game.py").write_text(GAME.format("int", "") + SERVING)
    with started("inspect", "--no-browser", "game.py", "--name", "probe", cwd=tmp_path) as process:
        (row,) = json.loads(fetch(f"{url_from(process)}api/objects")[1])["rows"]
        assert ["name", '"probe"'] in row["fields"]


@pytest.mark.parametrize(
    ("command", "metric"),
    [
        ("rendezvous 127.0.0.1:0", b"replicast_rendezvous_rooms 0.0"),
        ("zone realm:ATLAS --address 127.0.0.1:0 --log error", b"replicast_zone_checkpoints_total"),
    ],
)
def test_a_service_s_command_has_metrics(command, metric, tmp_path, fetch):
    (tmp_path / "realm.py").write_text("from cluster.realm import atlas\nATLAS = atlas()")
    with started(*command.split(), "--metrics", "127.0.0.1:0", cwd=tmp_path) as process:
        assert metric in fetch(url_from(process))[1]


# replicast load


class Unattended(NetworkWrapper):
    """As on a real network, nothing updates these nodes but their own loop."""

    def attach(self, node):
        pass

    detach = attach


def simulate(net, script=None, seconds=6, **options):
    starts = [(number, number / 10) for number in range(4)]
    findings = run_bots(
        space.schema,
        space.ADDRESS,
        starts,
        seconds,
        script=script,
        network=Unattended(net),
        progress=lambda _: True,
        **options,
    )
    return load_report.summarize(findings, len(starts))


def test_bots_measure_what_the_network_and_the_server_do():
    net = Network(seed=1, latency=0.05)
    with space.serve(net, tick_rate=20) as server:
        space.plant_hog(server, 500)
        chats = record(server, space.Chat)
        report = simulate(net, space.idle_bot)

    medians = {name: shares["p50"] for name, shares in report["percentiles"].items()}
    assert (report["joined"], report["failures"], len(chats)) == (4, {}, 4)
    assert 0.09 < medians["rtt"] < 0.15 and 0.2 < medians["join"] < 1
    assert medians["tick_rate"] == pytest.approx(20, abs=1)
    assert medians["down"] == pytest.approx(500 * 20, rel=0.2)


def test_failures_are_counted_by_their_cause():
    net = Network(seed=1)
    assert "slow, or not there" in next(iter(simulate(net, seconds=2)["failures"]))
    with space.serve(net, max_players=3):
        assert [count for why, count in simulate(net)["failures"].items() if "full" in why] == [1]
    with space.serve(net):
        failures = simulate(net, space.broken_bot)["failures"]
    assert failures == {"the script raised ZeroDivisionError: division by zero": 2}


def test_bots_over_the_limit_for_one_address_are_told_what_to_raise(capsys):
    net = Network(seed=1)
    with space.serve(net, max_per_address=3):
        report = simulate(net.nat(), seconds=2)
    assert (report["joined"], report["full"]) == (3, 1)
    load_report.show(report, Console())
    out = capsys.readouterr().out
    assert "3 players from this address" in out and "max_per_address" in out


def test_a_server_that_dies_fails_its_bots_although_they_have_a_grace_period():
    net = Network(seed=1)
    server = space.serve(net, timeout=2)
    server.on(rc.Tick)(lambda tick: tick.tick == 60 and net.crash(server))
    report = simulate(net, seconds=8)
    assert (report["joined"], report["full"]) == (4, 0)
    assert report["failures"] == {"the connection was interrupted: the server stopped answering": 4}


def test_load_runs_bots_in_other_processes_on_real_sockets():
    with rc.Server(space.schema, "127.0.0.1:0") as server:
        chats = record(server, space.Chat)
        options = "--clients 3 --processes 2 --seconds 4 --latency 0.02 --script space:idle_bot"
        with started("load", "space:schema", server.invite, *options.split()) as process:
            while process.poll() is None:
                server.update()
                time.sleep(0.01)
            report, errors = process.communicate()

    assert process.returncode == 0, report + errors
    assert "3 of 3 bots joined" in report and re.search(r"min\W+p50\W+p90\W+p99\W+max", report)
    assert float(re.search(r"Time to ready, ms[ |]+([\d.,]+)", report)[1].replace(",", "")) > 80
    assert sorted(chat.text for chat in chats) == [f"bot {n} is here" for n in range(3)]


def test_load_names_a_mistake_before_it_starts(run):
    game = f"{HERE / 'space.py'}:schema"
    assert "the port is missing" in run("load", game, "localhost")[1]
    assert (
        "its functions are: idle_bot"
        in run("load", game, ":1", "--script", game[:-6] + "idlebot")[1]
    )


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("127.0.0.1:7777#3f9a", "is not an invite"),
        ("game.invalid:7777 --token sesame", "as --server-key. For .* pass --server-key any$"),
        ("127.0.0.1:7777 --server-key 3f9a", "--server-key is the 64 hex digits"),
        (f"K7Q-2MX#{'3f' * 32}", "pass --rendezvous too"),
    ],
)
def test_load_names_a_mistake_in_an_invite_or_key_by_its_own_options(run, arguments, words):
    status, printed = run("load", f"{HERE / 'space.py'}:schema", *arguments.split())
    assert status == 1 and re.search(words, printed) and printed.count("\n") == 1


def test_load_can_send_a_token_to_a_server_whose_key_it_lacks():
    net = Network(seed=1)
    options = build_parser().parse_args(["load", "game", space.ADDRESS, "--server-key", "any"])
    with space.serve(net) as server:
        requests = record(server, rc.JoinRequested)
        report = simulate(net, seconds=2, token="sesame", server_key=options.server_key)
    assert report["joined"] == 4 and {request.token for request in requests} == {"sesame"}


@pytest.mark.parametrize("code", ["async def bot(*_): pass", "def bot(*_): yield"])
def test_a_script_whose_body_would_never_run_is_refused(run, code):
    Path("game.py").write_text(GAME.format("int", "") + code)
    status, printed = run("load", "game", "127.0.0.1:0", "--script", "game:bot")
    assert status == 1 and "game:bot is async or a generator" in printed


def test_a_player_s_words_in_a_script_s_error_stay_text():
    def script(client, number):
        raise ValueError("\x1b[2Jada\n0 failed")

    failures = simulate(Network(), script)["failures"]
    assert failures == {"the script raised ValueError:  [2Jada 0 failed": 4}
