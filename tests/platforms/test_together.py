"""Games on loopback, between nodes that run here and a node that runs on the target."""

import sys

import pytest

pytestmark = pytest.mark.platforms
HERE = sys.executable


@pytest.fixture
def node(start):
    """Starts a node, and returns its process."""
    return lambda python, *arguments: start(python, "-m", "platforms.player", *arguments)


def said(process):
    line = process.stdout.readline().strip()
    assert line and "Traceback" not in line, line + process.stdout.read()
    return line


def ships(*names):
    return str([(name, float(len(name)), -1.25, True) for name in names])


@pytest.mark.parametrize("role", ["client", "server"])
def test_a_server_and_two_clients_see_the_same_ships(role, target, node):
    server = node(target.python if role == "server" else HERE, "server", "")
    invite = said(server)
    ada = node(target.python if role == "client" else HERE, "client", "ada", invite)
    bo = node(HERE, "client", "bo", invite)
    assert [said(each) for each in (server, ada, bo)] == [ships("ada", "bo")] * 3


def test_a_peer_plays_in_a_mesh_and_takes_it_over(target, node):
    ada = node(HERE, "mesh", "ada")
    bo = node(target.python, "mesh", "bo", said(ada))
    cyril = node(HERE, "mesh", "cyril", said(bo))
    said(cyril)
    assert [said(each) for each in (ada, bo, cyril)] == [ships("ada", "bo", "cyril")] * 3
    ada.kill()
    assert [said(bo), said(cyril)] == ["the host is bo"] * 2


def test_a_peer_agrees_on_every_turn_of_a_lockstep_match(target, node):
    ada = node(HERE, "lockstep", "ada")
    bo = node(target.python, "lockstep", "bo", said(ada))
    cyril = node(HERE, "lockstep", "cyril", said(bo))
    said(cyril)
    first, *others = (said(each) for each in (ada, bo, cyril))
    assert others == [first, first] and first.count(",") == 59, first
