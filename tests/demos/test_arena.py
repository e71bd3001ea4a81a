"""The arena's rules, window and check, on the simulated network."""

import pygame
import pytest

import replicast as rc
from replicast.demos.arena import bots
from replicast.demos.arena.check import SCHEMA, HostCheck, PlayerCheck
from replicast.demos.arena.client import Cockpit
from replicast.demos.arena.game import (
    BEAM_DAMAGE,
    GOAL,
    HEALTH,
    MAX_CHAT,
    MAX_LINES,
    Beam,
    Item,
    Keys,
    Line,
    Mine,
    Pickup,
    Ship,
    match_in,
)
from replicast.demos.arena.server import KILL_POINTS, Rules
from replicast.testing import Network

FRAME = 1 / 60


class Game:
    """Ada and Bo, 200 apart on a clear line, at a round trip of 150 ms with 5% loss."""

    def __init__(self, crowd=0, names=("ada", "bo")):
        self.net = net = Network(seed=5, latency=0.075, jitter=0.02, loss=0.05, step=FRAME)
        self.server = rc.Server(SCHEMA, "server:7777", network=net)
        self.rules = Rules(self.server, crowd, seed=1)
        self.match = match_in(self.server.world)
        self.ada, self.bo = (self.join(name) for name in names)
        for x, client in (540, self.ada), (740, self.bo):
            self.ship(client).pos = x, 300
        for pickup in self.server.world.all(Pickup):
            pickup.pos = 30, 30
        net.run(1.5)

    def join(self, name):
        client = rc.Client(SCHEMA, "server:7777", name=name, network=self.net)
        client.set_input(Keys())
        self.net.run_until(lambda: client.ready and self.ship(client, client))
        return client

    def ship(self, client, on=None):
        ships = (on or self.server).world.all(Ship)
        return next((s for s in ships if s.net.owner and s.net.owner.id == client.player.id), None)

    def find(self, item, client):
        (pickup,) = (it for it in self.server.world.all(Pickup) if it.item is item)
        pickup.pos = self.ship(client).pos
        self.net.run(0.6)
        return pickup


@pytest.fixture
def game():
    return Game()


@pytest.fixture
def cockpit(game, monkeypatch):
    """Ada's window."""
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    game.lag = rc.Conditions()
    cockpit = Cockpit(game.ada, game.lag)
    yield cockpit
    cockpit.close()


def play(game, cockpit, *events, seconds=FRAME):
    for event in events:
        pygame.event.post(event)
    for _ in range(round(seconds / FRAME)):
        cockpit.steer()
        game.net.run(FRAME)
    cockpit.draw()


def down(key):
    return pygame.Event(pygame.KEYDOWN, key=key)


def tap(key):
    return down(key), pygame.Event(pygame.KEYUP, key=key)


def aim_at(pos):
    return pygame.Event(pygame.MOUSEMOTION, pos=pos)


FIRE = pygame.Event(pygame.MOUSEBUTTONDOWN, button=pygame.BUTTON_LEFT)
CEASE = pygame.Event(pygame.MOUSEBUTTONUP, button=pygame.BUTTON_LEFT)


@pytest.mark.parametrize(
    ("key", "way"),
    [(pygame.K_w, (0, -1)), (pygame.K_a, (-1, 0)), (pygame.K_DOWN, (0, 1)), (pygame.K_d, (1, 0))],
)
def test_a_key_moves_the_ship_before_the_server_hears_of_it(game, cockpit, key, way):
    seen, true = game.ship(game.ada, game.ada), game.ship(game.ada)
    play(game, cockpit, down(key), seconds=2 * FRAME)
    assert (seen.pos - (540, 300)).normalized() == pytest.approx(way)
    assert true.pos == (540, 300)
    play(game, cockpit, seconds=0.5)
    assert (true.pos - (540, 300)).dot(way) > 30


