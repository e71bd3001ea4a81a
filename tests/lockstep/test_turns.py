"""Lockstep: when commands run, waiting, delays, pausing, starting and closing."""

import pytest
from lockstep.arena import SCHEMA, Build, Pad, Strike, Table, Unit, heard

import replicast as rc
from replicast.lockstep import Match, PauseChanged, Started, Waiting
from replicast.rendezvous import Rendezvous
from replicast.testing import Network


def test_a_command_runs_two_turns_later_and_in_one_order_everywhere(net):
    table = Table(net)
    built = [heard(m, Build, lambda it: (it.net.sender.name, it.name)) for m in table.matches]
    expected = []
    for match in reversed(table.start()):
        for name in "ab":
            match.issue(Build(name=name))
            expected.append((match.turn + 2, (match.player.name, name)))
    table.play(6)
    assert built == [sorted(expected)] * 3
    table.assert_agreed()


def test_the_host_starts_it_and_its_seed_and_terms_count():
    table = Table(net := Network(latency=0.02), 1, turn_length=0.2, steps=4)
    host, joiner = table.matches[0], table.add(turn_length=1, steps=1)
    seeds, ticks = heard(joiner, Started, lambda it: it.seed), heard(joiner, rc.Tick)
    net.run(1)
    assert [p.name for p in joiner.players] == ["p1", "p2"] and not joiner.started
    with pytest.raises(rc.AuthorityError, match="only the host"):
        joiner.start()
    table.start(seed=42)
    with pytest.raises(RuntimeError, match="already started"):
        host.start()
    net.run(4)
    assert seeds == [(0, 42)] and joiner.player is table.peers[joiner].player
    assert ticks[:5] == [(n // 4, rc.Tick(n + 1, 0.05)) for n in range(5)]
    assert 20 <= joiner.turn <= 22


def test_a_host_that_only_watches_can_start_it(net):
    table = Table(net, 0, busy=True)
    host = table.add(spectator=True)
    table.add(), table.add()
    table.start(players=2)
    table.play(10)
    assert host.player is None and [p.name for p in host.players] == ["p2", "p3"]
    table.assert_agreed()


def test_the_game_waits_and_is_told_for_whom():
    table = Table(net := Network(latency=0.02, step=1 / 30))
    first, _, last = table.start()
    net.run(1)
    waits = heard(first, Waiting, lambda it: [p.name for p in it.players])
    net.pause(table.peers[last])
    net.run(1.5)
    assert [p.name for p in first.waiting_for] == ["p3"] and first.turn <= last.turn + 2
    net.resume(table.peers[last])
    table.play(8)
    assert [names for _, names in waits[:2]] == [["p3"], []] and not first.waiting_for
    table.assert_agreed()


def test_a_lost_packet_is_made_good_by_the_next_without_a_wait():
    table = Table(net := Network(seed=1, latency=0.04), 2, busy=True)
    table.start()
    net.run(3)
    before = [match.stats.stalls for match in table.matches]
    for _ in range(10):
        net.loss = 1
        net.run(0.03)
        net.loss = 0
        net.run(0.14)
    assert [match.stats.stalls for match in table.matches] == before


@pytest.mark.parametrize("rollback", [0, 3])
def test_latency_beyond_the_delay_slows_the_game_and_is_no_desync(net, rollback):
    table = Table(net, 2, busy=True, delay=1, rollback=rollback)
    net.latency = 0.5
    table.start()
    table.play(8)
    assert all(match.stats.stalls for match in table.matches)
    table.assert_agreed()


def test_an_automatic_delay_follows_the_latency():
    table = Table(net := Network(latency=0.02, step=1 / 30), 2, busy=True, delay="auto")
    match, _ = table.start()
    delays = []
    for net.latency, settling in [(0.02, 1), (0.3, 10), (0.02, 5)]:
        net.run(settling)
        stalls, turn = match.stats.stalls, match.turn
        net.run(3)
        assert match.stats.stalls == stalls and 29 <= match.turn - turn <= 31
        delays.append(match.delay)
    assert delays == [2, 5, 2]
    table.assert_agreed()


def test_a_pause_stops_the_ticks_at_one_turn_and_anyone_may_resume(net):
    table = Table(net)
    first, second, third = matches = table.start()
    changes = [heard(m, PauseChanged, lambda it: (it.paused, it.player.name)) for m in matches]
    second.pause()
    table.play(5)
    tick = first.tick
    first.issue(Build(name="planned"))
    table.play(5)
    assert [(match.paused, match.tick) for match in matches] == [(True, tick)] * 3
    assert third.world.all(Unit)[-1].name == "planned"
    third.resume()
    table.play(5)
    assert first.tick > tick and changes[0] == changes[1] == changes[2]
    assert [change for _, change in changes[0]] == [(True, "p2"), (False, "p3")]


def test_more_commands_than_a_turn_holds_all_run_in_order(net):
    table = Table(net, 2)
    first, second = table.start()
    built = heard(second, Build, lambda it: it.name)
    names = [letter * 30_000 for letter in "abcde"]
    for name in names:
        first.issue(Build(name=name))
    with pytest.raises(ValueError, match=r"this Build is 70,0\d\d bytes; the limit is 65,536"):
        first.issue(Build(name="x" * 70_000))
    table.play(10)
    assert [name for _, name in built] == names and len({turn for turn, _ in built}) == 3
    with pytest.raises(RuntimeError, match="already waiting"):
        for _ in range(40):
            first.issue(Build(name=names[0]))


def test_a_press_between_two_turns_is_not_lost():
    table = Table(Network(), 1)
    (match,) = table.start()
    pads = heard(match, Pad, lambda it: (it.push, it.fire))
    match.set_input(Pad(fire=True))
    match.set_input(Pad(push=1))
    table.play(5)
    assert [pad for _, pad in pads[:6]] == [(1, True)] * 3 + [(1, False)] * 3


def test_nothing_changes_outside_the_simulation():
    table = Table(Network(), 1)
    (match,) = table.start()
    (unit,) = match.world.all(Unit)

    def write_in_bulk():
        with match.world.columns(Unit) as columns:
            columns["health"] += 1

    for attempt in [
        lambda: setattr(unit, "health", 1),
        lambda: unit.chores.append(1),
        lambda: match.spawn(Unit()),
        lambda: match.despawn(unit),
        lambda: match.give(unit, None),
        lambda: match.random.uint32(),
        write_in_bulk,
    ]:
        with pytest.raises(rc.AuthorityError, match="outside the simulation"):
            attempt()
    unit.sprite = "a local may"
    assert (unit.health, unit.chores, unit.net.mine, len(match.world)) == (10, [], True, 2)


def test_an_exception_is_raised_from_update_unless_a_command_provoked_it(caplog):
    table = Table(net := Network(), 1)
    (match,) = table.start()
    match.on(Strike)(lambda command: command.unit.health)
    match.issue(Strike())
    table.play(4)
    assert "'NoneType' object has no attribute 'health'" in caplog.text
    handler = match.on(rc.Tick)(lambda tick: match.issue(Strike()))
    with pytest.raises(RuntimeError, match="the simulation cannot issue a command"):
        net.run(1)
    match.off(handler)
    table.play(2)


def test_a_mesh_plays_one_match_after_another(net):
    table = Table(net, busy=True)
    table.start()
    peers = [table.peers[match] for match in table.matches]
    with pytest.raises(RuntimeError, match="already has a Match"):
        Match(peers[0])
    for match in table.matches:
        match.close()
    net.run(2)
    again = Table(net, 0, busy=True)
    for peer in peers:
        again.add_match(peer)
    again.start(seed=2)
    again.play(10)
    again.assert_agreed()
    assert again.violations == [] and len(again.matches[2].players) == 3


def test_another_version_of_the_game_is_left_out_and_told(net):
    class Extra(rc.Replica):
        pass

    table = Table(net, 2)
    other = table.add(schema=rc.Schema("arena", [*SCHEMA.classes, Extra]))
    endings = heard(other, rc.Disconnected, lambda it: it.reason)
    table.matches.remove(other)
    net.run(2)
    table.start()
    net.run_until(lambda: other.closed)
    assert endings == [(0, "the match is played with another version of the game")]


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"delay": 0}, ValueError, "delay must be from 1 to 60"),
        ({"delay": 0.2}, TypeError, "delay must be a whole number"),
        ({"turn_length": 100}, ValueError, "turn_length must be from"),
        ({"steps": 0}, ValueError, "steps must be from 1"),
        ({"rollback": True}, TypeError, "rollback must be a whole number"),
        ({"ticket": "me"}, ValueError, "match.ticket"),
        ({"record": "no/such/folder.match"}, FileNotFoundError, "folder.match"),
    ],
)
def test_a_bad_option_is_refused_and_the_peer_is_as_it_was(options, error, words):
    peer = rc.Peer(SCHEMA, "a:1", network=Network())
    with pytest.raises(error, match=words):
        Match(peer, **options)
    Match(peer).start()


def test_a_match_is_played_by_room_code_on_direct_and_relayed_paths(net):
    Rendezvous("meet:3478", network=net)
    table, code = Table(net, 0, busy=True), None
    for kind in ("cone", "cone", "symmetric"):
        peer = rc.Peer(
            table.schema, "0.0.0.0:0", code, rendezvous="meet:3478", network=net.nat(kind)
        )
        net.run_until(lambda peer=peer: peer.ready and peer.code, 30)
        code = peer.code
        table.add_match(peer)
    first, *_ = table.start()
    table.play(20)
    table.assert_agreed()
    assert sorted(path.kind for path in table.peers[first].paths.values()) == ["direct", "relayed"]


@pytest.mark.parametrize("path", [True, "nul\0.match", "no-such-folder/final.match"])
def test_a_match_that_cannot_be_recorded_leaves_its_peer_free_for_another(net, path):
    peer = rc.Peer(SCHEMA, network=net)
    with pytest.raises((TypeError, ValueError, OSError)):
        Match(peer, record=path)
    assert Match(peer).players == [peer.player]
