"""The rendezvous's limits, and what it does with datagrams that no node would send."""

import asyncio
from random import Random

import pytest
from aioice import stun
from games import record
from rendezvous.rooms import WHERE, Ship, attempt, host, join, kinds, play, rendezvous, schema

import replicast as rc
from replicast.rendezvous import wire
from replicast.rendezvous.wire import MemberRole, RendezvousKind
from replicast.system import parse_address
from replicast.testing import Network


@pytest.fixture
def net():
    return Network(step=1 / 30)


class Puppet:
    """A socket that speaks the protocol by hand."""

    def __init__(self, net, host):
        self.net, self.socket = net, net.listen((host, 0))
        self.token = net.entropy(wire.TOKEN_BYTES)

    def say(self, datagram):
        self.socket.send(datagram, parse_address(WHERE))
        self.net.run(1 / 30)
        return self.heard()

    def heard(self):
        return [datagram for datagram, _ in self.socket.receive()]

    def entry(self, role, code=wire.NO_CODE, cookie=b"", version=wire.VERSION):
        fields = wire.MAGIC, version, self.token, cookie, role, code, 0, wire.NO_HINT
        return wire.ENTER.pack(RendezvousKind.ENTER, *fields)

    def enter(self, role, code=wire.NO_CODE, local=b""):
        (cookie,) = self.say(self.entry(role, code))
        (seated,) = self.say(self.entry(role, code, wire.COOKIE.unpack(cookie)[2]) + local)
        _, _, self.code, self.number = wire.SEATED.unpack_from(seated)
        return self

    def relay(self, to, token=None):
        return self.say(
            wire.CARRIED.pack(RendezvousKind.RELAYED, to.number, token or self.token) + b"hello"
        )

    def ask(self, number):
        return self.say(wire.ASK.pack(RendezvousKind.ASK, self.token, number))


def binding_request(**attributes):
    return stun.Message(stun.Method.BINDING, stun.Class.REQUEST, b"transaction!", attributes)


def variations(datagrams, dice, count):
    """Each datagram cut at every length, and then with random damage."""
    for datagram in datagrams:
        yield from (datagram[:end] for end in range(min(len(datagram), 80) + 1))
    for _ in range(count):
        damaged = bytearray(dice.choice(datagrams))
        for _ in range(dice.randrange(1, 4)):
            damaged[dice.randrange(len(damaged))] = dice.randrange(256)
        yield bytes(damaged)


def relayed_game(net):
    """A rendezvous, a server, its client, and one datagram of each kind that they have sent."""
    samples = {}
    net.tap(lambda data, source, to: samples.setdefault((data[0], to == WHERE), data))
    service = rendezvous(net)
    server = host(net, net.nat("symmetric"))
    client = join(net, server.code)
    join(net, server.code, net).close()
    play(net, server, 3)
    return service, server, client, list(samples.values())


def test_an_unverified_address_is_never_sent_more_than_it_sent(net):
    service, server, _, samples = relayed_game(net)
    samples += [bytes(binding_request()), bytes(binding_request(SOFTWARE="a client"))]
    balance, answers = {}, []

    @net.tap
    def charge(data, source, to):
        if to in balance:
            balance[to] -= len(data)
            answers.append(data[0])
            assert balance[to] >= 0, data

    for index, datagram in enumerate(variations(samples, Random(1), 2000)):
        victim = f"198.51.100.7:{index % 1500 + 1}"
        balance[victim] = balance.get(victim, 0) + len(datagram)
        net.inject(datagram, victim, WHERE)
        service.update()
    assert {RendezvousKind.COOKIE, RendezvousKind.REFUSED, RendezvousKind.STRANGER, 0x01} == set(
        answers
    )
    assert service.stats.members == 2
    play(net, server)


def test_a_member_shrugs_off_damaged_and_replayed_datagrams(net):
    samples = {}
    net.tap(lambda data, source, to: samples.setdefault((data[0], to), data))
    rendezvous(net)
    server = host(net, net)
    client = join(net, server.code, net)
    net.run(1)
    for datagram in variations(list(samples.values()), Random(2), 2000):
        for node in server, client:
            net.inject(datagram, "stranger:1", node.address)
    play(net, server)
    assert client.ready and kinds(client) == ["direct"]


