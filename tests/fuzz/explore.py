"""python -m fuzz.explore TARGET FOLDER [libFuzzer's flags]: grows one target's corpus."""

import hashlib
import resource
import sys
import traceback
from pathlib import Path
from random import Random

import atheris

from fuzz import kernels, targets

MOST_GROWTH = 128 << 10  # KiB by which one input may raise the peak of memory


def peak():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> (10 * (sys.platform == "darwin"))


def digest(data):
    return hashlib.sha1(data).hexdigest()


def keep(error, data, findings):
    """The shortest input for each place that raises. The search goes on, for what lies behind."""
    while error.__cause__:
        error = error.__cause__
    place = traceback.extract_tb(error.__traceback__)[-1]
    path = findings / f"{type(error).__name__}-{Path(place.filename).stem}-{place.lineno}"
    if not path.exists() or len(data) < path.stat().st_size:
        path.write_bytes(data)


def main(name, folder, *flags):
    kernels.use("source")
    with atheris.instrument_imports(include=["replicast"]):
        target = targets.load(name)
    corpus, findings = Path(folder, "corpus"), Path(folder, "findings")
    for seed in target.seeds():
        (corpus / digest(seed)).write_bytes(seed)

    def feed(data):
        before = peak()
        try:
            target.feed(data)
            assert peak() - before < MOST_GROWTH
        except Exception as error:
            keep(error, data, findings)

    def mutate(data, most, seed):
        if seed % 4 and hasattr(target, "mutate"):
            return target.mutate(data, Random(seed))[:most]
        return atheris.Mutate(data, most)

    arguments = [name, str(corpus), f"-artifact_prefix={findings}/", *flags]
    atheris.Setup(arguments, feed, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
