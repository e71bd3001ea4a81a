"""What one flooding process costs the other players.

On loopback, a server at 30 ticks a second moves 200 objects for 4 players, who share a process. A
third sends each flood for 2 s, as fast as it can: knocks; handshakes whose hellos hold the
costliest descriptions; and then, as an admitted client that joins again whenever it is dropped, the
rest. Values are as heavy as [the limits](limits.md#weight) allow, and go on to the other players.
Each time is the CPU of the server's longest update. A tick is lost when it is never run.
"""

import multiprocessing
import time
from multiprocessing.connection import Connection
from multiprocessing.synchronize import Barrier

import replicast as rc

from ..check import RunFailed
from ..figures import COUNT, MILLISECONDS, Figure, Sample
from ..flooder import SCHEMA, Drone, Flooder

SECONDS = 2
TICK_RATE, OBJECTS, PLAYERS = 30, 200, 4
PATIENCE = 60.0  # seconds for the processes to start

FLOODS = {
    "knocks": "knocks",
    "hellos": "hellos",
    "pieces": "packets of one-byte pieces",
    "messages": "refused messages",
    "steps": "frames of 131,000 steps",
    "records": "packets of state records",
    "overweight": "lists of a million items",
    "spawns": "10,000 spawns, then leaving",
    "despawns": "5,000 spawns, then despawns",
    "calls": "calls to everyone",
    "heavy_messages": "messages of nested lists",
    "nested": "a field of nested lists",
    "members": "a field that is a set",
    "references": "a field of references",
    "edits": "edits of nested lists",
    "text": "a field of text",
}
FIGURES = [
    *(Figure("flood", f"longest update: {title}", n, MILLISECONDS) for n, title in FLOODS.items()),
    Figure("flood", "ticks lost, in all", "lost", COUNT, first=0),
    Figure("flood", "longest that a player saw nothing move", "silence", MILLISECONDS),
]


def measure(seed: int) -> Sample:
    runs = {name: _withstand(name) for name in FLOODS}
    longest, lost, silence = zip(*runs.values(), strict=True)
    return dict(zip(runs, longest, strict=True)) | {"lost": sum(lost), "silence": max(silence)}


def _withstand(name: str) -> tuple[float, int, float]:
    """The longest update, the ticks lost and a player's longest silence."""
    server = rc.Server(SCHEMA, "127.0.0.1:0", tick_rate=TICK_RATE)
    drones = [server.spawn(Drone()) for _ in range(OBJECTS)]

    @server.on(rc.Tick)
    def fly(tick: rc.Tick) -> None:
        for drone in drones:
            drone.x += 1

    context = multiprocessing.get_context("spawn")
    start, (results, report) = context.Barrier(3), context.Pipe(duplex=False)
    jobs = {_flood: (name,), _play: (drones[0].net.id, report)}
    processes = [
        context.Process(target=job, args=(server.address, start, *more), daemon=True)
        for job, more in jobs.items()
    ]
    try:
        for process in processes:
            process.start()
        while start.n_waiting < len(processes) and all(p.is_alive() for p in processes):
            _update(server)
        if start.n_waiting == len(processes):
            start.wait(PATIENCE)
        longest, lost = _watch(server)
        while any(process.is_alive() for process in processes):
            _update(server)
        if any(process.exitcode for process in processes):
            raise RunFailed(f"the flood of {name} failed, or a player was disconnected")
        return longest, lost, results.recv()
    finally:
        for process in processes:
            process.kill()
        server.close()


def _watch(server: rc.Server) -> tuple[float, int]:
    start, first, longest = time.perf_counter(), server.tick, 0.0
    while (now := time.perf_counter()) < start + SECONDS:
        longest = max(longest, _update(server))
    server.update()
    return longest, max(0, int((now - start) * TICK_RATE) - (server.tick - first))


def _update(server: rc.Server) -> float:
    began = time.process_time()
    server.update()
    spent = time.process_time() - began
    time.sleep(max(0.0, 1 / 120 - spent))  # as `run` does
    return spent


def _flood(address: str, start: Barrier, name: str) -> None:
    bursts = getattr(Flooder(address), name)()
    start.wait(PATIENCE)
    end = time.perf_counter() + SECONDS
    while time.perf_counter() < end:
        next(bursts)


def _play(address: str, start: Barrier, id: int, report: Connection) -> None:
    clients = [rc.Client(SCHEMA, address) for _ in range(PLAYERS)]
    while not all(client.ready or client.closed for client in clients):
        for client in clients:
            client.update()
        time.sleep(1 / 120)
    start.wait(PATIENCE)
    began, silence = time.perf_counter(), 0.0
    seen = dict.fromkeys(clients, (0, began))
    while time.perf_counter() < began + SECONDS:
        for client, (x, since) in seen.items():
            client.update()
            silence = max(silence, time.perf_counter() - since)
            if (moved := client.world.get(id).x) != x:
                seen[client] = moved, time.perf_counter()
        time.sleep(1 / 120)
    if not all(client.ready for client in clients):
        raise SystemExit(1)
    report.send(silence)
