"""What the targets for a server and a client share.

Short scenes of a `game` are played between real nodes, and each side's traffic is kept as a
`script`. An input is such a script, altered. An `impostor`, who holds the keys of the side that
sent it, performs it to a new node, the *victim*.
"""
