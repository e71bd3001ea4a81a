"""Run the server that hands out room codes, and helps players through their routers."""

import argparse
import inspect
import math
import sys
from dataclasses import asdict

from replicast.cli.monitoring import add_metrics_option, monitored
from replicast.cli.subcommands import user_errors
from replicast.demos.options import number
from replicast.rendezvous import Rendezvous

LIMITS = {
    "max_rooms": (int, "rooms at one time"),
    "max_rooms_per_ip": (int, "rooms that one IP address may have opened"),
    "max_members": (int, "members of one room"),
    "entry_rate": (float, "rooms opened or codes tried, a second, by one IP address"),
    "relay_rate": (float, "bytes a second relayed from one member; 0 turns the relay off"),
    "total_relay_rate": (float, "bytes a second relayed from all members together"),
}


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `replicast rendezvous`, with the defaults of `Rendezvous`."""
    defaults = inspect.signature(Rendezvous).parameters
    parser.add_argument(
        "address",
        nargs="?",
        metavar="ADDRESS",
        default=defaults["address"].default,
        help="where to listen: 0.0.0.0:3478 serves other machines (default: %(default)s)",
    )
    for name, (kind, meaning) in LIMITS.items():
        parser.add_argument(
            "--" + name.replace("_", "-"),
            type=number(kind, 0, math.inf),
            default=defaults[name].default,
            metavar="N",
            help=f"{meaning} (default: %(default)s)",
        )
    add_metrics_option(parser)


def run(options: argparse.Namespace) -> int:
    """Run a rendezvous server until it is stopped, and then print its totals."""
    with user_errors():
        service = Rendezvous(options.address, **{name: getattr(options, name) for name in LIMITS})
    with service, monitored(service, options):
        sys.stdout.write(f"rendezvous listening on {service.address} (UDP); Ctrl-C stops it\n")
        sys.stdout.flush()
        service.run()
    totals = (f"{name.replace('_', ' ')} {n:,}" for name, n in asdict(service.stats).items())
    sys.stdout.write(f"stopped: {', '.join(totals)}\n")
    return 0
