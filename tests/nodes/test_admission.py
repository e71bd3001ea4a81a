"""Who gets in: requests fail closed, can wait for a login service, and leave slots for others."""

import asyncio
import concurrent.futures

import pytest
from games import record
from topologies import SCHEMA, Board, Hero, Hosted, Say, every_kind

import replicast as rc
from replicast.testing import Network


async def never_awaited(request):
    request.refuse("wrong password")


def never_advanced(request):
    yield request.refuse("wrong password")


class Undecided:
    def __bool__(self):
        raise ValueError("neither true nor false")


NOT_YES = {
    "zero": lambda request: 0,
    "empty text": lambda request: "",
    "empty list": lambda request: [],
    "a coroutine": lambda request: never_awaited(request),
    "a generator": never_advanced,
    "a future": lambda request: concurrent.futures.Future(),
    "neither": lambda request: Undecided(),
}
not_yes = pytest.mark.parametrize("handler", NOT_YES.values(), ids=NOT_YES)


@every_kind
@not_yes
def test_an_answer_that_is_not_a_yes_refuses_a_join(kind, handler):
    game = Hosted(kind)
    game.host.on(rc.JoinRequested)(handler)
    assert game.attempt().reason.cause is rc.Cause.REFUSED and not game.players


@not_yes
def test_it_refuses_a_spawn_and_a_claim_too(handler):
    class Gun(rc.Replica, claimable=True):
        pass

    net, schema = Network(step=1 / 30), rc.Schema("guns", [Gun, Hero])
    server = rc.Server(schema, "host:1", network=net)
    gun, ada = server.spawn(Gun()), rc.Client(schema, "host:1", network=net)
    server.on(rc.SpawnRequested)(handler)
    server.on(rc.OwnerRequested)(handler)
    server.on(rc.OwnerRequested)(lambda request: request.grant())
    net.run_until(lambda: ada.ready)
    hero, claim = ada.spawn(Hero()), ada.claim(ada.world.get(gun.net.id))
    net.run(0.3)
    assert not hero.net.alive and claim.result() is False


def test_any_other_handler_that_never_ran_raises():
    game = Hosted("server")
    game.host.on(rc.Tick)(lambda tick: never_awaited(tick))
    with pytest.raises(TypeError, match="never_awaited was called but never run"):
        game.net.run(0.1)


@every_kind
def test_a_decision_that_comes_too_late_raises(kind):
    game = Hosted(kind)
    requests = record(game.host, rc.JoinRequested, rc.SpawnRequested)
    game.join().spawn(Hero())
    game.net.run(0.3)
    joining, spawning = requests
    for late in (joining.refuse, joining.admit, joining.defer, spawning.refuse):
        with pytest.raises(RuntimeError, match="too late"):
            late()


@pytest.mark.parametrize("account", ["", 1.5, True, ("a", 1), "x" * 257], ids=lambda a: f"{a!s:.9}")
def test_an_account_that_could_not_be_stored_refuses(account, caplog):
    game = Hosted("server")
    game.host.on(rc.JoinRequested)(lambda request: request.admit(account=account))
    assert game.attempt().reason.cause is rc.Cause.REFUSED
    assert "an account " in caplog.text


# Deferring


def deferring(game):
    requests = record(game.host, rc.JoinRequested)
    game.host.on(rc.JoinRequested)(lambda request: request.defer())
    return requests


@every_kind
def test_nothing_of_a_deferred_player_reaches_the_game_until_it_admits_them(kind):
    game = Hosted(kind)
    requests, seen = deferring(game), record(game.host, rc.Connected, rc.Joined, Say)
    ada = game.dial("secret")
    ada.send(Say(text="let me in"))
    game.net.run(20)
    assert len(requests) == 1 and not seen and not ada.closed
    requests[0].admit(account="ada")
    game.net.run(1)
    assert [type(event) for event in seen] == [rc.Connected, rc.Joined, Say]
    assert game.players[0].account == "ada" and game.players[0].stats.rtt < 0.3


@every_kind
def test_a_deferred_player_takes_no_slot_and_is_told_the_answer(kind):
    game = Hosted(kind, slots=1)
    requests = deferring(game)
    nodes = [game.dial(token) for token in "abc"]
    game.net.run(1)
    by_token = {request.token: request for request in requests}
    by_token["a"].refuse("banned")
    by_token["c"].admit()
    game.net.run(1)
    by_token["b"].admit()
    game.net.run(1)
    assert nodes[0].reason == "banned" and nodes[1].reason.cause is rc.Cause.FULL
    assert nodes[2].ready


