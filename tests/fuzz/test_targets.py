"""Keeps the targets working. `make fuzz` is what searches with them."""

import itertools

import pytest

from fuzz import targets


@pytest.mark.parametrize("name", targets.names())
def test_a_target_takes_its_seeds_whole_and_cut_short(name):
    target = targets.load(name)
    seeds = list(itertools.islice(target.seeds(), 2))

    assert seeds
    for data in (*seeds, seeds[0][: len(seeds[0]) // 2], b""):
        target.feed(data)
