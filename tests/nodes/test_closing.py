"""A kick or a close comes after all that is reliable, and a pause ends nothing."""

import subprocess
import sys
import textwrap
import time

import pytest
from games import copy_of, record, settle
from rendezvous.rooms import rendezvous
from topologies import SCHEMA, Board, Hero, Hosted, Say, every_kind

import replicast as rc
from replicast.testing import Network

LONG = "x" * 300_000


def lossy():
    return Network(seed=2, latency=0.05, loss=0.05, step=1 / 60)


@every_kind
def test_what_a_player_sent_before_closing_arrives(kind):
    game = Hosted(kind, net=lossy())
    ada, heard = game.join(), record(game.host, Say, rc.Left)
    ada.send(Say(text=LONG))
    ada.send(Say(text="bye"))
    began = game.net.now
    ada.close()
    assert game.net.now == began
    game.net.run(5.5)
    assert [len(each.text) for each in heard[:2]] == [len(LONG), 3]
    assert heard[2].reason.cause is rc.Cause.CLOSED


@pytest.mark.parametrize("kind", ["server", "mesh"])
def test_what_a_host_wrote_before_closing_arrives(kind):
    game = Hosted(kind, net=lossy())
    board, ada = game.host.spawn(Board()), game.join()
    heard, seen = record(ada, Say), copy_of(board, ada)
    game.host.send(Say(text=LONG))
    board.password = "last"
    board.ring("closing time")
    game.host.close()
    game.net.run(5.5)
    assert (len(heard[0].text), seen.password, seen.heard) == (len(LONG), "last", ["closing time"])


@every_kind
@pytest.mark.parametrize("when", ["between ticks", "in a handler"])
def test_a_kick_comes_after_all_that_was_written_before_it_and_nothing_else(kind, when):
    game = Hosted(kind, net=lossy())
    host, ada, bo = game.host, game.join(), game.join()
    player, boards = game.players[0], [host.spawn(Board(password="old")) for _ in range(4)]
    kept, ended, hidden, untouched = boards
    hero = host.spawn(Hero(), owner=player)
    settle(game.net, 1.5)
    seen = [copy_of(each, ada) for each in (hero, *boards)]
    heard = record(ada, rc.Spawned, Say, rc.Despawned)

    def kick(tick=None):
        if not player.connected:
            return
        hero.verdict = "banned"
        kept.password = "before"
        kept.ring("you were idle")
        ended.lines.append("the end")
        host.despawn(ended)
        host.hide(hidden, player)
        hidden.password = "hidden"
        host.spawn(Board(password="new", lines=["why"]))
        host.send(Say(text=LONG), player)
        player.kick("idle")
        kept.password = untouched.password = "after"
        host.spawn(Board(password="after"))

    kick() if when == "between ticks" else host.on(rc.Tick)(kick)
    settle(game.net, 5.5)
    assert (ada.reason, ada.reason.cause) == ("idle", rc.Cause.KICKED)
    assert (seen[0].verdict, seen[1].heard, seen[2].lines) == (
        "banned",
        ["you were idle"],
        ["the end"],
    )
    assert [each.password for each in seen[1:]] == ["before", "old", "old", "old"]
    spawned, said, *gone = heard
    assert (spawned.reason, spawned.obj.lines, said.text) == (rc.SpawnReason.CREATED, ["why"], LONG)
    assert {each.obj for each in gone} == {seen[2], seen[3]}
    assert copy_of(kept, bo).password == "after"


def test_a_kick_during_an_outage_is_still_a_kick():
    game = Hosted("server", timeout=1, grace=0)
    ada = game.join()
    game.net.partition(ada, game.host)
    game.net.pause(ada)
    game.host.send(Say())
    game.players[0].kick()
    game.net.run(1.5)
    game.net.heal()
    game.net.resume(ada)
    game.net.run(1)
    assert ada.reason.cause is rc.Cause.KICKED


def test_a_kick_asks_the_rules_about_what_it_delivers():
    game = Hosted("server")
    game.host.rule(Board)(lambda board, player: "secret" not in board.password)
    board, ada = game.host.spawn(Board()), game.join()
    seen, spawns = copy_of(board, ada), record(ada, rc.Spawned)
    board.password = "now secret"
    for password in ("secret", "open"):
        game.host.spawn(Board(password=password))
    game.players[0].kick()
    game.net.run(1)
    assert (seen.password, [each.obj.password for each in spawns]) == ("", ["open"])


