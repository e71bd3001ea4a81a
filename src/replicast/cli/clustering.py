"""The options that the `gateway` and `zone` commands share, which the environment can also set."""

import argparse
import logging
import os
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from replicast.cli.subcommands import CommandError, user_errors
from replicast.cluster import ClusterError, NatsBus
from replicast.demos.options import number

LEVELS = ("debug", "info", "warning", "error")


def from_environment(flag: str) -> tuple[str, str | None]:
    """Return the name of a flag's environment variable, and its value or None if empty."""
    variable = "REPLICAST_" + flag.removeprefix("--").upper().replace("-", "_")
    return variable, os.environ.get(variable) or None


def add_option(
    parser: argparse.ArgumentParser, flag: str, metavar: str, meaning: str, **options: Any
) -> None:
    """Add an option whose default comes from its environment variable, if that is set."""
    variable, value = from_environment(flag)
    default = options.pop("default", None)
    note = f"${variable}" + (f", or {default}" if default is not None else "")
    default = default if value is None else value
    parser.add_argument(
        flag, metavar=metavar, help=f"{meaning} ({note})", default=default, **options
    )


def add_cluster_options(parser: argparse.ArgumentParser) -> None:
    """Add the options for the bus, logging and metrics."""
    add_option(parser, "--bus", "URL", "the NATS servers, as in nats://user:password@host:4222")
    add_option(parser, "--cluster", "NAME", "the cluster's name on them", default="replicast")
    add_option(parser, "--credentials", "FILE", "a NATS .creds file")
    add_option(parser, "--tls-ca", "FILE", "require TLS, and trust this authority")
    add_option(parser, "--tls-cert", "FILE", "a certificate to show to NATS")
    add_option(parser, "--tls-key", "FILE", "its key, if that is not in the same file")
    copies = "how many NATS servers keep a new cluster's logs"
    add_option(parser, "--replicas", "N", copies, type=number(int, 1, 5), default=1)
    add_option(parser, "--log", "LEVEL", "what to log", type=_level, default="info")
    add_option(parser, "--metrics", "ADDRESS", "serve its statistics to Prometheus there")


def _level(text: str) -> str:
    if text.lower() not in LEVELS:
        raise argparse.ArgumentTypeError(f"expected one of {', '.join(LEVELS)}, not {text!r}")
    return text.upper()


def nats_bus(options: argparse.Namespace) -> NatsBus:
    """Build the `NatsBus` that the options describe, loading any TLS files."""
    tls = None
    given = options.tls_ca, options.tls_cert, options.tls_key
    authority, certificate, key = files = [file and os.path.expanduser(file) for file in given]
    for file in filter(None, files):
        if not os.path.isfile(file):
            raise CommandError(f"there is no file {file}")
    try:
        if any(files):
            tls = ssl.create_default_context(cafile=authority)
            if certificate or key:
                tls.load_cert_chain(certificate or key, key)
    except ssl.SSLError as error:
        named = ", ".join(filter(None, files))
        raise CommandError(f"expected certificates and a key in PEM in {named}: {error}") from None
    with user_errors():
        return NatsBus(
            options.bus,
            cluster=options.cluster,
            credentials=options.credentials,
            tls=tls,
            replicas=options.replicas,
        )


@contextmanager
def serving(options: argparse.Namespace) -> Iterator[None]:
    """Set up logging, and report a `ClusterError` from the block as a one-line error."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=options.log)
    try:
        yield
    except ClusterError as error:
        raise CommandError(str(error)) from None
