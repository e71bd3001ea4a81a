"""How large and how long a game is. Most are small, so that many seeds can be played."""

from random import Random
from typing import NamedTuple


class Scene(NamedTuple):
    peers: int = 4
    events: int = 3  # faults, comings and goings
    tick_rate: int = 30
    updates: int = 60  # a second
    timeout: float = 2.0
    grace: float = 0.0
    scouts: bool = False  # whether the game uses interest and inputs
    rendezvous: bool = False  # whether the peers are behind routers, and meet by room code

    @classmethod
    def drawn(cls, seed):
        dice = Random(f"scene {seed}")
        has_grace = dice.random() < 0.5
        fewest = 2 if has_grace else 3
        [(peers, events, tick_rate, updates, timeout)] = dice.choices(
            [
                (dice.choice([fewest, 3, 3, 4]), dice.randint(2, 4), 10, 10, 1.2),
                (dice.randint(4, 5), dice.randint(2, 5), 10, 20, 1.2),
                (dice.randint(fewest, 8), dice.randint(3, 8), 30, 60, 2.0),
            ],
            [93, 6, 1],
        )
        scouts, rendezvous = dice.random() < 0.5, dice.random() < 0.07
        timeout = 2.0 if rendezvous else timeout  # a join has more to do within it
        grace = 2 * timeout * has_grace
        return cls(peers, events, tick_rate, updates, timeout, grace, scouts, rendezvous)
