"""What befalls the network and the machines. Each lasts until it is undone, or the next lull."""

from simulation.checker import Checker
from simulation.script import action

NARROW = 30_000  # bytes a second
WEATHER = {
    "latency": [0, 0.01, 0.05, 0.15],
    "jitter": [0, 0, 0.02, 0.1],
    "loss": [0, 0.05, 0.2, 0.4],
    "burst": [1, 1, 5],
    "duplicate": [0, 0.1],
    "reorder": [0, 0.2],
    "bandwidth": [None, None, NARROW],
    "queue": [0.25, 0.25, 10],
    "mtu": [None, None, 1200, 576],
}


def _remote(turn):
    machine = turn.pick([each for each in turn.game.clients if not each.local])
    turn.say(machine)
    return machine


def _networked(turn):
    turn.say(machine := turn.pick([each for each in turn.game.machines if not each.local]))
    return machine


def change_conditions(net, dice):
    for name, choices in WEATHER.items():
        setattr(net, name, dice.choice(choices))


@action(1, by="fate")
def change_weather(turn):
    change_conditions(turn.game.net, turn.dice)


@action(0.5, by="fate")
def partition(turn):
    turn.game.outages.cut(turn.node, _remote(turn).node)


@action(0.3, by="fate")
def cut_one_way(turn):
    turn.game.outages.cut_one_way(turn.node, _remote(turn).node, turn.dice)


@action(0.2, by="fate")
def narrow_a_line(turn):
    turn.game.outages.narrow(_networked(turn).node, turn.dice)


@action(0.2, by="fate")
def shrink_an_mtu(turn):
    turn.game.outages.shrink_mtu(_networked(turn).node, turn.dice)


@action(0.15, by="fate")
def stall(turn):
    turn.say(machine := turn.pick([each for each in turn.game.machines if not each.paused]))
    machine.stay_paused(turn.game.outages.stall(machine.node, turn.dice))


@action(0.5, by="fate")
def heal(turn):
    turn.game.outages.heal()


@action(0.5, by="fate")
def pause(turn):
    machine = turn.pick(turn.game.machines)
    turn.say(machine)
    machine.pause()


@action(1.5, by="fate")
def resume(turn):
    for machine in turn.game.machines:
        machine.resume()


@action(0.3, by="fate")
def rebind(turn):
    turn.game.net.rebind(_remote(turn).node)


@action(0.2, by="fate")
def leave(turn):
    turn.pick(turn.game.clients).node.close()


@action(0.2, by="fate")
def crash(turn):
    _remote(turn).crash()


@action(0.2)
def kick(turn):
    turn.game.kick(turn.player())


@action(0.15)
def send_much_on_a_narrow_line(turn):
    """The message would take six seconds, and the router has room for all of it."""
    player, net = turn.player(), turn.game.net
    turn.require(player.budget is None and player.stats.backlog < 10_000)
    net.bandwidth, net.queue = NARROW, 10
    message = turn.build.Letter(n=turn.stamp(), padding=bytes(200_000))
    turn.game.promises.messages.sent(turn.machine, player, message)
    turn.node.send(message, to=player)


class Queueing(Checker):
    """Follows the router's queue on each route, from the datagrams that are sent."""

    promise = "short queues"
    LONGEST = 4  # seconds, of which the last packets before a close may take 2.5

    def __init__(self, game):
        super().__init__(game)
        self._free_at = {}
        self._excused_until = {}
        game.net.tap(self._sent)

    def _sent(self, data, *route):
        net, size = self.game.net, len(data) + 28
        wait = max(0, self._free_at.get(route, 0) - net.now)
        if size <= (net.mtu or size) and wait <= net.queue:
            self._free_at[route] = net.now + wait + size / NARROW
        if net.bandwidth is None:
            if wait > 0.2:  # nobody can foresee that a busy line is about to become narrow
                self._excused_until[route] = net.now + 20
        elif wait > self.LONGEST and net.now > self._excused_until.get(route, 0):
            self.fail(f"a datagram from {route[0]} waits {wait:.1f} s in a router's queue")


CHECKERS = (Queueing,)
