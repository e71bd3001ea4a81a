"""Starting workers and talking to them."""

import json
import select
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from .check import RunFailed
from .contenders import COLYSEUS

ROOT = Path(__file__).parent.parent
COLYSEUS_FOLDER = Path(__file__).parent / "colyseus"
PATIENCE = 120.0


class Worker:
    def __init__(self, side: str, process: subprocess.Popen[bytes]) -> None:
        assert process.stdin and process.stdout
        self.side = side
        self.commands, self.answers = process.stdin, process.stdout

    def ask(self, command: str, *arguments: object) -> Any:
        with suppress(BrokenPipeError):  # A dead worker is reported below.
            self.commands.write(json.dumps([command, *arguments]).encode() + b"\n")
        if not select.select([self.answers], [], [], PATIENCE)[0]:
            raise RunFailed(f"the {self.side} process spent over {PATIENCE:.0f} s on {command!r}")
        if not (answer := self.answers.readline()):
            raise RunFailed(f"the {self.side} process ended during {command!r}")
        return json.loads(answer)


def start_worker(contender: str, side: str) -> AbstractContextManager[Worker]:
    if contender == COLYSEUS:
        return start_process(side, ["node", str(COLYSEUS_FOLDER / f"{side}.js")])
    return start_process(side, [sys.executable, "-m", "benchmarks.worker", side, contender])


@contextmanager
def start_process(side: str, command: list[str]) -> Iterator[Worker]:
    pipe = subprocess.PIPE
    with subprocess.Popen(command, bufsize=0, stdin=pipe, stdout=pipe, cwd=ROOT) as process:
        try:
            yield Worker(side, process)
        finally:
            process.kill()


def install_colyseus() -> str | None:
    """Install Colyseus unless it is there. Return why it cannot run, if it cannot."""
    if not (shutil.which("node") and shutil.which("npm")):
        return "Node and npm are not on the PATH"
    install = ["install", "--no-package-lock", "--no-audit", "--no-fund", "--ignore-scripts"]
    if _npm("ls") or _npm(*install):
        return None
    return "`npm install` failed in benchmarks/colyseus"


def _npm(*arguments: str) -> bool:
    command = ["npm", *arguments]
    try:
        done = subprocess.run(command, cwd=COLYSEUS_FOLDER, capture_output=True, timeout=PATIENCE)
    except subprocess.TimeoutExpired:
        return False
    return done.returncode == 0
