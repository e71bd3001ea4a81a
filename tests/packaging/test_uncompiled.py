"""The same source with no compiled modules beside it, as on a machine with no C compiler."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import replicast
from replicast.kernel import COMPILED


def python(*arguments, **environment):
    run = subprocess.run(
        [sys.executable, *arguments],
        env=os.environ | environment,
        capture_output=True,
        encoding="utf-8",
        timeout=120,
    )
    assert run.returncode == 0, run.stdout[-2000:] + run.stderr
    return run


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plain")
    binaries = shutil.ignore_patterns("*.so", "*.pyd")
    shutil.copytree(Path(replicast.__file__).parent, folder / "replicast", ignore=binaries)
    return str(folder)


@pytest.mark.skipif(not COMPILED, reason="there is no compiled kernel to compare")
def test_both_kernels_send_the_same_bytes(plain):
    game = Path(__file__).with_name("transcript.py")
    fast = python(game, PYTHONHASHSEED="1").stdout.splitlines()
    slow = python(game, PYTHONHASHSEED="2", PYTHONPATH=plain).stdout.splitlines()
    assert (fast[0], slow[0]) == ("compiled", "plain")
    assert len(fast) > 500
    for number, (ours, theirs) in enumerate(zip(fast[1:], slow[1:], strict=True)):
        assert ours == theirs, f"datagram {number} differs"


def test_the_version_says_that_it_is_not_compiled(plain):
    assert "not compiled" in python("-m", "replicast", "--version", PYTHONPATH=plain).stdout


def test_the_demo_converges_and_warns_once(plain):
    options = ["--headless", "--seconds", "0.5", "--birds", "40", "--clients", "1"]
    run = python("-m", "replicast", "demo", "swarm", *options, PYTHONPATH=plain)
    assert (run.stdout + run.stderr).count("is not compiled") == 1


@pytest.mark.parametrize("call", ["small(-1, 0)", "sized(-1)"])
def test_a_negative_number_is_refused_as_the_compiled_kernel_refuses_it(plain, call):
    script = f"""
from replicast.kernel.bits import BitWriter
try:
    BitWriter().{call}
except OverflowError:
    print("refused")
"""
    assert python("-c", script, PYTHONPATH=plain).stdout == "refused\n"
