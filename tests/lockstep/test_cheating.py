"""No public call makes a peer misbehave, so these tests reach inside one."""

import random
import zlib

import pytest
from lockstep.arena import MESH, Build, Pad, Table, describe, heard

import replicast as rc
from replicast.kernel.bits import Malformed
from replicast.lockstep.simulation.turns import JoinSnapshot, MatchRoster, PendingPlayer, TurnInput
from replicast.lockstep.sync.protocol import Flush, InputPacket, InputRun, MatchPhase, pack_note
from replicast.lockstep.sync.signed_inputs import SignedInputs
from replicast.schema.records import pack
from replicast.testing import Network


class Cheat:
    def __init__(self, table):
        self.match = table.start()[2]
        self.peers, self.session = self.match._adapter.peers, self.match._adapter.session
        self.own = self.session.exchange.own
        self.table = table

    def record(self, *commands):
        return pack(TurnInput(tuple(map(self.match._stepper.commands.pack, commands))))

    def signed(self, first, records, slot=None):
        stream = SignedInputs(self.peers.status.match, slot or self.own.slot, first)
        stream.write(records, self.peers.key)
        return stream.run_from(first)

    def is_refused(self, words, peers=2):
        self.table.play(6)
        blamed = self.table.violations
        assert [name for name, detail in blamed if words in detail] == ["p3"] * peers
        assert {name for name, _ in blamed} == {"p3"}
        self.table.assert_agreed()


@pytest.fixture
def net():
    return Network(seed=7, latency=0.03, jitter=0.02, loss=0.1, step=1 / 30)


@pytest.fixture
def cheat(net):
    return Cheat(Table(net, busy=True))


@pytest.mark.parametrize("rollback", [0, 6])
def test_a_malformed_command_is_left_out_by_everyone_and_the_rest_of_its_turn_runs(net, rollback):
    cheat = Cheat(Table(net, rollback=rollback))
    built = heard(cheat.table.matches[0], Build, lambda it: it.name)
    cheat.match._adapter.outbox._waiting.append(b"\xff\xff\xff")
    cheat.match.issue(Build(name="good"))
    cheat.is_refused("a malformed command", peers=3)
    assert {name for _, name in built} == {"good"}


def test_an_input_is_no_command(cheat):
    cheat.own.write([cheat.record(Pad())], cheat.peers.key)
    cheat.is_refused("a Pad where it does not belong", peers=3)


def test_a_turn_that_cannot_be_read_counts_as_empty(cheat):
    cheat.own.write([b"\xff" * 9], cheat.peers.key)
    cheat.is_refused("a turn that cannot be read", peers=3)


def test_commands_for_a_far_turn_are_refused(cheat):
    cheat.peers.send_all(cheat.signed(10_000, [cheat.record(Build())]))
    cheat.is_refused("turn 10000, which is too far ahead")


@pytest.mark.parametrize("turns_later", [3, 40])
def test_commands_for_a_finished_turn_are_refused(cheat, turns_later):
    cheat.table.play(turns_later)
    cheat.peers.send_all(cheat.signed(1, [cheat.record(Build())]))
    cheat.is_refused("turn 1, which is finished")


def test_commands_in_anothers_name_are_refused(cheat):
    victim = cheat.session.exchange.remotes[0].stream
    cheat.peers.send_all(cheat.signed(victim.head, [cheat.record(Build())], victim.slot))
    cheat.is_refused("in another player's name")


def test_a_departed_players_commands_cannot_be_made_up(net):
    table = Table(net, 3)
    leaver = table.add()
    cheat, built = Cheat(table), heard(table.matches[0], Build)
    victim, send = cheat.session.exchange.remotes[3].stream, cheat.peers.send

    def forge(to, note):
        if isinstance(note, Flush):
            forged = cheat.signed(victim.head, [cheat.record(Build())] * 9, victim.slot)
            note = note._replace(runs=(*note.runs, forged))
        return send(to, note)

    cheat.peers.send = forge
    leaver.close()
    cheat.is_refused("turns that player 4 never signed")
    assert built == []


def test_a_spectators_commands_are_refused(net):
    table = Table(net, 2)
    spectator = table.add(spectator=True)
    table.start(players=2)
    spectator._adapter.peers.send_all(InputRun(0, 5, b"", (pack(TurnInput()),), b""))
    table.play(10)
    assert table.violations == [("p3", "commands, without a slot in the match")] * 2


