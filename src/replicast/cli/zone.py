"""Run zones of a game, or stand by for one. With no bus, run them all behind a gateway."""

import argparse
import math
import shlex

from replicast.cli.clustering import (
    add_cluster_options,
    add_option,
    from_environment,
    nats_bus,
    serving,
)
from replicast.cli.monitoring import monitored
from replicast.cli.subcommands import CommandError, user_errors
from replicast.cli.targets import find
from replicast.cluster import Atlas, Gateway, LocalBus, Worker
from replicast.demos.options import number


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `replicast zone`."""
    parser.add_argument("atlas", metavar="ATLAS", help="the game's Atlas, as module:name")
    parser.add_argument(
        "--zone",
        action="append",
        metavar="NAME",
        help="a zone that it may run; repeat it for more ($REPLICAST_ZONE, with spaces, or any)",
    )
    most = "how many it runs at once; by default those named, or with a bus and no names, one"
    add_option(parser, "--capacity", "N", most, type=number(int, 1, math.inf))
    where = "with no bus, where its gateway listens"
    add_option(parser, "--address", "ADDRESS", where, default="127.0.0.1:7777")
    add_cluster_options(parser)


def run(options: argparse.Namespace) -> int:
    """Run a worker, with a gateway if there is no bus, until it is stopped."""
    atlas: Atlas = find(options.atlas, "Atlas", lambda it: isinstance(it, Atlas))
    with serving(options):
        with user_errors():
            names = options.zone or _names_from_environment(atlas)
            capacity = options.capacity or (1 if options.bus and not names else None)
            bus = LocalBus() if options.bus is None else nats_bus(options)
            worker = Worker(atlas, bus=bus, zones=names or None, capacity=capacity)
            gateways = [] if options.bus else [Gateway(options.address, bus=bus)]
        with worker, monitored(worker, options):
            worker.run(*gateways)
    return 0


def _names_from_environment(atlas: Atlas) -> list[str]:
    variable, text = from_environment("--zone")
    try:
        return [text] if text in atlas.zones else shlex.split(text or "")
    except ValueError as error:
        raise CommandError(f"cannot read {variable}: {error}") from None
