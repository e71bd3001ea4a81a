"""The strategy demo: its window on a simulated network, and the command on real sockets."""

import os
import re
import subprocess
import sys

import pytest
from lockstep.arena import Table

from replicast.demos.rts.game import SCHEMA, Base, Deploy, Move, Rules, Unit
from replicast.testing import Network

SMALL = ["--peers", "3", "--units", "30", "--latency", "0.01"]


def demo(*arguments, **environment):
    command = [sys.executable, "-m", "replicast", "demo", "rts", *map(str, arguments)]
    environment = os.environ | {"COLUMNS": "200"} | environment
    return subprocess.run(command, capture_output=True, text=True, timeout=150, env=environment)


def test_the_mouse_selects_moves_and_attacks_and_only_ones_own_units_obey(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    pygame = pytest.importorskip("pygame")
    from replicast.demos.rts.window import Window

    table = Table(Network(step=1 / 30), 2, game=Rules, schema=SCHEMA)
    match, other = table.start()
    match.issue(Deploy(army=5)), other.issue(Deploy(army=1))
    table.play(10)
    window, (_, enemy) = Window(match), match.world.all(Base)
    mine = [unit for unit in match.world.all(Unit) if unit.net.mine]

    def click(button, down, up):
        pygame.event.post(pygame.Event(pygame.MOUSEBUTTONDOWN, button=button, pos=down))
        pygame.event.post(pygame.Event(pygame.MOUSEBUTTONUP, button=button, pos=up))
        while pygame.event.peek(pygame.MOUSEBUTTONUP):
            window.show()

    click(pygame.BUTTON_LEFT, (1199, 700), (0, 0))
    click(pygame.BUTTON_RIGHT, (200, 300), (200, 300))
    other.issue(Move(units=other.world.all(Unit)[:5], x=0, y=0))
    table.play(30)
    assert all((unit.x - 200).hypot(unit.y - 300) < 25 for unit in mine) and len(mine) == 5
    click(pygame.BUTTON_RIGHT, *[(int(enemy.x), int(enemy.y))] * 2)
    table.play(4)
    assert [unit.target for unit in mine] == [enemy] * 5
    table.assert_agreed()
    pygame.quit()


def test_processes_agree_and_their_match_replays(tmp_path):
    run = demo(*SMALL, "--headless", "--seconds", 1.5, "--record", tmp_path / "rts.match")
    assert run.returncode == 0, run.stdout + run.stderr
    assert re.search(r"Equal checksums on every peer, for \d+ turns", run.stdout)
    again = demo("--replay", tmp_path / "rts.match")
    assert again.returncode == 0 and "to the recorded checksum" in again.stdout


def test_a_planted_desync_is_reported_though_the_window_cannot_open():
    run = demo(*SMALL, "--desync", SDL_VIDEODRIVER="no-such-driver")
    assert run.returncode == 1
    assert "No window: no-such-driver" in run.stdout
    assert "Desync in turn 30; stopped before turn 32." in run.stdout
    assert re.search(r"minority: 'cy'.*\n  Unit#\d+\.health is \d+, not \d+\n", run.stdout)
