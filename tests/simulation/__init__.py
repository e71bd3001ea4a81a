"""Random games under random faults, held to the promises in docs/promises.md.

classes     what the game replicates, in two builds
edits       the ways in which a field is changed
actions     the table of things that a server or a client does
faults      the same for the network and the machines
racing      inputs, and objects that are predicted or smooth, with their actions
lives       despawns, pools and barrages, with their checkers
script      from a seed to a list of those, and from a failing list to a short one
game        plays a script
interest    who may see what, by brute force
promises    a checker for each promise
timing      checkers for inputs, clocks, smoothing, prediction and rewinding
"""
