"""Breaks replicast on purpose, and requires the right checker to see it."""

import pytest

from simulation import game, script
from simulation.checker import Broken


class Sabotage(list):
    """A table of ways to break replicast, as the parameters of a test."""

    def breaks(self, promise, cls, method, *actions, **options):
        """The function takes the method's place, and is given the real one first.

        The games have only these actions, and a server with these options.
        """

        def register(function):
            chosen = {"max_per_address": None} | options  # or a seed may have one client
            case = promise, cls, method, actions, chosen, function
            self.append(pytest.param(case, id=function.__name__))

        return register


def require_caught(monkeypatch, promise, cls, method, actions, options, function):
    real = getattr(cls, method)
    monkeypatch.setattr(cls, method, lambda *args, **named: function(real, *args, **named))
    monkeypatch.setattr(game, "LONGEST_LULL", 10)

    with pytest.raises(Broken) as caught:
        for seed in range(10):
            lines = script.write(seed, only=actions)
            like = game.play(seed, lines) if promise == "repeatable" else None
            game.play(seed, lines, like=like, options=options)

    assert caught.value.promise == promise, caught.value
    assert f"python -m simulation --seeds {seed}" in str(caught.value)
