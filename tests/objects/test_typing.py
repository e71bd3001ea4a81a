"""mypy must complain of exactly the lines marked `# wrong`."""

import os
import re
import subprocess
import sys
from pathlib import Path

import replicast as rc

GAME = """
from typing import assert_type
import replicast as rc

class Shield(rc.Component):
    power: int = 0

class Ship(rc.Replica, position="pos"):
    name: str
    pos: rc.Vec2 = rc.field(default=rc.Vec2(), precision=0.01)
    target: "Ship | None" = None
    cargo: list[str] = rc.field(default_factory=list)
    sprite: bytes | None = rc.local(default=None)

    @rc.call
    def fire(self, rounds: int) -> bool:
        print(self.net.caller.name)
        self.net.caller.nam  # wrong
        return True

class Chat(rc.Message):
    text: str

server = rc.Server(rc.Schema("game", [Ship, Shield, Chat]))
ship = server.spawn(Ship(name="a", pos=(1, 2)))
assert_type(ship, Ship)
assert_type(ship.pos, rc.Vec2)
assert_type(ship.pos + (1, 1), rc.Vec2)
assert_type(server.world.all(Ship), list[Ship])
assert_type(ship.net.get(Shield), Shield | None)
assert_type(ship.fire(2).result(), bool)
assert_type(ship.net, rc.Net)
assert_type(server.stats, rc.Stats)
assert_type(server.players[0].stats, rc.PlayerStats)
assert_type(server.world.columns(Ship), rc.Columns[Ship])
ship.pos = [3.0, 4.0]

@server.on(rc.Spawned, Ship)
def spawned(event: rc.Spawned[Ship]) -> None:
    assert_type(event.obj, Ship)

@server.on(Chat)
def heard(chat: Chat) -> None:
    assert_type(chat.text, str)
    print(chat.net.sender.name)
    chat.net.sender.nam  # wrong

def sender_of(chat: Chat) -> str:
    return "the server" if chat.net.sender is None else chat.net.sender.name

@server.on(rc.Spawned, Shield)  # wrong
def mistaken(event: rc.Spawned[Ship]) -> None: ...

Ship()  # wrong
Ship("a")  # wrong
Ship(name=1)  # wrong
Ship(name="a", helth=1)  # wrong
Chat(text=1)  # wrong
Chat(text="").txt = ""  # wrong
ship.helth = 0  # wrong
ship.pos = 3  # wrong
ship.pos.x = 3  # wrong
ship.cargo.append(1)  # wrong
ship.target.name  # wrong
ship.fire("two")  # wrong
ship.net.add(ship)  # wrong
"""

# What replicast itself imports has no part in these verdicts, and is half of the reading.
SETTINGS = """
[mypy]
[mypy-numpy.*,cryptography.*,aioice.*]
follow_imports = skip
follow_imports_for_stubs = True
"""


def test_mypy_accepts_right_code_and_rejects_wrong_code(tmp_path, cache):
    (tmp_path / "game.py").write_text(GAME, encoding="utf-8")
    (tmp_path / "mypy.ini").write_text(SETTINGS, encoding="utf-8")
    options = ["--strict", "--follow-imports=silent", f"--cache-dir={cache.mkdir('mypy')}"]
    run = subprocess.run(
        [sys.executable, "-m", "mypy", *options, "game.py"],
        cwd=tmp_path,
        env=os.environ | {"MYPYPATH": str(Path(rc.__file__).parent.parent)},
        capture_output=True,
        text=True,
    )
    rejected = {int(line) for line in re.findall(r"^game\.py:(\d+): error", run.stdout, re.M)}
    wrong = {number for number, line in enumerate(GAME.split("\n"), 1) if line.endswith("# wrong")}
    assert rejected == wrong, run.stdout + run.stderr


def test_every_public_name_can_be_imported_without_numpy():
    program = "import sys; sys.modules['numpy'] = None; from replicast import *; Columns[Replica]"
    subprocess.run([sys.executable, "-c", program], check=True)
