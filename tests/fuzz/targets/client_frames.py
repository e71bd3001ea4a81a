"""A server's frames, asides and states: every step, note and kind of field."""

from fuzz.duel import layers, victims

target = layers.Frames(victims.Client)
seeds, feed, mutate = target.seeds, target.feed, target.mutate
