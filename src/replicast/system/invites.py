"""Formats and parses invites, which hold a game's address and public key: "host:7777#3f9a…"."""

import contextlib
import enum
import ipaddress
import unicodedata
from typing import Final

from replicast.system.keys import KEY_BYTES
from replicast.system.network import Interface, Lan
from replicast.transport.addresses import LOOPBACK, Address, is_this_machine, numeric

# Docker and WSL number their virtual networks from here, and no neighbour can reach those.
VIRTUAL_NETWORKS: Final = ipaddress.ip_network("172.16.0.0/12")


class AnyKey(enum.Enum):
    """The type of `ANY_KEY`."""

    ANY_KEY = "any"

    def __repr__(self) -> str:
        return "rc.ANY_KEY"


ANY_KEY: Final = AnyKey.ANY_KEY
"""Pass this in place of a key to send the token to whichever server answers.

That is safe enough for a party password, but not for a real secret.
"""


def format_invite(target: str, key: bytes) -> str:
    """Return the invite for a game, from its address or room code and its public key."""
    return f"{target}#{key.hex()}"


def split_invite(text: str, option: str, key: str | AnyKey | None) -> tuple[str, bytes | None]:
    """Split an invite into its address or room code, and the public key to pin.

    `key` is the value of the argument named `option`. It is used if `text` has no key of its own.
    """
    pin = None
    if key is not None and key is not ANY_KEY and (pin := _parse_key(key)) is None:
        raise ValueError(f"{option} is the 64 hex digits of a public_key, not {key!r:.80}")
    if not isinstance(text, str) or "#" not in text:
        return text, pin
    target, _, digits = text.partition("#")
    if (invited := _parse_key(digits)) is None:
        cause = "an invite ends in '#' and 64 hex digits, so copy all of it and nothing more"
        raise ValueError(f"{text!r:.120} is not an invite: {cause}")
    if pin not in (None, invited):
        raise ValueError(f"the invite has another key than {option}; leave {option} out")
    return target, invited


def require_key(host: str, option: str) -> None:
    """Raise ValueError unless `host` is this machine.

    Call it before a token goes to a host whose key is not known, which could be an impostor.
    """
    if not is_this_machine(host):
        raise ValueError(
            "a token is a secret, so it goes only to a host whose key is known. Join by the host's"
            f" invite, or give its public_key as {option}=. For a password that needs no such"
            f" care, pass {option}=rc.ANY_KEY"
        )


def reachable_at(lan: Lan, bound: Address) -> Address:
    """Return the address at which other machines can most likely reach a bound socket."""
    ip = numeric(bound[0])
    if ip is None or not ip.is_unspecified:
        return bound
    best = min(lan.interfaces(bound[0]), key=_remoteness, default=None)
    return LOOPBACK if best is None or best.host == bound[0] else best.host, bound[1]


def _remoteness(interface: Interface) -> tuple[bool, ...]:
    ip = ipaddress.ip_address(interface.host)
    return ip.is_link_local, ip.version == 6, ip in VIRTUAL_NETWORKS, not ip.is_global


def _parse_key(text: str) -> bytes | None:
    """Parse a hex key, ignoring the spaces and invisible marks that chat programs insert."""
    with contextlib.suppress(ValueError, TypeError, AttributeError):
        digits = (c for c in text if not c.isspace() and unicodedata.category(c) != "Cf")
        if len(key := bytes.fromhex("".join(digits))) == KEY_BYTES:
            return key
    return None
