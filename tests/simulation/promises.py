"""A checker for each promise. They know what the game did and was told, not how replicast works."""

import hashlib
import struct
from collections import defaultdict

import replicast as rc
from simulation.checker import Checker, Planted
from simulation.classes import Called, everything, kind
from simulation.edits import RISING, is_sealed, large_of
from simulation.secrecy import Secrecy


def _name(obj):
    return f"{kind(obj)}#{obj.net.id}"


def _key(obj):
    """A predicted object gets another id when the server's is matched with it."""
    return id(obj) if kind(obj) == "Flare" else obj.net.id


def _purse(obj):
    return getattr(obj, "gold", 0) + getattr(obj, "coins", 0)


class Convergence(Checker):
    promise = "convergence"
    EXPECTED = (
        *("timed_out", "no_answer", "expired", "closed", "kicked", "overflow"),
        *("full", "refused", "replaced", "wrong_key"),  # which the checkers of admission judge
    )

    def saw(self, machine, event):
        if isinstance(event, rc.Diverged):
            self.fail(f"an audit on {machine} found {_name(event.obj)}.{event.field} wrong")
        parting = isinstance(event, rc.Disconnected | rc.Left | rc.Abandoned)
        if parting and event.reason.cause not in self.EXPECTED:
            self.fail(f"{machine} lost a connection: {event.reason}")

    def unmet(self):
        try:
            self.game.net.assert_converged()
        except AssertionError as error:
            yield str(error)
        for player, machine in self._players():
            for obj in everything(player.world) if machine.replicates else ():
                yield from self._compare(player, machine, obj)

    def _compare(self, player, machine, obj):
        copy = machine.node.world.get(obj.net.id)
        held = copy is not None and copy.net.in_view
        known = hasattr(machine.build, kind(obj.net.parent or obj))
        if (known and self.game.interest.sees(player, obj)) not in (None, held):
            yield f"{machine} {'has' if held else 'lacks'} {_name(obj)}, against the model"
        elif held and getattr(copy, "stamp", 0) != getattr(obj, "stamp", 0):
            yield f"{machine} has an old {_name(obj)}"
        elif held and _purse(copy) != _purse(obj):
            yield f"{machine} has not the renamed field of {_name(obj)}"
        elif held and kind(obj) == "Puppet":
            here, there = machine.figures[copy], self.game.host.figures[obj]
            if here != there:
                yield f"{_name(obj)} is mirrored by {here} on {machine}, and not by {there}"


class WholeTicks(Checker):
    promise = "whole ticks"

    def __init__(self, game):
        super().__init__(game)
        self._order = {}  # of each id's spawn on the server
        self._latest = {}  # the last of those that each client was told of, by reason
        self._announced = defaultdict(dict)  # each client's objects, going by its events
        self._ready = set()
        self._kept_up_at = {}

    def saw(self, machine, event):
        if machine.hosting:
            if isinstance(event, rc.Spawned):
                self._order[event.obj.net.id] = len(self._order)
            return
        match event:
            case rc.Spawned(obj, reason):
                self._spawned(machine, obj, reason)
            case rc.Despawned(obj, _, message):
                if not self._announced[machine].pop(_key(obj), None) and kind(obj) != "Door":
                    self.fail(f"{machine} was told of the end of {_name(obj)}, but not its start")
                if message is not None and message.of != obj.net.id:
                    self.fail(f"{_name(obj)} ended on {machine} with another's message")
                self._check_twin(machine, obj)
            case rc.Ready():
                if machine in self._ready:
                    self.fail(f"{machine} was ready twice")
                self._ready.add(machine)
            case rc.Moved():
                self._ready.discard(machine)

    def _spawned(self, machine, obj, reason):
        if _key(obj) in self._announced[machine]:
            self.fail(f"{_name(obj)} was spawned twice on {machine}")
        self._announced[machine][_key(obj)] = obj
        self._check_twin(machine, obj)
        if reason is rc.SpawnReason.CREATED and kind(obj) not in ("Bullet", "Mine", "Flare"):
            order = self._order.get(obj.net.id)
            if order is None:  # the server closed, or recycled the object, before it announced it
                return
            if order < self._latest.get(machine, 0):
                self.fail(f"{_name(obj)} was created out of order on {machine}")
            self._latest[machine] = order

    def _check_twin(self, machine, obj):
        if kind(obj) == "Beacon" and not (obj.twin and obj.twin.pair == obj.pair > 0):
            self.fail(f"a handler on {machine} saw {obj!r} without its twin")

    def _note_congestion(self):
        """A line that stays far behind may put spawns off, as a budget does."""
        now = self.game.net.now
        for player in self.game.connected.values():
            if player.stats.backlog <= 16 << 10:
                self._kept_up_at[player] = now
            elif now - self._kept_up_at.setdefault(player, now) > 0.4:
                self.game.interest.limited.add(player.id)

    def stepped(self):
        self._note_congestion()
        for machine in self.game.clients:
            world = machine.node.world
            pairs = [beacon.pair for beacon in world.all(machine.build.Beacon)]
            if len(pairs) not in (0, 2) or len(set(pairs)) > 1:
                self.fail(f"{machine} holds beacons of the pairs {pairs}")
            if machine.node.ready != (machine in self._ready):
                self.fail(f"{machine} was not told when it became ready")
            lacking = not pairs and machine.node.ready and machine.replicates
            if lacking and machine.node.player.id not in self.game.interest.limited:
                self.fail(f"{machine} is ready, and holds no beacons")

    def unmet(self):
        for machine in self.game.clients:
            held = {_key(obj) for obj in everything(machine.node.world)}
            if odd := held ^ self._announced[machine].keys():
                yield f"the events on {machine} do not add up to its world, for {sorted(odd)}"


