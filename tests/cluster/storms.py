"""Plays a range of storms in one process. From tests/: python -m cluster.storms --seeds 0:3000"""

import argparse
import gc
import logging
import sys
import time
import traceback
from collections import Counter

from cluster.storm import Storm
from simulation.__main__ import say, seeds


def contents_of(storm):
    stats = [zone.stats for zone in storm.started]
    return {
        "zones": len(storm.rig.atlas.zones),
        "players": len(storm.clients),
        "simulated seconds": storm.rig.net.now,
        "faults": storm.faults.counts.total(),
        "crashes": storm.faults.counts["crash_worker"] + storm.faults.counts["crash_gateway"],
        "restores": len(storm.started) - len(storm.rig.atlas.zones),
        "handoffs": sum(each.handoffs_sent for each in stats),
        "payments across a border": storm.payments[False],
    }


def main():
    parser = argparse.ArgumentParser(prog="python -m cluster.storms")
    parser.add_argument("--seeds", type=seeds, default="0:100", help="one, or FIRST:END")
    parser.add_argument("--trace", action="store_true", help="print the log and each traceback")
    options = parser.parse_args()
    logging.basicConfig(level=logging.INFO if options.trace else logging.CRITICAL)
    gc.freeze()
    gc.set_threshold(200_000)  # a storm is garbage only when it is over
    totals, passed, began = Counter(), 0, time.process_time()
    for seed in options.seeds:
        try:
            (storm := Storm(seed)).run()
        except Exception as error:
            what = " ".join(f"{type(error).__name__}: {error}".split())
            say(f"seed {seed} failed:", traceback.format_exc() if options.trace else what[:300])
        else:
            totals.update(contents_of(storm))
            passed += 1
    count, seconds = len(options.seeds), time.process_time() - began
    say("on average:", ", ".join(f"{n / passed:.1f} {name}" for name, n in totals.items()))
    say(f"{count - passed} of {count} storms failed, at {seconds / count:.2f} CPU s each")
    return int(passed < count)


if __name__ == "__main__":
    sys.exit(main())
