"""A server is sent knocks, hellos and whatever else a stranger can send without keys."""

from fuzz.duel import layers, victims

target = layers.Datagrams(victims.Server)
seeds, feed, mutate = target.seeds, target.feed, target.mutate
