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
PAUSE: Final = 0.003  # seconds between updates
Crafts = dict[int, dict[str, Any]]  # fields, by id


class StartedProcess(NamedTuple):
    invites: list[str]  # of the process's gateways


class Census(NamedTuple):
    zone: str
    players: int
    handoffs: int
    crafts: Crafts


def start(crew: ChildProcesses, url: str | None) -> list[str]:
    """Return the processes' names. Each sends `StartedProcess`, then a census when asked."""
    shares: dict[str, tuple[Sequence[str], int]] = {"the cluster": (atlas.zones, GATEWAYS)}
    if url is not None:
        shares = {f"zone {name}": ([name], 0) for name in atlas.zones}
        shares |= {f"gateway {number + 1}": ([], 1) for number in range(GATEWAYS)}
    for name, share in shares.items():
        crew.start(name, _serve, url, *share)
    return list(shares)


def crafts_of(crafts: list[Craft]) -> Crafts:
    return {
        craft.net.id: {
            "pos": tuple(craft.net.latest("pos")),
            "zone": craft.zone,
            "crossings": craft.crossings,
            "owner": craft.net.owner and craft.net.owner.name,
        }
        for craft in crafts
    }


def _census(zone: Zone) -> Census:
    crafts = crafts_of(zone.world.all(Craft))
    return Census(zone.name, len(zone.players), zone.stats.handoffs_sent, crafts)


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
        if pipe.poll(PAUSE):
            pipe.recv()
            pipe.send([_census(zone) for zone in worker.zones.values()])
