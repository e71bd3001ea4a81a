"""Pairs the classes or fields of two builds, by their present names and those of `was=`."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from replicast.schema.errors import SchemaError

FormerNames = Mapping[str, Collection[str]]  # by present name


def former_names(label: str, was: object) -> tuple[str, ...]:
    """Return the names in a `was=` option, or raise SchemaError if it is not one or more names."""
    names = (was,) if isinstance(was, str) else was
    if not isinstance(names, tuple) or not all(type(n) is str and n.isidentifier() for n in names):
        raise SchemaError(f"{label}: was must be a former name, or a tuple of them, not {was!r}")
    return names


def require_distinct(prefix: str, formers: FormerNames) -> None:
    """Raise SchemaError if a former name is still in use, or is claimed twice."""
    claims = {name: name for name in formers}
    for name, names in formers.items():
        for former in names:
            if former in claims:
                why = "is still in use" if former in formers else f"{claims[former]} had too"
                raise SchemaError(f"{prefix}{name}: was names {former!r}, which {why}")
            claims[former] = name


def pair_names(ours: FormerNames, theirs: FormerNames) -> dict[str, str]:
    """Return their name for each of ours that they have. Both sides find the same pairs."""
    pairs = {name: name for name in ours if name in theirs}
    known = {
        each: name
        for name in sorted(theirs.keys() - pairs.keys())
        for each in (*theirs[name], name)
    }
    candidates = {
        (name, known[each])
        for name in ours.keys() - pairs.keys()
        for each in (name, *ours[name])
        if each in known
    }
    taken = set()
    for name, other in sorted(candidates, key=sorted):
        if name not in pairs and other not in taken:
            pairs[name] = other
            taken.add(other)
    return pairs
