"""The checker that a connection times out or overflows only if the faults explain it."""

import replicast as rc
from simulation.checker import Checker


class Disconnects(Checker):
    """Without it a game would converge by losing its clients, since those are not compared."""

    promise = "explained disconnects"

    def __init__(self, game):
        super().__init__(game)
        self._clear_at = {}  # when each client's backlog was last empty
        self._rationed_at = {}

    def stepped(self):
        for player in self.game.connected.values():
            client = self.game.machine_of(player)
            if not player.stats.backlog:
                self._clear_at[client] = self.game.net.now
            if player.budget is not None:
                self._rationed_at[client] = self.game.net.now

    def saw(self, machine, event):
        game = self.game
        timeout, grace = game.limits["timeout"], game.limits["grace"]
        match event:
            case rc.Interrupted(player):
                client = game.machine_of(player) if machine.hosting else machine
                self._require_silence(client, timeout, f"{machine} was interrupted")
            case rc.Left(player, reason) | rc.Abandoned(player, reason) if machine.hosting:
                self._ended(machine, game.machine_of(player), reason, timeout + grace)
            case rc.Disconnected(reason):
                admitted = machine.login.player is not None and machine.node.ready
                self._ended(machine, machine, reason, timeout + grace * admitted)

    def _ended(self, machine, client, reason, patience):
        game, what = self.game, f"{machine} lost a connection ({reason})"
        if reason.cause is rc.Cause.TIMED_OUT:
            self._require_silence(client, patience, what)
        elif reason.cause is rc.Cause.NO_ANSWER and client.login.answer != "wrong key":
            self._require_silence(client, game.limits["timeout"], what)
        elif reason.cause is rc.Cause.OVERFLOW:
            since = self._clear_at.get(client, 0)
            slowed = game.outages.explain_overflow(game.server, client.node, since)
            if not slowed and self._rationed_at.get(client, -1) < since:
                self.fail(f"{what} on a line that was clear")

    def _require_silence(self, client, seconds, what):
        if not self.game.outages.explain_timeout(self.game.server, client.node, seconds):
            self.fail(f"{what}, and no fault explains {seconds:g} s of silence with {client}")
