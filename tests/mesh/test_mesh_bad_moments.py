"""A change of host that meets a login, a stall or a second crash loses and leaks nothing."""

import pytest
from games import copy_of, player_of, record
from mesh_game import Crate, Note, Ship, gather, settled, start

import replicast as rc
from replicast.mesh.state.direct_messages import DirectMessages
from replicast.testing import Network

TIMEOUT = 0.6
OPTIONS = {"timeout": TIMEOUT, "tick_rate": 20}


@pytest.fixture
def net():
    return Network(latency=0.02, step=1 / 20)


def crash(net, victims, survivors):
    for peer in victims:
        net.crash(peer)
    net.run_until(lambda: all(peer.host.id == survivors[0].player.id for peer in survivors), 3)
    net.run(0.4)


def log_in(net, name, account, guide, **options):
    peer = start(net, name, guide and guide.invite, token=account, **OPTIONS, **options)
    peer.on(rc.JoinRequested)(lambda request: request.admit(account=request.token))
    return peer


def with_accounts(net, names, **options):
    peers = []
    for name in names:
        peers.append(log_in(net, name, name, (peers and peers[0]) or None, **options))
        net.run_until(lambda: peers[-1].ready)
    return peers


# With both standbys lost


@pytest.mark.parametrize("how", ["hide", "groups of the object", "groups of the player"])
def test_a_secret_does_not_outlive_what_nobody_heard_of(net, how):
    a, b, c, d, e = gather(net, 5, **OPTIONS)
    crate = a.spawn(Crate())
    crate.net.groups = {"red"}
    player_of(d, a).groups, player_of(e, a).groups = {"red", "blue"}, {"red"}
    net.run(0.8)
    net.loss = 1
    if how == "hide":
        a.hide(crate, player_of(e, a))
    elif how == "groups of the object":
        crate.net.groups = {"blue"}
    else:
        player_of(e, a).groups = set()
    net.run(1 / 20)
    net.loss, crate.beat = 0, 42
    net.partition(a, e)
    net.run(1 / 20)
    crash(net, [a, b, c], [d, e])
    assert [crate.beat for crate in e.world] in ([], [0])


def test_nobody_is_shown_what_they_lacked_until_the_game_says_so(net):
    a, b, c, d = gather(net, 4, **OPTIONS)
    secret, known = a.spawn(Crate()), a.spawn(Crate())
    net.run(0.3)

    @a.on(rc.Joined)
    def hide_unheard(event):
        a.hide(secret, event.player)
        net.partition(a, d, one_way=True)

    e = start(net, "e", a.address, **OPTIONS)
    net.run_until(lambda: e.ready)
    crash(net, [a, b, c], [d, e])
    assert list(e.world) == [copy_of(known, e)]
    d.reset_visibility(copy_of(secret, d), player_of(e, d))
    net.run_until(lambda: copy_of(secret, e), 1)


# Joins and logins


@pytest.mark.parametrize("steps", range(5))
def test_a_player_has_what_the_joined_handler_made_whenever_the_host_crashes(net, steps):
    def prepare(peer):
        peer.on(rc.Joined)(lambda it: peer.is_host and peer.spawn(Crate(), it.player))

    a, b, c = gather(net, 3, prepare=prepare, **OPTIONS)
    d = start(net, "d", a.address, **OPTIONS)
    if steps % 2:  # so that the backup lacks the join
        a.on(rc.Joined)(lambda _: net.partition(a, b))
    net.run_until(lambda: len(a.players) == 4)
    net.run(steps / 20)
    net.crash(a)
    net.run_until(lambda: d.ready and settled([b, c, d]), 5)
    net.run(0.3)
    assert sum(crate.net.owner is d.player for crate in d.world) == 1


def test_a_message_from_the_joined_handler_names_what_it_made(net):
    a, _, _ = gather(net, 3, **OPTIONS)
    a.on(rc.Joined)(lambda event: a.send(Note(about=a.spawn(Crate())), to=event.player))
    notes = record(start(net, "d", a.address, **OPTIONS), Note)
    net.run_until(lambda: notes)
    assert isinstance(notes[0].about, Crate)


def test_the_joined_handler_may_hand_over_to_the_new_player(net):
    a, b = gather(net, 2, **OPTIONS)
    a.spawn(Crate())
    net.run(0.2)
    a.on(rc.Joined)(lambda event: a.hand_over(event.player))
    c = start(net, "c", a.address, **OPTIONS)
    net.run_until(lambda: c.is_host and settled([a, b, c]), 3)
    assert c.player.id == 3 and len(c.world) == 1


@pytest.mark.parametrize("account", ["b", "d"], ids=["the host's", "an away player's"])
def test_an_account_outlasts_a_crash_of_the_host(net, account):
    a, b, c, d = with_accounts(net, "abcd", grace=5)
    former = b if account == "b" else d
    ship = former.spawn(Ship())
    a.hand_over(player_of(b, a))
    net.run(1)
    crash(net, [b, d], [a, c])
    again = log_in(net, "e", account, c)
    net.run_until(lambda: again.ready)
    assert again.player.id == former.player.id and copy_of(ship, again).net.mine


