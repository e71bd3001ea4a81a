"""A cluster's randomized simulation."""

from contextlib import suppress
from random import Random

from cluster.realm import CLASSES, Count, Cursor, Pack, Rig, Shield, Ship, atlas, record, setup

import replicast as rc
from replicast.cluster.bus.protocol import zone_subject
from replicast.cluster.persistence.records import CALLS, Transfer
from replicast.cluster.persistence.recovery import recover
from replicast.storage.stored_names import stored_name

STEP = 1 / 60
WAITS = (0, 0, 0.05, 0.4)  # seconds that the login service takes
GOLD = 1000  # that each ship of a zone's `setup` starts with
STRANGER = "stranger"  # the token that it refuses
FAILED = (rc.Cause.NO_ANSWER, rc.Cause.NO_ZONE)  # how a login may end in a storm


class Trade(rc.Message):
    """Asks that the sender's ship trade with another, in its zone or across a border."""


SCHEMA = rc.Schema("realm", [*CLASSES, Trade])


def answer(request):
    if request.token == STRANGER:
        request.refuse()
    else:
        request.admit(account=request.token)


class Storm:
    """Ships that roam four tiles and a cave, while everything that carries them fails at random."""

    def __init__(self, seed):
        self.random = random = Random(seed)
        self.heard = {}  # by player: the numbers that any zone has had from them
        self.violations = []
        self.payments = {True: 0, False: 0}  # by whether the payee was in the payer's zone
        self.deferred = []  # requests, with the time at which each is answered
        self.players = {}  # by account: the ids that zones have announced as joined
        game = atlas(
            self.setup, SCHEMA, columns=2, rows=2, lease=0.6, checkpoint=1.0, tick_rate=20, grace=60
        )
        bus = {
            "latency": random.choice([0.001, 0.02]),
            "max_payload": random.choice([4096, 1 << 20]),
        }
        self.rig = rig = Rig(game, seed, bus, step=STEP, jitter=0.01)
        rig.net.attach(self)
        self.clients, self.restored, self.despawns = {}, {}, {}  # by account
        self.strangers = []
        self.formers = []  # the clients whose accounts have logged in again
        for number in range(3):
            self.log_in(f"player{number}", number % 2)
        rig.net.run_until(lambda: all(client.ready for client in self.clients.values()))
        self.cursors = {
            name: client.spawn(Cursor()).net.id for name, client in self.clients.items()
        }
        rig.net.run(0.3)
        for zone in rig.zones.values():
            zone.checkpoint()
        rig.net.run(0.3)
        self.ids = {obj.net.id for zone in rig.zones.values() for obj in zone.world}
        self.ships = {name: rig.ship_of(client).net.id for name, client in self.clients.items()}
        self.sent, self.gold = 0, 4 * GOLD * len(rig.atlas.zones)

    def setup(self, zone):
        setup(zone)
        zone.on(Count)(lambda m: self.heard.setdefault(m.net.sender.name, []).append(m.number))
        zone.on(Trade)(lambda message: self.trade(zone, message.net.sender))
        zone.on(rc.Violation)(self.violations.append)
        zone.on(rc.JoinRequested)(self.ask)
        zone.on(rc.Joined)(
            lambda e: self.players.setdefault(e.player.account, set()).add(e.player.id)
        )
        ships = [zone.spawn(Ship(pos=self.spot(), gold=GOLD)) for _ in range(4)]
        zone.tie(ships[0], ships[1], zone.spawn(Pack()))
        zone.share(ships[2])

    # Logins

    def dial(self, token, gateway):
        invite, net = self.rig.gateways[gateway].invite, self.rig.net
        return rc.Client(self.rig.atlas.schema, invite, name=token, token=token, network=net)

    def log_in(self, account, gateway):
        """Log in to an account. Its former client, if any, goes silent, and may have crashed."""
        if (former := self.clients.get(account)) is not None:
            self.formers.append((account, former))
            if not former.closed and self.random.random() < 0.5:
                self.rig.net.crash(former)
        client = self.clients[account] = self.dial(account, gateway)
        self.restored[account] = record(client, rc.Restored)
        self.despawns[account] = record(client, rc.Despawned)
        return client

    def ask(self, request):
        if wait := self.random.choice(WAITS):
            request.defer()
            self.deferred.append((self.rig.net.now + wait, request))
        else:
            answer(request)

    def update(self):
        """The network calls this at each step, as it does a node's."""
        while self.deferred and self.deferred[0][0] <= self.rig.net.now:
            answer(self.deferred.pop(0)[1])

    def try_a_login(self):
        gateway = self.random.randrange(2)
        account = self.random.choice([STRANGER, *self.clients])
        if self.rig.gateways[gateway].ready and account == STRANGER:
            self.strangers.append(self.dial(STRANGER, gateway))
        elif self.rig.gateways[gateway].ready and self.clients[account].ready:
            self.log_in(account, gateway)

    def finish_logins(self):
        """A login may have failed with its gateway or its zone, and is then made again."""
        for account, client in list(self.clients.items()):
            self.rig.net.run_until(lambda client=client: client.ready or client.closed, 30)
            if client.closed:
                assert not self.despawns[account] and client.reason.cause in FAILED, client.reason
                again = self.log_in(account, 0)
                self.rig.net.run_until(lambda again=again: again.ready)

    def take_over_in_calm(self):
        """With every zone up, a login finds its player in whichever of them has it."""
        for account in list(self.clients)[:1]:
            former, net = self.clients[account], self.rig.net
            owned = {obj.net.id for obj in former.world if obj.net.mine}
            client = self.log_in(account, 1)
            net.run_until(lambda client=client: client.ready)
            assert client.player.id == former.player.id, f"{account} is a new player"
            assert client.zone == former.zone
            assert {obj.net.id for obj in client.world if obj.net.mine} == owned

    # Play

    def spot(self):
        return self.random.uniform(70, 130), self.random.uniform(70, 130)

    def speak(self):
        for account, client in self.clients.items():
            client.send(Count(number=self.sent))
            if cursor := client.world.get(self.cursors[account]):
                with suppress(rc.AuthorityError):  # between a restored zone's word and its download
                    cursor.count += 1
        self.sent += 1

    def pay(self, zone, payer, payee):
        gold = self.random.randint(0, payer.gold // 2)
        self.payments[payee in zone.world] += 1
        payer.gold -= gold
        if payee in zone.world:
            payee.gold += gold
        else:
            payee.receive(gold)

    def trade(self, zone, player):
        ships = zone.world.all(Ship)
        for own in [ship for ship in ships if ship.net.owner is player]:
            self.pay(zone, self.random.choice(ships), own)
            self.pay(zone, own, self.random.choice(ships + zone.ghosts(Ship)))

    def gold_in_storage(self):
        """Count the gold that would be left if every process died now."""
        zones = {
            name: recover(name, self.rig.bus._logs[zone_subject(name)], SCHEMA)
            for name in self.rig.atlas.zones
        }
        total, transfers = 0, [zone.contents for zone in zones.values()]
        for name, zone in zones.items():
            sent = [it for it in zone.outbox if it.number > zones[it.zone].received.get(name, 0)]
            for delivery in zone.inbox + sent:
                if delivery.transfer:
                    transfers.append(Transfer.unpack(delivery.transfer))
                elif getattr(call := CALLS.unpack(delivery.call), "name", "") == "receive":
                    total += Ship.gold.kind.unpack(call.arguments)
        ships = [it for each in transfers for it in each.snapshots.values() if it.cls == "Ship"]
        return total + sum(
            int.from_bytes(it.fields[stored_name(Ship.gold)], "little") for it in ships
        )

    def play(self):
        random, zones = self.random, list(self.rig.zones.values())
        self.speak()
        random.choice(list(self.clients.values())).send(Trade())
        for zone in zones:
            if not (ships := zone.world.all(Ship)):
                continue
            self.pay(zone, random.choice(ships), random.choice(ships + zone.ghosts(Ship)))
            ship, roll = random.choice(ships), random.random()
            if roll < 0.4:
                ship.pos = self.spot()
            elif roll < 0.5:
                zone.hand_off(ship, random.choice(self.rig.atlas.zones))
            elif roll < 0.6:
                ship.target = random.choice(ships + zone.ghosts(Ship))
            elif roll < 0.7:
                ship.net.remove(Shield) if ship.net.get(Shield) else ship.net.add(Shield())
            elif roll < 0.8:
                ship.cargo.append(str(self.sent))
                ship.chart = random.randbytes(random.choice([10, 6000]))
            elif roll < 0.85:
                ship.net.groups = random.choice([(), ["red"]])
            elif others := zone.ghosts(Ship):
                random.choice(others).hit(1)

    def upset(self):
        rig, random = self.rig, self.random
        worker, number, roll = random.choice(rig.workers), random.randrange(2), random.random()
        if roll < 0.35:
            rig.net.crash(worker)
            rig.worker(capacity=random.choice([1, 2]))
        elif roll < 0.5:
            worker.drain()
            rig.worker(capacity=2)
        elif roll < 0.6:
            rig.bus.cut(worker)
        elif roll < 0.7:
            rig.bus.restart(random.choice([0.05, 1.0]))
        elif roll < 0.85:
            rig.net.crash(rig.gateways[number])
            rig.gateways[number] = rig.gateway(f"gate{number}:7777")
        else:
            rig.bus.heal()

    def run(self):
        rig = self.rig
        rig.worker()
        rig.net.loss, rig.bus.loss = self.random.choice([0, 0.1]), self.random.choice([0, 0.05])
        for _ in range(120):
            self.play()
            if self.random.random() < 0.08:
                self.upset()
                assert self.gold_in_storage() == self.gold
            if self.random.random() < 0.015:
                self.try_a_login()
            rig.net.run(3 * STEP)
            running = [
                name for worker in rig.workers for name, z in worker.zones.items() if z.ready
            ]
            owned = [obj.net.id for zone in rig.zones.values() for obj in zone.world]
            assert len(running) == len(set(running)) and len(owned) == len(set(owned))
        rig.net.loss = rig.bus.loss = 0
        rig.bus.heal()
        rig.worker()
        rig.net.run(6)
        self.finish_logins()
        self.take_over_in_calm()
        assert not any(stranger.ready for stranger in self.strangers)
        for stranger in self.strangers:
            stranger.close()
        rig.settle(0.5)
        self.speak()  # a restore may have cost a player all that they said before
        rig.net.run(0.5)
        self.judge()

    def judge(self):
        assert not self.violations and self.players.keys() == self.clients.keys()
        zones = self.rig.zones.values()
        assert all(len(ids) == 1 for ids in self.players.values()), self.players
        assert sorted(obj.net.id for zone in zones for obj in zone.world) == sorted(self.ids)
        assert sum(ship.gold for zone in zones for ship in zone.world.all(Ship)) == self.gold
        assert self.gold_in_storage() == self.gold and all(self.payments.values())
        assert sorted(p.account for zone in zones for p in zone.players) == sorted(self.clients)
        for _, former in self.formers:
            assert former not in self.rig.net.nodes or former.closed
        for account, client in self.clients.items():
            numbers, gone = self.heard[account], self.despawns[account]
            assert client.ready and numbers[-1] == self.sent - 1
            whole = not self.restored[account] and account not in dict(self.formers)
            assert numbers == (list(range(self.sent)) if whole else sorted(set(numbers)))
            assert all(type(e.obj) is Shield for e in gone if e.obj.net.owner is client.player)
