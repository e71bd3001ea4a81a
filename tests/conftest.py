import gc

import pytest

from replicast.testing import Network

CONDITIONS = {
    "clean": {"latency": 0.01},
    "bad": {"latency": 0.05, "jitter": 0.025, "loss": 0.2, "duplicate": 0.05, "reorder": 0.05},
}

# Or the cycle collector would walk all the modules and tests again every few seconds.
gc.set_threshold(20_000)


def pytest_collection_finish():
    gc.collect()
    gc.freeze()


@pytest.fixture(params=CONDITIONS)
def net(request):
    """Runs a test on a clean network and on a bad one."""
    return Network(seed=7, **CONDITIONS[request.param])
