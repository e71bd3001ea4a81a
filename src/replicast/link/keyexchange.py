"""Runs the Noise XX key exchange. No other module uses the `noiseprotocol` library.

    -> e
    <- e, ee, s, es      the client learns the server's key, and can check it before going on
    -> s, se             the server learns the client's

A Noise state is spoilt by a message that fails to verify, and anyone can send one. Both sides are
functions of their keys and the messages so far, so a spoilt state is simply built again.
"""

from dataclasses import dataclass
from typing import Any

from cryptography.exceptions import InvalidTag
from noise.backends.default.keypairs import KeyPair25519
from noise.connection import NoiseConnection
from noise.exceptions import NoiseValueError

from replicast.link.wire import KEY_BYTES, MAGIC, PROTOCOL_VERSION

PATTERN = b"Noise_XX_25519_ChaChaPoly_SHA256"
_BAD_MESSAGE = (InvalidTag, NoiseValueError, ValueError)  # ValueError: a key of low order


class KeyPair:
    """An X25519 key pair, derived from a 32-byte private key."""

    def __init__(self, private: bytes) -> None:
        if not isinstance(private, bytes) or len(private) != KEY_BYTES:
            raise ValueError(f"a private key is {KEY_BYTES} bytes")
        self.pair = KeyPair25519.from_private_bytes(private)
        self.public: bytes = self.pair.public_bytes


@dataclass(frozen=True, slots=True, repr=False)
class Secrets:
    """The result of a key exchange: the session keys and the other side's public key."""

    keys: tuple[bytes, bytes]  # for sending, and for receiving
    remote_key: bytes


class Initiator:
    """Runs the client's side of the key exchange. `first` is its first message."""

    def __init__(self, static: KeyPair, ephemeral: KeyPair, client_id: bytes) -> None:
        self._static = static
        self._ephemeral = ephemeral
        self._client_id = client_id
        self.first = ephemeral.public

    def finish(self, second: bytes) -> tuple[bytes, bytes, Secrets] | None:
        """Read the server's message, and return its payload, the third message and the secrets.

        Returns None if the message is forged.
        """
        noise = _start(self._static, self._ephemeral, self._client_id, initiator=True)
        state = noise.noise_protocol.handshake_state
        try:
            noise.write_message()
            payload = bytes(noise.read_message(second))
            third = bytes(noise.write_message())
        except _BAD_MESSAGE:
            return None
        return payload, third, _secrets(noise, state)


class Responder:
    """Runs the server's side of the key exchange."""

    def __init__(
        self, static: KeyPair, ephemeral: KeyPair, client_id: bytes, first: bytes, payload: bytes
    ) -> None:
        self._inputs = static, ephemeral, client_id, first, payload
        self._noise: Any = None

    def respond(self) -> bytes | None:
        """Return the second message, or None if the first held no usable key."""
        static, ephemeral, client_id, first, payload = self._inputs
        self._noise = _start(static, ephemeral, client_id, initiator=False)
        try:
            self._noise.read_message(first)
            return bytes(self._noise.write_message(payload))
        except _BAD_MESSAGE:
            return None

    def finish(self, third: bytes) -> Secrets | None:
        """Read the third message and return the secrets, or None if it is forged."""
        if self._noise is None:
            self.respond()
        noise, self._noise = self._noise, None
        state = noise.noise_protocol.handshake_state
        try:
            noise.read_message(third)
        except _BAD_MESSAGE:
            return None
        return _secrets(noise, state)


def _start(static: KeyPair, ephemeral: KeyPair, client_id: bytes, *, initiator: bool) -> Any:
    noise = NoiseConnection.from_name(PATTERN)
    if initiator:
        noise.set_as_initiator()
    else:
        noise.set_as_responder()
    noise.set_prologue(MAGIC + PROTOCOL_VERSION.to_bytes(2, "little") + client_id)
    noise.noise_protocol.keypairs["s"] = static.pair
    noise.start_handshake()
    # The library warns of an ephemeral key set beforehand, in case it is a fixed one. Ours is
    # fresh from the network's entropy, which is what makes a simulated run repeatable.
    noise.noise_protocol.handshake_state.e = ephemeral.pair
    return noise


def _secrets(noise: Any, state: Any) -> Secrets:
    protocol = noise.noise_protocol
    keys = protocol.cipher_state_encrypt.k, protocol.cipher_state_decrypt.k
    return Secrets(keys, state.rs.public_bytes)