def test_flying_and_aiming_undisturbed_needs_no_correction(game, cockpit):
    before = game.ada.stats.corrections
    play(game, cockpit, aim_at((100, 77)), down(pygame.K_w), *tap(pygame.K_SPACE), FIRE, seconds=3)
    assert game.ship(game.ada).pos.y < 100
    assert game.ada.stats.corrections == before


def test_a_click_within_one_frame_hits_a_dashing_ship_where_it_is_drawn(game, cockpit):
    game.bo.set_input(Keys(down=True, dash=True))
    target = game.ship(game.bo, game.ada)
    game.net.run_until(lambda: target.pos.y > 320)
    assert game.ship(game.bo).pos.distance(target.pos) > 40
    play(game, cockpit, aim_at(target.pos), FIRE, CEASE, seconds=1)
    assert game.ship(game.bo).health == HEALTH - BEAM_DAMAGE


def test_a_kill_scores_and_the_wreck_flies_again(game, cockpit):
    ada, bo = game.ship(game.ada, game.bo), game.ship(game.bo, game.bo)
    play(game, cockpit, aim_at((740, 300)), FIRE, seconds=2)
    assert (ada.kills, ada.score, bo.deaths, bo.health) == (1, KILL_POINTS, 1, 0)
    play(game, cockpit, CEASE, seconds=2.5)
    assert bo.health == HEALTH
    assert bo.pos.distance((740, 300)) > 50


def test_a_mine_appears_at_once_and_is_the_one_that_the_server_lays(game, cockpit):
    play(game, cockpit, *tap(pygame.K_q), seconds=3 * FRAME)
    (mine,) = game.ada.world.all(Mine)
    assert not game.server.world.all(Mine)
    play(game, cockpit, seconds=1)
    assert game.ada.world.all(Mine) == [mine]
    game.ship(game.bo).pos = mine.pos + rc.Vec2(20, 0)
    play(game, cockpit, seconds=1)
    assert not mine.net.alive
    assert game.ship(game.bo).health < game.ship(game.ada).health == HEALTH


def test_only_its_owner_sets_off_the_nova(game, cockpit):
    nova = game.find(Item.NOVA, game.ada)
    with pytest.raises(rc.AuthorityError):
        game.bo.world.get(nova.net.id).trigger()
    play(game, cockpit, *tap(pygame.K_e), seconds=1)
    assert game.ship(game.bo).health < HEALTH
    assert nova.net.owner is None


def test_typing_chats_and_does_not_fly(game, cockpit):
    typed = pygame.Event(pygame.TEXTINPUT, text="wé\0\x1bll!?")
    keys = *tap(pygame.K_RETURN), down(pygame.K_w), typed, *tap(pygame.K_BACKSPACE)
    play(game, cockpit, *keys, seconds=0.2)
    play(game, cockpit, *tap(pygame.K_RETURN), seconds=1)
    line = game.bo.world.all(Line)[-1]
    assert line.who + line.text == "ada: wéll!"
    assert game.ship(game.ada).pos == (540, 300)


@pytest.mark.parametrize("name", ["\ufe0f", "\U0001f680\u0301"])
def test_a_name_that_the_font_cannot_draw_is_harmless(game, cockpit, name):
    game.join(name)
    play(game, cockpit, seconds=0.5)
    assert game.ada.world.all(Ship)[-1].name == name


def test_the_number_keys_change_the_network_and_what_hides_it(game, cockpit):
    play(game, cockpit, *map(down, [pygame.K_1, *range(pygame.K_1, pygame.K_5 + 1)]))
    assert (game.lag.latency, game.lag.loss) == (0.075, 0.05)
    assert (game.ada.prediction, game.ada.smoothing) == (False, "off")
    seen = game.ship(game.ada, game.ada)
    play(game, cockpit, down(pygame.K_d), seconds=0.1)
    assert seen.pos == pytest.approx((540, 300))
    play(game, cockpit, down(pygame.K_ESCAPE), seconds=0.5)
    assert seen.pos.x > 550
    assert cockpit.closed


