"""Peers: a game with no server, which outlives its host.

Every peer has a link to every other. One of them is the host for a *term*: it runs the engine that
a server runs, and the others follow it as clients would. What does not need the host's word goes
straight from peer to peer: an owner's state, and messages.

    switchboard, lanes, circle    the links: relaying, what each one carries, who is at its end
    career                        from one role to the next: joining, following, hosting
    entrance, doorman             joining, from both sides
    allegiance, traffic           a term, as a follower
    reign, court, handover        and as the host
    sidelines, permits, mail      what goes straight
    estate, succession            what each peer holds, and how a new host makes one world of it
"""
