"""The part of a peer's game that uses interest and inputs. Not every peer sees every scout."""

import mesh_game
from mesh_game import Ship

import replicast as rc
from mesh_simulation import once, trading

SIGHT, FAR = 2000, 5000  # all else is within sight of every ship
PLAYER_IDS = range(32)  # each player is in the group of their id


class Scout(rc.Replica, authority=rc.OWNER, position="pos", orphans="host"):
    pos: rc.Vec2 = rc.field(default=rc.Vec2(0, 0), precision=0.01)
    beat: int = 0


class Keys(rc.Input):
    right: bool = False


class Runner(rc.Replica):
    x: float = rc.field(default=0.0, precision=0.01, smooth=True, predicted=True)

    @rc.predict
    def move(self, keys: Keys, dt: float) -> None:
        self.x += dt * keys.right


SCHEMA = rc.Schema("mesh", [*mesh_game.CLASSES, Scout, Keys, Runner, once.Stamp, *trading.CLASSES])


class Scouting:
    def __init__(self, player):
        self.player, self.peer = player, player.peer
        self.run, self.random = player.run, player.random
        self.barred = set()  # the scouts that it has lost to a `hide`, a group or a rule
        self.refused = set()  # what its rule reads, which the next host does not get
        self.leaked = []  # those that came back, as they may only to a peer that becomes the host
        self.peer.on(rc.HostChanged)(lambda _: self.peer.is_host and self.leaked.clear())
        self.peer.on(rc.Ready)(lambda _: self.peer.spawn(Scout(), self.peer.player))
        self.peer.on(rc.Spawned, Scout)(self._spawned)
        self.peer.on(rc.Despawned, Scout)(self._despawned)
        self.peer.on(rc.Joined)(self._joined)
        self.peer.rule(Scout)(lambda scout, viewer: (scout.net.id, viewer.id) not in self.refused)

    def _joined(self, event):
        if self.peer.is_host:
            event.player.groups = {event.player.id}

    def _is_hidden(self, scout):
        return self.run.hidden.get((scout.net.id, self.peer.player.id))

    def _spawned(self, event):
        if event.obj.net.id in self.barred and self._is_hidden(event.obj):
            self.leaked.append(event.obj)

    def _despawned(self, event):
        if self._is_hidden(event.obj) and event.obj.net.id not in self.run.roamers:
            self.barred.add(event.obj.net.id)

    def act(self):
        for scout in self.leaked:
            self.player.fail(f"sees {scout!r} again, which is hidden")
        if self.random.random() < 0.2:
            anyones, hosts = [self.roam, self.press], [self.veil, self.blinker, self.enter]
            self.random.choice(anyones + hosts * self.peer.is_host)()

    def roam(self):
        scout = self.player.pick(Scout, mine=True)
        if scout and scout.net.id in self.run.roamers:
            scout.pos = (self.random.choice([0, FAR]), self.random.random())
        elif scout and not any(id == scout.net.id for id, _ in self.run.hidden):
            self.run.roamers.update([scout.net.id] * (self.random.random() < 0.2))

    def press(self):
        self.peer.set_input(Keys(right=self.random.random() < 0.5))

    def veil(self):
        """Hides a scout from a player once, and may show it to them for good."""
        scout, viewer = self.player.pick(Scout), self.random.choice(self.peer.players)
        if scout and viewer not in (scout.net.owner, self.peer.player):
            first = (key := (scout.net.id, viewer.id)) not in self.run.hidden
            self.run.hidden[key] = first
            if not first:
                self.peer.show(scout, viewer)
            elif (means := sum(key) % 3) == 0:
                self.peer.hide(scout, viewer)
            elif means == 1:
                scout.net.groups = set(scout.net.groups or PLAYER_IDS) - {viewer.id}
            else:
                self.refused.add(key)
                self.peer.reconsider(scout)

    def blinker(self):
        if (ship := self.player.pick(Ship)) and ship.net.owner not in (None, self.peer.player):
            ship.net.owner.see_around(ship, SIGHT)

    def enter(self):
        """Gives a runner to each player who has none."""
        running = [runner.net.owner for runner in self.peer.world.all(Runner)]
        for player in self.peer.players:
            if player not in running:
                self.peer.spawn(Runner(), player)
