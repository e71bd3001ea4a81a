import multiprocessing
import operator

import pytest

from replicast.demos import DemoError
from replicast.demos.processes import ChildProcesses


def test_a_child_that_ends_early_is_an_error_and_takes_the_others_with_it():
    with (
        pytest.raises(DemoError, match="quitter: the process ended"),
        ChildProcesses(pytest.fail) as children,
    ):
        children.start("waiter", operator.methodcaller("recv"))
        children.start("quitter", operator.methodcaller("close"))
        list(children.listen(60))
    assert multiprocessing.active_children() == []
