"""Subclasses of `list`, `dict` and `set` that fields hold, which log their edits as patches."""
