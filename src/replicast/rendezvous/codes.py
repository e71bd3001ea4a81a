"""Makes and parses room codes, which are short enough to read aloud and tolerate typing slips."""

import unicodedata
from collections.abc import Callable

ALPHABET = "0123456789BCDFGHJKMNPQRSTVWXYZ"  # no vowels, so no words; no L, which looks like 1
LENGTH = 6

_LOOKALIKES = str.maketrans("OIL", "011")
_MINUS = "\N{MINUS SIGN}"


def new_code(entropy: Callable[[int], bytes]) -> str:
    """Return a random room code, without its dash."""
    number, base = int.from_bytes(entropy(8), "little"), len(ALPHABET)
    return "".join(ALPHABET[number // base**place % base] for place in range(LENGTH))


def normalize(text: str) -> str:
    """Put typed text in capitals, remove spaces and dashes, and read O as 0 and I or L as 1."""
    typed = unicodedata.normalize("NFKC", text).upper()
    return "".join(c for c in typed if not _is_filler(c)).translate(_LOOKALIKES)


def parse_code(text: str) -> str:
    """Return the code that a player typed, or raise ValueError with a sentence to show them."""
    if is_code(code := normalize(text)):
        return code
    if ":" in code:
        cause = "it looks like an address"
    elif len(code) != LENGTH:
        cause = f"a code has {LENGTH} letters and digits, not {len(code)}"
    else:
        cause = f"no code has {next(c for c in code if c not in ALPHABET)!r} in it"
    raise ValueError(f"{text!r:.40} is not a room code: {cause}")


def is_code(code: str) -> bool:
    """Return whether normalized text has the length and the characters of a room code."""
    return len(code) == LENGTH and all(c in ALPHABET for c in code)


def format_code(code: str) -> str:
    """Add the dash with which a code is shown to players, as in "K7Q-2MX"."""
    return f"{code[: LENGTH // 2]}-{code[LENGTH // 2 :]}"


def _is_filler(character: str) -> bool:
    """Return whether a character is a space, a dash or an invisible mark, in any script."""
    kind = unicodedata.category(character)
    return character.isspace() or character == _MINUS or kind in ("Pd", "Cf")
