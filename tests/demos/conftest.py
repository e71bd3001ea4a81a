import os
import shlex
import subprocess
import sys
from contextlib import ExitStack

import pytest


@pytest.fixture
def launch():
    """Starts the `replicast` command in a process, which ends with the test."""

    def start(arguments, driver="dummy"):
        process = subprocess.Popen(
            [sys.executable, "-m", "replicast", *shlex.split(arguments)],
            env=os.environ | {"SDL_VIDEODRIVER": driver},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
        )
        stack.enter_context(process)
        stack.callback(process.kill)
        return process

    with ExitStack() as stack:
        yield start
