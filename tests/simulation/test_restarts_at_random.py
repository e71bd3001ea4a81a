"""A sample of games with a store. `python -m simulation.restarts` plays many more."""

import pytest

from replicast.storage.account_records import SavedAccountRecords
from simulation.restarts import play


def test_each_restart_finds_one_whole_and_recent_tick():
    assert play(0).restarts > 1


def test_the_game_notices_accounts_that_are_saved_apart_from_their_world(monkeypatch):
    take, turns = SavedAccountRecords.take, iter(range(10_000))
    monkeypatch.setattr(SavedAccountRecords, "take", lambda *it: next(turns) % 3 or take(*it))
    with pytest.raises(AssertionError):
        for seed in range(5):
            play(seed)
