"""An account is in a game once, and its next login takes its player over."""

import pytest
from cluster.realm import Rig, atlas, setup
from games import copy_of, record, settle
from topologies import Board, Hero, Hosted, Say, every_kind

import replicast as rc
from replicast.lockstep import Match
from replicast.testing import Network

COMING_AND_GOING = rc.Connected, rc.Joined, rc.Left, rc.Abandoned, rc.Interrupted, rc.Resumed


def with_accounts(kind, slots=2, **options):
    game = Hosted(kind, slots, **options)
    game.admit_tokens_as_accounts()
    return game


@every_kind
@pytest.mark.parametrize("former", ["playing", "crashed"])
def test_the_next_login_has_the_same_player_objects_and_view_on_a_full_server(kind, former):
    game = with_accounts(kind)
    first, bo = game.join("ada", name="Ada"), game.join("bo")
    player, made = game.players[0], first.spawn(Hero(steps=1))
    secret, public = game.host.spawn(Board()), game.host.spawn(Board())
    game.host.hide(secret, player)
    game.net.run(0.5)
    hero, seen = copy_of(made, game.host), record(game.host, *COMING_AND_GOING)
    seen_by_bo = record(bo, *COMING_AND_GOING, rc.Despawned)
    assert game.attempt("cy").reason.cause is rc.Cause.FULL
    if former == "crashed":
        game.net.crash(first)
    second = game.join("ada", name="Someone else")
    assert game.players[0] is player and second.player.id == player.id
    assert (second.player.name, player.account, player.token) == ("Ada", "ada", "ada")
    assert copy_of(public, second) and not copy_of(secret, second)
    copy_of(hero, second).steps = 2
    another = second.spawn(Hero(steps=3))
    settle(game.net, 1)
    assert [each.steps for each in bo.world.all(Hero)] == [2, 3] and another.net.alive
    assert seen == [rc.Connected(player)] and not seen_by_bo
    assert former == "crashed" or first.reason.cause is rc.Cause.REPLACED


@pytest.mark.parametrize("kind", ["server", "zone"])
def test_a_former_client_that_was_cut_off_cannot_take_the_player_back(kind):
    game = with_accounts(kind, timeout=1)
    first, seen = game.join("ada"), record(game.host, *COMING_AND_GOING)
    game.net.partition(first, game.door)
    game.net.run(3)
    second = game.join("ada")
    game.net.heal()
    game.net.run(3)
    assert first.reason.cause is rc.Cause.REPLACED and second.ready
    assert [type(event) for event in seen] == [rc.Interrupted, rc.Resumed, rc.Connected]


@every_kind
def test_of_logins_at_one_moment_one_is_left(kind):
    game = with_accounts(kind, net=Network(seed=3, latency=0.03, jitter=0.02, step=1 / 30))
    joins = record(game.host, rc.Joined)
    nodes = [game.dial("ada") for _ in range(3)]
    game.net.run(4)
    assert sorted(node.ready for node in nodes) == [False, False, True]
    assert {node.reason.cause for node in nodes if node.closed} == {rc.Cause.REPLACED}
    assert len(game.players) == len(joins) == 1
    game.net.assert_converged()


def test_a_login_takes_over_in_the_players_world_and_waits_for_its_own_loading():
    game = with_accounts("server")
    game.host.on(rc.Connected)(lambda event: game.host.send(Say(text="load"), event.player))
    game.join("ada"), game.join("bo")
    cave = game.host.add_world("cave")
    game.players[0].move_to(cave)
    hero = game.host.spawn(Hero(), owner=game.players[0])
    second = game.host.local_client(token="ada", loading=True)
    second.on(Say)(lambda say: second.loaded())
    settle(game.net, 1)
    assert second.world.name == "cave" and copy_of(hero, second).net.mine
    assert second.world.players == [second.player] and len(second.players) == 2


@every_kind
def test_no_other_player_can_read_an_account(kind):
    game = with_accounts(kind)
    _, bo = game.join("ada"), game.join("bo")
    with pytest.raises(rc.AuthorityError):
        _ = bo.players[-2].account


# Meshes


