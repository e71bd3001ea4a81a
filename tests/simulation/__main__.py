"""python -m simulation --seeds 0:500"""

import argparse
import re
import sys

from simulation import script
from simulation.checker import Broken
from simulation.game import play


def say(*words):
    sys.stdout.write(" ".join(words) + "\n")
    sys.stdout.flush()


def seeds(text):
    first, _, end = text.partition(":")
    return range(int(first), int(end or int(first) + 1))


def symptom(seed, lines):
    """What a script breaks, without the numbers; None if it breaks nothing."""
    try:
        play(seed, lines)
    except Broken as broken:
        return broken.promise, re.sub(r"[\d.]+", "", broken.detail)[:30]
    return None


def shortest(seed):
    lines = script.write(seed)
    found = symptom(seed, lines)
    return script.shrink(lines, lambda fewer: symptom(seed, fewer) == found) if found else lines


def main():
    parser = argparse.ArgumentParser(prog="python -m simulation")
    parser.add_argument("--seeds", type=seeds, default="0:100", help="one, or FIRST:END")
    parser.add_argument("--trace", action="store_true", help="print every action and event")
    parser.add_argument("--shrink", action="store_true", help="cut a failing game down first")
    parser.add_argument("--once", action="store_true", help="do not replay games to compare them")
    options = parser.parse_args()
    failures = 0
    for seed in options.seeds:
        lines = shortest(seed) if options.shrink else None
        try:
            game = play(seed, lines, trace=say if options.trace else None)
            if not options.once:
                play(seed, lines, like=game)
        except Broken as broken:
            failures += 1
            say(str(broken))
    say(f"{failures} of {len(options.seeds)} games failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
