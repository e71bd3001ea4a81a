"""A match file is replayed. It begins at the start or from a snapshot, and is summed afresh."""

import contextlib
import functools

from lockstep.arena import describe

from fuzz.lies import Plot, mutate, nothing_swallowed, plots  # noqa: F401
from fuzz.scratch import scratch
from fuzz.targets._matches import INSIDES, PARTS, SCHEMA, act, rules
from fuzz.targets.lockstep import TURN, Wires
from replicast.lockstep import MatchFileError, Replay
from replicast.lockstep.simulation import match_file
from replicast.lockstep.simulation.turns import JoinSnapshot

TOPICS = ["start", "snapshot", "snapshot", "snapshot", "turn", "frames", "file"]
TOPICS += [f"snapshot.{part}" for part in PARTS]


@functools.cache
def recorded():
    """The first player's file, and then that of one who came late."""
    wires = Wires()
    with scratch("first") as first, scratch("late") as late:
        matches = [wires.add(record=first)]
        matches[0].start(seed=1)
        for turn in range(12):
            if turn == 5:
                matches.append(wires.add(record=late))
            for match in matches:
                act(match)
            wires.net.run(TURN)
        for match in matches:
            match.close()
        start, rest = (list(match_file.frames_in(each.read_bytes(), "")) for each in (first, late))
    return start[:3] + rest


def seeds():
    return plots(TOPICS)


def feed(data):
    plot = Plot(data, TOPICS, INSIDES)
    with scratch("told.match") as path, nothing_swallowed():
        out, frames = match_file.MatchWriter(path), recorded()
        order = plot.tell("frames", list(range(len(frames))))
        for frame in [frames[number] for number in order if number in range(len(frames))]:
            if isinstance(frame, JoinSnapshot):
                plot.tell("snapshot" if frame.state else "start", frame, out.snapshot)
            else:
                plot.tell("turn", frame[0], functools.partial(out.turn, checksum=frame[1]))
        out.close()
        path.write_bytes(plot.tell("file", path.read_bytes()))
        with contextlib.suppress(MatchFileError) if data else contextlib.nullcontext():
            replay = rules(Replay(path, SCHEMA))
            replay.run()
            describe(replay)
            assert data or replay.damage is None
