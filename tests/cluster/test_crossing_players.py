"""A player's replies, quotas and account outlast a change of zone, and the end of a process."""

import pytest
from cluster.realm import CLASSES, Rig, Ship, atlas, record, setup

import replicast as rc


class Crate(rc.Replica, authority=rc.OWNER, owner_spawn=True, owner_despawn=True, orphans="host"):
    data: bytes = b""


def with_accounts(zone):
    setup(zone)
    zone.on(rc.JoinRequested)(lambda request: request.admit(account=request.name))


def quick(game=with_accounts, **options):
    return atlas(game, **{"columns": 1, "tick_rate": 10, "lease": 1, "timeout": 3, **options})


def move(rig, client, to):
    zone = rig[client.zone]
    zone.hand_off(next(each for each in zone.players if each.name == client.player.name), to)
    rig.net.run_until(lambda: client.zone == to and client.ready)
    rig.net.run(0.3)


@pytest.mark.parametrize("route", [["cave", "vault"], ["cave", "0,0"]])
def test_a_reply_follows_a_player_who_has_changed_zones(route):
    reply, target = call_and_move(route)
    assert reply.result().startswith("1,0") and target.hits == 1


def test_a_reply_follows_its_player_only_so_far(monkeypatch):
    monkeypatch.setattr("replicast.cluster.zone.crossing.crossings.ANSWER_HOPS", 1)
    with pytest.raises(rc.CallError, match="timed out"):
        call_and_move(["cave", "vault"])[0].result()


def call_and_move(route):
    rig = Rig(quick(columns=2, zones=["cave", "vault"], lease=5), step=0.05)
    client, target = rig.join(), rig["1,0"].spawn(Ship(pos=(105, 50)))
    rig.ship_of(client).pos = (95, 50)
    rig.net.run_until(lambda: client.world.get(target.net.id))
    rig.net.pause(slow := rig.worker_of("1,0"))
    reply = client.world.get(target.net.id).hit(1)
    rig.net.run(0.2)
    for zone in route:
        move(rig, client, zone)
    assert not reply.done
    rig.net.resume(slow)
    rig.net.run_until(lambda: reply.done)
    return reply, target


def crated(**limits):
    rig = Rig(quick(schema=rc.Schema("realm", [*CLASSES, Crate]), **limits), step=0.05)
    return rig, rig.join()


def test_a_handoff_keeps_the_weight_that_a_player_has_written():
    rig, client = crated(max_weight=100)
    first = client.spawn(Crate(data=bytes(9000)))
    rig.net.run(0.5)
    for zone in ("cave", "0,0"):
        move(rig, client, zone)
        another = client.spawn(Crate(data=bytes(9000)))
        rig.net.run(0.5)
        assert first.net.alive and not another.net.alive
    client.despawn(first)
    rig.net.run(0.3)
    another = client.spawn(Crate(data=bytes(9000)))
    rig.net.run(0.5)
    assert another.net.alive


def test_what_the_host_wrote_is_not_charged_after_a_handoff():
    rig, client = crated(max_weight=100)
    rig["0,0"].spawn(Crate(data=bytes(9000)), owner=rig["0,0"].players[0])
    move(rig, client, "cave")
    own = client.spawn(Crate(data=bytes(9000)))
    rig.net.run(0.5)
    assert own.net.alive


def test_a_handoff_keeps_the_count_of_a_players_spawns():
    rig, client = crated(max_owned=4)
    made = [client.spawn(Crate()) for _ in range(3)]
    rig.net.run(0.5)
    move(rig, client, "cave")
    for crate in made:
        client.give(crate, None)
    rig.net.run(0.5)
    made = [client.spawn(Crate()) for _ in range(3)]
    rig.net.run(0.5)
    assert [each.net.alive for each in made] == [True, False, False]


@pytest.mark.parametrize("first_gateway", [0, 2])
def test_a_full_gateway_admits_a_takeover_and_no_new_player(first_gateway):
    rig = Rig(quick(), step=0.05)
    gateway = rig.gateway("gate2:7777", max_players=1)
    first = rig.join(gateway=first_gateway)
    if first_gateway == 0:
        rig.join("bob", gateway=2)
    second, stranger = rig.join(gateway=2), rig.connect("eve", gateway=2)
    rig.net.run(1)

    assert second.player.id == first.player.id and first.reason.cause is rc.Cause.REPLACED
    assert stranger.reason.cause is rc.Cause.FULL and "the gateway is full" in stranger.reason
    assert gateway.stats.players == 1 + (first_gateway == 0)


@pytest.mark.parametrize("limit", ["SPARE_SLOTS", "SPARE_PER_ADDRESS"])
def test_a_full_gateway_lets_only_so_many_logins_ask(limit, monkeypatch):
    monkeypatch.setattr(f"replicast.cluster.gateway.capacity.{limit}", 2)
    rig = Rig(quick(), step=0.05)
    rig.gateway("gate2:7777", max_players=1)
    rig.join(gateway=2)
    asked, home = record(rig["0,0"], rc.JoinRequested), rig.net.nat()
    crowd = [rc.Client(rig.atlas.schema, "gate2:7777", name=name, network=home) for name in "xyz"]
    rig.net.run(1)

    assert len(asked) == 2 and {each.reason.cause for each in crowd} == {rc.Cause.FULL}


@pytest.mark.parametrize(("outage", "others"), [(1, False), (7, True)])
def test_a_goodbye_outlasts_its_gateway(outage, others):
    rig = Rig(quick(lease=20, timeout=20), step=0.05)
    if not others:
        rig.gateways[1].close()
    client, left, worker = rig.join(), record(rig["0,0"], rc.Left), rig.worker_of("0,0")
    rig.bus.cut(worker)
    client.close()
    rig.net.run(0.5)
    rig.net.run_until(lambda: not rig.gateways[0].stats.players)
    rig.gateways[0].drain()
    rig.net.run(outage)
    rig.bus.heal()
    rig.net.run(1.5)

    assert [each.reason.cause for each in left] == [rc.Cause.CLOSED] and rig.gateways[0].closed


@pytest.mark.parametrize("dropped", [True, False])
def test_a_retired_zone_locks_no_account_out_and_makes_no_second_player(dropped):
    rig = Rig(quick(grace=6), step=0.05)
    first = rig.join(zone="cave")
    rig.net.crash(first)
    rig.worker_of("cave").close()
    if dropped:
        rig.worker_of("0,0").close()
        rig.worker(quick(grace=6, zones=[]))
    else:
        early = rig.connect()
        rig.net.run_until(lambda: early.closed, 15)
    second = rig.join()
    assert second.zone == "0,0"

    rig.worker(zones=["cave"])
    rig.net.run_until(lambda: "cave" in rig.zones)
    rig.net.run(0.5)
    assert not rig["cave"].players and second.ready
    assert rig.join(zone="cave").player.id == second.player.id
