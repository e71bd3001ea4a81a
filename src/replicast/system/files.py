"""Opens files that hold secrets, so that other users cannot read them."""

from __future__ import annotations

import os
import stat
from typing import Final

OWNER_ONLY: Final = 0o600


def private_opener(path: str, flags: int) -> int:
    """Open a file so that only this user can read it, even if it already exists.

    Pass this function as the `opener` argument of `open`.
    """
    descriptor = os.open(path, flags & ~os.O_TRUNC, OWNER_ONLY)
    try:
        if flags & os.O_TRUNC and stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.chmod(path, OWNER_ONLY)
            os.ftruncate(descriptor, 0)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor
