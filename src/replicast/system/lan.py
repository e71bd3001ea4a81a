"""Asks the operating system about this machine's local networks."""

import ipaddress

from replicast.system.network import Interface
from replicast.transport.addresses import Address, numeric
from replicast.transport.base import Socket
from replicast.transport.udp import broadcast_socket

POINT_TO_POINT = 31  # a network with a prefix this long has no broadcast address


class RealLan:
    """Implements `Lan` with this machine's real network interfaces."""

    def bind(self, address: Address) -> Socket:
        """Return a UDP socket for broadcasts, which shares its port with others like it."""
        return broadcast_socket(address)

    def interfaces(self, bound: str) -> list[Interface]:
        """Return the interfaces that a socket bound to the host `bound` serves, IPv4 first."""
        import ifaddr  # imported late, because it runs a subprocess and few games need it

        ips = [ip for adapter in ifaddr.get_adapters() for ip in adapter.ips]
        found = [_interface(ip.ip, ip.network_prefix) for ip in ips]
        if bound not in ("0.0.0.0", "::"):
            return [each for each in found if each.host == bound]
        served = [each for each in found if bound == "::" or ":" not in each.host]
        outward = [each for each in served if not ipaddress.ip_address(each.host).is_loopback]
        return sorted(outward or served, key=lambda each: ":" in each.host)

    def is_machine(self, host: str) -> bool:
        """Return whether `host` is the IP address of a single machine."""
        ip = numeric(host)
        if ip is None or "%" in host or getattr(ip, "ipv4_mapped", None):
            return False  # a scope means nothing on another machine, and may be any text
        if ip.is_multicast or ip.is_unspecified:
            return False
        return ip.is_loopback or not ip.is_reserved

    def may_be_local(self, host: str) -> bool:
        """Return whether another machine on the local network could have this address."""
        ip = numeric(host)
        if ip is None or not self.is_machine(host) or ip.is_loopback or ip.is_link_local:
            return False
        return ip.version == 6 or not ip.is_global  # IPv6 has public addresses on the LAN


def _interface(ip: str | tuple[str, int, int], prefix: int) -> Interface:
    if isinstance(ip, tuple):
        return Interface(ip[0], None)
    if not 0 < prefix < POINT_TO_POINT:
        return Interface(ip, None)
    network = ipaddress.IPv4Network((ip, prefix), strict=False)
    return Interface(ip, str(network.broadcast_address))