@pytest.mark.parametrize("ending", ["kick", "close"])
def test_spawns_that_a_budget_holds_back_are_delivered_too(ending):
    game = Hosted("server")
    ada = game.join()
    game.players[0].budget = 500
    game.host.spawn_many(Board, {"password": ["x" * 100] * 100})
    game.net.run(0.2)
    assert len(ada.world) < 10
    game.players[0].kick() if ending == "kick" else game.host.close()
    game.net.run(1)
    assert ada.closed and len(ada.world) == 100


@pytest.mark.parametrize(("line", "seconds"), [("silent", 2), ("slow", 5)])
def test_a_close_gives_up_on_a_line_that_is(line, seconds):
    game, sent_at = Hosted("server"), []
    ada = game.join()
    game.net.bandwidth = 20_000
    if line == "silent":
        game.net.crash(ada)
    game.host.send(Say(text=LONG))
    began = game.net.now
    game.host.close()
    game.net.tap(lambda data, source, to: source == "host:1" and sent_at.append(game.net.now))
    game.net.run(7)
    assert max(sent_at) - began == pytest.approx(seconds, abs=0.1)


def test_a_closed_server_gives_its_address_to_the_next_at_once():
    game = Hosted("server")
    game.net.crash(game.join())
    game.host.send(Say())
    game.host.close()
    game.host = game.door = rc.Server(SCHEMA, "host:1", network=game.net)
    assert game.join()


def test_on_real_sockets_one_thread_can_close_a_node_and_go_on_updating_the_other():
    with rc.Server(SCHEMA, "127.0.0.1:0") as server:
        ada, heard = rc.Client(SCHEMA, server.invite), record(server, Say)
        deadline = time.monotonic() + 20
        while not heard and time.monotonic() < deadline:
            server.update()
            ada.update()
            if ada.ready:
                ada.send(Say(text=LONG))
                ada.close()
        assert [len(each.text) for each in heard] == [len(LONG)]
        server.send(Say())
    rc.Server(SCHEMA, server.address).close()


@pytest.mark.parametrize("last_line", ["ada.close()", "pass"])
def test_a_program_that_ends_still_delivers_and_says_goodbye(last_line):
    program = f"""
        import sys, replicast as rc
        class Say(rc.Message):
            text: str = ""
        ada = rc.Client(rc.Schema("topologies", [Say]), sys.argv[1])
        while not ada.ready and not ada.closed:
            ada.update()
        ada.send(Say(text="x" * 300_000))
        {last_line}
    """
    with rc.Server(rc.Schema("topologies", [Say]), "127.0.0.1:0") as server:
        heard, deadline = record(server, Say, rc.Left), time.monotonic() + 30
        with subprocess.Popen([sys.executable, "-c", textwrap.dedent(program), server.invite]):
            while len(heard) < 2 and time.monotonic() < deadline:
                server.update()
                time.sleep(0.002)
    assert heard[0].text == LONG and heard[1].reason.cause is rc.Cause.CLOSED


@every_kind
def test_closing_before_the_connection_is_made_warns_of_what_is_dropped(kind, caplog):
    with Hosted(kind).dial() as ada:
        ada.send(Say())
    assert "1 messages were not sent" in caplog.text


# Pauses


@pytest.mark.parametrize("by_code", [False, True])
@pytest.mark.parametrize("paused", ["client", "server"])
def test_by_default_either_side_can_stop_updating_for_twenty_seconds(paused, by_code):
    net = Network(seed=1, latency=0.03, step=1 / 30)
    room = {"rendezvous": rendezvous(net).address} if by_code else {}
    server = rc.Server(SCHEMA, "host:1", network=net, **room)
    net.run_until(lambda: server.invite)
    ada = rc.Client(SCHEMA, server.invite, network=net, **room)
    net.run_until(lambda: ada.ready)
    hero, trouble = ada.spawn(Hero()), record(server, rc.Left, rc.Violation)
    heard = record(server, Say), record(ada, Say)
    net.pause(node := ada if paused == "client" else server)
    for number in range(20):
        server.send(Say(text=str(number)))
        ada.send(Say(text=str(number)))
        hero.steps += 1
        net.run(1)
    net.resume(node)
    settle(net)
    assert ada.ready and not trouble and copy_of(hero, server).steps == 20
    assert [[int(say.text) for say in each] for each in heard] == [list(range(20))] * 2


@every_kind
def test_a_player_can_stop_updating_at_any_step_of_connecting(kind):
    game = Hosted(kind, net=Network(latency=0.05, step=0.1), tick_rate=10)
    nodes = []
    for _ in range(3 if kind == "mesh" else 6):  # a peer that has been admitted has no grace
        nodes.append(game.dial())
        game.net.run(0.1)
    for node in nodes:
        game.net.pause(node)
    game.net.run(20)
    for node in nodes:
        game.net.resume(node)
    game.net.run(5)
    assert [node.reason for node in nodes if not node.ready] == []
