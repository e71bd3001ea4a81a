"""What a network is: datagrams, a clock, entropy and name lookup.

This is the only layer that touches the operating system. Everything above is handed its time and
its bytes, which is what lets the simulator run the real code.
"""

from replicast.system.conditioner import ConditionedNetwork
from replicast.system.faults import Conditions, FaultyRoute
from replicast.system.keys import load_or_create_key
from replicast.system.network import (
    RECEIVE_BATCH,
    Closing,
    Interface,
    Lan,
    Lookup,
    NetworkBackend,
    Resolved,
    SimulatedNode,
    Socket,
)
from replicast.system.real import RealNetwork
from replicast.system.wrappers import MonotonicNetwork, NetworkWrapper
from replicast.transport.addresses import Address, AddressError, format_address, parse_address

__all__ = [
    "RECEIVE_BATCH",
    "Address",
    "AddressError",
    "Closing",
    "ConditionedNetwork",
    "Conditions",
    "FaultyRoute",
    "Interface",
    "Lan",
    "Lookup",
    "MonotonicNetwork",
    "NetworkBackend",
    "NetworkWrapper",
    "RealNetwork",
    "Resolved",
    "SimulatedNode",
    "Socket",
    "format_address",
    "load_or_create_key",
    "parse_address",
]
