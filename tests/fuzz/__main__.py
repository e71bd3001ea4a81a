"""python -m fuzz [TARGETS] --seconds 60"""

import argparse
import os
import re
import subprocess
import sys

import coverage

from fuzz import kernels, targets

FOLDER = kernels.ROOT / "build/fuzz"
BOUNDS = ["-timeout=20", "-rss_limit_mb=2048", "-max_len=16384"]  # each input's, or it is a finding
ROW = "{:<16}{:>12}{:>8}{:>8}{:>8}  {}"


def python(*arguments, log, **environment):
    """Its errors go to the log, and what it prints is returned."""
    return subprocess.run(
        [sys.executable, "-m", *map(str, arguments)],
        env=os.environ | {"PYTHONHASHSEED": "0"} | environment,
        stdout=subprocess.PIPE,
        stderr=log,
        text=True,
    )


def explore(name, seconds):
    """Returns the executions, the edges that the corpus reaches, and any complaints."""
    folder = FOLDER / name
    length = f"-max_total_time={seconds}" if seconds else "-runs=0"
    # Changes are not stacked, since the first often ends the connection before the second is read.
    flags = [length, "-mutate_depth=1", "-print_final_stats=1", *BOUNDS]
    with open(folder / "explore.log", "w+", errors="replace") as log:
        failed = python("fuzz.explore", name, folder, *flags, log=log).returncode
        log.seek(0)
        said = log.read()
    executions = re.findall(r"number_of_executed_units: (\d+)", said) or [0]
    edges = re.findall(r" cov: (\d+)", said) or [0]
    return int(executions[-1]), int(edges[-1]), [f"stopped: see {log.name}"] if failed else []


def replay(name, files, sanitizers):
    """Returns the complaints of either kernel, and of the difference between them."""
    folder, outcomes, complaints = FOLDER / name, [], []
    runs = {"source": {"COVERAGE_FILE": str(FOLDER / f".coverage.{name}")}}
    if sanitizers:
        runs["sanitized"] = sanitizers
    for kernel, environment in runs.items():
        with open(folder / f"{kernel}.log", "w") as log:
            done = python("fuzz.replay", name, kernel, *files, log=log, **environment)
        outcomes.append(done.stdout.splitlines())
        (folder / f"{kernel}.outcomes").write_text(done.stdout)
        if done.returncode:
            complaints.append(f"failed: see {log.name}")
    for one, other in zip(outcomes[0], outcomes[-1], strict=False):
        if one != other:
            return [*complaints, f"the kernels differ on {one.rpartition(' ')[0]}"]
    return complaints


def lines_run(name):
    data = coverage.CoverageData(FOLDER / f".coverage.{name}")
    data.read()
    return sum(len(data.lines(file)) for file in data.measured_files())


def report_coverage(names):
    """Which lines the corpora reach, and which they do not."""
    files = [FOLDER / f".coverage.{name}" for name in names]
    files = [str(file) for file in files if file.exists()]  # a replay that died left none
    if not files:
        return
    measure = coverage.Coverage(data_file=None)
    measure.combine(files, keep=True)
    with open(FOLDER / "coverage.txt", "w") as report:
        measure.report(show_missing=True, file=report)
    print(f"The lines that were not reached are in {report.name}")


def fuzz(name, seconds, sanitizers):
    corpus, findings = FOLDER / name / "corpus", FOLDER / name / "findings"
    for folder in corpus, findings:
        folder.mkdir(parents=True, exist_ok=True)
    for finding in list(findings.iterdir()):  # it is found again at once, unless it was mended
        finding.replace(corpus / f"{finding.name}-{finding.stat().st_size}")
    executions, edges, complaints = explore(name, seconds)
    files = [*sorted(corpus.iterdir()), *sorted(findings.iterdir())]
    complaints += [f"found {each}" for each in sorted(findings.iterdir())]
    complaints += replay(name, files, sanitizers)
    figures = (f"{figure:,}" for figure in (executions, len(files), edges, lines_run(name)))
    print(
        ROW.format(name, *figures, "\n    ".join(["FAILED", *complaints]) if complaints else "ok")
    )
    return not complaints


def main():
    parser = argparse.ArgumentParser(prog="python -m fuzz")
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(targets.names())}; default: all")
    parser.add_argument("--seconds", type=int, default=60, help="for each target; 0 only replays")
    parser.add_argument("--no-sanitizers", action="store_true", help="do not compile a kernel")
    options = parser.parse_args()
    if unknown := set(options.targets) - set(targets.names()):
        parser.error(f"no such target: {', '.join(sorted(unknown))}")
    if options.seconds < 0:
        parser.error("--seconds is at least 0")
    sys.stdout.reconfigure(line_buffering=True)
    sanitizers = None if options.no_sanitizers else kernels.build_sanitized()
    print(ROW.format("target", "executions", "corpus", "edges", "lines", ""))
    names = options.targets or targets.names()
    passed = [fuzz(name, options.seconds, sanitizers) for name in names]
    report_coverage(names)
    return not all(passed)


if __name__ == "__main__":
    sys.exit(main())
