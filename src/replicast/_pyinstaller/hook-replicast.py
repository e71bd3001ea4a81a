"""Bundles the whole library, because PyInstaller cannot see compiled or lazy imports.

The command and the demos are left out, and with them the terminal libraries that they use.
"""

from PyInstaller.utils.hooks import collect_data_files, collect_submodules

PROGRAMS = ("__main__", "_pyinstaller", "cli", "demos")


def in_library(module: str) -> bool:
    """Return whether a game could need this module of replicast."""
    return module.partition(".")[2].partition(".")[0] not in PROGRAMS


# A module that needs an extra which is not installed cannot be imported, and is not needed.
hiddenimports = collect_submodules("replicast", filter=in_library, on_error="ignore")
datas = collect_data_files("replicast", excludes=[*PROGRAMS, "**/*.pxd", "py.typed"])
