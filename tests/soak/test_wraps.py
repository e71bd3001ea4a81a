"""The day's soak in a few seconds: the same counters cross the same wraps."""

import re
from pathlib import Path

import pytest

import replicast.kernel
from soak.day import DAYS, live

NARROW = re.compile(r"\b(int|short|long|float|char|Py_ssize_t|size_t)\b")
NO_STATE = ("words.pxd", "c_builtin.pxd")  # type names, and calls into CPython
STATUS = re.compile(r"cp?def int \w+\(")  # a function that returns nothing, but may raise


@pytest.mark.parametrize("topology", DAYS)
def test_play_goes_on_across_every_wrap(topology):
    _, crossed = live(topology, 2**32, rate=30, spells=2 if topology == "mesh" else 1, ticks=100)
    assert crossed >= DAYS[topology].counters


def test_the_kernel_has_no_narrow_number_but_a_packets_size():
    """So its counters that are never sent, which no soak starts high, cannot wrap either."""
    narrow = [
        line.strip()
        for path in sorted(Path(replicast.kernel.__file__).parent.rglob("*.pxd"))
        for line in path.read_text("utf-8").splitlines()
        if path.name not in NO_STATE and NARROW.search(STATUS.sub("", line.partition("#")[0]))
    ]
    assert narrow == ["cdef unsigned short[::1] marks"]
