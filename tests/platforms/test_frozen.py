"""The manual's games, frozen on the target by PyInstaller with no options, and a server here."""

import os
import re
import shlex
import subprocess
import sys
import time
from itertools import islice

import pytest

from platforms.targets import ROOT, Arm, Windows

pytestmark = pytest.mark.platforms
PATIENCE = 120  # seconds
CYAN, PINK, WHITE = (0, 255, 255), (255, 105, 180), (255, 255, 255)
# In place of the tutorial's loop: the host stands still, and says what the other ship has done.
HOST = f"""
import time

deadline = time.monotonic() + 2 * {PATIENCE}
awaited = [("moved", lambda ship: ship.pos.y > 380), ("scored", lambda ship: ship.score > 5)]
while time.monotonic() < deadline:
    for node in nodes:
        node.update()
    if awaited and any(map(awaited[0][1], server.world.all(Ship))):
        print(awaited.pop(0)[0])
    time.sleep(0.01)
"""


def programs(page):
    return re.findall(r"^```py\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.DOTALL | re.M)


@pytest.fixture
def freeze(target, start, tmp_path):
    """Freezes a script in `tmp_path`, and returns the command that starts the result."""

    def freeze(name):
        process = start(target.python, "-m", "PyInstaller", f"{name}.py", cwd=tmp_path)
        output, _ = process.communicate(timeout=900)
        assert process.returncode == 0, output
        return target.command(tmp_path / "dist" / name / f"{name}{target.suffix}")

    return freeze


def test_the_readmes_client_sees_the_ship_fly(target, freeze, start, tmp_path):
    if isinstance(target, Arm | Windows):
        pytest.skip("qemu is too slow to freeze, and Windows has the duel")
    if not list(target.prefix.glob("lib/libpython*.so*")):
        pytest.skip("this build of Python has no shared library, which PyInstaller needs")
    for program in programs("README.md"):
        (tmp_path / re.match(r"# (\w+\.py)", program)[1]).write_text(program, "utf-8")
    client = freeze("client")
    invite = shlex.split(start(sys.executable, "-u", "server.py", cwd=tmp_path).stdout.readline())[
        -1
    ]
    lines = list(islice(start(*client, invite, cwd=tmp_path / "dist").stdout, 60))
    assert len({line for line in lines if "Vec2" in line}) > 1, lines
    assert not any("not compiled" in line for line in lines)
    assert list(tmp_path.glob("dist/client/**/inspector/page/main.js"))
    bundled = (tmp_path / "build/client/PYZ-00.toc").read_text("utf-8")
    assert "'replicast.mesh.peer'" in bundled and "'replicast.demos'" not in bundled


def test_the_tutorials_duel_is_played_in_a_window(target, freeze, start, tmp_path):
    """The picture is left in the target's folder, as duel.png."""
    if not isinstance(target, Windows):
        pytest.skip("it is for Windows")
    from PIL import ImageGrab

    (tmp_path / "duel.py").write_text("\n\n".join(blocks := programs("docs/tutorial.md")), "utf-8")
    duel = freeze("duel")
    (tmp_path / "host.py").write_text("\n\n".join([*blocks[:3], HOST]), "utf-8")
    quiet = {"PYGAME_HIDE_SUPPORT_PROMPT": "1"}
    host = start(sys.executable, "-u", "host.py", "host", "127.0.0.1:0", cwd=tmp_path, **quiet)
    screen = start("Xvfb", "-displayfd", "1", "-screen", "0", "1024x768x24", "-nolisten", "tcp")
    display = ":" + screen.stdout.readline().strip()
    game = start(*duel, *shlex.split(host.stdout.readline())[2:], cwd=tmp_path, DISPLAY=display)

    def hands(action):
        subprocess.run(
            ["xdotool", *action.split()], env=os.environ | {"DISPLAY": display}, check=True
        )

    def see(*wanted):
        deadline = time.monotonic() + PATIENCE
        while True:
            picture = ImageGrab.grab(xdisplay=display)
            picture.save(target.folder / "duel.png")
            areas = {colour: area for area, colour in picture.getcolors(1024 * 768)}
            if all(areas.get(colour, 0) > 300 for colour in wanted):
                return
            assert game.poll() is None, game.stdout.read()
            assert time.monotonic() < deadline, "the game did not show that"
            time.sleep(0.25)

    see(CYAN)
    # With no window manager, nothing else gives the window the focus. Its title is the score.
    hands("search --sync --name ^0.:.0$ windowfocus --sync mousemove --window %1 400 300")
    hands("keydown s")
    assert host.stdout.readline() == "moved\n"
    hands("keyup s mousedown 1")
    assert host.stdout.readline() == "scored\n"
    see(CYAN, PINK, WHITE)
    game.kill()
    assert "not compiled" not in game.stdout.read()
    screen.terminate()  # so that it removes its socket
    screen.wait()
