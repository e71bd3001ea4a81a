"""Files that hold a game's secrets are for the user who wrote them."""

import os

import pytest
from games import serve

import replicast as rc
from replicast.lockstep import Match
from replicast.testing import Network
from replicast.tools import Playback, Recorder

pytestmark = pytest.mark.skipif(os.name != "posix", reason="only POSIX files have modes")


class Card(rc.Replica):
    rank: int = 0


@pytest.fixture(autouse=True)
def permissive_umask():
    former = os.umask(0)
    yield
    os.umask(former)


@pytest.mark.parametrize("former", [None, b"", b"x" * 100_000], ids=["new", "empty", "replaced"])
def test_a_recording(tmp_path, former):
    net, path = Network(seed=1), tmp_path / "game.rec"
    if former is not None:
        path.write_bytes(former)
    server, schema = serve(net, Card)
    with Recorder(server, path, overwrite=bool(former)):
        assert path.stat().st_mode & 0o777 == 0o600
        net.run(0.2)
    with Playback(path, schema) as playback:
        assert playback.damage is None


def test_a_match_file(tmp_path):
    peer = rc.Peer(rc.Schema("cards", [Card]), "ada:1", network=Network(seed=1))
    with Match(peer, record=tmp_path / "game.match"):
        assert (tmp_path / "game.match").stat().st_mode & 0o777 == 0o600
