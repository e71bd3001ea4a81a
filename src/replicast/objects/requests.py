"""The events in which a player asks the host for something, and the game's handlers decide."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Final, Generic, TypeVar

from replicast.objects.events import Event
from replicast.objects.player import Account, Player
from replicast.objects.replica import Replica
from replicast.system.threads import current_thread

DEFER_TIMEOUT: Final = 30.0  # seconds that a deferred request waits for the game's answer
MAX_ACCOUNT: Final = 256  # characters, or digits
REFUSED: Final = "the host refused"

_R = TypeVar("_R", bound=Replica, covariant=True)


@dataclass(slots=True)
class Decision:
    """Records what the handlers of one request have answered. An unclear answer is a refusal."""

    refusal: str | None = None
    account: Account | None = None
    handling: bool = True  # whether its handlers have yet to finish
    deferring: bool = False  # whether the handler that is running has put off its answer
    awaited: int = 0  # how many handlers have put off their answer, and still owe it
    thread: int = field(default_factory=current_thread)  # that the handlers run on

    @property
    def final(self) -> bool:
        """Whether the decision can no longer be changed."""
        return not self.handling and (self.refusal is not None or not self.awaited)

    def handled(self, result: object) -> bool:
        """Return whether a handler's result means yes.

        Raises TypeError if the result is a task and the handler did not defer.
        """
        deferred, self.deferring = self.deferring, False
        if not deferred and (inspect.isawaitable(result) or hasattr(result, "add_done_callback")):
            advice = "only a JoinRequested can wait for one, after request.defer()"
            raise TypeError(f"a request's handler returned a task; {advice}")
        return result is None or bool(result)

    def defer(self) -> None:
        """Record that the running handler will answer later."""
        if not self.deferring:
            self.deferring = True
            self.awaited += 1

    def agree(self) -> None:
        """Count one deferred answer as a yes.

        A call on the handlers' thread, while they run, counts for the running handler.
        """
        if self.handling and self.thread == current_thread():
            if not self.deferring:
                return
            self.deferring = False
        if self.awaited:
            self.awaited -= 1

    def fail(self, reason: str = REFUSED) -> None:
        """Refuse the request, and keep any reason that has been given already."""
        if self.refusal is None:
            self.refusal = reason


@dataclass(slots=True)
class Request(Event):
    """An event that asks the game for permission.

    It is refused if a handler calls `refuse`, raises, or returns a false value other than None.
    """

    _decision: Decision = field(default_factory=Decision, init=False, repr=False, compare=False)

    @property
    def refusal(self) -> str | None:
        """The reason for which the request has been refused so far, or None."""
        return self._decision.refusal

    def refuse(self, reason: str = REFUSED) -> None:
        """Refuse the request, and show the player `reason`.

        Raises RuntimeError if the request has already been granted.
        """
        if not self._decision.final:
            self._decision.refusal = str(reason)
        elif self.refusal is None:
            raise self._too_late("refuse")

    def _too_late(self, method: str) -> RuntimeError:
        advice = "decide in the handler"
        if isinstance(self, JoinRequested):
            advice += ", or call defer() there; kick() removes a player who is in"
        name = type(self).__name__
        return RuntimeError(f"{method}() is too late, as this {name} has been decided; {advice}")


@dataclass(slots=True)
class JoinRequested(Request):
    """A client asks to join the game. If there is no handler, every client is admitted."""

    name: str
    token: str = field(repr=False)
    address: str

    def admit(self, *, account: Account | None = None) -> None:
        """Admit the client. If `account` has a player in the game, this login takes that player
        over.

        It does nothing if another handler has refused, or if a deferred request has run out of time
        or its client has given up.
        """
        decision = self._decision
        if decision.refusal is not None:
            return
        if decision.final:
            raise self._too_late("admit")
        if account is not None:
            try:
                decision.account = checked_account(account)
            except (TypeError, ValueError):
                decision.fail()
                raise
        decision.agree()

    def defer(self) -> None:
        """Leave the decision to a later `admit` or `refuse`, for example to ask a login service.

        Until then the game sees nothing of the player. After 30 seconds with no answer, the player
        is refused.
        """
        if not self._decision.handling:
            raise self._too_late("defer")
        self._decision.defer()


@dataclass(slots=True)
class SpawnRequested(Request, Generic[_R]):
    """A player asks to spawn `obj`. Its fields that the host writes have their default values."""

    obj: _R
    player: Player
    proposed: Mapping[str, Any] = field(default_factory=dict)
    """The values that the player gave for the host's fields. Copy the ones that you accept."""


@dataclass(slots=True)
class OwnerRequested(Request, Generic[_R]):
    """A player claims `obj`. If another owns it, that is refused unless a handler calls `grant`."""

    obj: _R
    player: Player

    def grant(self) -> None:
        """Give the object to the player, whoever owns it and whatever earlier handlers said."""
        if self._decision.final:
            raise self._too_late("grant")
        self._decision.refusal = None


def checked_account(account: object) -> Account:
    """Return an account as a plain str or int, so that it is the same in every process.

    Raises TypeError or ValueError if it cannot be an account.
    """
    if isinstance(account, bool) or not isinstance(account, str | int):
        kind = type(account).__name__
        raise TypeError(
            f"an account is a str or an int, such as a user's id, and this is of the type {kind}"
        )
    plain = str.__str__(account) if isinstance(account, str) else int(account)
    if not 0 < len(str(plain)) <= MAX_ACCOUNT:
        raise ValueError(f"an account has 1 to {MAX_ACCOUNT} characters, not {len(str(plain)):,}")
    return plain


def decision_of(request: Request) -> Decision:
    """Return the decision behind a request, for the node that dispatches it."""
    return request._decision
