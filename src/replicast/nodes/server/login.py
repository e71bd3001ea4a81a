"""Asking the game whether a player may join. Servers, mesh hosts and zones all do it this way."""

from __future__ import annotations

from collections.abc import Callable

from replicast.link import Cause, Deferral, Refusal, Verdict, Welcome
from replicast.nodes.shared.dispatcher import EventDispatcher
from replicast.nodes.shared.hello import DEFER_TIMEOUT
from replicast.objects.player import Account
from replicast.objects.requests import JoinRequested, decision_of
from replicast.system import NetworkBackend


class Login:
    """One `JoinRequested`, from when it is announced until the game has decided. It has no seat."""

    def __init__(
        self, dispatcher: EventDispatcher, network: NetworkBackend, request: JoinRequested
    ) -> None:
        self._network = network
        self._deadline = network.now + DEFER_TIMEOUT
        self._decision = decision_of(request)
        dispatcher.ask(request)

    @property
    def account(self) -> Account | None:
        """The account that the game has admitted, if it named one."""
        return self._decision.account

    @property
    def refusal(self) -> Refusal | None:
        """The game's refusal, if it has given one."""
        refusal = self._decision.refusal
        return None if refusal is None else Refusal(Cause.REFUSED, refusal)

    def is_decided(self) -> bool:
        """Whether there is an answer. A request that has waited too long is refused."""
        if not self._decision.final and self._network.now > self._deadline:
            self._decision.fail(f"the host did not decide within {DEFER_TIMEOUT:g} s")
        return self._decision.final

    def cancel(self) -> None:
        """The player has gone, so an answer that comes later changes nothing."""
        self._decision.fail("the player has stopped waiting")

    def verdict(self, seat: Callable[[Account | None], Welcome | Refusal]) -> Verdict:
        """The answer to a handshake. `seat` is called if, and when, the game says yes."""

        def poll() -> Welcome | Refusal | None:
            return (self.refusal or seat(self.account)) if self.is_decided() else None

        return poll() or Deferral(poll, self.cancel)
