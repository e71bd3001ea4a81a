"""Deterministic lockstep and rollback, for games that share commands instead of state."""

from replicast.lockstep.match import Match, MatchStats
from replicast.lockstep.replay import Replay
from replicast.lockstep.simulation.base import Simulation
from replicast.lockstep.simulation.events import (
    Confirmed,
    Desync,
    NondeterminismError,
    PauseChanged,
    RolledBack,
    Started,
    Waiting,
)
from replicast.lockstep.simulation.match_file import MatchFileError
from replicast.lockstep.simulation.rng import Random
from replicast.lockstep.simulation.state_diff import Difference
from replicast.schema.fixed import Fixed

__all__ = [
    "Confirmed",
    "Desync",
    "Difference",
    "Fixed",
    "Match",
    "MatchFileError",
    "MatchStats",
    "NondeterminismError",
    "PauseChanged",
    "Random",
    "Replay",
    "RolledBack",
    "Simulation",
    "Started",
    "Waiting",
]