def test_one_vote_admits_nobody(cheat):
    ghost = PendingPlayer(99, 1, bytes(32), "ghost")
    cheat.own.write([pack(TurnInput(votes=(ghost,)))], cheat.peers.key)
    cheat.table.play(12)
    assert len(cheat.table.matches[0].players) == 3


@pytest.mark.parametrize("rollback", [0, 6])
@pytest.mark.parametrize("effect", [True, False], ids=["with an effect", "without"])
def test_one_who_sends_different_commands_to_different_peers_is_named(net, rollback, effect):
    cheat = Cheat(table := Table(net, rollback=rollback))
    own, key, send = cheat.own, cheat.peers.key, cheat.peers.send
    turn = own.head
    other = SignedInputs(cheat.peers.status.match, own.slot, 0)
    other.write(
        [*own.records, cheat.record(Build()) if effect else pack(TurnInput(pause=False))], key
    )
    own.write([cheat.record()], key)

    def equivocate(to, note):
        if to == 1 and isinstance(note, InputPacket) and note.run:
            other.write(own.records[other.head - own.first :], key)
            note = note._replace(run=other.run_from(note.run.first))
        return send(to, note)

    cheat.peers.send = equivocate
    honest = table.matches[:2]
    net.run_until(lambda: all(match.desync for match in honest))
    for report in [match.desync for match in honest]:
        assert (report.turn, [player.name for player in report.cheaters]) == (turn, ["p3"])
        assert "Sent different commands to different peers: 'p3'" in str(report)
    assert honest[0].turn == honest[1].turn


def test_damaged_notes_raise_nothing_and_split_nobody():
    cheat = Cheat(table := Table(Network(latency=0.01, step=1 / 30), busy=True))
    chance, peer = random.Random(1), table.peers[cheat.match]
    run = cheat.own.run_from(0)
    samples = [run, InputPacket(1, 2, 3, 0, 0, run), Flush(frozenset({1}), (run,))]
    for _ in range(600):
        data = bytearray(pack_note(cheat.peers.status.match, chance.choice(samples)))
        for _ in range(chance.randint(1, 3)):
            data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
        data[0] = chance.choice([data[0], 0, 1, 2, 3, 4, 5, 6, 8, 9, 99])
        peer._transmit(peer.players[0], bytes(data[: chance.choice([3, 20, 999, 999])]), True)
    table.play(10, matches=table.matches[:2])
    assert {name for name, _ in table.violations} == {"p3"}
    table.assert_agreed()


def test_a_damaged_snapshot_is_loaded_whole_or_not_at_all():
    table = Table(Network(step=1 / 30), 1, busy=True)
    (match,) = table.start()
    table.play(80)
    stepper, chance, refused = match._stepper, random.Random(1), 0
    checkpoint = stepper.manager.save()
    roster = MatchRoster(5, match._adapter.session.history.roster.slots)
    state = checkpoint.state
    plain = pack(state)
    for _ in range(100):
        data = bytearray(plain)
        data[chance.randrange(len(plain) - 2500)] ^= 1 << chance.randrange(8)
        try:
            stepper.open(JoinSnapshot(stepper.settings, roster, (zlib.compress(data),)))
            describe(match)
            stepper.manager.restore(checkpoint)
        except Malformed:
            refused += 1
        assert stepper.manager.save().state == state
    assert 25 < refused < 100


def test_a_peer_that_claims_to_be_playing_does_not_keep_the_host_from_starting(net):
    table = Table(net)
    host, honest, liar = table.matches
    net.run_until(lambda: len(host.players) == 3)
    liar._adapter.peers.set_phase(MatchPhase.PLAYING, b"no such match")
    net.run_until(lambda: len(host.players) == 2)

    host.start()
    table.play(4, matches=[host, honest])
    assert [player.name for player in honest.players] == ["p1", "p2"]


def test_a_new_host_does_not_start_a_match_beside_the_one_that_it_is_about_to_join(net):
    table = Table(net, 1)
    successor = rc.Peer(table.schema, "next:7777", join="p1:7777", network=net, **MESH)
    net.run_until(lambda: successor.ready)
    table.add()
    first, _ = table.start()
    table.crash(first)
    match = table.add_match(successor)
    outcomes = []

    @successor.on(rc.HostChanged)
    def take_over(event):
        with pytest.raises(RuntimeError, match="already started") as refusal:
            match.start()
        outcomes.append(refusal)

    net.run_until(lambda: match.player in match.players and match.confirmed, 30)
    assert len(outcomes) == 1
