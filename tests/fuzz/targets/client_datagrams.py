"""A connecting client is sent cookies, offers, verdicts and whatever else needs no keys."""

from fuzz.duel import layers, victims

target = layers.Datagrams(victims.Client)
seeds, feed, mutate = target.seeds, target.feed, target.mutate
