"""Players who spawn all that they may, and give it away or join again to spawn more."""

from collections import Counter, defaultdict

import replicast as rc
from simulation.actions import MOST_OBJECTS
from simulation.admission import origin_of
from simulation.checker import Checker
from simulation.script import action

FREIGHT = 150  # the weight of a heavy mine


@action(1, by="client")
def hoard(turn):
    node, machine = turn.node, turn.machine
    turn.require(node.ready and machine.replicates and len(node.world) < MOST_OBJECTS)
    others = [player for player in node.players if player is not node.player]
    recipient, freight = turn.pick([None, *others, *others]), [0] * turn.pick([0, FREIGHT])
    for _ in range(3):
        node.give(mine := machine.spawn(turn.build.Mine(freight=freight)), recipient)
        turn.say(mine)


class Quotas(Checker):
    """Counts what each account, or each address without one, has made and still exists."""

    promise = "quotas"

    def __init__(self, game):
        super().__init__(game)
        self._keys = {}  # what each player is known by
        self._most_slots = Counter()  # that each key has had at once, since each slot has a quota
        self._made = defaultdict(list)  # by key: the object, its id and its maker
        self._given = set()  # the ids of what the server's code has given

    def giving(self, obj):
        self._given.add(obj.net.id)

    def saw(self, machine, event):
        match event if machine.hosting else None:
            case rc.Connected(player) if player not in self._keys:
                login = self.game.machine_of(player).login
                key = origin_of(login) if login.account is None else ("account", login.account)
                self._keys[player] = key
                slots = [*self._keys.values()].count(key)
                self._most_slots[key] = max(self._most_slots[key], slots)
            case rc.Left(player) | rc.Abandoned(player):
                del self._keys[player]
            case rc.SpawnRequested(obj, player) if not obj.dud:
                self._made[key := self._keys[player]].append((obj, obj.net.id, player))
                self._check_maker(key)
            case rc.OwnerChanged(obj) if obj.net.owner:
                self._check_gifts(obj.net.owner)

    def _living(self, key):
        made = self._made[key]
        made[:] = [(obj, id, by) for obj, id, by in made if obj.net.alive and obj.net.id == id]
        return made

    def _check_maker(self, key):
        made, limits, slots = self._living(key), self.game.limits, self._most_slots[key]
        count = sum(id not in self._given for _, id, _ in made)
        weight = sum(len(getattr(obj, "freight", ())) for obj, _, _ in made)
        if count > slots * limits["max_owned"] or weight > slots * limits["max_weight"]:
            self.fail(f"{key} has made {count} objects, and added a weight of {weight}")

    def _check_gifts(self, player):
        made = (each for key in self._made for each in self._living(key))
        gifts = sum(o.net.owner is player is not by and id not in self._given for o, id, by in made)
        if 2 * gifts > self.game.limits["max_owned"]:
            self.fail(f"other players have given {player} {gifts} objects")
