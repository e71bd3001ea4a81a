"""The same seeded games, played here and on the target."""

import sys

import pytest

pytestmark = pytest.mark.platforms


@pytest.mark.parametrize(
    ("program", "least"),
    [(["packaging/transcript.py"], 500), (["-m", "platforms.checksums"], 120)],
    ids=["datagrams", "lockstep checksums"],
)
def test_the_target_gives_the_same(program, least, target, start):
    both = [start(python, *program) for python in (sys.executable, target.python)]
    ours, theirs = (process.communicate(timeout=600)[0].splitlines() for process in both)
    assert [process.returncode for process in both] == [0, 0], "\n".join(ours[-20:] + theirs[-20:])
    assert len(ours) >= least
    for number, (our, their) in enumerate(zip(ours, theirs, strict=True)):
        assert our == their, f"line {number} differs"
