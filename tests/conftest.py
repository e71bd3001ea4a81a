import ctypes
import gc
import sys

import pytest

from replicast.testing import Network

CONDITIONS = {
    "clean": {"latency": 0.01},
    "bad": {"latency": 0.05, "jitter": 0.025, "loss": 0.2, "duplicate": 0.05, "reorder": 0.05},
}

# Or the cycle collector would walk all the modules and tests again every few seconds.
gc.set_threshold(20_000)

# Wine starts its desktop for the first process that needs one. If that were a test's child, the
# desktop would inherit the child's standard error, and the test would wait for ever for its end.
if sys.platform == "win32":
    ctypes.windll.user32.GetDesktopWindow()


def pytest_collection_finish():
    gc.collect()
    gc.freeze()


@pytest.fixture(params=CONDITIONS)
def net(request):
    """Runs a test on a clean network and on a bad one."""
    return Network(seed=7, **CONDITIONS[request.param])
