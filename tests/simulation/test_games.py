"""A sample of games. `python -m simulation --seeds 0:1000` plays many more."""

import functools
import os
import subprocess
import sys
from pathlib import Path

import pytest

from simulation import script
from simulation.game import play

DIGEST = """
import sys
from importlib.machinery import FileFinder, SourceFileLoader
from importlib.util import find_spec
from pathlib import Path

for package in (Path(find_spec("replicast").origin).parent / "kernel").rglob("__init__.py"):
    folder = str(package.parent)
    sys.path_importer_cache[folder] = FileFinder(folder, (SourceFileLoader, [".py"]))

from replicast.kernel import COMPILED
from simulation.game import play

print(COMPILED, play(1).promises.repeatable.digests[-1])
"""


@functools.cache
def sample_game():
    return play(1)


@pytest.mark.parametrize("seed", range(10))
def test_a_random_game_keeps_every_promise(seed):
    sample_game() if seed == 1 else play(seed)


def test_the_sample_has_every_action():
    assert {line.action for seed in range(10) for line in script.write(seed)} == set(script.TABLE)


def test_a_game_played_again_sends_the_same_datagrams():
    play(1, like=sample_game())


def test_both_kernels_send_the_same_bytes_whatever_the_hash_seed():
    another = "1" if os.environ.get("PYTHONHASHSEED") == "2" else "2"
    done = subprocess.run(
        [sys.executable, "-c", DIGEST],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"PYTHONHASHSEED": another},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.split() == ["False", str(sample_game().promises.repeatable.digests[-1])]


def test_shrinking_leaves_the_lines_that_matter():
    lines = script.write(0)
    culprits = [lines[5], lines[70]]

    assert script.shrink(lines, lambda fewer: set(culprits) <= set(fewer)) == culprits
