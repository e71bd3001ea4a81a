import argparse
import sys
import traceback

from mesh_simulation.run import Run

parser = argparse.ArgumentParser(prog="python -m mesh_simulation", epilog="Even seeds have stalls.")
parser.add_argument("--seeds", default="0:100", help="one seed, or FIRST:LAST (not included)")
parser.add_argument("--trace", action="store_true", help="print what is done to the peers")
arguments = parser.parse_args()
first, _, last = arguments.seeds.partition(":")
seeds, failed = range(int(first), int(last or int(first) + 1)), []
for seed in seeds:
    try:
        Run(seed, sys.stdout if arguments.trace else None, stalls=seed % 2 == 0).play()
    except Exception:
        failed.append(seed)
        sys.stdout.write(f"seed {seed}\n{traceback.format_exc(limit=-4)}\n")
        sys.stdout.flush()
sys.stdout.write(f"{len(seeds) - len(failed)} of {len(seeds)} seeds passed; failed: {failed}\n")
sys.exit(bool(failed))
