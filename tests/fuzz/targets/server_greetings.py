"""Inside the handshake's encryption: a hello, its parts, and the client's schema."""

from fuzz.duel import layers, victims

target = layers.Greetings(victims.Server)
seeds, feed, mutate = target.seeds, target.feed, target.mutate
