"""The tutorial's blocks, pasted into one file and played by two processes."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "tutorial.md"
PROGRAM = "\n\n".join(re.findall(r"^```py\n(.*?)^```", PAGE.read_text("utf-8"), re.DOTALL | re.M))

# SDL's dummy driver has no keyboard or mouse to poll, so this stands in for the player's hands.
# The joiner flies down and shoots the host, who stays until the joiner has seen the score and left.
HANDS = """
import collections, sys, pygame

game, keys, seen = {}, collections.defaultdict(bool), {}
pygame.key.get_pressed = lambda: keys
pygame.mouse.get_pos = lambda: (400, 300)
pygame.mouse.get_pressed = lambda: (seen.get("moved", False), False, False)

def look():
    ships, joiner = game["client"].world.all(game["Ship"]), sys.argv[1] == "join"
    if len(ships) == 2:
        keys[pygame.K_s] = joiner and ships[1].pos.y < 340
        seen["moved"] = joiner and ships[1].pos.y >= 340
        seen["host's score"], seen["hit"] = ships[0].score, ships[1].score >= 5
        seen["drawn"] = game["screen"].get_at(ships[1].pos) == pygame.Color(
            "cyan" if joiner else "hotpink"
        )
    if seen.get("hit") if joiner else seen and len(ships) == 1:
        pygame.event.post(pygame.Event(pygame.QUIT))

pygame.display.flip = look
exec(compile(open("duel.py").read(), "duel.py", "exec"), game)
print(seen)
"""


def test_it_is_under_sixty_lines():
    assert 30 < len(PROGRAM.splitlines()) < 60
    assert max(map(len, PROGRAM.splitlines())) <= 100


def test_a_joiner_flies_and_scores_on_both_screens(tmp_path):
    (tmp_path / "duel.py").write_text(PROGRAM, "utf-8")

    def start(*arguments):
        return subprocess.Popen(
            [sys.executable, "-u", "-c", HANDS, *arguments],
            cwd=tmp_path,
            env=os.environ | {"SDL_VIDEODRIVER": "dummy", "PYGAME_HIDE_SUPPORT_PROMPT": "1"},
            stdout=subprocess.PIPE,
            text=True,
        )

    players = [start("host", "127.0.0.1:0")]
    try:
        command = shlex.split(players[0].stdout.readline())
        assert command[:2] == ["python", "duel.py"] and "#" in command[-1]
        players.append(start(*command[2:]))
        for player in players:
            seen, _ = player.communicate(timeout=120)
            assert player.returncode == 0
            assert """"host's score": 0, 'hit': True, 'drawn': True""" in seen
    finally:
        for player in players:
            player.kill()
            player.communicate()
