"""Long matches of eight peers, through loss and drop-outs."""

from lockstep.soak import soak


def run(turns=10_000):
    played = {mode: soak(1, 8, turns, mode, interval=50) for mode in ("lockstep", "rollback")}
    return "; ".join(
        f"{done['turns']:,} turns of {mode} agreed through {done['drop']} drop-outs"
        for mode, done in played.items()
    )
