"""Checkers for what the pages on inputs, interpolation, prediction and rewinding promise."""

import math
from collections import Counter

import replicast as rc
from simulation.checker import Checker
from simulation.classes import Stepped, kind
from simulation.racing import BERTH_TICKS, racers_of

LEEWAY = 0.25  # seconds of input that a player may catch up on
EXTRAPOLATION = 0.15  # seconds
MAX_REWIND = 0.5  # seconds
ROUNDING = 0.01
UPSET = 10  # units in a tick, which is further than a racer drives on two inputs
MEMORY = 15  # seconds for which a client may have yet to hear of something


class Inputs(Checker):
    promise = "inputs"

    def __init__(self, game):
        super().__init__(game)
        self._newest = Counter()
        self._presses = Counter()
        self._lead = {}  # each player's inputs applied, less the ticks since: at its least

    def saw(self, machine, event):
        if not machine.hosting or kind(event) != "Keys":
            return
        client = self.game.machine_of(event.net.sender)
        if self.game.writers[event.n] is not client or event.n < self._newest[client]:
            self.fail(f"input {event.n} of {client} is another's, or came after a newer one")
        self._newest[client] = event.n
        self._presses[client] += event.fire
        if self._presses[client] > client.keyboard.presses:
            self.fail(f"a press of {client} was applied twice")
        tick = self.game.server.tick
        lead, then = self._lead.get(client, (0, tick))
        self._lead[client] = lead, _ = max(0, lead - (tick - then)) + 1, tick
        if lead > round(LEEWAY * self.game.limits["tick_rate"]) + 2:
            self.fail(f"{client} has had {lead} more inputs than ticks")


class Clock(Checker):
    promise = "clock"

    def __init__(self, game):
        super().__init__(game)
        self._times = Counter()

    def stepped(self):
        for machine in self.game.clients:
            if machine.node.ready:
                if machine.node.time < self._times[machine]:
                    self.fail(f"time on {machine} went back from {self._times[machine]}")
                self._times[machine] = machine.node.time

    def unmet(self):
        """Half a round trip is a guess at the way down, and a lull's jitter can be large."""
        server = self.game.server
        for _, machine in self._players():
            if abs(machine.node.time - server.tick) > 0.3 * self.game.limits["tick_rate"]:
                yield f"time on {machine} is {machine.node.time:.1f} at tick {server.tick}"


class Smoothing(Checker):
    promise = "smoothing"

    def stepped(self):
        """A buoy's phase rises by 1 a tick at most, and never falls."""
        reach = EXTRAPOLATION * self.game.limits["tick_rate"] + ROUNDING
        for machine in self.game.clients:
            for buoy in machine.node.world.all(machine.build.Buoy):
                newest = buoy.net.latest("phase")
                if not 0 <= buoy.phase <= newest + reach:
                    self.fail(f"{machine} draws {buoy.phase}, and the newest is {newest}")


class Teleports(Checker):
    promise = "teleports"

    def stepped(self):
        """A buoy's berth changes only by teleports, and two other fields change with it."""
        for machine in self.game.clients:
            for buoy in machine.node.world.all(machine.build.Buoy):
                if abs(buoy.berth - buoy.moves) > ROUNDING / 2 or buoy.pairs != buoy.moves // 2:
                    rest = f"{buoy.moves} moves and {buoy.pairs} pairs of them"
                    self.fail(f"{machine} draws a buoy at berth {buoy.berth}, after {rest}")


class Transitions(Checker):
    """A racer that its owner predicted goes on from where it was drawn when it is given away."""

    promise = "transitions"

    def __init__(self, game):
        super().__init__(game)
        self._predicting = set()  # the racers that their owners have run in this step
        self._drawn = {}  # for each of the last step's: its place, and its client's clock
        self._places = {}  # on the server, by id
        self._upset_at = {}

    def saw(self, machine, event):
        if isinstance(event, Stepped) and not machine.hosting and event.obj.net.mine:
            self._predicting.add((machine, event.obj))

    def ticked(self):
        for world in self.game.host.worlds:
            for racer in racers_of(world):
                if racer.pos.distance(self._places.get(racer.net.id, racer.pos)) > UPSET:
                    self._upset_at[racer.net.id] = self.game.net.now
                self._places[racer.net.id] = racer.pos

    def stepped(self):
        for (machine, racer), (before, then) in self._drawn.items():
            given = machine.node.world.get(racer.net.id) is racer and not racer.net.mine
            upset = self.game.net.now - self._upset_at.get(racer.net.id, -math.inf) < MEMORY
            if given and not upset and 0 < machine.clock.now - then < 0.03:
                leap, error = before.distance(racer.pos), before.distance(racer.net.latest("pos"))
                if leap > 1.5 + error / 4:
                    self.fail(f"a racer leapt from {before} to {racer.pos} on {machine}")
        self._drawn = {
            (machine, racer): (racer.pos, machine.clock.now) for machine, racer in self._predicting
        }
        self._predicting.clear()


