"""A real NATS server, which each test starts for itself on loopback, and separate processes."""

import base64
import datetime
import ipaddress
import json
import os
import signal
import socket
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest
from cluster import realm, roaming
from cluster.processes import PATIENCE, SERVER, Site, free_port, wait
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

import replicast as rc
from replicast.cluster import Atlas, ClusterError, Gateway, NatsBus, Worker

pytest.importorskip("nats", reason="nats-py is not installed")
pytestmark = [
    pytest.mark.system,
    pytest.mark.skipif(SERVER is None, reason="nats-server is not installed"),
]


@pytest.fixture
def site(tmp_path):
    with Site(tmp_path) as site:
        yield site


@pytest.mark.skipif(os.name != "posix", reason="drains with SIGTERM")
def test_a_thousand_handoffs_while_zones_gateways_and_nats_are_killed(site):
    nats, game = site.nats(), f"{Path(roaming.__file__)}:atlas"
    addresses = [f"127.0.0.1:{free_port(socket.SOCK_DGRAM)}" for _ in range(2)]
    gateways = [site.replicast("gateway", at, "--bus", site.url) for at in addresses]
    settings = {"REPLICAST_BUS": site.url, "REPLICAST_CAPACITY": "2"}
    workers = [site.replicast("zone", game, **settings) for _ in range(3)]
    wait(lambda: sum(each.log.read_text().count("running the zone") for each in workers) >= 4)
    clients = [site.enter_context(rc.Client(roaming.schema, at, timeout=60)) for at in addresses]
    total = 4 * roaming.PER_ZONE + len(clients)

    def ships(client=clients[0]):
        assert client.reason is None
        return client.world.all(roaming.Ship)

    def hops():
        return sum(ship.hops for ship in ships())

    def busiest():
        """Return, of the workers that run zones, the one that has been killed least often."""
        lives = {worker: worker.log.read_text().split("restart") for worker in workers}
        return max(workers, key=lambda w: ("running" in lives[w][-1], -len(lives[w])))

    wait(lambda: all(len(ships(client)) == total for client in clients), *clients)
    wait(lambda: clients[0].world.all(roaming.Start), *clients)
    ids = sorted(ship.net.id for ship in ships())
    own = [next(ship for ship in ships(client) if ship.net.mine) for client in clients]
    clients[0].world.all(roaming.Start)[0].give()
    victims = [busiest, gateways[0], nats, busiest, gateways[1], busiest, nats, busiest]
    for turn, victim in enumerate(victims, 1):
        wait(lambda turn=turn: hops() >= 110 * turn, *clients)
        program = victim() if callable(victim) else victim
        assert program.stop(signal.SIGTERM if turn == 6 else signal.SIGKILL) in (0, -signal.SIGKILL)
        with program.log.open("a") as log:
            log.write("restart\n")
        program.start()
    done = total * roaming.HOPS_EACH
    wait(lambda: all(sum(ship.hops for ship in ships(c)) >= done for c in clients), *clients)
    assert [sorted(ship.net.id for ship in ships(client)) for client in clients] == [ids, ids]
    assert all(ship.net.alive for ship in own)

    for program in (*workers, *gateways):
        wait(lambda program=program: program.process.poll() is None, *clients)
        assert program.stop(signal.SIGTERM) in (0, -signal.SIGTERM), program.log.read_text()
        assert "Traceback" not in program.log.read_text()
    with Worker(roaming.atlas, bus=NatsBus(site.url)) as worker:
        wait(lambda: len(worker.zones) == 4, worker)

        def stored():
            return [ship for zone in worker.zones.values() for ship in zone.world.all(roaming.Ship)]

        wait(lambda: len(stored()) >= total, worker)
        assert sorted(ship.net.id for ship in stored()) == ids
        assert sum(ship.hops for ship in stored()) >= done > 1000
        assert sum(ship.calls for ship in stored()) > 100
        gold = 4 * roaming.PER_ZONE * roaming.GOLD
        wait(lambda: sum(ship.gold for ship in stored()) >= gold, worker)  # some may be in a call
        until = time.monotonic() + 1
        wait(lambda: time.monotonic() > until, worker)
        assert sum(ship.gold for ship in stored()) == gold
        assert all(len(ship.log) == ship.hops for ship in stored())


