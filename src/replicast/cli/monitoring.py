"""The `--metrics` option, for the commands that run a service."""

import argparse
import sys
from contextlib import AbstractContextManager, nullcontext

from replicast.cli.subcommands import user_errors
from replicast.tools.metrics import Measured, Metrics


def add_metrics_option(parser: argparse.ArgumentParser) -> None:
    """Add the `--metrics ADDRESS` option to a command."""
    meaning = "serve its statistics to Prometheus there, as in 127.0.0.1:9100"
    parser.add_argument("--metrics", metavar="ADDRESS", help=meaning)


def monitored(service: Measured, options: argparse.Namespace) -> AbstractContextManager[object]:
    """Start serving a service's metrics if `--metrics` was given, until the block ends."""
    if options.metrics is None:
        return nullcontext()
    with user_errors():
        metrics = Metrics(service, options.metrics)
    sys.stderr.write(f"metrics at http://{metrics.address}/metrics\n")
    return metrics
