"""A file for a target to put its input in."""

import contextlib
import tempfile
from pathlib import Path


@contextlib.contextmanager
def scratch(name, data=None):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        if data is not None:
            path.write_bytes(data)
        yield path
