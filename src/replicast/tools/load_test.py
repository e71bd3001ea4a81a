"""Runs many bot clients against a server, and measures what each of them experiences."""

from __future__ import annotations

import logging
import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Final

from replicast.introspection import network_of
from replicast.link import Cause
from replicast.nodes.client.client import Client
from replicast.objects import events
from replicast.objects.schema import Schema
from replicast.system import NetworkBackend

log = logging.getLogger(__name__)

Script = Callable[[Client, int], object]

FRAME: Final = 1 / 60  # seconds between a bot's updates
PERIOD: Final = 1.0  # seconds between its readings
MEASURES: Final = ("join", "rtt", "loss", "down", "up", "silence", "tick_rate", "objects", "frame")


@dataclass
class BotResults:
    """The measurements of a group of bots, by name, and a count of each reason for failure."""

    samples: dict[str, list[float]] = field(default_factory=lambda: {m: [] for m in MEASURES})
    failures: Counter[str] = field(default_factory=Counter)
    full: int = 0  # how many of the failures were because the server was full

    def add(self, other: BotResults) -> None:
        """Merge another group's results into these."""
        for name, values in other.samples.items():
            self.samples[name] += values
        self.failures += other.failures
        self.full += other.full


class Bot:
    """One client in a load test, which adds its measurements to the shared results."""

    def __init__(self, client: Client, results: BotResults) -> None:
        self.client = client
        self.joined = False
        self._results = results
        self._began = self._heard = self._read_at = network_of(client).now
        self._silence = 0.0  # the longest since the last reading
        self._packets = 0
        self._totals = (0, 0, 0)
        client.on(events.Disconnected)(self._on_disconnected)
        client.on(events.Interrupted)(self._on_interrupted)

    def _on_disconnected(self, event: events.Disconnected) -> None:
        self._results.full += event.reason.cause is Cause.FULL
        self.fail(event.reason)

    def _on_interrupted(self, event: events.Interrupted) -> None:
        """Fail now, since the grace period may outlast the run and hide a server that has hung."""
        self.fail("the connection was interrupted: the server stopped answering")

    def fail(self, why: str) -> None:
        """Count a failure with this reason, and close the bot's client."""
        self._results.failures[str(why)] += 1
        self.client.close()

    def attempt(self, work: Callable[..., object], *arguments: object) -> None:
        """Call `work`. An exception fails only this bot, and each distinct error is logged once."""
        try:
            work(*arguments)
        except Exception as error:
            why = events.Reason(f"the script raised {type(error).__name__}: {error}")  # printable
            if why not in self._results.failures:
                log.exception("%r failed", self.client)
            self.fail(why)

    def update(self, now: float) -> None:
        """Update the client, and take a reading once every `PERIOD`."""
        client, stats = self.client, self.client.stats
        self.attempt(client.update)
        if not self.joined and client.ready:
            self.joined = True
            self._results.samples["join"].append(now - self._began)
            self._start_period(now)
            self._heard = now
        self._silence = max(self._silence, now - self._heard) if self.joined else 0.0
        if stats.packets_received != self._packets:
            self._packets, self._heard = stats.packets_received, now
        if self.joined and now - self._read_at >= PERIOD:
            self._read(now)

    def _start_period(self, now: float) -> None:
        stats = self.client.stats
        self._totals = stats.bytes_received, stats.bytes_sent, self.client.tick
        self._read_at, self._silence = now, 0.0

    def _read(self, now: float) -> None:
        client, before, seconds = self.client, self._totals, now - self._read_at
        reading = {
            "rtt": client.stats.rtt,
            "loss": client.stats.loss,
            "silence": self._silence,
            "objects": len(client.world),
        }
        self._start_period(now)
        rates = ((total - then) / seconds for total, then in zip(self._totals, before, strict=True))
        reading.update(zip(("down", "up", "tick_rate"), rates, strict=True))
        for name, value in reading.items():
            self._results.samples[name].append(value)


def run_bots(
    schema: Schema,
    address: str,
    starts: Iterable[tuple[int, float]],
    seconds: float,
    *,
    script: Script | None,
    network: NetworkBackend,
    progress: Callable[[int], bool],
    **options: Any,
) -> BotResults:
    """Run bots against the server at `address`, which may be an invite.

    `starts` has each bot's number, and after how many seconds it connects.
    `progress` is told how many are playing, and returns False to end the run early.
    """
    results, bots = BotResults(), list[Bot]()
    waiting = sorted(starts, key=lambda start: -start[1])
    began = network.now
    try:
        while (now := network.now) < began + seconds:
            while waiting and began + waiting[-1][1] <= now:
                number, _ = waiting.pop()
                client = Client(schema, address, name=f"bot {number}", network=network, **options)
                bots.append(bot := Bot(client, results))
                if script is not None:
                    bot.attempt(script, client, number)
            for bot in bots:
                bot.update(network.now)
            bots = [bot for bot in bots if not bot.client.closed]
            results.samples["frame"].append(network.now - now)
            if not progress(sum(bot.joined for bot in bots)) or not (bots or waiting):
                break
            network.sleep(now + FRAME - network.now)
        for bot in bots:
            if not bot.joined:
                where = address.partition("#")[0]
                bot.fail(f"not ready at the end: the server at {where} is slow, or not there")
        results.failures += Counter({"never started: the run ended first": len(waiting)})
    finally:
        for bot in bots:
            bot.client.close()
    return results


def percentile(ordered: list[float], share: float) -> float:
    """Return a percentile of sorted values by nearest rank, so that it is a measured value."""
    return ordered[max(0, math.ceil(share * len(ordered)) - 1)]
