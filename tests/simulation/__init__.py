"""Random games under random faults, held to the promises in docs/promises.md.

classes     what the game replicates, in two builds
edits       the ways in which a field is changed
actions     the table of things that a server or a client does
faults      the same for the network and the machines
outages     stalls, cuts, narrow lines and small MTUs for any topology, and what they explain
disconnects the checker that the faults explain every timeout and overflow
once        the checker of fields that are sent only with their object
racing      inputs, and objects that are predicted or smooth, with their actions
lives       despawns, pools and barrages, with their checkers
logins      how each client logs in, and how the server's handlers answer
admission   checkers for admission, accounts, slots and the deadline for loading
requests    the server's answers to spawns and claims, with their checker
quotas      players who spawn all that they may, with their checker
containers  items that move between containers, with their checker
closing     kicks, closes and long pauses, with their checkers
worlds      moves, levels and spawns from an object's method, with their checker
script      from a seed to a list of those, and from a failing list to a short one
game        plays a script
interest    who may see what, by brute force
checker     what all checkers share
promises    a checker for each promise; that of secrecy has a module of its own
timing      checkers for inputs, clocks, smoothing, prediction and rewinding
sabotage    breaks replicast on purpose, for the tests of the checkers
"""
