"""Run a gateway, which joins players to a cluster's zones. It logs the invite to give them."""

import argparse
import math

from replicast.cli.clustering import add_cluster_options, add_option, nats_bus, serving
from replicast.cli.monitoring import monitored
from replicast.cli.subcommands import CommandError, user_errors
from replicast.cluster import Gateway
from replicast.demos.options import number


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `replicast gateway`."""
    where = "where to listen: 0.0.0.0:7777 serves other machines"
    add_option(parser, "address", "ADDRESS", where, nargs="?", default="127.0.0.1:7777")
    add_option(parser, "--advertise", "ADDRESS", "where other gateways' players can reach it")
    most = "how many it admits"
    add_option(parser, "--max-players", "N", most, type=number(int, 1, math.inf), default=4096)
    each = "how many from one IP address, if not half of them and at least 32"
    add_option(parser, "--max-per-address", "N", each, type=number(int, 1, math.inf))
    add_option(parser, "--key-file", "FILE", "its private key, if not the one that the bus keeps")
    add_cluster_options(parser)


def run(options: argparse.Namespace) -> int:
    """Run a gateway until it is stopped, and return the exit status."""
    if options.bus is None:
        advice = "without one, `replicast zone` runs a gateway of its own"
        raise CommandError(f"a gateway needs --bus, as in nats://127.0.0.1:4222; {advice}")
    with serving(options):
        with user_errors():
            gateway = Gateway(
                options.address,
                bus=nats_bus(options),
                advertise=options.advertise,
                max_players=options.max_players,
                max_per_address=options.max_per_address,
                key_file=options.key_file,
            )
        with gateway, monitored(gateway, options):
            gateway.run()
    return 0