class NoGoingBack(Checker):
    promise = "no going back"

    def __init__(self, game):
        super().__init__(game)
        self._newest = {}

    def saw(self, machine, event):
        if not isinstance(event, rc.Spawned | rc.Changed) or kind(obj := event.obj) == "Beacon":
            return
        if obj.echo != str(obj.stamp):
            self.fail(f"{_name(obj)} is half new on {machine}: {obj.stamp} and {obj.echo}")
        stamps = {name: getattr(obj, name) for name in RISING if hasattr(obj, name)}
        if large := getattr(obj, "large", b""):
            (stamps["large"],) = struct.unpack_from("<I", large)
            if large != large_of(stamps["large"], len(large)):
                self.fail(f"{_name(obj)}.large is not whole on {machine}")
        for name in ("chart", "ledger", "tiles"):
            if not is_sealed(bytes(getattr(obj, name, b""))):
                self.fail(f"{_name(obj)}.{name} on {machine} is a value that nobody wrote")
        for name, stamp in stamps.items():
            key = machine, obj.net.id, name
            if self.game.writers[stamp] is machine:
                continue  # its own write, which the server may yet overrule
            if stamp < self._newest.get(key, 0):
                was = self._newest[key]
                self.fail(f"{_name(obj)}.{name} went from {was} back to {stamp} on {machine}")
            self._newest[key] = stamp


class Messages(Checker):
    promise = "messages"

    def __init__(self, game):
        super().__init__(game)
        self._owed = defaultdict(dict)  # numbers, by client, whether they go to it, and class
        self._newest_rumour = defaultdict(int)
        self._unsent = []
        self._naming = set()  # the numbers of those whose object must be there
        self._calls = set()
        self._replies = []

    def sent(self, machine, player, message):
        client = self.game.machine_of(player) if machine.hosting else machine
        self._owed[client, machine.hosting, kind(message)][message.n] = None
        if machine.hosting and message.about is not None and kind(message) == "Letter":
            self._unsent.append((player, message.n, message.about, message.about.net.id))

    def has_delivered(self, client, to_client, last):
        """Whether every reliable message up to the number `last` has arrived."""
        streams = (self._owed[client, to_client, name] for name in ("Letter", "Parcel"))
        return all(n > last for owed in streams for n in owed)

    def awaits(self, reply, results):
        self._replies.append((reply, results))

    def ticked(self):
        for player, n, obj, id in self._unsent:
            stays = player in self.game.connected.values()  # a kick ends their view at once
            if stays and player.world.get(id) is obj and self.game.interest.sees(player, obj):
                self._naming.add(n)
        self._unsent.clear()

    def saw(self, machine, event):
        if isinstance(event, Called):
            if (machine, event.n) in self._calls:
                self.fail(f"call {event.n} ran twice on {machine}")
            self._calls.add((machine, event.n))
        elif isinstance(event, machine.build.Letter):
            client = self.game.machine_of(event.net.sender) if machine.hosting else machine
            self._received(machine, (client, not machine.hosting, kind(event)), event)

    def _received(self, machine, stream, message):
        owed, n, what = self._owed[stream], message.n, f"{kind(message)} {message.n}"
        if n not in owed:
            self.fail(f"{what} came to {machine} twice, or was for another")
        elif kind(message) == "Letter" and n != next(iter(owed)):
            self.fail(f"{what} came to {machine} before {next(iter(owed))}")
        elif kind(message) == "Rumour":
            if n < self._newest_rumour[stream]:
                self.fail(f"{what} came to {machine} after a newer one")
            self._newest_rumour[stream] = n
        owed.pop(n, None)
        has_world = machine.node.ready and machine.replicates
        if n in self._naming and message.about is None and has_world:
            self.fail(f"{what} came to {machine} before the object that it names")

    def unmet(self):
        for (client, _, name), owed in self._owed.items():
            if owed and name != "Rumour" and client.running:
                yield f"{name}s {list(owed)} between the server and {client} never came"
        for reply, results in self._replies:
            try:
                if reply.done and reply.result() not in results:
                    yield f"a reply is {reply.result()}, and not one of {results}"
            except rc.CallError as error:
                if "raised" in str(error):
                    yield str(error)


