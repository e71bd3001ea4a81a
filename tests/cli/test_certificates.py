"""The deployment page's certificates, under the strict checks that Python 3.13 turns on."""

import contextlib
import os
import re
import shlex
import shutil
import ssl
import subprocess
from pathlib import Path

import pytest

PAGE = Path(__file__).parents[2] / "docs/deployment.md"
pytestmark = [
    pytest.mark.system,
    pytest.mark.skipif(os.name != "posix", reason="the commands are for a POSIX shell"),
    pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl"),
]


def test_a_client_that_trusts_the_authority_accepts_the_server(tmp_path):
    text = PAGE.read_text("utf-8").replace("\\\n", "")
    for command in re.findall(r"^openssl .*", text, re.M):
        subprocess.run(shlex.split(command), cwd=tmp_path, check=True, capture_output=True)
    trust = ssl.create_default_context(cafile=tmp_path / "ca.pem")
    trust.verify_flags |= ssl.VERIFY_X509_STRICT
    nats = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    nats.load_cert_chain(tmp_path / "nats.pem", tmp_path / "nats.key")
    up, down = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = trust.wrap_bio(down, up, server_hostname="n1")
    server = nats.wrap_bio(up, down, server_side=True)
    for side in [client, server] * 2:
        with contextlib.suppress(ssl.SSLWantReadError):
            side.do_handshake()
    assert client.getpeercert()["subject"] == ((("commonName", "nats"),),)