def test_odd_names_and_a_checkpoint_larger_than_a_message(site):
    site.nats("max_payload: 16384")
    names = ["a.b", "a_2eb", "*", ">", "$JS.API.>", "dark cave", "höhle/\\"]
    game, chart = Atlas(realm.SCHEMA, realm.setup, zones=names), os.urandom(200_000)
    bus = NatsBus(f" 127.0.0.1:{site.port}, ", cluster="my game.*")
    with Worker(game, bus=bus) as worker, Gateway("127.0.0.1:0", bus=bus) as gateway:
        wait(lambda: len(worker.zones) == len(names), worker)
        with rc.Client(realm.SCHEMA, gateway.address, name="> *", zone="*", timeout=60) as client:
            wait(lambda: client.ready, worker, gateway, client)
            assert [name for name, zone in worker.zones.items() if zone.players] == ["*"]
        for name, zone in worker.zones.items():
            zone.spawn(realm.Pack(items={name: 1}))
        reply = worker.zones[">"].hand_off(worker.zones[">"].spawn(realm.Ship(chart=chart)), "a.b")
        wait(lambda: reply.done and worker.zones["a.b"].world.all(realm.Ship), worker)
    with Worker(game, bus=bus) as worker:
        wait(lambda: len(worker.zones) == len(names), worker)
        assert [ship.chart for ship in worker.zones["a.b"].world.all(realm.Ship)] == [chart]
        for name, zone in worker.zones.items():
            assert [pack.items for pack in zone.world.all(realm.Pack)] == [{name: 1}]


def test_a_start_that_outlasts_the_lease_is_not_taken_over(site):
    site.nats()
    starts, ticks = [], []

    def setup(zone):
        starts.append(zone.name)
        zone.on(rc.Tick)(lambda _: ticks.append(zone))
        time.sleep(3 * (zone.name == "large"))

    game = Atlas(realm.SCHEMA, setup, zones=["small", "large"], lease=1)
    with (
        Worker(game, bus=NatsBus(site.url)) as worker,
        Worker(game, bus=NatsBus(site.url)) as standby,
        ThreadPoolExecutor() as pool,
    ):

        def stand_by():
            wait(lambda: "large" in starts)
            wait(lambda: sum(zone.name == "large" for zone in ticks) > 10, standby)

        watching = pool.submit(stand_by)
        wait(watching.done, worker)
        watching.result()
        assert sorted(starts) == ["large", "small"] and len(worker.zones) == 2


def test_the_documented_settings_sync_every_write(site):
    if "v2.9." in subprocess.check_output([SERVER, "-v"], text=True):
        pytest.skip("sync_interval needs nats-server 2.10")
    config, port = Path(__file__).parents[2] / "examples/cluster/nats.conf", free_port()
    options = "-a", "127.0.0.1", "-p", site.port, "-m", port, "-sd", site.folder
    server = site.program(SERVER, "-c", config, *options)
    wait(lambda: "Server is ready" in server.log.read_text())
    with closing(HTTPConnection("127.0.0.1", port)) as monitor:
        monitor.request("GET", "/jsz")
        assert json.load(monitor.getresponse())["config"]["sync_always"] is True


def certificate(folder, file="nats.pem"):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test")])
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))])
    day = datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    signed = builder.add_extension(loopback, False).sign(key, hashes.SHA256())
    pem, plain = serialization.Encoding.PEM, serialization.NoEncryption()
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain)
    (path := folder / file).write_bytes(signed.public_bytes(pem) + private)
    return path.as_posix()


def test_a_password_and_tls(site):
    pem = certificate(site.folder)
    login = 'authorization { user: game, password: "p@ss word" }'
    site.nats(f'{login}\ntls {{ cert_file: "{pem}", key_file: "{pem}" }}')
    trust, at = ssl.create_default_context(cafile=pem), f"127.0.0.1:{site.port}"
    with Worker(realm.atlas(), bus=NatsBus(f"tls://game:p%40ss%20word@{at}", tls=trust)) as worker:
        wait(lambda: worker.zones, worker)
    for url, tls, words in [
        (f"tls://game:guess@{at}", trust, "Authorization Violation"),
        (f"tls://game:guess@{at}", None, "certificate verify failed"),
    ]:
        with pytest.raises(ClusterError, match=words) as error:
            Gateway("127.0.0.1:0", bus=NatsBus(url, tls=tls))
        assert "guess" not in str(error.value)


def test_a_client_certificate(site):
    ours, theirs = certificate(site.folder, "game.pem"), certificate(site.folder)
    site.nats(
        f'tls {{ cert_file: "{theirs}", key_file: "{theirs}", ca_file: "{ours}", verify: true }}'
    )
    url, trust = f"tls://127.0.0.1:{site.port}", ssl.create_default_context(cafile=theirs)
    with pytest.raises(ClusterError, match="certificate"):
        Worker(realm.atlas(), bus=NatsBus(url, tls=trust))
    game, flags = f"{Path(roaming.__file__)}:atlas", ["--tls-ca", theirs, "--tls-cert", ours]
    worker = site.replicast("zone", game, "--bus", url, *flags)
    wait(lambda: "running the zone" in worker.log.read_text() or worker.process.poll())
    assert worker.process.poll() is None, worker.log.read_text()


