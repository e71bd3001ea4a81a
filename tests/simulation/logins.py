"""How each client logs in, and how the server's `JoinRequested` handlers answer it."""

from contextlib import suppress
from dataclasses import dataclass

import replicast as rc
from replicast.system import NetworkWrapper
from simulation.script import action

ACCOUNTS = ("ada", "bo", 7, "7")
HOSTS = (None, None, "192.0.2.1", "2001:db8::{}", "127.0.0.1")  # None is a machine of its own
FALSE_VALUES = (False, 0, 0.0, "", b"", (), [], {})
DEFER_TIMEOUT = 30  # seconds
MOST_CLIENTS = 5

ADMITTING = ("admit", "admit", "defer", "defer", "defer twice")
REFUSING = ("refuse", "false", "false", "coroutine", "raise", "overrule", "defer and refuse")
UNANSWERED = ("defer for ever", "wrong key")


async def decide_later():
    """What a handler returns if it wraps an `async def`. It is never run."""


@dataclass(eq=False)
class Login:
    """One client's attempt to join. Its token is the client's name."""

    account: str | int | None
    host: str | None
    answer: str
    hold: bool = False
    patient: bool = False  # whether it waits until a deferred request runs out of time
    request: rc.JoinRequested | None = None
    asked_at: float = 0.0
    awaited: int = 0  # answers that the handlers still owe
    refused: bool = False
    player: rc.Player | None = None  # the server's

    @property
    def approved(self):
        return self.request is not None and not self.refused and not self.awaited


def plain_login(game, dice):
    """One that is admitted at once, and takes over no client that is still running."""
    free = [each for each in ACCOUNTS if all(m.login.account != each for m in game.clients)]
    return Login(dice.choice([None, *free[:2]]), dice.choice(HOSTS), "admit")


def random_login(dice, account, host):
    answer = dice.choice(dice.choices([ADMITTING, REFUSING, UNANSWERED], [6, 3, 1])[0])
    return Login(account, host, answer, hold=dice.random() < 0.15, patient=dice.random() < 0.1)


class AtHost(NetworkWrapper):
    """The simulated network, for a client whose socket has a given host."""

    def __init__(self, network, host):
        super().__init__(network)
        self._host = host

    def open(self, remote):
        return self.listen((self._host, 0))


class LoginService:
    """The server's part: two handlers of `JoinRequested`, and the answers that they put off."""

    def __init__(self, game):
        self.deferred = []
        self._game = game

    def open(self):
        for handler in (self._judge, self._judge_again):
            self._game.server.on(rc.JoinRequested)(handler)
        self._game.server.on(rc.Connected)(self._hold)

    def _judge(self, request):
        game, login = self._game, self._game.machine_of(request).login
        login.request, login.asked_at = request, game.net.now
        login.refused = login.answer in REFUSING and login.answer != "defer and refuse"
        if login.answer.startswith("defer"):
            return self._defer(login)
        request.admit(account=login.account)  # which each of these refusals must outweigh
        match login.answer:
            case "refuse":
                request.refuse("no")
            case "false":
                return game.dice.choice(FALSE_VALUES)
            case "coroutine":
                return decide_later()
            case "raise":
                raise game.promises.one_thread.plant()
        return game.dice.choice([None, True])

    def _judge_again(self, request):
        login = self._game.machine_of(request).login
        if login.answer == "defer twice":
            self._defer(login)
        self._game.observe(self._game.host, request)
        if login.answer != "defer for ever":  # an `admit` in this handler would be its own answer
            self.deferred += [login] * login.awaited
        return login.answer != "overrule"

    def _defer(self, login):
        login.request.defer()
        login.awaited += 1

    def _hold(self, event):
        if self._game.machine_of(event.player).login.hold:
            self._game.hold(event.player)

    def answer(self, login):
        self.deferred.remove(login)
        login.awaited -= 1
        if login.answer == "defer and refuse":
            login.refused = True
            login.request.refuse("no")
        else:
            login.request.admit(account=login.account)

    def settle(self):
        """In a lull every request is answered, or its client gives up, or it runs out of time."""
        for login in list(self.deferred):
            self.answer(login)
        for machine in self._game.clients:
            if machine.login.awaited and machine.login.patient:
                self._game.wait_until(machine.login.asked_at + DEFER_TIMEOUT)
            elif machine.login.awaited:
                machine.node.close()


def _log_in(turn, account, host):
    turn.require(len(turn.game.clients) < MOST_CLIENTS)
    login = random_login(turn.dice, account, host)
    turn.say(turn.game.add_client(turn.dice, login), login.answer, repr(account), host)


@action(1.5, by="fate")
def join(turn):
    _log_in(turn, turn.pick([None, None, *ACCOUNTS]), turn.pick(HOSTS))


@action(0.5, by="fate")
def join_from_the_same_address(turn):
    _log_in(turn, None, turn.pick(turn.game.clients).login.host)


@action(0.5, by="fate")
def take_over(turn):
    """Prefers a player who is in a grace period."""
    players = [each for each in turn.game.connected.values() if each.account is not None]
    away = [player for player in players if not player.connected]
    _log_in(turn, turn.pick(away or players).account, turn.pick(HOSTS))


@action(0.2, by="fate")
def leave_and_join_again(turn):
    machine = turn.pick([each for each in turn.game.clients if each.node.ready])
    machine.node.close()
    login = Login(machine.login.account, machine.login.host, "defer")
    turn.say(machine, turn.game.add_client(turn.dice, login))


@action(0.1, by="fate")
def join_without_the_key(turn):
    with suppress(ValueError):
        rc.Client(turn.build.schema, turn.node.address, token="secret", network=turn.game.net)
        turn.game.fail("admission", "a client has a token, and no key to check the server by")


@action(4, by="fate")
def answer_a_login(turn):
    turn.game.logins.answer(turn.pick(turn.game.logins.deferred))
