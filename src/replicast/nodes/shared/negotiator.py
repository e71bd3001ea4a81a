"""Compares this build's schema with those of the other builds that it meets."""

from __future__ import annotations

from functools import lru_cache
from typing import Final

from replicast.kernel.bits import Malformed
from replicast.link import Cause, Refusal
from replicast.nodes.shared.hello import (
    ClientHello,
    pack_schema,
    parse_hello,
    unpack_schema,
    unreadable_hello,
)
from replicast.objects.schema import Schema
from replicast.objects.schema_comparison import Counterpart, SchemaMismatch, SharedSchema

MAX_BUILDS: Final = 16  # how many builds' shared schemas are cached
MAX_SURPLUS: Final = 128 << 10  # bytes by which another build's description may exceed ours
MAX_TYPE_SURPLUS: Final = 8 << 10  # the same for the types of shared fields and calls, in all


class SchemaNegotiator:
    """Works out the `SharedSchema` for each other build, and caches the recent ones."""

    def __init__(self, schema: Schema, counterpart: Counterpart = Counterpart.PLAYER) -> None:
        self.ours = pack_schema(schema)
        self.agreement = lru_cache(MAX_BUILDS)(self._agree)
        self._schema = schema
        self._counterpart = counterpart

    def _agree(self, packed: bytes) -> SharedSchema:
        """Compare our schema with a packed description. Empty bytes mean the same as ours."""
        most = len(self._schema._description) + MAX_SURPLUS
        theirs = unpack_schema(packed or self.ours, most)
        return SharedSchema(
            self._schema, theirs, counterpart=self._counterpart, most_surplus=MAX_TYPE_SURPLUS
        )

    def unless_same(self, theirs: bytes) -> bytes:
        """Return our packed description to send, or empty bytes if it equals `theirs`."""
        return b"" if theirs == self.ours else self.ours

    def read_hello(self, payload: bytes) -> tuple[ClientHello, SharedSchema] | Refusal:
        """Decode a client's hello and compare its schema. Return a `Refusal` if either fails."""
        if isinstance(greeting := parse_hello(payload), Refusal):
            return greeting
        try:
            return greeting, self.agreement(greeting.schema)
        except Malformed as error:
            return unreadable_hello(error)
        except SchemaMismatch as error:
            return Refusal(Cause.SCHEMA, f"the schemas differ: {error}")
