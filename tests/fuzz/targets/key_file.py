"""A key file, or a NATS credentials file: it is read, or refused by name, and never changed."""

from fuzz.scratch import scratch
from replicast.cluster.bus.nats_auth import credentials_in
from replicast.system import load_or_create_key
from replicast.testing import Network

CREDENTIALS = "--BEGIN NATS USER JWT--\nmade.up\n--BEGIN USER NKEY SEED--\nMADEUP\n"


def seeds():
    with scratch("server.key") as path:
        load_or_create_key(path, Network())
        for text in path.read_text(), CREDENTIALS:
            yield from (text.encode(encoding) for encoding in ("utf-8", "utf-8-sig"))


def feed(data):
    with scratch("server.key", data) as path:
        for read in lambda: load_or_create_key(path, Network()), lambda: credentials_in(path):
            try:
                read()
            except ValueError as error:
                if str(path) not in str(error):
                    raise
        assert path.read_bytes() == data
