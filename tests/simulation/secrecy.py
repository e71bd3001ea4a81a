"""The checker of the promise that a player is never sent what they may not see."""

from collections import defaultdict, deque

import replicast as rc
from simulation.checker import Checker
from simulation.classes import disguise, everything, is_ally, kind


class Secrecy(Checker):
    """Lists what each player has been allowed at the end of any tick. It may hold nothing else."""

    promise = "secrecy"

    def __init__(self, game):
        super().__init__(game)
        self._allowed = defaultdict(set)
        self._lately = {}  # what a kart, which has a rate, may still be sent as
        self._kicked = []  # the players and clients of this tick's kicks
        self._despawned = deque(maxlen=16)  # the latest that clients were told of, with their ids
        self._finals = {}  # what each may be sent of an object as it goes, by client and id

    def ticked(self):
        game, lately, self._kicked = self.game, self._lately, []
        worlds = {player.world for player in game.server.players} | {game.server.world}
        karts = [kart for world in worlds for kart in world.all(game.host.build.Kart)]
        period = round(game.limits["tick_rate"] / 5)
        game.interest.trace(karts, period)
        self._lately = {k: [*lately.get(k, ())[-period:], *self._facts(k)] for k in karts}
        for player, machine in self._players():
            allowed = self._allowed[machine]
            for obj in everything(player.world):
                if self.game.interest.sees(player, obj) is not False:
                    allowed.update(self._facts(obj, player), self._lately.get(obj, ()))

    def despawning(self, machine, obj):
        """Its final values were at no tick's end. Nothing written from now on is allowed."""
        for player, client in [*self._players(), *self._kicked] if machine.hosting else ():
            self._finals.setdefault((client, obj.net.id), set(self._facts(obj, player)))

    def kicking(self, player):
        """Distances are as they were in the last tick, and all else is as it is now."""
        interest, client = self.game.interest, self.game.machine_of(player)
        self._kicked.append((player, client))
        for obj in everything(player.world):
            if interest.sees(player, obj, anywhere=player.sees(obj)) is not False:
                self._allowed[client].update(self._facts(obj, player))

    def _facts(self, obj, player=None):
        """What a copy gives away, or with `player`, what the original may."""
        id = obj.net.id
        if hasattr(obj, "stamp"):
            yield id, "stamp", obj.stamp
        if getattr(obj, "secret", 0) and (not player or obj.net.owner is player):
            yield id, "secret", obj.secret
        if getattr(obj, "dossier", 0) and not player:
            yield id, "dossier", obj.dossier
        if hasattr(obj, "plans"):
            if not player or obj.net.owner is player:
                yield from ((id, "plans", plan) for plan in obj.plans)
            if obj.password and (not player or is_ally(obj, player)):
                yield id, "password", obj.password
            if player or obj.face:
                yield id, "face", disguise(obj, player) if player else obj.face

    def saw(self, machine, event):
        if isinstance(event, rc.Despawned) and not event.obj.net.alive:
            self.despawning(machine, event.obj)  # too late only where an action has told already
        if machine.hosting or not isinstance(event, rc.Spawned | rc.Changed | rc.Despawned):
            return
        if isinstance(event, rc.Despawned):
            self._despawned.append((machine, event.obj, event.obj.net.id))
        self._check(machine, event.obj)

    def stepped(self):
        """The game still has a despawned object, into which nothing may leak afterwards."""
        for machine, obj, id in self._despawned:
            if obj.net.id == id and not obj.net.alive:
                self._check(machine, obj)

    def _check(self, machine, obj):
        if not obj.net.id:
            return  # a level object that the server never sent
        if kind(obj) == "Flare" and self.game.writers[obj.n] is machine:
            return  # it may be its own prediction
        if kind(obj) == "Rock":
            return  # a rule at a rate lags
        final = () if obj.net.alive else self._finals.get((machine, obj.net.id), ())
        mine = obj.net.owner is machine.node.player
        for fact in self._facts(obj):
            _, name, value = fact
            own = name == "stamp" and (self.game.writers[value] is machine or mine)
            if fact not in self._allowed[machine] and fact not in final and not own:
                self.fail(f"{machine} was sent {kind(obj)}#{obj.net.id}.{name}, as {value!r:.40}")
