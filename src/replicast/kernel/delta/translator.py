"""What a `DeltaDecoder` calls for a field whose type differs in its sender's build."""

from __future__ import annotations

from replicast.kernel.tables.table import Blobs


class Translator(Blobs):
    """Converts one field's received values to this build's encoding.

    The decoder of such a field has a table of its own, which describes the sender's encoding. It
    has the sender's quantizer at the field's offset, and a translator in `blobs`.
    """

    def word(self, word: int, held: int | None) -> int:
        """Return the word to store for a received one. `held` is given if a player sent it."""
        raise NotImplementedError

    def blob(self, alias: int, data: bytes, patch: bool, field: Blobs | None, row: int) -> bytes:
        """Return the whole value for a received value or patch, or raise `Malformed`.

        If a player sent it, `field` is given, and has the present value in `row`.
        """
        raise NotImplementedError
