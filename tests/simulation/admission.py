"""Checkers for who gets in: admission, accounts, slots and the deadline for loading."""

import math

import replicast as rc
from simulation.checker import Checker
from simulation.classes import Called
from simulation.logins import DEFER_TIMEOUT


def origin_of(login):
    """What counts as one address."""
    host = login.request.address.rpartition(":")[0]
    return "2001:db8::/64" if "2001:db8::" in host else host


def _player_behind(event):
    if isinstance(event, rc.Message):
        return event.net.sender
    return event.obj.net.caller if isinstance(event, Called) else getattr(event, "player", None)


class Admission(Checker):
    """A client gets in only if every handler has agreed, and is refused only if one has not."""

    promise = "admission"

    def saw(self, machine, event):
        if machine.hosting:
            self._on_the_server(event)
        elif isinstance(event, rc.Disconnected):
            self._disconnected(machine, event.reason)
        elif not machine.login.approved:
            self.fail(f"{machine} has not been admitted, and was told {event}")

    def _on_the_server(self, event):
        if isinstance(event, rc.JoinRequested):
            if self.game.machine_of(event).login.answer == "wrong key":
                self.fail(f"the token {event.token!r} went to a server with another key")
        elif (player := _player_behind(event)) and not self.game.machine_of(player).login.approved:
            self.fail(f"{player.token} has not been admitted, and the game was told {event}")

    def _disconnected(self, machine, reason):
        login = machine.login
        overdue = login.request and self.game.net.now - login.asked_at > DEFER_TIMEOUT
        if reason.cause is rc.Cause.REFUSED and not (login.refused or overdue):
            self.fail(f"no handler has refused {machine}, which was told {reason!r}")
        if reason.cause is rc.Cause.FULL and not login.approved:
            self.fail(f"{machine} has not been admitted, and a slot was sought for it")
        if reason.cause is rc.Cause.WRONG_KEY and login.answer != "wrong key":
            self.fail(f"{machine} has the server's invite, and was told {reason!r}")
        if reason.cause is rc.Cause.REFUSED and not login.refused:
            login.refused = True
            self.game.later(login.request.admit)  # which is too late to change anything


class Accounts(Checker):
    """An account has one player, who joins once and keeps their objects from login to login."""

    promise = "accounts"

    def __init__(self, game):
        super().__init__(game)
        self._holders = {}
        self._joined = set()
        self._before = {}  # by player: what they had after the last step, and the turns until then

    def _belongings(self, player):
        owned = {obj.net.id for obj in player.world if obj.net.owner is player}
        return player.world.name, player.groups, player.budget, owned

    def stepped(self):
        game = self.game
        coming = {each.login.account for each in game.clients if each.login.player is None}
        self._before = {
            player: (self._belongings(player), game.server_turns)
            for account, player in self._holders.items()
            if account in coming
        }

    def saw(self, machine, event):
        match event:
            case rc.Disconnected(reason) if reason.cause is rc.Cause.REPLACED:
                player = machine.login.player
                if machine.login.account is None or (player and player.token == machine.name):
                    self.fail(f"{machine} was replaced, and its account has no later login")
            case rc.Connected(player) if machine.hosting:
                self._connected(player, self.game.machine_of(player).login.account)
            case rc.Joined(player) if machine.hosting:
                if player in self._joined:
                    self.fail(f"{player} has joined twice")
                self._joined.add(player)
            case rc.Left(player) | rc.Abandoned(player) if machine.hosting:
                self._holders.pop(player.account, None)

    def _connected(self, player, account):
        if player.account != account:
            self.fail(f"{player} was admitted as {account!r}, and is {player.account!r}")
        if account is not None and self._holders.setdefault(account, player) is not player:
            self.fail(f"{account!r} is both {self._holders[account]} and {player}")
        before, turns = self._before.get(player, (None, None))
        if turns == self.game.server_turns and before != (now := self._belongings(player)):
            self.fail(f"{player} had {before} before a takeover, and has {now}")


class Slots(Checker):
    """No address has more than its share, and nobody who had a slot is told that there is none."""

    promise = "slots"

    def __init__(self, game):
        super().__init__(game)
        self._origins = {}  # of each player's first login, or None where there is no limit
        self._deciding = []  # the clients that have asked, and whose answer is not yet acted on
        self._crowded_out = set()

    def _origin(self, client):
        origin = None if client.local else origin_of(client.login)
        return None if origin == "127.0.0.1" else origin

    def _is_over_share(self, origin, more=0):
        most = self.game.limits["max_per_address"] or math.inf
        return origin is not None and [*self._origins.values()].count(origin) + more > most

    def _note_crowds(self):
        game = self.game
        full = len(self._origins) >= game.limits["max_players"]
        for client in self._deciding:
            account = client.login.account
            seated = account is not None and account in (p.account for p in game.server.players)
            if not seated and (full or self._is_over_share(self._origin(client), 1)):
                self._crowded_out.add(client)

    def saw(self, machine, event):
        match event:
            case rc.Disconnected(reason) if reason.cause is rc.Cause.FULL:
                if machine not in self._crowded_out:
                    self.fail(f"there was a slot for {machine}, which was told {reason!r}")
            case rc.JoinRequested():
                self._deciding.append(self.game.machine_of(event))
            case rc.Connected(player) if machine.hosting and player not in self._origins:
                origin = self._origins[player] = self._origin(self.game.first_machine_of(player))
                if self._is_over_share(origin):
                    self.fail(f"{player} is one too many from {origin}")
            case rc.Left(player) | rc.Abandoned(player) if machine.hosting:
                self._note_crowds()
                del self._origins[player]
        if machine.hosting:
            self._note_crowds()

    def stepped(self):
        self._note_crowds()
        if not self.game.host.paused:
            waiting = (client for client in self._deciding if client.running)
            self._deciding = [client for client in waiting if client.login.player is None]


class LoadTimeout(Checker):
    """A player who is held, or has yet to load, is dropped after `load_timeout` and no sooner."""

    promise = "load timeout"

    def __init__(self, game):
        super().__init__(game)
        self._since = {}  # when each player last connected or was moved
        self._stuck = set()  # those whom something has kept from their download ever since

    def moving(self, player):
        self._since[player] = self.game.net.now
        self._stuck.add(player)

    def saw(self, machine, event):
        match event if machine.hosting else None:
            case rc.Connected(player):
                self.moving(player)
            case rc.Left(player, why) | rc.Abandoned(player, why) if why.cause == "expired":
                waited = self.game.net.now - self._since[player]
                waiting = player in self.game.ever_held or self.game.machine_of(player).loading
                if not waiting or waited < self.game.limits["load_timeout"] - 1e-6:
                    self.fail(f"{player} was dropped after {waited:.2f} s: {why}")

    def _is_waiting(self, player):
        client = self.game.machine_of(player)
        unloaded = client.loading and client.loaded_in is None
        return player.id in self.game.connected and (player in self.game.held or unloaded)

    def ticked(self):
        game = self.game
        self._stuck = set(filter(self._is_waiting, self._stuck))
        for player in self._stuck:
            waited = game.net.now - self._since[player]
            if waited > game.limits["load_timeout"] + 1e-6 and not game.server.closed:
                self.fail(f"{player} has waited for {waited:.2f} s, and still has a slot")


CHECKERS = (Admission, Accounts, Slots, LoadTimeout)
