"""Build and install a wheel for each target, play against it from here, and run the tests on it."""

import argparse
import os
import shutil
import subprocess
import sys

from platforms import wheels
from platforms.targets import TARGETS, Arm, run

TOOLS = ("ccache", "ccache"), ("Xvfb", "xvfb"), ("xdotool", "xdotool")
PORTABLE = "not installs and not limits and not platforms and not types"
OPTIONS = ["-q", "-m", PORTABLE, "--timeout=600", "-p", "no:cacheprovider"]
# What depends most on the platform, the version of Python or a library.
SHORT = [
    "tests/cli",
    "tests/kernel",
    "tests/schema",
    "tests/system",
    "tests/transport",
    "tests/link/test_handshake.py",
    "tests/nodes/test_running.py",
    "tests/objects/test_bulk.py",
    "tests/objects/test_declaring.py",
    "tests/lockstep/test_files.py",
    "tests/lockstep/test_portable_math.py",
    "tests/compatibility/test_samples.py",
    "tests/tools/test_commands.py",
    "tests/tools/test_metrics.py",
]
# What depends on the processor. Under qemu, the rest would take hours.
ARITHMETIC = [
    "tests/kernel",
    "tests/schema/test_finite.py",
    "tests/schema/test_values.py",
    "tests/lockstep/test_fixed.py",
    "tests/lockstep/test_portable_math.py",
]


def parse_options():
    parser = argparse.ArgumentParser(
        prog="python -m platforms",
        description=__doc__,
        epilog="Other arguments, such as tests/link or -k owner, choose the target's tests.",
    )
    parser.add_argument("--on", nargs="+", choices=TARGETS, required=True, metavar="TARGET")
    parser.add_argument("--short", action="store_true", help="run the part that CI runs")
    return parser.parse_known_args()


def install_tools(targets):
    """Install the missing programs from Debian, or say how if this user may not."""
    if not shutil.which("micromamba"):
        sys.exit("The other Pythons come from conda-forge, so install micromamba first.")
    tools = {*TOOLS, *(tool for target in targets for tool in target.tools)}
    missing = " ".join(packages for program, packages in tools if not shutil.which(program)).split()
    if missing and (os.geteuid() != 0 or not shutil.which("apt-get")):
        sys.exit(f"Install these Debian packages, or their equivalents: {' '.join(missing)}")
    if missing:
        run("apt-get", "update", "-qq")
        install = ["apt-get", "install", "-y", "-qq", "--no-install-recommends"]
        run(*install, *missing, DEBIAN_FRONTEND="noninteractive")


def check(target, short, chosen):
    print(f"== {target.name}, Python {target.version}", flush=True)
    target.create()
    wheels.install_alone(target, wheels.build(target))
    with target.running():
        run(target.python, "-c", "from replicast.kernel import COMPILED; assert COMPILED")
        demo = ["demo", "swarm", "--headless", "--seconds", "1", "--birds", "100", "--clients", "1"]
        run(target.python, "-m", "replicast", *demo)
        wheels.install_test_tools(target)
        if not chosen:
            here = [sys.executable, "-m", "pytest", "-q", "-m", "platforms", "tests/platforms"]
            subprocess.run(here, env=os.environ | {"REPLICAST_TARGET": target.name}, check=True)
        tests = chosen or (ARITHMETIC if isinstance(target, Arm) else SHORT if short else [])
        run(target.python, "-m", "pytest", *OPTIONS, *tests)


def main():
    options, chosen = parse_options()
    targets = [TARGETS[name] for name in options.on]
    install_tools(targets)
    try:
        for target in targets:
            check(target, options.short, chosen)
    except subprocess.CalledProcessError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
