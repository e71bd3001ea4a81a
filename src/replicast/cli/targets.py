"""Loads an object that the command line names as `module:name` or `path/to/file.py:name`."""

import difflib
import importlib
import importlib.util
import pkgutil
import sys
from collections.abc import Callable, Iterable
from operator import attrgetter
from pathlib import Path
from types import ModuleType
from typing import Any

import replicast as rc
from replicast.cli.subcommands import CommandError

MOST_LISTED = 12
_ABSENT = object()


def find_schema(target: str) -> rc.Schema:
    """Load the `Schema` that `target` names, or raise `CommandError`."""
    schema: rc.Schema = find(target, "Schema", lambda it: isinstance(it, rc.Schema))
    return schema


def find(target: str, noun: str, fits: Callable[[object], bool]) -> Any:
    """Load the object that `target` names, or raise a `CommandError` that lists the choices.

    `fits` tests for the kind of object wanted, which errors call `noun`. The name may be left out
    if only one object in the module fits.
    """
    source, colon, name = target.strip().rpartition(":")
    if not colon or "\\" in name or "/" in name:  # no name, or only a Windows drive's colon
        source, name = target.strip(), ""
    module = _load_file(Path(source).expanduser()) if _is_path(source) else _import(source)
    fitting = {key: it for key, it in vars(module).items() if fits(it) and key[0] != "_"}
    if not name and len(set(map(id, fitting.values()))) == 1:
        return next(iter(fitting.values()))
    try:
        found = attrgetter(name)(module)
    except AttributeError:
        found = _ABSENT
    if found is not _ABSENT and fits(found):
        return found
    if not name:
        problem = f"say which {noun} of {source}, as in {source}:name"
    elif found is _ABSENT:
        problem = f"{source} has no {name!r}"
    else:
        problem = f"{target} is {found!r:.60}, which is no {noun}"
    names = fitting or [key for key in vars(module) if key[0] != "_"]
    plural = noun + ("es" if noun.endswith("s") else "s")
    has = f"its {plural} are" if fitting else f"it has no {noun}, only"
    raise CommandError(f"{problem}; {has}: {_listed(name, names)}")


def _is_path(source: str) -> bool:
    return source.lower().endswith(".py") or "/" in source or "\\" in source


def _load_file(path: Path) -> ModuleType:
    if not path.is_file() or path.suffix != ".py":
        folder = path if path.is_dir() else path.parent
        beside = _listed(path.name, [file.name for file in folder.glob("*.py")])
        problem = f"{path} is not a Python file" if path.exists() else f"there is no file {path}"
        raise CommandError(f"{problem}; the Python files there are: {beside}")
    known = sys.modules.get(path.stem)
    if known and (file := getattr(known, "__file__", None)) and path.samefile(file):
        return known
    sys.path.insert(0, str(path.parent))
    name = f"{path.stem}_{len(sys.modules)}" if known else path.stem  # two versions of one game
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None  # every .py file has both
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _import(name: str) -> ModuleType:
    require_module(name)
    return importlib.import_module(name)


def require_module(name: str) -> None:
    """Raise a `CommandError` that lists similar modules if `name` cannot be found.

    The module's parent packages are imported, but the module is not.
    """
    if "" not in sys.path:
        sys.path.insert(0, "")  # as for python -m
    if not all(name.split(".")):
        raise CommandError(f"expected module:name, as in game:schema, not {name!r}")
    try:
        if name in sys.modules or importlib.util.find_spec(name):
            return
        absent = name
    except ModuleNotFoundError as error:
        if not error.name or not f"{name}.".startswith(f"{error.name}."):
            raise  # something that its package imports, and the traceback says where
        absent = error.name
    parent, _, missing = absent.rpartition(".")
    package = sys.modules.get(parent)
    if package is not None and not hasattr(package, "__path__"):
        advice = f"a name inside it follows a colon, as in {parent}:{missing}"
        raise CommandError(f"{parent} is not a package; {advice}")
    places = list(package.__path__) if package else [str(Path.cwd())]
    modules = _listed(missing, [module.name for module in pkgutil.iter_modules(places)])
    where = parent or Path.cwd()
    raise CommandError(f"there is no module {missing!r} in {where}, which has: {modules}")


def _listed(wanted: str, names: Iterable[str]) -> str:
    """Join names with commas, those most similar to `wanted` first."""
    ranked = sorted(names, key=lambda it: -difflib.SequenceMatcher(None, wanted, it).ratio())
    return ", ".join(ranked[:MOST_LISTED]) + ", ..." * (len(ranked) > MOST_LISTED) or "nothing"
