"""Faults that the simulated network has no public method for."""


def deafen(net, peer):
    """Drop all that the other nodes send to `peer`, until `net.heal()`. What it sends arrives."""
    others = [node for node in net.nodes if node is not peer and hasattr(node, "address")]
    net._cuts |= {(net._socket_of(other), net._socket_of(peer)) for other in others}
