"""Parses and formats addresses, which are "host:port" strings or (host, port) pairs."""

import functools
import ipaddress
import re

Address = tuple[str, int]

LOOPBACK = "127.0.0.1"
MAX_PORT = 65535
IPV6_CUSTOMER_BITS = 64
LEAST_SHARE = 32  # players always allowed from one address, for a LAN party behind a router

_HOST_NAME = re.compile(r"[\w-]{1,63}(\.[\w-]{1,63})*\.?")
_DOTTED_NUMBERS = re.compile(r"[0-9.]+")
_PORT = re.compile(r"-?[0-9]{1,20}")


class AddressError(ValueError):
    """Raised when a string that should be an address is not one."""


def parse_address(text: str) -> Address:
    """Parse "host:port" or "[::1]:port". With no host, as in ":7777", it is this machine."""
    if not isinstance(text, str):
        raise AddressError(f"an address is a string such as '127.0.0.1:7777', not {text!r}")
    try:
        host, port = _split(text.strip())
        return _check_host(host.strip()), _check_port(port.strip())
    except ValueError as cause:
        raise AddressError(f"{text!r} is not an address: {cause}") from None


def format_address(address: Address) -> str:
    """Write an address as "host:port", with brackets around an IPv6 host."""
    host, port = address
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def numeric(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    """Return the IP address that `host` spells, or None if it is a name."""
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


@functools.lru_cache(maxsize=4096)
def is_this_machine(host: str) -> bool:
    """Return whether datagrams sent to `host` stay on the loopback interface."""
    ip = numeric(host)
    return host.lower() == "localhost" if ip is None else ip.is_loopback or ip.is_unspecified


@functools.lru_cache(maxsize=4096)
def origin_of(host: str) -> str:
    """Return the key by which per-address limits count a host: its IP, or its IPv6 /64."""
    ip = numeric(host)
    if isinstance(ip, ipaddress.IPv6Address) and not ip.is_loopback:
        return str(ipaddress.IPv6Network((int(ip), IPV6_CUSTOMER_BITS), strict=False))
    return host


def share_of(capacity: int) -> int:
    """Return the default limit on players from one origin, in a game of the given capacity."""
    return max(LEAST_SHARE, capacity // 2)


def _split(text: str) -> tuple[str, str]:
    if not text:
        raise ValueError("it is empty; write host:port, as in '127.0.0.1:7777'")
    if "#" in text or "%23" in text:
        raise ValueError("it looks like an invite, which is for joining and needs a plain '#'")
    if "://" in text:
        scheme = text.partition("://")[0]
        raise ValueError(f"leave out '{scheme}://' and write host:port")
    if text.startswith("["):
        host, bracket, rest = text[1:].partition("]")
        if not bracket:
            raise ValueError("the '[' is never closed")
        if ":" not in host or numeric(host.strip()) is None:
            raise ValueError(f"brackets are for IPv6 addresses, and {host!r} is not one")
        if not rest.lstrip().startswith(":"):
            raise ValueError(f"the port is missing, as in '[{host}]:7777'")
        return host, rest.lstrip()[1:]
    host, colon, port = text.rpartition(":")
    if ":" in host:
        if numeric(text) or numeric(host):
            raise ValueError("an IPv6 address needs brackets and a port, as in '[::1]:7777'")
        raise ValueError("it has more than one ':'; write host:port")
    if not colon and not _PORT.fullmatch(text):
        example = text if _HOST_NAME.fullmatch(text) else LOOPBACK
        raise ValueError(f"the port is missing, as in '{example}:7777'")
    return host, port


def _check_host(host: str) -> str:
    if not host:
        return LOOPBACK
    if numeric(host) is None:
        if _DOTTED_NUMBERS.fullmatch(host):
            raise ValueError(f"{host!r} is not an IPv4 address, which has four numbers up to 255")
        if not _HOST_NAME.fullmatch(host):
            raise ValueError(f"{host!r} is not a host name")
    return host


def _check_port(port: str) -> int:
    if not port:
        raise ValueError("the port is missing after the ':'")
    if not _PORT.fullmatch(port):
        raise ValueError(f"the port must be a number, not {port!r}")
    if not 0 <= int(port) <= MAX_PORT:
        raise ValueError(f"port {port} is out of range (0 to {MAX_PORT})")
    return int(port)
