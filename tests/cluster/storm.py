"""A cluster's randomized simulation. From tests/: python -m cluster.storms --seeds 0:100"""

from contextlib import suppress
from random import Random

from cluster.realm import CLASSES, Count, Cursor, Pack, Rig, Shield, Ship, atlas, record, setup
from cluster.storm_faults import Disconnects, Faults
from cluster.storm_letters import Letter, Letters, Secrecy, SentOnce
from cluster.storm_scene import draw_scene

import replicast as rc
from replicast.cluster import Entered
from replicast.cluster.bus.protocol import zone_subject
from replicast.cluster.persistence.records import CALLS, Transfer
from replicast.cluster.persistence.recovery import recover
from replicast.cluster.zone.handoff_group import leads_group
from replicast.nodes.shared.message_codec import unpack_stored
from replicast.storage.stored_names import stored_name

TIMEOUT, GRACE = 1.0, 60
PATIENCE = 15  # seconds without a fault in which everything must have recovered
WAITS = (0, 0, 0.05, 0.4)  # seconds that the login service takes
GOLD = 1000  # that each ship of a zone's `setup` starts with
STRANGER = "stranger"  # the token that it refuses
FAILED = (rc.Cause.NO_ANSWER, rc.Cause.NO_ZONE)  # how a login may end in a storm


class Trade(rc.Message):
    """Asks that the sender's ship trade with another, in its zone or across a border."""


SCHEMA = rc.Schema("realm", [*CLASSES, Trade, Letter])
RECEIVE = next(it for it in SCHEMA._class_layouts if it.name == "Ship").calls["receive"]


def answer(request):
    if request.token == STRANGER:
        request.refuse()
    else:
        request.admit(account=request.token)


