"""Inside the handshake's encryption: a verdict, its parts, and the server's schema."""

from fuzz.duel import layers, victims

target = layers.Greetings(victims.Client)
seeds, feed, mutate = target.seeds, target.feed, target.mutate
