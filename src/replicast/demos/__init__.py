"""Small complete games that use only the public API.

A demo is a module or package listed in `replicast.cli.demo`. Its `configure(parser)` adds options
to the common `--headless` and `--seconds`. Its `run(options)` returns whether the final check
passed.
"""


class DemoError(Exception):
    """Raised when a demo cannot finish. The message is shown to the user."""
