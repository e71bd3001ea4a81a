"""Kicks, closes and long pauses: what must still arrive, and what must not."""

import math
from collections import defaultdict

import replicast as rc
from simulation.checker import Checker
from simulation.classes import Called, kind
from simulation.edits import RISING
from simulation.script import action

PAUSE = 20  # seconds
CLEAR = 0.5  # seconds for which a line must have been clear before a delivery is required of it
LONGEST_CLOSE = 6  # seconds, of which the delivery may take 5
BACKLOG = 50_000  # bytes that a clear line delivers in that time


def _letter(game, machine, player):
    letter = machine.build.Letter(n=game.stamp(machine), padding=bytes(5000))
    game.promises.messages.sent(machine, player, letter)
    return letter


def _own(player, world, *kinds):
    return next((obj for obj in world if kind(obj) in kinds and obj.net.owner is player), None)


def _write_to(game, player):
    """Write one of each reliable thing for a player. Returns a test of each, by its description."""
    server, client, n = game.server, game.machine_of(player), game.stamp(game.host)
    server.send(letter := _letter(game, game.host, player), to=player)
    tests = {"messages": lambda: game.promises.messages.has_delivered(client, True, letter.n)}
    if not (player.ready and client.replicates):
        return tests
    held, calls = client.node.world.get, game.promises[Closing].calls
    tower = server.spawn(game.host.build.Tower(), player).net.id
    tests["a spawn"] = lambda: held(tower)
    if ship := _own(player, player.world, "Ship", "Scout"):
        ship.sure, ship_id = n, ship.net.id
        ship.ask_owner(n)
        tests["a reliable field"] = lambda: held(ship_id) and held(ship_id).sure == n
        tests["a call"] = lambda: n in calls
    if gun := _own(player, player.world, "Gun"):
        gun_id = gun.net.id
        for each in (gun, *gun.net.components):
            game.promises.tell("despawning", game.host, each)
        server.despawn(gun)
        tests["a despawn"] = lambda: not held(gun_id)
    return tests


@action(0.3)
def kick_amid_writes(turn):
    game, player, checker = turn.game, turn.player(), turn.game.promises[Closing]
    client, ship = game.machine_of(player), _own(player, player.world, "Ship", "Scout")
    turn.require(player.ready)
    checker.expect(client, game.host, _write_to(game, player))
    game.kick(player)
    turn.node.send(_letter(game, game.host, player), to=player)
    if ship:
        ship.sure = turn.stamp()
        ship.ask_owner(turn.stamp())


@action(0.2, by="client")
def leave_amid_writes(turn):
    game, client, checker = turn.game, turn.machine, turn.game.promises[Closing]
    turn.require(client.node.ready)
    client.node.send(letter := _letter(game, client, None))
    tests = {"messages": lambda: game.promises.messages.has_delivered(client, False, letter.n)}
    checker.expect(client, client, tests)
    client.node.close()


def close_server(game):
    """How each game ends: in a handler or between updates, with something written for everyone."""

    def close():
        for player in game.server.players:
            client = game.machine_of(player)
            game.promises[Closing].expect(client, game.host, _write_to(game, player))
        game.server.close()

    if game.dice.random() < 0.5:
        game.later(close)
    else:
        close()


class Closing(Checker):
    """On a clear line, all that was written before a kick or a close comes before the reason."""

    promise = "closing"

    def __init__(self, game):
        super().__init__(game)
        self.pending = {}  # by client: who closed, when, and the tests. No faults begin meanwhile
        self.calls = set()
        self._troubled_at = defaultdict(lambda: -math.inf)
        self._interrupted = set()
        self._last_stamps = {}  # at each client's kick

    def expect(self, client, closer, tests):
        net, player = self.game.net, client.login.player
        clear = net.now - self._troubled_at[client] > CLEAR and not self._is_troubled(client)
        ours = player and player.token == client.name and player.connected
        if clear and ours and player.stats.backlog < BACKLOG:
            net.loss, net.burst = min(net.loss, 0.05), 1
            self.pending.setdefault(client, (closer, net.now, tests))

    def kicking(self, player):
        self._last_stamps.setdefault(self.game.machine_of(player), len(self.game.writers) - 1)

    def _is_troubled(self, client):
        game, stopped = self.game, client.paused or client.crashed or client in self._interrupted
        poor = game.net.bandwidth or game.net.loss > 0.2 or game.outages.has_faults
        return stopped or poor or game.host.paused

    def stepped(self):
        now = self.game.net.now
        for client in [*self.game.clients, *self.pending]:
            if self._is_troubled(client):
                self._troubled_at[client] = now
                self.pending.pop(client, None)
        for client, (closer, since, _) in list(self.pending.items()):
            if closer is not client and not client.running:
                del self.pending[client]
            elif now - since > LONGEST_CLOSE:
                self.fail(f"{closer} ended the connection of {client}, and the other was not told")

    def saw(self, machine, event):
        match event:
            case Called(_, n):
                self.calls.add(n)
            case rc.Interrupted() if not machine.hosting:
                self._interrupted.add(machine)
            case rc.Resumed():
                self._interrupted.discard(machine)
            case rc.Disconnected(reason):
                self._ended(machine, machine, reason)
            case rc.Left(player, reason) | rc.Abandoned(player, reason) if machine.hosting:
                self._ended(machine, self.game.machine_of(player), reason)
            case rc.Connected(player) if machine.hosting:
                for client in [each for each in self.pending if each.login.player is player]:
                    del self.pending[client]  # a takeover loses what is on its way
        if machine in self._last_stamps:
            self._check_kicked(machine, event)

    def _ended(self, machine, client, reason):
        if client in self.pending and self.pending[client][0] is not machine:
            closer, _, tests = self.pending.pop(client)
            causes = ("closed", "kicked") if closer.hosting else ("closed",)
            lost = [what for what, arrived in tests.items() if not arrived()]
            if lost and reason.cause in causes:
                self.fail(f"{machine} was told {reason!r} before {lost} from {closer}")

    def _check_kicked(self, client, event):
        stamps = [getattr(event, "n", 0)]
        if isinstance(event, rc.Spawned | rc.Changed):
            stamps += [getattr(event.obj, name, 0) for name in RISING]
        for stamp in stamps:
            if stamp > self._last_stamps[client] and self.game.writers[stamp] is not client:
                self.fail(f"{client} was sent {stamp}, which was written after its kick")


@action(0.1, by="fate")
def pause_for_long(turn):
    """Once in a game, as for a loading screen or at a breakpoint."""
    game = turn.game
    turn.require(game.has_defaults and not game.had_long_pause)
    turn.require(ready := [each for each in game.clients if each.node.ready])
    turn.say(machine := turn.pick([game.host, *ready]))
    machine.pause()
    machine.stay_paused(PAUSE)
    game.had_long_pause = True


class Grace(Checker):
    """No outage of a game is longer than the default timeout and grace period allow."""

    promise = "grace"

    def saw(self, machine, event):
        if not self.game.has_defaults or not isinstance(event, rc.Left | rc.Disconnected):
            return
        if machine.hosting:
            lost = self.game.machine_of(event.player).running
        else:
            player = machine.login.player
            lost = isinstance(event, rc.Disconnected) and player in self.game.server.players
        if lost and event.reason.cause is rc.Cause.TIMED_OUT:
            self.fail(f"{machine} gave up on a node that is still running: {event.reason}")


CHECKERS = (Closing, Grace)
