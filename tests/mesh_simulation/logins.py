"""Accounts on a mesh: deferred logins, strangers who are refused, and takeovers."""

from mesh_game import Ship

import replicast as rc
from mesh_simulation.outages import IN_FLIGHT

WAITS = (0, 0, 0.025, 0.15, 0.5)  # timeouts that the login service takes
STRANGER = "stranger"  # the token that it refuses


class LoginService:
    """What every peer asks when it is the host. A token is the name of its account."""

    def __init__(self, run):
        self.admitted_at = {}  # by account
        self._run = run
        self._deferred = []  # with the time at which each is answered

    def ask(self, request):
        if wait := self._run.playing and self._run.random.choice(WAITS):
            request.defer()
            self._deferred.append((self._run.net.now + wait * self._run.scene.timeout, request))
        else:
            self._answer(request)

    def _answer(self, request):
        if request.token == STRANGER:
            request.refuse()
        else:
            request.admit(account=request.token)
            self.admitted_at[request.token] = self._run.net.now

    def update(self):
        """The network calls this at each step, as it does a node's."""
        now, waiting = self._run.net.now, self._deferred
        self._deferred = [(due, request) for due, request in waiting if due > now]
        for due, request in waiting:
            if due <= now:
                self._answer(request)


class Takeover:
    """An account's next login, while its former peer is still playing or has just crashed."""

    def __init__(self, run, former):
        self._run = run
        self._began_at = run.net.now
        self._id = former.peer.player.id
        self._upsets = run.upsets if run.is_at_peace() else None
        hosts = (player.peer for player in run.players if player.peer.is_host)
        ships = (ship for host in hosts for ship in host.world.all(Ship))
        self._ships = [ship for ship in ships if ship.net.owner and ship.net.owner.id == self._id]

    def watch(self, successor):
        self._successor = successor
        successor.peer.on(rc.Ready)(self._check)

    def _came_too_late(self):
        """Whether the former peer crashed, and its time was up before the login was admitted."""
        run = self._run
        waited = run.logins.admitted_at[self._successor.account] - self._began_at
        return self._id in run.crashed and waited > run.scene.timeout + run.grace - IN_FLIGHT

    def _check(self, event):
        """A host that goes in the middle of a takeover takes the player with it."""
        run, peer = self._run, self._successor.peer
        if self._upsets != run.upsets or self._came_too_late():
            return
        if peer.player.id != self._id:
            self._successor.fail(f"is a new player, and its account's was {self._id}")
        for obj in self._ships:
            copy = peer.world.get(obj.net.id)
            if obj.net.id not in run.given and (copy is None or copy.net.owner is not peer.player):
                self._successor.fail(f"has not taken over {obj!r}")