class Authority(Checker):
    promise = "authority"
    QUOTAS = ("may spawn no more", "owns too much", "past max_weight")  # no client is told these

    def __init__(self, game):
        super().__init__(game)
        self._retired = set()
        self._owners = {}  # as last announced, which a write in the same batch may have come before

    def retiring(self, world):
        """The server is about to despawn a world's beacons, which nobody else may."""
        self._retired.update(world.all(self.game.host.build.Beacon))

    def saw(self, machine, event):
        match event if machine.hosting else None:
            case rc.Violation(player, detail) if not self.game.machine_of(player).cheats:
                if not any(quota in detail for quota in self.QUOTAS):
                    self.fail(f"{player} is honest, and was reported: {detail}")
            case rc.Despawned(obj) | rc.OwnerChanged(obj) if kind(obj) == "Beacon":
                if obj not in self._retired:
                    self.fail(f"a client has despawned or taken {_name(obj)}")
            case rc.Spawned(obj) if getattr(obj, "dud", False):
                self.fail(f"{_name(obj)} was refused, and spawned all the same")
            case rc.Spawned(obj) | rc.OwnerChanged(obj):
                self._owners[obj] = obj.net.owner
            case rc.Changed(obj, old):
                for name in old.keys() & RISING:
                    self._check_writer(obj, name)
            case machine.build.Decree():
                self.fail(f"{event.net.sender} has sent what only the server may")

    def _check_writer(self, obj, name):
        writer, owner = self.game.writers[getattr(obj, name)], obj.net.owner
        names = [player.token for player in (owner, self._owners.get(obj)) if player]
        if writer and not writer.hosting and writer.name not in names:
            self.fail(f"{writer} wrote {_name(obj)}.{name}, which is owned by {owner}")


class Bounds(Checker):
    promise = "bounds"

    def __init__(self, game):
        super().__init__(game)
        self._tick = 0
        self._ticked_at = 0.0
        self._heard_at = {}

    def stepped(self):
        game, limits, now = self.game, self.game.limits, self.game.net.now
        if game.host.paused or game.server.tick > self._tick:
            self._tick, self._ticked_at = game.server.tick, now
        elif now - self._ticked_at > 2 / limits["tick_rate"] + 0.05:
            self.fail("the server has missed a tick")
        if len(game.connected) > limits["max_players"]:
            self.fail(f"the server has {len(game.connected)} players")
        for player in game.connected.values():
            client = game.machine_of(player)
            if player.stats.backlog > limits["backlog"]:
                self.fail(f"{player.stats.backlog} bytes wait for {player}")
            if client.running or game.host.paused:
                self._heard_at[client] = now
            elif now - self._heard_at.setdefault(client, now) > self._patience():
                self.fail(f"{player} has long been silent, and is still there")

    def _patience(self):
        """A connection that was being made as its client died may start one more timeout."""
        return 2 * self.game.limits["timeout"] + self.game.limits["grace"] + 3


class OneThread(Checker):
    promise = "one thread"

    def __init__(self, game):
        super().__init__(game)
        self._planted = []

    def plant(self):
        self._planted.append(error := Planted())
        return error

    def surfaced(self, error):
        """It has come out of `update()`, or been logged."""
        self._planted.remove(error)

    def saw(self, machine, event):
        if not self.game.updating:
            self.fail(f"a handler of {kind(event)} ran on {machine} outside update()")

    def stepped(self):
        if self._planted:
            self.fail("a handler's exception was swallowed")


class Repeatable(Checker):
    promise = "repeatable"

    def __init__(self, game, like):
        super().__init__(game)
        self.digests = []  # of all the datagrams up to each step
        self._expected = like and like.promises.repeatable.digests
        self._hash = hashlib.sha256()
        game.net.tap(lambda data, *route: self._hash.update(repr(route).encode() + data))

    def stepped(self):
        step = len(self.digests)
        self.digests.append(self._hash.hexdigest())
        if self._expected and self._expected[step : step + 1] != self.digests[step:]:
            self.fail("the datagrams differ from those of the first run")


class Promises:
    def __init__(self, game, like, others):
        self.convergence = Convergence(game)
        self.whole_ticks = WholeTicks(game)
        self.no_going_back = NoGoingBack(game)
        self.messages = Messages(game)
        self.authority = Authority(game)
        self.secrecy = Secrecy(game)
        self.bounds = Bounds(game)
        self.one_thread = OneThread(game)
        self.repeatable = Repeatable(game, like)
        self._all = [*vars(self).values(), *(checker(game) for checker in others)]

    def __getitem__(self, cls):
        return next(checker for checker in self._all if type(checker) is cls)

    def tell(self, what, *arguments):
        for checker in self._all:
            getattr(checker, what)(*arguments)

    def first_unmet(self):
        return next(((each.promise, text) for each in self._all for text in each.unmet()), None)
