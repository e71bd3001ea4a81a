"""Checks on the peers' reports after the host has been killed.

Each yields the faults that it finds.
"""

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from replicast.demos.arena.check import MAX_FAULTS, Verdict
from replicast.demos.arena.game import ROUNDED
from replicast.demos.comparison import Snapshot, differences
from replicast.demos.mesh.bot_process import Report

Reports = Mapping[str, Report]


def hosts(reports: Reports) -> list[str]:
    """Return the names of the peers that believe they are the host."""
    return [name for name, report in reports.items() if report.is_host]


def disputes(reports: Reports) -> Iterator[str]:
    """Yield a fault unless there is one host, and all peers agree on the host and the players."""
    if len(claimants := hosts(reports)) != 1:
        yield f"{' and '.join(claimants)} each claim to host" if claimants else "there is no host"
        return
    everyone = sorted(report.player for report in reports.values())
    for name, report in reports.items():
        if report.host != reports[claimants[0]].player:
            yield f"{name} takes player {report.host} for the host"
        if report.players != everyone:
            yield f"{name} has the players {report.players}, not {everyone}"


def shipless(reports: Reports) -> Iterator[str]:
    """Yield a fault for each player whose ship is missing on some peer."""
    for name, report in reports.items():
        owners = {ship["net.owner"] for ship in _all(report.world, "Ship").values()}
        yield from (f"{name} has no ship of player {id}" for id in set(report.players) - owners)


def stalls(earlier: Reports, later: Reports, bots: Collection[int]) -> Iterator[str]:
    """Yield a fault if a peer's match clock has stopped, or a bot's ship has not turned there."""
    for name, report in later.items():
        before, after = earlier[name].world, report.world
        if _clock(after) <= _clock(before):
            yield f"the clock stands still for {name}"
        for label, ship in _all(after, "Ship").items():
            owner, former = ship["net.owner"], before.get(label, ship)
            if owner in bots and ship["heading"] == former["heading"]:
                yield f"{name} does not see player {owner} steer"


def losses(earlier: Reports, later: Reports) -> Iterator[str]:
    """Yield a fault if the match, a pickup or a survivor's ship is lost, or the clock went back."""
    survivors = {report.player for report in later.values()}
    for name, report in later.items():
        before, after = earlier[name].world, report.world
        for label in _all(before, "Match") | _all(before, "Pickup"):
            if label not in after:
                yield f"{name} has lost {label}"
        for label, ship in _all(before, "Ship").items():
            owner = ship["net.owner"]
            if owner in survivors and after.get(label, {}).get("net.owner") != owner:
                yield f"{name} has lost {label} of player {owner}"
        if _clock(after) < _clock(before):
            yield f"the clock has gone back for {name}"


def verdicts(reports: Reports) -> dict[str, Verdict]:
    """Compare each peer's world with the host's. The match must be paused first."""
    host = hosts(reports)[0]
    truth, found = reports[host].world, {}
    for name in reports.keys() - {host}:
        faults = list(differences(reports[name].world, truth, ROUNDED, "the host"))
        values = sum(map(len, truth.values()))
        found[name] = Verdict(faults=faults[:MAX_FAULTS], values=values, final=True)
    return found


def _all(world: Snapshot, cls: str) -> dict[str, dict[str, Any]]:
    return {label: fields for label, fields in world.items() if label.startswith(f"{cls}#")}


def _clock(world: Snapshot) -> int:
    return max((match["clock"] for match in _all(world, "Match").values()), default=0)