def test_a_cookie_is_good_only_where_it_was_sent(net):
    service = rendezvous(net)
    honest, forger = Puppet(net, "honest"), Puppet(net, "forger")
    (cookie,) = honest.say(honest.entry(MemberRole.SERVER))
    (answer,) = forger.say(honest.entry(MemberRole.SERVER, cookie=wire.COOKIE.unpack(cookie)[2]))
    assert answer[0] == RendezvousKind.COOKIE and service.stats.rooms == 0


def test_another_version_is_told_so(net):
    rendezvous(net)
    puppet = Puppet(net, "future")
    (answer,) = puppet.say(puppet.entry(MemberRole.SERVER, version=wire.VERSION + 1))
    assert wire.REFUSED.unpack(answer)[2] == wire.RefusalCode.VERSION


def test_it_relays_and_introduces_only_within_a_room(net):
    service = rendezvous(net)
    server, outsider = (Puppet(net, name).enter(MemberRole.SERVER) for name in "ab")
    client, other = (Puppet(net, name).enter(MemberRole.CLIENT, server.code) for name in "cd")
    stranger = Puppet(net, "e")
    outsider.relay(server)
    stranger.relay(server)
    stranger.relay(server, token=client.token)  # from the wrong address
    client.relay(server, token=stranger.token)  # as if its address were forged
    client.relay(other)  # a server's clients are kept apart
    assert outsider.ask(server.number) == client.ask(other.number) == []
    assert server.heard() == other.heard() == []
    assert (service.stats.bytes_relayed, service.stats.packets_dropped) == (0, 7)
    client.relay(server)
    header = wire.CARRIED.pack(RendezvousKind.RELAYED, client.number, server.token)
    assert server.heard() == [header + b"hello"]


def test_a_member_cannot_turn_a_host_on_a_third_party(net):
    rendezvous(net)
    server = host(net)
    received = []
    net.tap(lambda data, source, to: to == "victim:53" and received.append(data))
    code = server.code.replace("-", "").encode()
    liar = Puppet(net, "liar").enter(MemberRole.CLIENT, code, local=b"victim:53")
    (seated,) = liar.say(liar.entry(MemberRole.CLIENT, code) + b"victim:53")
    liar.ask(wire.NUMBER.unpack_from(seated, wire.SEATED.size)[0])
    net.run(20)
    assert {data[0] for data in received} == {RendezvousKind.PROBE} and len(received) < 60


@pytest.mark.parametrize("limit", ["max_rooms", "max_rooms_per_ip"])
def test_rooms_are_limited_and_a_refused_server_gets_the_next_free_one(net, limit):
    service, house = rendezvous(net, **{limit: 2}), net.nat()
    first, _ = host(net, house), host(net, house)
    third = rc.Server(schema, "0.0.0.0:0", rendezvous=WHERE, network=house)
    failures = record(third, rc.RoomFailed)
    net.run(1)
    assert [failure.reason.cause for failure in failures] == [rc.Cause.FULL]
    assert service.stats.rooms == 2
    if limit == "max_rooms_per_ip":
        host(net)
    first.close()
    net.run_until(lambda: third.code)


def test_members_are_limited(net):
    rendezvous(net, max_members=2)
    server = host(net)
    first = join(net, server.code)
    assert attempt(net, server.code).reason == f"the room {server.code} is full"
    first.close()
    net.run(3)
    join(net, server.code)


def test_guessing_is_slowed_for_the_guesser_alone(net):
    rendezvous(net, entry_rate=0.05)
    server, house = host(net), net.nat()
    causes = [attempt(net, f"ZZZ-ZZ{n}", house).reason.cause for n in range(8)]
    assert causes == [rc.Cause.WRONG_CODE] * 6 + [rc.Cause.FLOOD] * 2
    assert attempt(net, server.code, house).reason.cause is rc.Cause.FLOOD
    join(net, server.code)
    net.run(20)
    join(net, server.code, house)


def test_a_members_requests_are_limited(net):
    service = rendezvous(net)
    server = Puppet(net, "a").enter(MemberRole.SERVER)
    client = Puppet(net, "b").enter(MemberRole.CLIENT, server.code)
    for _ in range(2000):
        client.socket.send(
            wire.ASK.pack(RendezvousKind.ASK, client.token, server.number), parse_address(WHERE)
        )
    net.run(0.1)
    assert len(server.heard()) == 500 and service.stats.packets_throttled == 1500