@pytest.mark.parametrize("prediction", [True, False])
def test_each_beam_is_shown_once(game, prediction):
    game.net.loss, game.net.jitter, game.ada.prediction = 0, 0, prediction
    game.ada.set_input(Keys(fire=True, aim=180))
    game.net.run(1)
    game.ada.set_input(Keys())
    game.net.run(1)
    for client in game.ada, game.bo:
        shown = [cue for cue in match_in(client.world).cues if isinstance(cue, Beam)]
        assert len(shown) == game.ship(game.ada).beams == 5


def test_the_crown_scores_and_passes_from_owner_to_owner(game):
    crown, owners = game.find(Item.CROWN, game.ada), []
    game.bo.on(rc.OwnerChanged, Pickup)(lambda event: owners.append(event.obj.net.owner))
    game.net.run(2)
    assert (crown.net.owner.name, game.ship(game.ada).score) == ("ada", 2)
    game.ship(game.ada).hurt(HEALTH, None)
    game.net.run(0.5)
    game.ship(game.bo).pos = crown.pos
    game.net.run(1)
    assert owners == [None, game.bo.player]
    game.bo.close()
    game.net.run(1)
    assert (crown.net.alive, crown.net.owner, crown.holder) == (True, None, None)


def test_rules_installed_afresh_carry_on_the_round(game):
    ada, bo = game.ship(game.ada), game.ship(game.bo)
    ada.score = GOAL - 1
    bo.hurt(HEALTH, ada)
    game.net.run(0.5)
    game.rules.remove()
    Rules(game.server, crowd=9)
    game.net.run(1)
    assert match_in(game.bo.world).winner.name == "ada"
    game.net.run(4)
    assert game.server.world.all(Ship) == [ada, bo]
    assert (game.match.winner, ada.score, bo.health) == (None, 0, HEALTH)


def test_names_and_chat_are_cut_down_to_printable_text():
    game = Game(names=("\x1b[2J\n" + "n" * 40, " "))
    assert [ship.name for ship in game.server.world.all(Ship)] == ["[2J" + "n" * 13, "pilot 2"]
    for _ in range(50):
        game.ship(game.bo, game.bo).say("x" * 500)
    game.net.run(3)
    assert [line.text for line in game.ada.world.all(Line)] == [": " + "x" * MAX_CHAT] * MAX_LINES


def test_bots_give_up_their_slots_and_take_them_back():
    game = Game(crowd=3)
    assert sum(ship.net.owner is None for ship in game.server.world.all(Ship)) == 1
    game.bo.close()
    game.net.run(1)
    assert sum(ship.net.owner is None for ship in game.server.world.all(Ship)) == 2


def test_a_brawl_ends_with_every_player_equal_to_the_server():
    game = Game(crowd=6)
    host_check, players = HostCheck(game.server), (game.ada, game.bo)
    for client in players:
        PlayerCheck(client)
    for _ in range(300):
        for client in players:
            client.set_input(bots.steer(game.ship(client, client)))
        game.net.run(0.05)
    assert sum(ship.kills for ship in game.server.world.all(Ship)) >= 3
    host_check.pause()
    game.net.run_until(lambda: all(map(host_check.passed, game.server.players)))
    game.net.run(1)
    game.net.assert_converged()


@pytest.mark.parametrize(("paused", "field"), [(True, "health"), (False, "score")])
def test_the_check_names_a_value_that_the_player_has_not_been_sent(game, paused, field):
    game.match.paused, ship, player_check = paused, game.ship(game.bo), PlayerCheck(game.ada)
    game.rules.remove()
    game.server.on(rc.Tick)(lambda tick: setattr(ship, field, 7))
    HostCheck(game.server)
    game.server.on(rc.Tick)(lambda tick: setattr(ship, field, 8))
    player_check.ask()
    game.net.run(2)
    assert player_check.verdict.faults == [f"Ship#{ship.net.id}.{field} is 8, but on the server 7"]
