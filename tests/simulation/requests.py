"""The server's answers to spawns and claims, in every form that a handler can give them."""

from contextlib import suppress

import replicast as rc
from simulation.checker import Checker
from simulation.logins import FALSE_VALUES, decide_later
from simulation.script import action

PROPOSED_HEALTH = 7  # which a client gives its spawns, and the server never writes
DEFAULT_HEALTH = 100


class Requests(Checker):
    """Answers each request, and sees that a refusal holds and that a proposal is no more."""

    promise = "authority"

    def __init__(self, game):
        super().__init__(game)
        self.granted = []
        self._refused_claim = None

    def open(self):
        self.game.server.on(rc.SpawnRequested)(self._judge_spawn)
        self.game.server.on(rc.OwnerRequested)(self._judge_claim)

    def _refuse(self, request):
        answers = [request.refuse, decide_later, lambda: self.game.dice.choice(FALSE_VALUES)]
        return self.game.dice.choices(answers, [1, 1, 4])[0]()

    def _judge_spawn(self, request):
        self.game.promises.tell("saw", self.game.host, request)
        health, proposed = request.obj.health, dict(request.proposed)
        if (health, proposed) != (DEFAULT_HEALTH, {"health": PROPOSED_HEALTH}):
            self.fail(f"a player's spawn has the health {health}, and proposes {proposed}")
        return self._refuse(request) if request.obj.dud else self.granted.append(request)

    def _judge_claim(self, request):
        self._check_last_claim()
        if request.obj.stamp % 2:
            request.grant()
        if self.game.dice.random() < 0.2:
            self._refused_claim = request
            return self._refuse(request)
        return None if request.refusal else self.granted.append(request)

    def _check_last_claim(self):
        claim, self._refused_claim = self._refused_claim, None
        if claim and claim.obj.net.owner is claim.player:
            self.fail(f"{claim.player} was refused {claim.obj!r:.40}, and owns it")

    def stepped(self):
        self._check_last_claim()

    def saw(self, machine, event):
        self._check_last_claim()
        if isinstance(event, rc.JoinRequested) and self.game.machine_of(event).login.approved:
            self.game.later(lambda: self.granted.append(event))
        elif isinstance(event, rc.Spawned | rc.Changed):
            proposed = getattr(event.obj, "health", None) == PROPOSED_HEALTH
            if proposed and event.obj not in machine.made:
                self.fail(f"{machine} has the health that a player proposed for {event.obj!r:.40}")


@action(1)
def refuse_too_late(turn):
    checker = turn.game.promises[Requests]
    with suppress(RuntimeError):
        turn.pick(checker.granted).refuse()
        checker.fail("a request that had been granted was refused, and nothing was raised")