@pytest.mark.parametrize("limit", ["relay_rate", "total_relay_rate"])
def test_relayed_bytes_are_limited_and_a_download_still_finishes(net, limit):
    service = rendezvous(net, **{limit: 20_000})
    server = host(net, net.nat("symmetric"))
    client = join(net, server.code)
    cargo, began = Random(1).randbytes(100_000), net.now
    server.spawn(Ship(hold=cargo))
    net.run_until(lambda: [ship.hold for ship in client.world] == [cargo], timeout=30)
    assert net.now - began > 4 and service.stats.packets_throttled


def test_without_a_relay_only_direct_paths_work(net):
    service = rendezvous(net, relay_rate=0)
    server = host(net)
    join(net, server.code)
    reason = attempt(net, server.code, net.nat("symmetric"), timeout=2).reason
    assert "did not answer, directly or through the relay" in reason
    assert service.stats.bytes_relayed == 0


@pytest.mark.parametrize("host", ["198.51.100.7", "2001:db8::7"])
def test_stun_is_answered_once_it_has_been_paid_for(net, host):
    service, puppet = rendezvous(net), Puppet(net, host)
    (answer,) = puppet.say(bytes(binding_request(SOFTWARE="a client with a long name")))
    answer = stun.parse_message(answer)
    assert (answer.message_class, answer.transaction_id) == (stun.Class.RESPONSE, b"transaction!")
    assert answer.attributes["XOR-MAPPED-ADDRESS"] == puppet.socket.address
    answers = [len(puppet.say(bytes(binding_request()))) for _ in range(3)]
    assert answers == ([0, 0, 1] if ":" in host else [0, 1, 0])
    assert puppet.say(bytes(answer)) == [] and service.stats.stun_answered == 2


def with_attributes(*attributes):
    body = bytes.fromhex("".join(attributes))
    return stun.set_body_length(bytes(binding_request()) + body, len(body))


PADDING = "0026 0040" + "00" * 64


@pytest.mark.parametrize(
    ("attributes", "unknown"),
    [
        (["0003 0004 00000006"], "000a 0002 0003 0000"),  # answer from another address and port
        (["0027 0004 1e610000", "7fff 0000", "7fff 0000"], "000a 0004 0027 7fff"),
        (["0003 0004 00000000", "8fff 0001 2a000000", "0006 0003 61646100"], None),
        (["0008 0014" + "00" * 20, "7fff 0000"], None),  # after MESSAGE-INTEGRITY
    ],
)
def test_stun_refuses_the_attributes_that_it_may_not_ignore(net, attributes, unknown):
    rendezvous(net)
    (answer,) = Puppet(net, "198.51.100.7").say(with_attributes(PADDING, *attributes))
    parsed = stun.parse_message(answer)
    if unknown is None:
        assert parsed.message_class is stun.Class.RESPONSE
    else:
        assert (parsed.message_class, parsed.error_code) == (stun.Class.ERROR, 420)
        assert answer.endswith(bytes.fromhex(unknown))


def test_a_stun_refusal_is_paid_for_too_and_a_ragged_request_has_none(net):
    service, puppet = rendezvous(net), Puppet(net, "198.51.100.7")
    assert [len(puppet.say(with_attributes("7fff 0000"))) for _ in range(3)] == [0, 0, 1]
    assert service.stats.bytes_sent <= service.stats.bytes_received
    for tail in ["8fff 0008 00000000", "8fff 0001 2a", "00"]:
        assert puppet.say(with_attributes(PADDING, tail)) == []
    assert service.stats.packets_dropped == 3


def test_a_stun_fingerprint_is_checked(net):
    rendezvous(net)
    puppet, request = Puppet(net, "198.51.100.7"), binding_request()
    request.add_message_integrity(b"key")  # which adds a fingerprint too
    assert len(puppet.say(bytes(request))) == 1
    assert puppet.say(bytes(request)[:-1] + bytes([bytes(request)[-1] ^ 1])) == []


def test_it_runs_under_asyncio_until_it_is_cancelled(net):
    service = rendezvous(net)
    net.inject(b"noise", "stranger:1", WHERE)

    async def briefly():
        task = asyncio.create_task(service.run_async())
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(briefly())
    assert service.closed and service.stats.packets_dropped == 1


@pytest.mark.parametrize("limits", [{"max_rooms": 0}, {"relay_rate": -1}, {"entry_rate": "1"}])
def test_a_bad_limit_is_named(net, limits):
    with pytest.raises((ValueError, TypeError), match=next(iter(limits))):
        rendezvous(net, **limits)
