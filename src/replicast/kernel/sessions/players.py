"""The loops over a host's players: one to receive, one to apply inputs and one to publish."""

from __future__ import annotations

from typing import Any

from replicast.kernel.sessions.session import SessionCore


class PlayerLoops:
    """The compiled base class of `TickLoop`. Its methods take lists of `HostedPlayer`."""

    def __init__(self, tick: int, dt: float, has_inputs: bool) -> None:
        self.tick = tick
        self.dt = dt
        self._has_inputs = has_inputs

    def _collect(self, players: list[Any]) -> list[Any]:
        """Take each player's acks and inputs. Return the players who have more to deal with."""
        others = []
        for hosted in players:
            if hosted.gone:
                others.append(hosted)
                continue
            session = hosted.session
            session.collect_with(session.inputs if hosted.joined else None, self.tick)
            if session.inbox or hosted.link.ending is not None:
                others.append(hosted)
        return others

    def _apply_inputs(self, players: list[Any], heard: bool) -> None:
        """Run the inputs that are due, except those of a player whom a handler has removed."""
        for hosted in players:
            session = hosted.session
            if session.inputs is not None:
                session.inputs.apply(self.tick, heard)

    def _send(self, players: list[Any], now: float) -> None:
        """Send each player the tick that has been committed, and the result of their input."""
        for hosted in players:
            session = hosted.session
            informed = session.sender.view is not None
            if not informed:
                for entity in hosted.world_state.departed():
                    hosted.interest_settings.interest.forget(entity)
                informed = hosted.joined and not hosted.hello.replicate  # which has no other clock
            correction = None
            if self._has_inputs and informed and session.inputs is not None:
                correction = session.inputs.report(self.tick, session.sender.frames, session.budget)
            SessionCore.publish(session, now, self.tick, self.dt, correction)
