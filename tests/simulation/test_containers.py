"""Games that are all about containers, and ways to break them that the checkers must see."""

import pytest

from replicast.nodes.shared.authority import AuthorityManager
from replicast.replication.containment.access import ContentsAccess
from replicast.replication.containment.rules import EntryCheck
from simulation import script
from simulation.containers import OnePlace
from simulation.game import play
from simulation.sabotage import Sabotage, require_caught

MOVES = ("stock_container", "move_item")
ACTIONS = (
    *MOVES,
    *("misplace_item", "trade_container", "shuffle_shelf", "destroy_container", "repack_satchel"),
    *("write", "see_around", "set_budget", "change_weather"),
)
SABOTAGE = Sabotage()


def test_a_game_of_containers_keeps_every_promise():
    play(2, script.write(2, only=ACTIONS)[:60])


@SABOTAGE.breaks("secrecy", ContentsAccess, "allows", *MOVES)
def every_drawer_is_open(real, access, contents):
    return True


@SABOTAGE.breaks("one place", EntryCheck, "entering", *MOVES, "misplace_item")
def any_place_is_taken(real, *arguments):
    pass


@SABOTAGE.breaks("one place", AuthorityManager, "follow_container", *MOVES)
def contents_keep_their_owners(real, manager, entity):
    pass


@pytest.mark.parametrize("case", SABOTAGE)
def test_the_checkers_see_it(monkeypatch, case):
    if case[0] == "secrecy":  # or a leaked item would first be found to be in no place
        monkeypatch.setattr(OnePlace, "saw", lambda *_: None)
    require_caught(monkeypatch, *case)