class Prediction(Checker):
    promise = "prediction"

    def __init__(self, game):
        super().__init__(game)
        self._shots = Counter()

    def saw(self, machine, event):
        match None if machine.hosting else event:
            case Stepped(racer, keys) if keys.fire and racer.net.mine and not racer.net.replaying:
                self._shots[machine, racer, keys.n] += 1
                if self._shots[machine, racer, keys.n] > 1:
                    self.fail(f"{machine} played the effects of input {keys.n} twice")
            case rc.Changed(obj, old) if kind(obj) == "Flare" and "n" in old:
                self.fail(f"{machine} took the flare of input {obj.n} for that of {old['n']}")

    def unmet(self):
        for player, machine in self._players():
            for racer in racers_of(player.world) if machine.node.prediction else ():
                mine = machine.node.world.get(racer.net.id)
                if mine and racer.net.owner is player and mine.pos != racer.pos:
                    yield f"{machine} predicts {mine.pos}, which is not exactly {racer.pos}"


class Rewinding(Checker):
    promise = "rewinding"

    def __init__(self, game):
        super().__init__(game)
        self._views = {}  # by player and tick: the ids of the racers that they had been sent

    def ticked(self):
        for player in self.game.server.players:
            if player.ready:  # or else its view may have just been emptied, to be sent afresh
                self._views[player, self.game.server.tick - 1] = _racers_seen_by(player)

    def _check_targets(self, player, tick, targets):
        """Until its frame is acknowledged, an object that was sent may not have been seen."""
        seen = self._views.get((player, tick))
        if seen is not None and targets - seen:
            self.fail(f"{player} had not been sent {targets - seen} by tick {tick}")
        here = {racer.net.id for racer in racers_of(player.world)}
        stayed = all((player, t) in self._views for t in range(tick, self.game.server.tick - 1))
        complete = seen and stayed and player.ready and not player.stats.backlog
        if complete and (missing := (seen & here) - targets):
            self.fail(f"{player} saw {missing} at tick {tick}, and the rewind leaves them out")

    def saw(self, machine, event):
        if isinstance(event, rc.Connected):  # a takeover's client has seen none of that
            self._views = {key: ids for key, ids in self._views.items() if key[0] != event.player}
        if not machine.hosting or kind(event) != "Keys":
            return
        server, player, phases = self.game.server, event.net.sender, self.game.course.phases
        present = [obj.pos for obj in racers_of(player.world)]
        with server.rewind(player) as past:
            seen = [buoy.phase for buoy in past.all(machine.build.Buoy)]
            targets = {racer.net.id for racer in past.all(machine.build.Racer)}
        self._check_targets(player, int(past.tick), targets)
        if not 0 <= server.tick - past.tick <= MAX_REWIND * self.game.limits["tick_rate"] + 1e-9:
            self.fail(f"{player} was rewound from {server.tick} to {past.tick}")
        before, after = (phases[min(f(past.tick), server.tick - 1)] for f in (int, math.ceil))
        teleported = after // BERTH_TICKS > before // BERTH_TICKS
        expected = before if teleported else before + (after - before) * (past.tick % 1)
        if any(abs(phase - expected) > ROUNDING for phase in seen):
            self.fail(f"a buoy was at {expected} at {past.tick}, and is rewound to {seen}")
        if present != [obj.pos for obj in racers_of(player.world)]:
            self.fail("the present has not come back")


def _racers_seen_by(player):
    return {racer.net.id for racer in racers_of(player.world) if player.sees(racer)}


CHECKERS = (Inputs, Clock, Smoothing, Teleports, Transitions, Prediction, Rewinding)
