"""What this build of a game has in common with each of the others that it meets."""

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
from replicast.objects.negotiation import SchemaMismatch, SharedSchema
from replicast.objects.schema import Schema

MAX_BUILDS: Final = 16  # whose agreements are remembered
MAX_SURPLUS: Final = 128 << 10  # bytes by which a stranger's description may be longer than ours


class SchemaNegotiator:
    def __init__(self, schema: Schema) -> None:
        self.ours = pack_schema(schema)
        self.agreement = lru_cache(MAX_BUILDS)(self._agree)
        self._schema = schema

    def _agree(self, packed: bytes) -> SharedSchema:
        """Nothing stands for our own description."""
        most = len(self._schema._description) + MAX_SURPLUS
        return SharedSchema(self._schema, unpack_schema(packed or self.ours, most))

    def unless_same(self, theirs: bytes) -> bytes:
        return b"" if theirs == self.ours else self.ours

    def read_hello(self, payload: bytes) -> tuple[ClientHello, SharedSchema] | Refusal:
        if isinstance(greeting := parse_hello(payload), Refusal):
            return greeting
        try:
            return greeting, self.agreement(greeting.schema)
        except Malformed as error:
            return unreadable_hello(error)
        except SchemaMismatch as error:
            return Refusal(Cause.SCHEMA, f"the schemas differ: {error}")