@pytest.mark.skipif(os.name != "posix", reason="reloads with SIGHUP")
def test_a_login_that_is_withdrawn_and_given_back(site, caplog):
    least = 'publish: ["replicast.>", "$JS.API.>"], subscribe: ["replicast.>", "_INBOX.>"]'
    user = f"user: game, password: first, permissions: {{ {least} }}"
    server = site.nats(f"authorization {{ users: [{{ {user} }}] }}")
    config = site.folder / f"{site.port}.conf"

    def change(old, new):
        config.write_text(config.read_text().replace(f"password: {old}", f"password: {new}"))
        server.process.send_signal(signal.SIGHUP)

    bus = NatsBus(f"nats://game:first@127.0.0.1:{site.port}")
    with Worker(realm.atlas(), bus=bus) as worker, Gateway("127.0.0.1:0", bus=bus) as gateway:
        wait(lambda: len(worker.zones) == 3 and gateway.ready, worker, gateway)
        change("first", "second")
        wait(lambda: caplog.text.count("cannot be reached: 'Authorization Violation'") == 2)
        change("second", "first")
        wait(lambda: caplog.text.count("the bus is back") == 2, worker, gateway)
        with rc.Client(realm.SCHEMA, gateway.address, timeout=60) as client:
            wait(lambda: client.ready or client.closed, worker, gateway, client)
            assert client.world.all(realm.Ship) and "permissions" not in caplog.text


def test_a_permission_that_is_missing_is_logged(site, caplog):
    rights = 'permissions: { subscribe: { deny: "replicast.to.>" } }'
    site.nats(f"authorization {{ users: [{{ user: game, password: word, {rights} }}] }}")
    with Worker(realm.atlas(), bus=NatsBus(f"nats://game:word@127.0.0.1:{site.port}")) as worker:
        wait(lambda: "permissions violation for subscription" in caplog.text, worker)
    assert caplog.text.count("the bus reports") == 1


def test_replicas_are_refused_where_they_cannot_be_kept(site):
    site.nats()
    with pytest.raises(ClusterError, match=r"need nats-server 2\.10\.27|in non-clustered mode"):
        Worker(realm.atlas(), bus=NatsBus(site.url, replicas=3))
    with pytest.raises(ValueError, match="at most 255"):
        NatsBus(site.url, cluster="x" * 256)


def test_a_credentials_file_however_it_was_saved(site):
    nkeys = pytest.importorskip("nkeys")

    def issue(kind, issuer=None, **claims):
        """A new key and its JWT, as `nsc` makes them."""
        seed = nkeys.encode_seed(os.urandom(32), getattr(nkeys, f"PREFIX_BYTE_{kind.upper()}"))
        key = nkeys.from_seed(seed)
        issuer = issuer or key
        names = {"iss": issuer.public_key.decode(), "sub": key.public_key.decode()}
        body = names | {"nats": {"type": kind, "version": 2, **claims}}
        parts = [json.dumps(it).encode() for it in ({"typ": "JWT", "alg": "ed25519-nkey"}, body)]
        signed = b".".join(base64.urlsafe_b64encode(part).rstrip(b"=") for part in parts)
        signature = base64.urlsafe_b64encode(issuer.sign(signed)).rstrip(b"=")
        return key, f"{signed.decode()}.{signature.decode()}"

    unlimited = dict.fromkeys(["subs", "data", "payload", "conn", "disk_storage", "streams"], -1)
    operator, operator_jwt = issue("operator")
    system, game = issue("account", operator), issue("account", operator, limits=unlimited)
    user, jwt = issue("user", game[0], **unlimited)
    accounts = ", ".join(f'{key.public_key.decode()}: "{text}"' for key, text in (system, game))
    site.nats(
        f'operator: "{operator_jwt}"\nsystem_account: {system[0].public_key.decode()}\n'
        f"resolver: MEMORY\nresolver_preload: {{ {accounts} }}"
    )
    blocks = {"NATS USER JWT": jwt, "USER NKEY SEED": user.seed.decode()}
    text = "".join(f"-----BEGIN {k}-----\n{v}\n------END {k}------\n" for k, v in blocks.items())
    path = site.folder / "game.creds"
    for encoding, newline in [("utf-8", "\n"), ("utf-8-sig", "\r\n")]:
        path.write_text(text, encoding, newline=newline)
        with Worker(realm.atlas(), bus=NatsBus(site.url, credentials=path)) as worker:
            wait(lambda: worker.zones, worker)
    with pytest.raises(ClusterError, match="Authorization Violation"):
        Worker(realm.atlas(), bus=NatsBus(site.url))


def test_a_server_that_lacks_jetstream_or_tls_is_named(site):
    site.nats(jetstream=False)
    for scheme, words in [("nats", "start nats-server with -js"), ("tls", "secure connection")]:
        with pytest.raises(ClusterError, match=words):
            Worker(realm.atlas(), bus=NatsBus(f"{scheme}://127.0.0.1:{site.port}"))


def test_an_unreachable_bus_is_one_line_of_error(site):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", site.port))
        gateway = site.replicast("gateway", "127.0.0.1:0", "--bus", site.url)
        assert gateway.process.wait(PATIENCE) == 1
    (line,) = gateway.log.read_text().splitlines()
    assert line.startswith(f"replicast: error: cannot use the bus at {site.url}: ")
