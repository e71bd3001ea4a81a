"""Parses NATS server URLs and credentials, without letting a secret reach an error or a log."""

import base64
import re
from pathlib import Path
from typing import Any, Final
from urllib.parse import unquote, urlsplit

DEFAULT_PORT: Final = 4222
MAX_FILE_CHARACTERS: Final = 1 << 20

_URL = re.compile(r"(?:(?P<scheme>\w+)://)?(?:(?P<login>.*)@)?(?P<place>.*)", re.DOTALL)


def parse_servers(text: str) -> tuple[list[str], dict[str, Any]]:
    """Split comma-separated URLs into servers without logins, and `nats-py` login options."""
    urls = [url.strip() for url in text.split(",") if url.strip()] or [""]
    if any("@" in url and "://" not in url for url in urls[1:]):
        advice = "write it as %2C in a password, or begin each server with nats://"
        raise ValueError(f"a comma in the bus's URL separates servers; {advice}")
    parts = [_parse(url) for url in urls]
    return [server for server, _ in parts], {k: v for _, login in parts for k, v in login.items()}


def _parse(url: str) -> tuple[str, dict[str, str]]:
    """Split one URL. The login is cut off first, as `urlsplit` misreads / or # in a password."""
    found = _URL.fullmatch(url)
    assert found is not None
    scheme, place = (found["scheme"] or "nats").lower(), found["place"]
    try:
        parts = urlsplit(f"//{place}")
        host, port = parts.hostname, parts.port or DEFAULT_PORT
    except ValueError:
        host = None
    if not host or scheme not in ("nats", "tls") or re.search(r"\s", place):
        shown = f"{scheme}://{place}" if found["scheme"] else place
        raise ValueError(f"a bus is named as in nats://host:4222 or tls://host, not {shown!r}")
    user, _, password = map(unquote, (found["login"] or "").partition(":"))
    login = {"user": user, "password": password} if password else {"token": user} if user else {}
    return f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}", login


def credentials_in(path: Path) -> dict[str, Any]:
    """Return the `nats-py` options for logging in with a `.creds` file.

    That library's own reader fails on CRLF, and never ends on the wrong file. The file is checked
    now, and read again at each connection, so that it can be renewed.
    """
    if not path.is_file():
        raise ValueError(f"the credentials file {path} does not exist")
    jwt, seed = "NATS USER JWT", "USER NKEY SEED"
    for block in (jwt, seed):
        _read(path, block)

    def sign(nonce: str) -> bytes:
        import nkeys

        return base64.b64encode(nkeys.from_seed(_read(path, seed)).sign(nonce.encode()))

    return {"user_jwt_cb": lambda: _read(path, jwt), "signature_cb": sign}


def _read(path: Path, block: str) -> bytearray:
    try:
        with path.open(encoding="utf-8-sig") as stream:
            text = stream.read(MAX_FILE_CHARACTERS)
    except UnicodeDecodeError:
        raise ValueError(
            f"cannot read the credentials file {path} as text; save it as UTF-8"
        ) from None
    if (found := re.search(rf"BEGIN {block}-+\s+(\w[\w.-]*)", text)) is None:
        raise ValueError(f"{path} is not a NATS .creds file: it has no {block}")
    return bytearray(found[1].encode())
