"""A server's packets, sealed properly: numbers, acks, stream frames and control messages."""

from fuzz.duel import layers, victims

target = layers.Packets(victims.Client)
seeds, feed, mutate = target.seeds, target.feed, target.mutate
