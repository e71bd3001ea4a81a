"""Each limit is tried in a process that may not take much memory or time: `make test-limits`."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from limits.page import LIMITS
from limits.trials import TRIALS, UNTRIED

TESTS = Path(__file__).parent.parent
MEMORY, SECONDS = 1 << 30, 60  # of data and of CPU, for all the trials in one file
CAPPED = f"""
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, ({MEMORY}, {MEMORY}))
resource.setrlimit(resource.RLIMIT_CPU, ({SECONDS}, {SECONDS}))
import pytest
sys.exit(pytest.main(sys.argv[1:]))
"""
STARTS = [trial.split("::") for trials in TRIALS.values() for trial in trials]

pytestmark = [pytest.mark.limits, pytest.mark.skipif(sys.platform != "linux", reason="rlimits")]


def functions_in(file):
    return re.findall(r"^def (test_\w+)", (TESTS / file).read_text("utf-8"), re.MULTILINE)


def capped(*arguments):
    command = [sys.executable, "-c", CAPPED, "-q", "-p", "no:cacheprovider", *arguments]
    return subprocess.run(command, cwd=TESTS.parent, capture_output=True, text=True, timeout=600)


def test_each_limit_has_a_trial_or_an_excuse():
    assert TRIALS.keys() | UNTRIED.keys() == LIMITS


@pytest.mark.parametrize("file", sorted({file for file, _ in STARTS}))
def test_the_trials_pass_under_the_caps(file):
    chosen = {}
    for start in (start for each, start in STARTS if each == file):
        found = [name for name in functions_in(file) if name.startswith(start)]
        assert found, f"{file} has no {start}"
        chosen |= dict.fromkeys(found)
    if file.startswith("limits/"):
        assert sorted(chosen) == sorted(functions_in(file))
    done = capped(*(f"{TESTS / file}::{name}" for name in chosen))
    assert done.returncode == 0 and "skipped" not in done.stdout, done.stdout + done.stderr


def test_the_cap_on_memory_holds(tmp_path):
    (greedy := tmp_path / "test_greedy.py").write_text(f"def test_it(): bytearray({MEMORY})")
    assert "MemoryError" in capped(str(greedy)).stdout