@every_kind
@pytest.mark.parametrize("ending", ["no answer", "the player quits"])
def test_a_deferred_request_ends_by_itself_and_a_later_answer_changes_nothing(kind, ending):
    game = Hosted(kind, net=Network(step=0.1))
    requests, ada = deferring(game), game.dial()
    game.net.run(2)
    if ending == "the player quits":
        ada.close()
    game.net.run(29 if ending == "no answer" else 12)
    requests[0].admit(account="ada")
    game.net.run(1)
    assert not game.players and requests[0].refusal
    assert ending != "no answer" or "did not decide within 30 s" in ada.reason


@every_kind
@pytest.mark.parametrize("account", ["ada", "bob"], ids=["a takeover", "a new player"])
def test_admitting_a_client_that_has_just_given_up_changes_nothing(kind, account):
    game = Hosted(kind)
    requests = deferring(game)
    ada = game.dial()
    game.net.run_until(lambda: requests)
    requests[0].admit(account="ada")
    game.net.run_until(lambda: ada.ready)
    seen, quitter = record(game.host, rc.Connected, rc.Joined, rc.Left), game.dial()
    game.net.run_until(lambda: len(requests) == 2)
    game.net.run(0.5)
    quitter.close()
    game.net.run(0.2)
    requests[1].admit(account=account)
    game.net.run(2)
    assert not seen and not ada.closed
    assert [player.account for player in game.players] == ["ada"]


def test_every_handler_that_defers_must_admit():
    game = Hosted("server")
    requests = deferring(game)
    game.host.on(rc.JoinRequested)(lambda request: request.defer())
    game.host.on(rc.JoinRequested)(lambda request: request.admit(account="ada"))
    ada = game.dial()
    for _ in range(2):
        game.net.run(1)
        assert not ada.ready
        requests[0].admit()
    game.net.run_until(lambda: ada.ready)


def test_a_local_client_waits_too_and_a_closing_server_answers_those_who_wait():
    game = Hosted("server")
    requests = deferring(game)
    local, waiting = game.host.local_client(token="own"), [game.host.local_client(), game.dial()]
    game.net.run(1)
    assert not local.ready
    requests[0].admit(account=7)
    game.net.run_until(lambda: local.ready)
    game.host.close()
    game.net.run(1)
    assert [each.reason.cause for each in waiting] == [rc.Cause.CLOSED] * 2


def test_a_task_asks_a_login_service_on_real_sockets():
    async def main():
        server = rc.Server(SCHEMA, "127.0.0.1:0")

        async def log_in(request):
            await asyncio.sleep(0.05)
            request.admit(account=request.token.upper())

        async with asyncio.timeout(20), asyncio.TaskGroup() as tasks:

            @server.on(rc.JoinRequested)
            def ask(request):
                request.defer()
                return tasks.create_task(log_in(request))

            first, second = (rc.Client(SCHEMA, server.invite, token="ada") for _ in range(2))
            with server, first, second:
                tasks.create_task(server.run_async())
                tasks.create_task(first.run_async())
                await first.wait_until(lambda: first.ready)
                tasks.create_task(second.run_async())
                await second.wait_until(lambda: second.ready and first.closed)
                return [player.account for player in server.players], first.reason.cause

    assert asyncio.run(main()) == (["ADA"], rc.Cause.REPLACED)


# Slots


def crowd(game, network, count):
    clients = [game.dial(network=network, replicate=False) for _ in range(count)]
    game.net.run_until(lambda: all(client.ready or client.closed for client in clients))
    return [client for client in clients if client.ready]


@pytest.mark.parametrize("kind", ["server", "zone"])
def test_one_address_has_half_of_a_large_servers_slots(kind):
    game = Hosted(kind, slots=70)
    home = game.net.nat()
    inside = crowd(game, home, 40)
    assert len(inside) == 35 and game.attempt().ready
    assert "35 players from this address" in game.attempt(network=home).reason
    inside[0].close()
    game.net.run(1)
    assert game.attempt(network=home).ready


class From(Network):
    """Each client is on the next of these hosts."""

    hosts = iter(())

    def open(self, remote):
        return self.listen((next(self.hosts), 0))


@pytest.mark.parametrize(
    ("hosts", "admitted"),
    [
        (["2001:db8::1", "2001:db8::2", "2001:db8::ffff:3", "2001:db8:0:1::1"], 3),
        (["127.0.0.1"] * 4, 4),
        (["192.0.2.1"] * 3 + ["192.0.2.2"], 3),
    ],
    ids=["an IPv6 /64 is one", "loopback has no limit", "IPv4"],
)
def test_what_counts_as_one_address(hosts, admitted):
    game = Hosted("server", net=From(step=1 / 30), max_per_address=2)
    game.net.hosts = iter(hosts)
    assert len(crowd(game, game.net, 4)) == admitted


def test_a_lan_party_behind_one_router_fills_a_small_server():
    game = Hosted("server", slots=32)
    assert len(crowd(game, game.net.nat(), 32)) == 32


