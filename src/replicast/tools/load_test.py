"""Clients in numbers, and what each of them went through."""

from __future__ import annotations

import logging
import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Final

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
    samples: dict[str, list[float]] = field(default_factory=lambda: {m: [] for m in MEASURES})
    failures: Counter[str] = field(default_factory=Counter)
    full: int = 0  # how many of the failures were for want of a seat

    def add(self, other: BotResults) -> None:
        for name, values in other.samples.items():
            self.samples[name] += values
        self.failures += other.failures
        self.full += other.full


class Bot:
    def __init__(self, client: Client, findings: BotResults) -> None:
        self.client = client
        self.joined = False
        self._findings = findings
        self._began = self._heard = self._read_at = client._network.now
        self._silence = 0.0  # the longest since the last reading
        self._packets = 0
        self._totals = (0, 0, 0)
        client.on(events.Disconnected)(self._on_disconnected)
        client.on(events.Interrupted)(self._on_interrupted)

    def _on_disconnected(self, event: events.Disconnected) -> None:
        self._findings.full += event.reason.cause is Cause.FULL
        self.fail(event.reason)

    def _on_interrupted(self, event: events.Interrupted) -> None:
        """The grace period may outlast the run, and must not hide a server that has hung."""
        self.fail("the connection was interrupted: the server stopped answering")

    def fail(self, why: str) -> None:
        self._findings.failures[str(why)] += 1
        self.client.close()

    def attempt(self, work: Callable[..., object], *arguments: object) -> None:
        """The script's exception ends its bot alone. Each kind is logged once."""
        try:
            work(*arguments)
        except Exception as error:
            why = events.Reason(f"the script raised {type(error).__name__}: {error}")  # printable
            if why not in self._findings.failures:
                log.exception("%r failed", self.client)
            self.fail(why)

    def update(self, now: float) -> None:
        client, stats = self.client, self.client.stats
        self.attempt(client.update)
        if not self.joined and client.ready:
            self.joined = True
            self._findings.samples["join"].append(now - self._began)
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
            self._findings.samples[name].append(value)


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
    findings, bots = BotResults(), list[Bot]()
    waiting = sorted(starts, key=lambda start: -start[1])
    began = network.now
    try:
        while (now := network.now) < began + seconds:
            while waiting and began + waiting[-1][1] <= now:
                number, _ = waiting.pop()
                client = Client(schema, address, name=f"bot {number}", network=network, **options)
                bots.append(bot := Bot(client, findings))
                if script is not None:
                    bot.attempt(script, client, number)
            for bot in bots:
                bot.update(network.now)
            bots = [bot for bot in bots if not bot.client.closed]
            findings.samples["frame"].append(network.now - now)
            if not progress(sum(bot.joined for bot in bots)) or not (bots or waiting):
                break
            network.sleep(now + FRAME - network.now)
        for bot in bots:
            if not bot.joined:
                where = address.partition("#")[0]
                bot.fail(f"not ready at the end: the server at {where} is slow, or not there")
        findings.failures += Counter({"never started: the run ended first": len(waiting)})
    finally:
        for bot in bots:
            bot.client.close()
    return findings


def percentile(ordered: list[float], share: float) -> float:
    """By nearest rank, so it is a value that was measured."""
    return ordered[max(0, math.ceil(share * len(ordered)) - 1)]
