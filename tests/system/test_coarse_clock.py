"""asyncio's clock moves in steps of 1/64 s on Windows before Python 3.13."""

import asyncio
import time
from types import SimpleNamespace

import replicast as rc

STEP = 1 / 64


class Comet(rc.Replica):
    pass


def test_nodes_that_share_a_loop_update_at_most_once_in_a_step_of_its_clock(monkeypatch):
    monkeypatch.setattr(time, "get_clock_info", lambda name: SimpleNamespace(resolution=STEP))
    monkeypatch.setattr(asyncio.BaseEventLoop, "time", lambda _: time.perf_counter() // STEP * STEP)
    steps = []

    class Counted(rc.Server):
        def update(self):
            steps.append(asyncio.get_running_loop().time())
            super().update()

    async def main():
        schema = rc.Schema("sky", [Comet])
        with Counted(schema, "127.0.0.1:0") as server, rc.Client(schema, server.invite) as client:
            tasks = [asyncio.create_task(server.run_async())]
            await asyncio.sleep(0)
            tasks.append(asyncio.create_task(client.run_async()))
            await server.wait_until(lambda: len(steps) == 10)
        await asyncio.gather(*tasks)

    asyncio.run(main())
    assert len(set(steps)) == len(steps)