@pytest.mark.parametrize(
    ("kind", "wait"),
    [("server", "loading"), ("zone", "loading"), ("server", "held"), ("mesh", "held")],
)
def test_a_player_who_never_gets_their_world_loses_the_slot(kind, wait):
    game = Hosted(kind, slots=1, load_timeout=3)
    if wait == "held":
        game.host.on(rc.Connected)(lambda event: event.player.token and event.player.hold())
    gone = record(game.host, rc.Abandoned)
    idle = game.dial("idle", **({"loading": True} if wait == "loading" else {}))
    game.net.run(2.9)
    assert not idle.closed
    game.net.run(1)
    assert idle.reason.cause is gone[0].reason.cause is rc.Cause.EXPIRED
    assert f"still {wait} after 3 s" in idle.reason and game.join()


def test_that_takes_ten_minutes_by_default_and_holds_after_a_move_too():
    game = Hosted("server", net=Network(step=0.5), tick_rate=2)
    ada = game.dial(loading=True)
    ada.loaded()
    game.net.run(100)
    game.players[0].move_to(game.host.add_world("cave"))
    game.net.run(595)
    assert not ada.closed
    game.net.run(10)
    assert ada.reason.cause is rc.Cause.EXPIRED


# What a spawn may bring


@every_kind
def test_a_spawn_proposes_the_hosts_fields_and_does_not_set_them(kind):
    game = Hosted(kind)
    requests, ada, bo = record(game.host, rc.SpawnRequested), game.join(), game.join()
    hero = ada.spawn(Hero(steps=3, gold=999, verdict="innocent"))
    game.net.run(0.5)
    assert requests[0].proposed == {"gold": 999, "verdict": "innocent"}
    for each in (hero, requests[0].obj, bo.world.get(hero.net.id)):
        assert (each.steps, each.gold, each.verdict) == (3, 10, "")


def test_no_handler_sees_a_proposal_in_any_field_of_any_object_of_the_batch():
    class Bag(rc.Replica, authority=rc.OWNER, owner_spawn=True):
        next: "Bag | None" = None
        items: dict[str, list[int]] = rc.field(default_factory=dict, authority=rc.HOST)
        scroll: bytes = rc.field(default=b"", authority=rc.HOST)
        home: "Bag | None" = rc.field(default=None, authority=rc.HOST)
        seal: rc.Vec2 = rc.field(default=rc.Vec2(), authority=rc.HOST, delivery="once")

    net, schema, seen = Network(step=1 / 30), rc.Schema("bags", [Bag]), []
    server, ada = rc.Server(schema, "host:1", network=net), rc.Client(schema, "host:1", network=net)

    @server.on(rc.SpawnRequested, Bag)
    def look(request):
        bag = request.obj.next
        seen.append((dict(bag.items), bag.scroll, bag.home, bag.seal))
        request.obj.items = request.proposed["items"]

    net.run_until(lambda: ada.ready)
    one, two = (Bag(items={"gems": [9]}, scroll=bytes(5000), seal=(1, 1)) for _ in range(2))
    one.next, two.next, two.home = two, one, one
    ada.spawn(one), ada.spawn(two)
    net.run(1)
    net.assert_converged()
    assert seen[0] == ({}, b"", None, (0, 0)) and seen[1][1:] == seen[0][1:]
    assert (two.items, two.scroll, two.home) == ({"gems": [9]}, b"", None)


def test_a_hosts_field_with_no_default_cannot_be_spawned_by_a_player():
    class Bomb(rc.Replica, owner_spawn=True):
        power: int

    net, schema = Network(step=1 / 30), rc.Schema("bombs", [Bomb, Board])
    rc.Server(schema, "host:1", network=net)
    ada = rc.Client(schema, "host:1", network=net)
    net.run_until(lambda: ada.ready)
    with pytest.raises(rc.AuthorityError, match=r"Bomb\.power is the host's, .* needs a default"):
        ada.spawn(Bomb(power=999))


def test_a_game_that_reads_no_proposals_is_warned_once_of_each_that_was_dropped(caplog):
    game = Hosted("server")
    ada = game.join()
    for gold in (10, 11, 12):
        ada.spawn(Hero(gold=gold))
    game.net.run(0.3)
    assert [each.getMessage()[:48] for each in caplog.records] == [
        "a player's spawn cannot set the host's Hero.gold"
    ]


@every_kind
def test_a_write_whose_check_raises_is_undone(kind):
    game = Hosted(kind)
    game.host.on(rc.Changed, Hero)(lambda event: [0, 1, 2][event.obj.steps])
    ada, bo = game.join(), game.join()
    hero = ada.spawn(Hero())
    for steps in (2, 500):
        game.net.run(0.5)
        hero.steps = steps
    game.net.run(0.5)
    assert [node.world.get(hero.net.id).steps for node in (ada, bo, game.host)] == [2, 2, 2]
