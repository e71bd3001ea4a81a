"""The demo's servers. With no bus they share one process, and on NATS each has its own."""

from collections.abc import Sequence
from contextlib import ExitStack
from multiprocessing.connection import Connection
from typing import Any, Final, NamedTuple

from replicast.cluster import ClusterError, Gateway, LocalBus, NatsBus, Worker, Zone
from replicast.demos import DemoError
from replicast.demos.processes import ChildProcesses
from replicast.demos.zones.game import Craft, atlas

GATEWAYS: Final = 2
UPDATE_INTERVAL: Final = 0.003  # seconds between updates
Crafts = dict[int, dict[str, Any]]  # fields, by id


class StartedProcess(NamedTuple):
    """The message that a server process sends once its zones and gateways are ready."""

    invites: list[str]  # of the process's gateways


class ZoneReport(NamedTuple):
    """One zone's counts and crafts, for the final check."""

    zone: str
    players: int
    handoffs: int
    crafts: Crafts


def start(children: ChildProcesses, url: str | None) -> list[str]:
    """Start the server processes, and return their names.

    Each sends `StartedProcess`, and then zone reports on request.
    """
    shares: dict[str, tuple[Sequence[str], int]] = {"the cluster": (atlas.zones, GATEWAYS)}
    if url is not None:
        shares = {f"zone {name}": ([name], 0) for name in atlas.zones}
        shares |= {f"gateway {number + 1}": ([], 1) for number in range(GATEWAYS)}
    for name, share in shares.items():
        children.start(name, _serve, url, *share)
    return list(shares)


def crafts_of(crafts: list[Craft]) -> Crafts:
    """Return the fields that the final check compares, by craft id."""
    return {
        craft.net.id: {
            "pos": tuple(craft.net.latest("pos")),
            "zone": craft.zone,
            "crossings": craft.crossings,
            "owner": craft.net.owner and craft.net.owner.name,
        }
        for craft in crafts
    }


def _zone_report(zone: Zone) -> ZoneReport:
    crafts = crafts_of(zone.world.all(Craft))
    return ZoneReport(zone.name, len(zone.players), zone.stats.handoffs_sent, crafts)


def _serve(pipe: Connection, url: str | None, zones: Sequence[str], gateway_count: int) -> None:
    with ExitStack() as stack:
        try:
            bus = LocalBus() if url is None else NatsBus(url, cluster="replicast-demo")
            worker = stack.enter_context(Worker(atlas, bus=bus, zones=zones))
            gateways = [Gateway("127.0.0.1:0", bus=bus) for _ in range(gateway_count)]
            for gateway in gateways:
                stack.enter_context(gateway)
            _run(pipe, worker, len(zones), gateways)
        except (ClusterError, ValueError) as error:
            raise DemoError(str(error)) from None


def _run(pipe: Connection, worker: Worker, zone_count: int, gateways: list[Gateway]) -> None:
    started = False
    while True:
        for each in (worker, *gateways):
            each.update()
        if not started and len(worker.zones) == zone_count and all(g.ready for g in gateways):
            pipe.send(StartedProcess([gateway.invite for gateway in gateways]))
            started = True
        if pipe.poll(UPDATE_INTERVAL):
            pipe.recv()
            pipe.send([_zone_report(zone) for zone in worker.zones.values()])