class Storm:
    """Ships that roam tiles and a cave, while everything that carries them fails at random."""

    def __init__(self, seed, scene=None):
        self.random = random = Random(seed)
        self.scene = scene = scene or draw_scene(random)
        self.heard = {}  # by player: the numbers that any zone has had from them
        self.broken = []  # what the checkers have found in handlers, which may not raise
        self.payments = {True: 0, False: 0}  # by whether the payee was in the payer's zone
        self.deferred = []  # requests, with the time at which each is answered
        self.players = {}  # by account: the ids that zones have announced as joined
        self.started = []  # every zone that has run
        self.clients, self.restored, self.despawns = {}, {}, {}  # by account
        self.strangers, self.ids = [], set()
        self.formers = []  # the clients whose accounts have logged in again
        self.launched = set()  # the ids of ships spawned in play, which a crash may undo
        self.letters, fail = Letters(random, self.spot), self.broken.append
        self.secrecy, self.once = Secrecy(fail), SentOnce(self.letters, fail)
        layout = {"rows": scene.rows, "zones": scene.caves, "tick_rate": scene.tick_rate}
        times = {"lease": 0.6, "checkpoint": 1.0, "timeout": TIMEOUT, "grace": GRACE}
        bus = {
            "latency": random.choice([0.001, 0.02]),
            "max_payload": random.choice([4096, 1 << 20]),
        }
        game = atlas(self.setup, SCHEMA, **layout, **times)
        self.rig = rig = Rig(game, seed, bus, step=scene.step, jitter=0.01)
        self.faults = Faults(rig, random, self.clients, TIMEOUT, bus["max_payload"] == 4096)
        self.disconnects = Disconnects(self.faults.outages, TIMEOUT, GRACE, fail)
        rig.net.attach(self)
        for number in range(scene.players):
            self.log_in(f"player{number}", number % 2)
        rig.net.run_until(lambda: all(client.ready for client in self.clients.values()))
        self.cursors = {
            name: client.spawn(Cursor()).net.id for name, client in self.clients.items()
        }
        rig.net.run_until(lambda: all(map(rig.zones_holding, self.cursors.values())))
        for zone in rig.zones.values():
            zone.checkpoint()
        rig.net.run(0.3)
        self.ids = {obj.net.id for zone in rig.zones.values() for obj in zone.world}
        self.faults.sampled_at = rig.net.now
        self.sent, self.gold = 0, scene.ships * GOLD * len(rig.atlas.zones)

    def setup(self, zone):
        setup(zone)
        self.started.append(zone)
        zone.on(Count)(lambda m: self.heard.setdefault(m.net.sender.name, []).append(m.number))
        zone.on(Trade)(lambda message: self.trade(zone, message.net.sender))
        zone.on(rc.Violation)(self.broken.append)
        zone.on(rc.JoinRequested)(self.ask)
        zone.on(rc.Joined)(
            lambda e: self.players.setdefault(e.player.account, set()).add(e.player.id)
        )
        zone.on(Entered)(lambda e: self.once.entries[e.player.account].append(self.rig.net.now))
        zone.on(rc.Interrupted)(lambda e: self.disconnects.interrupted(e.player.account))
        for kind in (rc.Left, rc.Abandoned):
            zone.on(kind)(lambda e: self.disconnects.ended(e.player.account, e.reason))
        ships = [zone.spawn(Ship(pos=self.spot(), gold=GOLD)) for _ in range(self.scene.ships)]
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
        for kind in (rc.Spawned, rc.Changed, rc.Despawned):
            client.on(kind)(lambda event: self.secrecy.saw(account, client, event))
            client.on(kind)(lambda event: self.once.saw(account, client, event))
        client.on(rc.Interrupted)(lambda _: self.if_latest(account, client, None))
        client.on(rc.Disconnected)(lambda event: self.if_latest(account, client, event.reason))
        return client

    def if_latest(self, account, client, reason):
        """Have the faults explain a silence, unless a newer login has taken the client's place."""
        if self.clients[account] is client and reason is None:
            self.disconnects.interrupted(account)
        elif self.clients[account] is client and not self.faults.cut_a_join_short(client, reason):
            self.disconnects.ended(account, reason)

    def ask(self, request):
        if wait := self.random.choice(WAITS):
            request.defer()
            self.deferred.append((self.rig.net.now + wait, request))
        else:
            answer(request)

    def update(self):
        """The network calls this at each step, as it does a node's."""
        assert not self.broken, self.broken[0]
        if self.ids:  # the first logins are no fault
            self.faults.sample()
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
        net = self.rig.net
        deadline = net.now + PATIENCE
        for account, client in list(self.clients.items()):
            while not client.ready:
                assert net.now < deadline, f"{account} cannot log in"
                if client.closed:
                    assert not self.despawns[account] and client.reason.cause in FAILED, (
                        client.reason
                    )
                    client = self.log_in(account, 0)
                net.run(self.scene.step)

    def take_over_in_calm(self):
        """With every zone up, a login finds its player in whichever of them has it."""
        for account in list(self.clients)[:1]:
            former, net = self.clients[account], self.rig.net
            owned = {obj.net.id for obj in former.world if obj.net.mine}
            client = self.log_in(account, 1)
            net.run_until(lambda client=client: client.ready)
            assert client.player.id == former.player.id, f"{account} is a new player"
            assert client.zone == former.zone, f"{account} has changed zones"
            assert {obj.net.id for obj in client.world if obj.net.mine} == owned
            self.once.judge_download(client, self.rig[client.zone])

    # Play

    def spot(self):
        """Return a place near the middle of the map, where its tiles meet."""
        spread = 15 * self.scene.rows
        return tuple(
            at + self.random.uniform(-spread, spread) for at in (100, self.scene.rows * 50)
        )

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
                    total += unpack_stored(RECEIVE.parameters, call.arguments, None)["gold"]
        ships = [it for each in transfers for it in each.snapshots.values() if it.cls == "Ship"]
        return total + sum(
            int.from_bytes(it.fields[stored_name(Ship.gold)], "little") for it in ships
        )

    def play(self):
        random, net = self.random, self.rig.net
        running = [worker for worker in self.rig.workers if not net.is_paused(worker)]
        zones = [zone for worker in running for zone in worker.zones.values() if zone.ready]
        self.speak()
        random.choice(list(self.clients.values())).send(Trade())
        for zone in zones:
            self.letters.play(zone, self.rig.atlas.zones)
            if len(self.launched) < 2 * len(zones) and random.random() < 0.1:
                self.launched.add(zone.spawn(Ship(pos=self.spot())).net.id)
            if not (ships := zone.world.all(Ship)):
                continue
            self.pay(zone, random.choice(ships), random.choice(ships + zone.ghosts(Ship)))
            crewed = [ship for ship in ships if ship.name]
            ship, roll = random.choice(ships + 2 * crewed), random.random()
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

    def run(self):
        rig, scene, random = self.rig, self.scene, self.random
        rig.worker()
        for ship in map(rig.ship_of, self.clients.values()):
            ship.pos = self.spot()
        rig.net.loss, rig.bus.loss = random.choice([0, 0.1]), random.choice([0, 0.05])
        moments = range(scene.rounds * scene.steps)
        faults, logins = (random.choices(moments, k=n) for n in (scene.faults, scene.logins))
        for moment in moments:
            if moment % scene.steps == 0:
                self.check_each_has_one_zone()
                self.disconnects.sample(rig.zones.values())
                self.play()
            for _ in range(faults.count(moment)):
                self.faults.strike()
            if moment in faults:
                assert self.gold_in_storage() == self.gold, "the stored gold does not add up"
            if moment in logins:
                self.try_a_login()
            rig.net.run(scene.step)
        self.recover()
        self.once.rewrite_in_calm(rig.zones.values(), rig.net.now)
        self.speak()  # a restore may have cost a player all that they said before
        self.eventually(self.check_all_were_heard)
        self.check_none_was_lost()
        self.take_over_in_calm()
        self.eventually(self.check_converged)
        self.judge()

    def recover(self):
        """End the faults, and wait until the cluster and its clients are whole again."""
        rig = self.rig
        rig.net.loss = rig.bus.loss = 0
        self.faults.heal()
        rig.worker()
        rig.net.run(self.scene.lull)
        self.faults.end_stalls()
        rig.net.run_until(lambda: rig.net.now > self.faults.bus_back_at)
        rig.net.run_until(lambda: all(gateway.ready for gateway in rig.gateways))
        rig.wait_for_zones()
        self.finish_logins()
        assert not any(stranger.ready for stranger in self.strangers), "a stranger got in"
        for stranger in self.strangers:
            stranger.close()
        self.eventually(self.check_converged)

    # Checks

    def eventually(self, check):
        """Run until a check passes. Only the last failure counts."""
        net = self.rig.net
        deadline = net.now + PATIENCE
        while net.now < deadline:
            net.run(0.2)
            with suppress(AssertionError):
                return check()
        return check()

    def check_each_has_one_zone(self):
        zones = [z for worker in self.rig.workers for z in worker.zones.values() if z.ready]
        assert len(zones) == len({zone.name for zone in zones}), "a zone runs twice"
        owned = [obj.net.id for zone in zones for obj in zone.world]
        assert len(owned) == len(set(owned)), "an object is in two zones"
        return set(owned)

    def check_converged(self):
        zones = self.rig.zones.values()
        assert len(zones) == len(self.rig.atlas.zones), "a zone is not running"
        gold = sum(ship.gold for zone in zones for ship in zone.world.all(Ship))
        assert gold == self.gold, f"the zones have {gold} gold, and not {self.gold}"
        letters = self.letters.borns.keys()
        ids = self.check_each_has_one_zone() - self.launched - letters
        assert ids == self.ids, f"objects were lost or made: {ids ^ self.ids}"
        accounts = sorted(player.account for zone in zones for player in zone.players)
        assert accounts == sorted(self.clients), f"the players are {accounts}"
        for account, former in self.formers:
            assert former not in self.rig.net.nodes or former.closed, f"{account} has two clients"
        self.rig.net.assert_converged()
        for zone in zones:
            assert not zone._parts.outbox.pending, f"{zone} still has deliveries"
            leaving = zone._parts.handoffs._pending or filter(
                leads_group, zone._parts.borders.strays
            )
            assert not list(leaving), f"{zone} still has handoffs to make"
            for player in zone.players:
                assert self.clients[player.account].zone == zone.name, f"{player} is elsewhere"

    def check_all_were_heard(self):
        for account in self.clients:
            assert self.heard.get(account, [])[-1:] == [self.sent - 1], f"{account} is not heard"

    def check_none_was_lost(self):
        """Only a restore or a new login may cost a player messages, and nothing their objects."""
        for account, client in self.clients.items():
            whole = not self.restored[account] and account not in dict(self.formers)
            numbers, gone = self.heard[account], self.despawns[account]
            assert not whole or numbers == list(range(self.sent)), f"{account} lost a message"
            own = [e.obj for e in gone if e.obj.net.owner is client.player]
            assert all(type(obj) is Shield for obj in own), f"{account} lost one of {own}"

    def judge(self):
        self.secrecy.judge(self.clients)
        self.check_none_was_lost()
        assert not self.broken, self.broken[0]
        assert self.players.keys() == self.clients.keys(), self.players
        assert all(len(ids) == 1 for ids in self.players.values()), self.players
        assert self.gold_in_storage() == self.gold, "the stored gold does not add up"
        for account, client in self.clients.items():
            numbers = self.heard[account]
            assert client.ready, f"{account} has left: {client.reason}"
            assert numbers == sorted(set(numbers)), f"{account} was heard twice or out of order"
