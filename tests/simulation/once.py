"""The checker of `delivery="once"`: a client has the value from when the object reached it."""

import replicast as rc
from simulation.checker import Checker


class SentOnce(Checker):
    """`born` gets ever higher stamps. Only an object that is sent again may bring a later one."""

    promise = "sent once"

    def __init__(self, game):
        super().__init__(game)
        self._values = {}  # by id, as the last tick sent them
        self._sent = {}  # by client and id: the value in the tick that the object was sent
        self._resent = set()  # clients and ids, with None for all of either

    def refreshing(self, machine, obj):
        self._resent.add((machine, obj and obj.net.id))

    def moving(self, player):
        self._resent.add((self.game.machine_of(player), None))

    def giving(self, obj):
        self._resent.add((None, obj.net.id))

    def saw(self, machine, event):
        if machine.hosting and isinstance(event, rc.OwnerChanged):
            self.giving(event.obj)
        changed = isinstance(event, rc.Changed) and "born" in event.old and not machine.hosting
        if changed and not self._was_resent(machine, event.obj.net.id):
            self.fail(f"Ship#{event.obj.net.id}.born changed on {machine}")

    def _was_resent(self, client, id):
        return not self._resent.isdisjoint({(client, id), (client, None), (None, id)})

    def _ships(self, world):
        return world.all(self.game.host.build.Ship)

    def ticked(self):
        """The views are still those of the last tick."""
        self._sent = {
            (client, id): self._sent.get((client, id), self._values[id])
            for player, client in self._players()
            for ship in self._ships(player.world)
            if (id := ship.net.id) in self._values and player.sees(ship)
        }
        worlds = self.game.host.worlds
        self._values = {ship.net.id: ship.born for world in worlds for ship in self._ships(world)}

    def unmet(self):
        for (client, id), sent in self._sent.items():
            copy = client.node.world.get(id) if client.running else None
            if copy is None or not copy.net.in_view:
                continue
            latest = self._values.get(id, sent) if self._was_resent(client, id) else sent
            if not sent <= copy.born <= latest:
                yield f"Ship#{id}.born is {copy.born} on {client}, but was {sent} when it was sent"
