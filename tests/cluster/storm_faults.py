"""The faults of a cluster's storm, and the checker that they explain every lost connection."""

from collections import Counter

from simulation.outages import SLACK, Outages

import replicast as rc

CLUSTER = "the cluster"  # the far end of each account's line
JOIN_TIMEOUT = 10.0  # a client's own, by default


class Faults:
    """Breaks a rig's workers, gateways, clients and bus. `clients` holds a client by account."""

    def __init__(self, rig, dice, clients, timeout, narrow_bus):
        self.narrow_bus = narrow_bus  # which, like a lossy one, can hold up a login or a handoff
        self.rig, self.dice, self.clients, self.timeout = rig, dice, clients, timeout
        self.outages = Outages(rig.net)
        self.counts = Counter()
        self.cut_off = set()  # from the bus
        self.gateway_crashes = []  # their times
        self.bus_back_at = self.sampled_at = rig.net.now

    def strike(self):
        (fault,) = self.dice.choices(list(WEIGHTS), list(WEIGHTS.values()))
        self.counts[fault.__name__] += 1
        fault(self)

    def a_worker(self):
        busy = [worker for worker in self.rig.workers if worker.zones]
        return self.dice.choice(busy if busy and self.dice.random() < 0.85 else self.rig.workers)

    def a_gateway(self):
        return self.dice.choice(self.rig.gateways)

    def a_client(self):
        """Return a gateway instead if every client's login has failed."""
        running = [client for client in self.clients.values() if not client.closed]
        return self.dice.choice(running or self.rig.gateways)

    def a_socket(self):
        return self.dice.choice([self.a_client, self.a_gateway])()

    def crash_worker(self):
        self.rig.net.crash(worker := self.a_worker())
        if self.dice.random() < 0.5:
            self.rig.bus.cut(worker)  # so that its last words are lost
        self.rig.worker(capacity=self.dice.choice([1, 2]))

    def drain_worker(self):
        self.a_worker().drain()
        self.rig.worker(capacity=2)

    def crash_gateway(self):
        rig, number = self.rig, self.dice.randrange(2)
        rig.net.crash(rig.gateways[number])
        rig.gateways[number] = rig.gateway(f"gate{number}:7777")
        self.gateway_crashes.append(rig.net.now)
        for account in self.clients:  # a client finds out only by its timeout
            self.outages.lose_contact(account, CLUSTER, self.timeout)

    def restart_bus(self):
        self.rig.bus.restart(seconds := self.dice.choice([0.05, 1.0]))
        self.bus_back_at = self.rig.net.now + seconds

    def cut_from_bus(self):
        process = self.dice.choice([self.a_worker, self.a_worker, self.a_gateway])()
        self.rig.bus.cut(process, self.dice.choice([None, "up", "down"]))
        self.cut_off.add(process)

    def stall(self):
        node = self.dice.choice([self.a_worker, self.a_gateway, self.a_client])()
        self.outages.stall(node, self.dice)

    def cut_client(self):
        client, gateways = self.a_client(), self.dice.choice([self.rig.gateways, self.a_gateway()])
        if self.dice.random() < 0.3:
            self.outages.cut(client, gateways)
        else:
            self.outages.cut_one_way(client, gateways, self.dice)

    def narrow(self):
        self.outages.narrow(self.a_socket(), self.dice)

    def shrink_mtu(self):
        self.outages.shrink_mtu(self.a_socket(), self.dice)

    def heal(self):
        self.rig.bus.heal()
        self.outages.heal()
        self.cut_off.clear()

    def end_stalls(self):
        for node in self.rig.net.nodes:
            self.rig.net.resume(node)

    # What they explain

    def cut_a_join_short(self, client, reason):
        """Whether a gateway crashed before it could tell a new client the cluster's timeout."""
        since = self.rig.net.now - JOIN_TIMEOUT
        crashed = any(abs(at - since) < SLACK for at in self.gateway_crashes)
        return crashed and reason.cause is rc.Cause.NO_ANSWER and client.zone is None

    def sample(self):
        """Note which accounts cannot reach their zone now. Call it at every step."""
        rig, net, outages = self.rig, self.rig.net, self.outages
        seconds, self.sampled_at = net.now - self.sampled_at, net.now
        outages.sample(())
        zones = [
            zone
            for worker in rig.workers
            if worker not in self.cut_off and not net.is_paused(worker)
            for zone in worker.zones.values()
            if zone.ready
        ]
        served = {player.account for zone in zones for player in zone.players}
        is_whole = len(zones) == len(rig.atlas.zones) and not (rig.bus.loss or self.narrow_bus)
        carries = net.now > self.bus_back_at and all(
            gateway.ready and gateway not in self.cut_off for gateway in rig.gateways
        )
        for account, client in self.clients.items():
            reaches = client.closed or all(
                net.reaches(client, it) and net.reaches(it, client) for it in rig.gateways
            )
            if not (carries and reaches and (is_whole or (client.ready and account in served))):
                outages.lose_contact(account, CLUSTER, seconds)
            elif any(map(outages.is_limited, [client, *rig.gateways])):
                outages.lose_contact(account, CLUSTER, 0)  # which counts only as slow


WEIGHTS = {
    Faults.crash_worker: 26,
    Faults.drain_worker: 9,
    Faults.crash_gateway: 8,
    Faults.restart_bus: 7,
    Faults.cut_from_bus: 10,
    Faults.stall: 15,
    Faults.cut_client: 7,
    Faults.narrow: 5,
    Faults.shrink_mtu: 6,
    Faults.heal: 7,
}


class Disconnects:
    """Without this checker a storm would converge by losing its clients, which are not compared."""

    def __init__(self, outages, timeout, grace, fail):
        self.outages, self.timeout, self.grace, self.fail = outages, timeout, grace, fail
        self.clear_at = {}  # by account: when its zone last had nothing waiting for it

    def sample(self, zones):
        for player in (player for zone in zones for player in zone.players):
            if not player.stats.backlog:
                self.clear_at[player.account] = self.outages.net.now

    def interrupted(self, account):
        self.require_silence(account, self.timeout, "an interruption")

    def ended(self, account, reason):
        cause = reason.cause
        if cause in (rc.Cause.TIMED_OUT, rc.Cause.EXPIRED):
            self.require_silence(account, self.timeout + self.grace, reason)
        elif cause in (rc.Cause.NO_ANSWER, rc.Cause.NO_ZONE):
            self.require_silence(account, self.timeout, reason)
        elif cause is rc.Cause.OVERFLOW and not self.outages.explain_overflow(
            account, CLUSTER, self.clear_at.get(account, 0)
        ):
            self.fail(f"unexplained: {account} overflowed on a line that was clear")

    def require_silence(self, account, seconds, what):
        if not self.outages.explain_timeout(account, CLUSTER, seconds):
            self.fail(f"unexplained: no fault kept {account} silent for {seconds:g} s ({what})")