def test_a_handover_waits_for_a_login_that_is_taking_a_player_over(net):
    a, b, c = with_accounts(net, "abc")
    ship, again = c.spawn(Ship()), log_in(net, "d", "c", a)
    net.run_until(lambda: c.closed)
    a.hand_over(player_of(b, a))
    net.run_until(lambda: again.ready and b.is_host)
    assert again.player.id == c.player.id and copy_of(ship, again).net.mine


def test_a_peer_that_returns_during_a_login_does_not_see_that_player_leave(net):
    a, b, c, d = with_accounts(net, "abcd", grace=5)
    net.pause(a)
    net.run_until(lambda: b.is_host and d.host.name == "b")
    left, again = record(a, rc.Left), log_in(net, "e", "c", b)
    net.run_until(lambda: c.closed)
    net.pause(again, 0.5)
    net.resume(a)
    net.run_until(lambda: again.ready and settled([a, b, again, d]))
    assert left == []


def test_a_logins_messages_come_after_those_of_its_former_peer(net, monkeypatch):
    a, b, c = with_accounts(net, "abc")
    crate, notes, echoes = a.spawn(Crate()), record(b, Note), []
    a.hide(crate, player_of(b, a))
    net.run(0.3)
    with monkeypatch.context() as patch:  # the host is slow to say that b will not get the crate
        patch.setattr(DirectMessages, "passed", lambda *echo: echoes.append(echo))
        c.send(Note(number=1, about=copy_of(crate, c)))
        again = log_in(net, "d", "c", a)
        net.run_until(lambda: again.ready)
        again.send(Note(number=2))
        net.run(0.2)
    DirectMessages.passed(*echoes[0])
    net.run(0.1)
    assert [note.number for note in notes] == [1, 2]


# Absences


def test_a_handover_does_not_wait_for_a_peer_that_is_coming_back(net):
    a, b, c, d = gather(net, 4, **OPTIONS, grace=5)
    net.pause(d)
    crash(net, [a], [b, c])
    b.hand_over(player_of(c, b))
    net.resume(d)
    net.run_until(lambda: c.is_host and d.host.name == "c", 3)


@pytest.mark.parametrize("seconds", [0.5, 0.55, 0.6, 0.65, 0.7])
def test_a_handover_ends_though_some_give_up_on_the_host_as_it_commits(net, seconds):
    peers = a, b, c = gather(net, 3, **OPTIONS, grace=5)
    net.set_line(b, down=rc.Conditions(latency=0.05))
    a.hand_over(player_of(c, a))
    net.run(0.05)
    net.pause(a, seconds)
    net.run(1.2)
    net.run_until(lambda: settled(peers) and all(peer.has_host for peer in peers), 3)


def test_a_player_who_never_returns_is_not_said_to_have_resumed(net):
    _, b, c = gather(net, 3, **OPTIONS, grace=0.5)
    heard = record(b, rc.Interrupted, rc.Resumed, rc.Left)
    net.crash(c)
    net.run(2)
    assert [type(event) for event in heard] == [rc.Interrupted, rc.Left]


def test_a_crashed_hosts_own_objects_go_back_for_every_peer_at_once(net):
    a, b, c = gather(net, 3, **OPTIONS, grace=5)
    ship = a.spawn(Ship(beat=1), a.player)
    net.run(0.4)
    net.partition(a, b)
    ship.beat = 2
    net.run(0.15)
    crash(net, [a], [b, c])
    assert copy_of(ship, b).beat == copy_of(ship, c).beat == 1


def test_a_former_host_writes_nothing_before_it_knows_what_it_owns(net):
    a, b = gather(net, 2, **OPTIONS, grace=5)
    ship, upsets = a.spawn(Ship()), record(b, rc.Violation)
    net.run(0.2)
    net.partition(a, b)
    net.run_until(lambda: b.is_host)
    a.give(ship, a.player)
    kept = b.spawn(Crate(items={str(n): n for n in range(2000)}))  # so the download takes a while
    a.on(rc.Tick)(lambda _: ship.net.mine and setattr(ship, "beat", a.tick))
    net.heal()
    net.run_until(lambda: a.host.name == "b")
    assert copy_of(kept, a) is None
    early = a.spawn(Ship(), a.player)
    net.run_until(lambda: copy_of(kept, a) and copy_of(early, b), 5)
    net.run(0.3)
    assert upsets == [] and (ship.net.owner, ship.beat) == (None, 0)


def test_messages_wait_for_the_link_to_a_peer_that_was_away(net):
    a, b = gather(net, 2, **OPTIONS, grace=5)
    net.pause(b)
    c = start(net, "c", a.address, **OPTIONS)
    net.run_until(lambda: c.ready, 4)
    notes = record(b, Note)
    c.send(Note(number=1))
    net.resume(b)
    net.run_until(lambda: notes, 3)


def test_a_new_host_holds_a_nomination_to_max_weight(net):
    a, b, c = gather(net, 3, **OPTIONS, max_weight=10)
    ship = c.spawn(Ship(name="light"))
    net.run(0.3)
    net.crash(a)
    ship.name = "x" * 128 * 20
    crash(net, [], [b, c])
    assert copy_of(ship, b).name == "light"
