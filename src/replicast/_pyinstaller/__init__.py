"""The hook that tells PyInstaller what a frozen game needs. An entry point leads it here."""

from pathlib import Path


def hook_folders() -> list[str]:
    """Return the folders in which PyInstaller should look for hooks."""
    return [str(Path(__file__).parent)]
