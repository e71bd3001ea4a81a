"""Invites, and the rule that a token goes only to a host whose key is known."""

import ipaddress

import pytest
from games import record
from rendezvous.rooms import WHERE, rendezvous
from topologies import SCHEMA, Hosted, every_kind

import replicast as rc
from replicast.testing import Network

KEY = "ab" * 32


@every_kind
def test_an_invite_is_the_address_and_the_key(kind):
    game = Hosted(kind)
    assert game.door.invite == f"host:1#{game.door.public_key}"
    game.join("secret")
    assert game.players[0].token == "secret"


@pytest.mark.parametrize("kind", ["server", "mesh"])
def test_an_impostor_at_that_address_never_gets_the_token(kind):
    game = Hosted(kind)
    game.net.crash(game.host)
    requests = record(type(game.host)(SCHEMA, "host:1", network=game.net), rc.JoinRequested)
    assert game.attempt("secret").reason.cause is rc.Cause.WRONG_KEY and not requests


def as_client(target, key=None, **options):
    return rc.Client(SCHEMA, target, server_key=key, network=Network(), **options)


def as_peer(target, key=None, **options):
    return rc.Peer(SCHEMA, join=target, join_key=key, network=Network(), **options)


either = pytest.mark.parametrize("joiner", [as_client, as_peer])


@either
@pytest.mark.parametrize(
    "target", ["example.org:1", "192.168.0.2:1", "[2001:db8::1]:1", "localhost.example.org:1"]
)
def test_a_token_with_no_key_raises_and_names_the_fixes(joiner, target):
    with pytest.raises(ValueError, match=r"invite, .*public_key.*rc\.ANY_KEY"):
        joiner(target, token="secret")
    with pytest.raises(ValueError, match="a token is a secret"):
        joiner("K7Q-2MX", token="secret", rendezvous="127.0.0.1:1")
    for key in (KEY, rc.ANY_KEY):
        assert not joiner(target, key, token="secret").closed
    assert not joiner(target).closed


@either
@pytest.mark.parametrize("target", ["127.0.0.1:1", "127.8.8.8:1", "[::1]:1", "LocalHost:1", "7777"])
def test_loopback_needs_no_key(joiner, target):
    assert not joiner(target, token="secret").closed


@pytest.mark.parametrize(
    "paste",
    [
        " {address}#{key}\r\n",
        "{address} # {upper}",
        "{address}#{start}\n{rest}",
        "{address}#{start}\u200b{rest}\u00a0",
    ],
)
def test_an_invite_survives_being_pasted(paste):
    game = Hosted("server")
    key = game.host.public_key
    text = paste.format(address="host:1", key=key, upper=key.upper(), start=key[:33], rest=key[33:])
    ada = rc.Client(SCHEMA, text, token="secret", network=game.net)
    game.net.run_until(lambda: ada.ready)


@either
@pytest.mark.parametrize(
    ("text", "key", "words"),
    [
        ("host:1#", None, "is not an invite"),
        (f"host:1#{KEY[:-2]}", rc.ANY_KEY, "copy all of it"),
        (f"host:1#{KEY}.", None, "nothing more"),
        ("host:1#any", None, "is not an invite"),
        (f"host:1#{KEY}", "cd" * 32, "another key"),
        (f"host#{KEY}", None, "the port is missing"),
        (f"K7Q-2MX#{KEY}", None, "pass rendezvous= too"),
    ],
)
def test_a_damaged_invite_says_what_is_wrong(joiner, text, key, words):
    with pytest.raises(ValueError, match=words):
        joiner(text, key)


def test_a_key_file_keeps_an_invite_good(tmp_path):
    net, invites = Network(), set()
    for _ in range(2):
        with rc.Server(SCHEMA, "host:1", key_file=tmp_path / "server.key", network=net) as server:
            invites.add(server.invite)
    assert len(invites) == 1


def test_a_server_on_every_interface_invites_to_a_real_one():
    with rc.Server(SCHEMA, "0.0.0.0:0") as server:
        host, _, rest = server.invite.partition(":")
        assert not ipaddress.ip_address(host).is_unspecified
        assert rest == f"{server.address.partition(':')[2]}#{server.public_key}"


@pytest.mark.parametrize("node", [rc.Server, rc.Peer])
def test_a_lan_game_has_one(node):
    net = Network(step=0.1)
    host = node(SCHEMA, "den:1", lan="Ada's game", network=net)
    browser = rc.LanBrowser(SCHEMA, network=net)
    net.run_until(lambda: browser.games)
    assert browser.games[0].invite == host.invite


def test_with_a_rendezvous_it_has_the_code_and_a_request_has_the_public_address():
    net = Network(latency=0.02, step=1 / 30)
    rendezvous(net)
    server = rc.Server(SCHEMA, "0.0.0.0:0", rendezvous=WHERE, max_per_address=1, network=net.nat())
    assert server.invite == ""
    requests, home = record(server, rc.JoinRequested), net.nat()
    net.run_until(lambda: server.invite)
    assert server.invite == f"{server.code}#{server.public_key}"
    clients = [
        rc.Client(SCHEMA, server.invite.lower(), token="secret", rendezvous=WHERE, network=home)
        for _ in range(2)
    ]
    net.run(2)
    assert [client.ready for client in clients] == [True, False]
    assert requests[0].address.startswith("router-2:")


def test_any_peer_of_a_large_mesh_can_invite_by_its_code_while_it_is_there():
    net = Network(step=0.1)
    rendezvous(net)
    options = {"rendezvous": WHERE, "network": net, "tick_rate": 10}
    peers = [rc.Peer(SCHEMA, "first:1", **options)]
    for _ in range(10):
        net.run_until(lambda: peers[-1].ready and peers[-1].invite)
        net.run(0.3)
        peers.append(rc.Peer(SCHEMA, join=peers[-1].invite, token="secret", **options))
    net.run_until(lambda: peers[-1].ready)
    invite = peers[0].invite
    peers[0].close()
    net.run(1)
    late = rc.Peer(SCHEMA, join=invite, token="secret", **options)
    net.run_until(lambda: late.closed)
    assert late.reason.cause is rc.Cause.WRONG_KEY and "ask for a new invite" in late.reason
