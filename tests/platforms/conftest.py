import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

from platforms.targets import ROOT, TARGETS


@pytest.fixture
def target():
    """The platform that `python -m platforms` has prepared."""
    if "REPLICAST_TARGET" not in os.environ:
        pytest.skip("there is no other platform; use make test-windows, test-arm or test-pythons")
    return TARGETS[os.environ["REPLICAST_TARGET"]]


@pytest.fixture
def start():
    """Starts a program, in `tests` unless told otherwise, and ends it with the test."""
    with ExitStack() as stack:

        def start(*command, cwd=ROOT / "tests", **environment):
            inherited = dict(os.environ)
            if command[0] != sys.executable:  # a target must import its own wheel
                inherited.pop("PYTHONPATH", None)
            pipes = {
                "stdin": subprocess.PIPE,
                "stdout": subprocess.PIPE,
                "stderr": subprocess.STDOUT,
            }
            process = subprocess.Popen(
                command, cwd=cwd, env=inherited | environment, text=True, errors="replace", **pipes
            )
            stack.callback(stack.enter_context(process).kill)
            return process

        yield start
