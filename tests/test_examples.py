"""The programs in examples/: as their commands say, and on a bad simulated network."""

import random
import re
import runpy
import shlex
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest

import replicast as rc
from replicast.testing import Network

EXAMPLES = Path(__file__).parent.parent / "examples"


def load(name):
    return SimpleNamespace(**runpy.run_path(str(EXAMPLES / f"{name}.py")))


@pytest.fixture
def start():
    """Runs an example in a process that ends with the test."""
    with ExitStack() as stack:

        def start(name, *arguments):
            command = [sys.executable, "-u", EXAMPLES / f"{name}.py", *arguments]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            process = stack.enter_context(subprocess.Popen(command, **pipes))
            stack.callback(process.kill)
            return process

        yield start


def told_by(process):
    """The arguments of the command that it prints, from the example's name on."""
    script, *arguments = shlex.split(process.stdout.readline().partition("python ")[2])
    assert re.fullmatch(r"127\.0\.0\.1:\d+#[0-9a-f]{64}", arguments[-1])
    return Path(script).stem, *arguments


@pytest.mark.parametrize(
    ("name", "role", "needs"),
    [("cards", "play", "asyncio"), ("meadow", "watch", "esper"), ("plaza", "--join", "panda3d")],
)
def test_a_damaged_invite_ends_an_example_with_one_line(name, role, needs, monkeypatch):
    pytest.importorskip(needs)
    monkeypatch.setattr(sys, "argv", [name, role, "127.0.0.1:7777#3f9a"])
    with pytest.raises(SystemExit, match=r"\A.*is not an invite.*\Z"):
        load(name).main()


def test_a_typist_and_a_bot_play_cards_to_the_end_without_seeing_each_others(start):
    dealer = start("cards", "deal", "127.0.0.1:0")
    command = told_by(dealer)
    ada = start(*command, "--name", "ada")
    bot = start(*command, "--name", "bot", "--auto")
    lines = []
    for line in ada.stdout:
        lines.append(line)
        if line.startswith("ada:"):
            hand = line.split()[1:]
        elif top := re.match(r"your card on (.)(.)", line):
            fits = [card for card in hand if card[0] in ("8", top[1]) or card[1] == top[2]]
            print(*fits[:1], file=ada.stdin, flush=True)
    theirs = bot.communicate(timeout=60)[0].splitlines(keepends=True)

    assert lines[-1] == theirs[-1] in ("ada wins\n", "bot wins\n")
    for shown, other in ((lines, "bot:"), (theirs, "ada:")):
        assert {card for s in shown if s.startswith(other) for card in s.split()[1:]} == {"?"}
    assert [process.wait(60) for process in (ada, bot, dealer)] == [0, 0, 0]


def test_a_card_is_refused_out_of_turn_or_if_it_does_not_fit_or_is_not_held():
    cards, net = load("cards"), Network(seed=1, latency=0.05, loss=0.1)
    server = rc.Server(cards.schema, "dealer:7777", network=net)
    client = rc.Client(cards.schema, "dealer:7777", network=net)
    net.run_until(lambda: client.ready)
    good, bad, absent = cards.Card("2", "h"), cards.Card("3", "c"), cards.Card("8", "s")
    table = server.spawn(cards.Table(top=cards.Card("K", "h")))
    server.spawn(cards.Hand(name="ada", cards=[good, bad], size=2), server.players[0])
    net.run(2)

    def accepts(card):
        reply = client.world.all(cards.Hand)[0].play(card)
        net.run_until(lambda: reply.done)
        return reply.result()

    assert not accepts(good)
    table.pass_turn()
    assert [accepts(card) for card in (bad, absent, good)] == [False, False, True]
    assert client.world.all(cards.Table)[0].top == good


def test_a_watcher_draws_the_meadow(start):
    pytest.importorskip("esper")
    watcher = start(*told_by(start("meadow", "serve", "127.0.0.1:0")))
    picture = "".join(watcher.stdout.readline() for _ in range(32))
    assert re.search(r"\.[rR]|[rR]\.", picture)


def test_a_watchers_entities_are_the_servers_after_births_and_deaths():
    esper = pytest.importorskip("esper")
    game, net = load("meadow"), Network(seed=1, latency=0.05, loss=0.1)
    random.seed(1)
    esper.switch_world("server")  # esper has one current world in a process
    meadow = game.Meadow(server := rc.Server(game.schema, "server:7777", network=net))
    game.follow(client := rc.Client(game.schema, "server:7777", network=net))
    deaths = []
    client.on(rc.Despawned)(deaths.append)

    def run(seconds):
        for _ in range(seconds * 30):
            net.advance(1 / 30)
            for world, node in (("server", server), ("client", client)):
                esper.switch_world(world)
                node.update()

    def rabbits(world):
        esper.switch_world(world)
        esper.clear_dead_entities()
        found = sorted(esper.get_components(game.Position, game.Energy), key=lambda pair: pair[0])
        return [(round(at.x, 1) % game.WIDTH, round(life.energy)) for _, (at, life) in found]

    run(10)
    server.off(meadow.tick)
    run(2)
    assert deaths and len(rabbits("server")) > 20
    assert rabbits("client") == rabbits("server")


def test_the_plaza_draws_another_peer_and_keeps_their_block_when_they_have_gone():
    panda = pytest.importorskip("panda3d.core")
    panda.load_prc_file_data("", "load-display p3tinydisplay\nwindow-type offscreen")
    panda.load_prc_file_data("", "audio-library-name null\nmodel-cache-dir")
    game, net = load("plaza"), Network(seed=1, latency=0.05, loss=0.1)
    ada = rc.Peer(game.schema, "ada:7777", network=net)
    plaza = game.Plaza(bob := rc.Peer(game.schema, "bob:7777", join=ada.invite, network=net))

    def run(seconds):
        for _ in range(seconds * 20):
            net.run(1 / 20)
            plaza.task_mgr.step()

    def pixel_at(place):
        spot, image = panda.Point2(), panda.PNMImage()
        plaza.camLens.project(plaza.cam.get_relative_point(plaza.render, place), spot)
        plaza.win.get_screenshot(image)
        x, y = (1 + spot.x) / 2 * image.get_x_size(), (1 - spot.y) / 2 * image.get_y_size()
        return tuple(image.get_xel_val(int(x), int(y)))

    try:
        run(1)
        floor = pixel_at((5, 3, 1))
        walker = ada.spawn(game.Walker(pos=(-5, 0, 1), hue=0.1), ada.player)
        ada.spawn(game.Block(pos=(-6, -3, 0), hue=0.1), ada.player)
        run(1)
        walker.pos = (5, 3, 1)
        plaza.messenger.send("space")
        plaza.messenger.send("arrow_up")
        run(1)
        plaza.messenger.send("arrow_up-up")
        run(1)
        net.assert_converged()
        assert pixel_at((5, 3, 1)) != floor
        assert ada.world.get(plaza.me.net.id).pos.y < 0

        ada.close()
        run(2)
        assert bob.is_host and pixel_at((5, 3, 1)) == floor
        assert [type(each) for each in plaza.models].count(game.Block) == 2
    finally:
        plaza.destroy()
