"""Asks the game whether a player may join. Servers, mesh hosts and zones all do it this way."""

from __future__ import annotations

from collections.abc import Callable

from replicast.link import Cause, Deferral, Refusal, Verdict, Welcome
from replicast.nodes.shared.dispatcher import EventDispatcher
from replicast.objects.player import Account
from replicast.objects.requests import DEFER_TIMEOUT, JoinRequested, decision_of
from replicast.system import NetworkBackend


class Login:
    """Tracks one `JoinRequested` until the game has decided it.

    Meanwhile it takes no player slot.
    """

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
        """Return whether there is an answer. A request that has waited too long is refused."""
        if not self._decision.final and self._network.now > self._deadline:
            self._decision.fail(f"the host did not decide within {DEFER_TIMEOUT:g} s")
        return self._decision.final

    def cancel(self) -> None:
        """Refuse the request because the client has gone. A later answer changes nothing."""
        self._decision.fail("the player has stopped waiting")

    def verdict(self, accept: Callable[[Login], Welcome | Refusal]) -> Verdict:
        """Return the answer to a handshake. `accept` is called only once the game has agreed."""

        def poll() -> Welcome | Refusal | None:
            return (self.refusal or accept(self)) if self.is_decided() else None

        return poll() or Deferral(poll, self.cancel)
