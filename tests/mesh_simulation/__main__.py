import sys

from simulation.ranges import play_range

from mesh_simulation.run import Run


def play(seed, trace):
    run = Run(seed, trace=sys.stdout if trace else None)
    run.play()
    return run.summary()


sys.exit(play_range("python -m mesh_simulation", play))