def test_accounts_outlive_the_host_and_a_closed_game_lets_them_back_in():
    game = with_accounts("mesh", slots=3)
    successor, first = game.join("successor"), game.join("ada")
    successor.on(rc.JoinRequested)(lambda request: request.admit(account=request.token))
    game.host.joinable = False
    game.host.close()
    game.net.run_until(lambda: successor.is_host and len(successor.players) == 2)
    game.host = game.door = successor
    assert [player.account for player in successor.players] == ["successor", "ada"]
    assert game.attempt("cy").reason.cause is rc.Cause.NOT_JOINABLE
    assert game.join("ada").player.id == first.player.id


def test_a_peer_cannot_give_the_next_host_another_account():
    game = with_accounts("mesh", slots=3)
    successor, liar = game.join("successor"), game.join("eve")
    liar._mesh.account_proof = liar._mesh.account_proof.replace(b'"eve"', b'"ada"')
    game.host.close()
    game.net.run(2)
    assert [player.account for player in successor.players] == ["successor"]


def test_a_takeover_that_fails_halfway_keeps_no_slot():
    game = with_accounts("mesh")
    first, _ = game.join("ada"), game.join("bo")
    requests, left = record(game.host, rc.JoinRequested), record(game.host, rc.Left)
    second = game.dial("ada")
    game.net.run_until(lambda: requests)
    game.net.crash(second)
    settle(game.net, 7)
    assert first.ready and not first.closed and not left
    first.close()
    settle(game.net)
    assert [event.player.account for event in left] == ["ada"] and game.join("cy")


def test_under_a_match_the_former_peer_leaves_before_the_next_joins():
    game = with_accounts("mesh", slots=1)
    Match(game.host)
    first, seen = game.join("ada"), record(game.host, rc.Joined, rc.Left)
    game.join("ada")
    assert first.reason.cause is seen[0].reason.cause is rc.Cause.REPLACED
    assert [type(event) for event in seen] == [rc.Left, rc.Joined]


# Clusters


def cluster(admit=lambda request: request.admit(account=request.token)):
    def with_logins(zone):
        setup(zone)
        zone.on(rc.JoinRequested)(admit)

    return Rig(atlas(with_logins))


def accounts_in(rig):
    return [(name, p.account) for name, zone in rig.zones.items() for p in zone.players]


@pytest.mark.parametrize("crash", [False, True])
def test_a_login_finds_its_player_in_whichever_zone_they_have_gone_to(crash):
    rig = cluster()
    first = rig.join(token="ada", server_key=rc.ANY_KEY)
    ship = rig.ship_of(first).net.id
    rig["0,0"].hand_off(rig["0,0"].players[0], "cave")
    rig.settle()
    if crash:
        rig.crash("cave")
        rig.wait_for_zones()
    second = rig.join(gateway=1, token="ada", server_key=rc.ANY_KEY)
    rig.settle()
    assert (second.zone, rig.ship_of(second).net.id) == ("cave", ship)
    assert first.reason.cause is rc.Cause.REPLACED and accounts_in(rig) == [("cave", "ada")]


def test_two_players_of_one_account_that_missed_each_other_become_one_when_they_meet():
    rig = cluster()
    options = {"token": "ada", "server_key": rc.ANY_KEY}
    clients = [rig.connect(zone=zone, **options) for zone in ("0,0", "cave")]
    rig.settle()
    rig["0,0"].hand_off(rig["0,0"].players[0], "cave")
    rig.settle()
    assert accounts_in(rig) == [("cave", "ada")]
    assert [c.reason.cause for c in clients if c.closed] == [rc.Cause.REPLACED]


@pytest.mark.parametrize("answer", ["admit", "refuse"])
def test_a_zone_can_defer_a_player_who_asks_to_come_from_another(answer):
    requests = []

    def defer_the_second(request):
        requests.append(request)
        if len(requests) == 2:
            request.defer()

    rig = cluster(defer_the_second)
    ada = rig.join()
    reply = ada.join("cave")
    rig.net.run(12)
    assert not reply.done and len(requests) == 2
    getattr(requests[1], answer)()
    rig.settle()
    assert reply.done and ada.zone == ("cave" if answer == "admit" else "0,0")
