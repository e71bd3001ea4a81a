"""A client's frames, asides and states: spawns, writes, edits, calls, messages and inputs."""

from fuzz.duel import layers, victims

target = layers.Frames(victims.Server)
seeds, feed, mutate = target.seeds, target.feed, target.mutate
