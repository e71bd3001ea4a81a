"""Run bots against a server of your own, and report what they went through."""

import argparse
import contextlib
import inspect
import json
import math
import multiprocessing
import signal
import sys
import time
from concurrent.futures import ProcessPoolExecutor, wait
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TimeRemainingColumn

import replicast as rc
from replicast.cli import load_report
from replicast.cli.subcommands import CommandError, user_errors
from replicast.cli.targets import find, find_schema
from replicast.demos.options import number
from replicast.system import RealNetwork
from replicast.tools.load_test import BotResults, Script, run_bots

JOINS_PER_SECOND = 100
SPARE_FILES = 64
FLAGS = {  # how a client's errors name its arguments, and how this command does
    "server_key=rc.ANY_KEY": "--server-key any",
    "server_key=": "--server-key",
    "server_key": "--server-key",
    "rendezvous=": "--rendezvous",
}

_shared: list[Any] = []  # in a worker: each worker's count of bots, and the request to stop


def configure(parser: argparse.ArgumentParser) -> None:
    """Declare the arguments of `replicast load`."""
    add, seconds, share = parser.add_argument, number(float, 0, 60), number(float, 0, 1)
    add("schema", metavar="SCHEMA", help="module:name, or path/to/file.py:name")
    add("address", metavar="INVITE", help="the server's invite, or its host:port")
    add("--clients", type=number(int, 1, 100_000), default=10, metavar="N", help="(default: 10)")
    add(
        "--seconds",
        type=number(float, 0.1, math.inf),
        default=10,
        metavar="SECONDS",
        help="(default: 10)",
    )
    add("--script", metavar="MODULE:NAME", help="a function (client, number) that sets a bot up")
    add(
        "--ramp",
        type=number(float, 0, math.inf),
        metavar="SECONDS",
        help="spread the joins over this",
    )
    add("--processes", type=number(int, 1, 61), default=1, metavar="N", help="(default: 1)")
    add("--token", default="", help="for the server's JoinRequested handlers")
    add(
        "--server-key",
        type=_server_key,
        metavar="HEX",
        help="the server's public key, if there is no invite; 'any' sends the token to any server",
    )
    add("--rendezvous", metavar="ADDRESS", help="for an invite that has a room code")
    add("--json", action="store_true", help="print the report as JSON")
    add = parser.add_argument_group("network conditions, in each direction").add_argument
    add("--latency", type=seconds, default=0.0, metavar="SECONDS", help="as in 0.05")
    add("--jitter", type=seconds, default=0.0, metavar="SECONDS")
    add("--loss", type=share, default=0.0, metavar="SHARE", help="0.05 is 5%%")
    add("--duplicate", type=share, default=0.0, metavar="SHARE")
    add(
        "--bandwidth",
        type=number(float, 1, math.inf),
        metavar="BYTES",
        help="a second, for each bot",
    )


def _server_key(text: str) -> object:
    return rc.ANY_KEY if text.lower() == "any" else text


def run(options: argparse.Namespace) -> int:
    """Run the load test and print its report. Return 1 if any bot failed."""
    schema, _ = _find_game(options)
    _check_settings(schema, options)
    plan = argparse.Namespace(**{k: v for k, v in vars(options).items() if k != "command"})
    results = _supervise(plan, min(options.processes, options.clients))
    report = load_report.summarize(results, options.clients)
    if options.json:
        sys.stdout.write(json.dumps(report, indent=2) + "\n")
    else:
        load_report.show(report, Console(highlight=False, markup=False, emoji=False))
    return 1 if results.failures else 0


def _client_options(options: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(options, name) for name in ("token", "server_key", "rendezvous")}


def _check_settings(schema: rc.Schema, options: argparse.Namespace) -> None:
    """Check the options by making a client, which sends nothing as it is never updated."""
    with user_errors():
        try:
            rc.Client(schema, options.address, **_client_options(options)).close()
        except ValueError as error:
            message = str(error)
            for argument, flag in FLAGS.items():
                message = message.replace(argument, flag)
            raise CommandError(message) from None


def _find_game(options: argparse.Namespace) -> tuple[rc.Schema, Script | None]:
    schema = find_schema(options.schema)
    script = options.script and find(options.script, "function", inspect.isfunction)
    lazy = inspect.iscoroutinefunction, inspect.isgeneratorfunction, inspect.isasyncgenfunction
    if any(test(script) for test in lazy):  # calling it would run none of it
        advice = "a script is a plain function that registers handlers, as with client.on(rc.Tick)"
        raise CommandError(f"{options.script} is async or a generator; {advice}")
    return schema, script


def _supervise(plan: argparse.Namespace, workers: int) -> BotResults:
    """Run the bots in worker processes, show their progress, and merge their results.

    Ctrl-C ends the run early, and what was measured is still reported.
    """
    context = multiprocessing.get_context("spawn")
    playing, stop = context.Array("i", workers, lock=False), context.Value("b", lock=False)
    columns = BarColumn(), TimeRemainingColumn(), "{task.description}"
    with (
        ProcessPoolExecutor(workers, context, _begin_work, (playing, stop)) as pool,
        Progress(*columns, console=Console(stderr=True), transient=True) as progress,
    ):
        jobs = [pool.submit(_work, plan, index, workers) for index in range(workers)]
        bar, began = progress.add_task("", total=plan.seconds), time.monotonic()
        try:
            while wait(jobs, timeout=0.1).not_done:
                count = f"{sum(playing):,} of {plan.clients:,} bots playing"
                progress.update(bar, completed=time.monotonic() - began, description=count)
        except KeyboardInterrupt:
            stop.value = 1
    results = BotResults()
    for job in jobs:
        results.add(job.result())
    return results


def _begin_work(*shared: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _shared[:] = shared


def _work(plan: argparse.Namespace, index: int, workers: int) -> BotResults:
    (playing, stop), (schema, script) = _shared, _find_game(plan)
    supervisor = multiprocessing.parent_process()

    def progress(count: int) -> bool:
        playing[index] = count
        return not stop.value and supervisor is not None and supervisor.is_alive()

    ramp = (
        min(plan.clients / JOINS_PER_SECOND, plan.seconds / 2) if plan.ramp is None else plan.ramp
    )
    starts = [(n, ramp * n / plan.clients) for n in range(index, plan.clients, workers)]
    faults = {n: getattr(plan, n) for n in ("latency", "jitter", "loss", "duplicate", "bandwidth")}
    _allow_sockets(len(starts))
    return run_bots(
        schema,
        plan.address,
        starts,
        plan.seconds,
        script=script,
        network=RealNetwork(),
        progress=progress,
        conditions=rc.Conditions(**faults) if any(faults.values()) else None,
        **_client_options(plan),
    )


def _allow_sockets(count: int) -> None:
    """Raise the limit on open files, often only 256 or 1,024, to allow a socket per bot."""
    with contextlib.suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 <= soft < count + SPARE_FILES:
            resource.setrlimit(resource.RLIMIT_NOFILE, (count + SPARE_FILES, hard))
