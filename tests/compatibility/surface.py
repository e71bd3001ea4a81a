"""The public surface as text, with a line for each thing that a program can rely on.

    name(a, /, b=1, *, c)    a function, method or constructor
    name, name =             an attribute; a property that may also be set
    name < Base              a base class

`make surface` records it in `surface.txt`. It refuses a break that CHANGELOG.md does not name.
"""

import argparse
import ast
import dataclasses
import enum
import importlib
import inspect
import re
import sys
import types
import typing
from functools import cache
from pathlib import Path

import replicast as rc
from replicast import cli
from replicast.objects.class_layout import ClassOptions
from replicast.objects.message import MessageNet
from replicast.testing.network import SkewedClock
from replicast.tools.inspector import queries, web

RECORD = Path(__file__).with_name("surface.txt")
MODULES = ["", ".testing", ".lockstep", ".cluster", ".rendezvous", ".tools"]
UNNAMED = {"replicast.Message.net": MessageNet, "replicast.testing.Network.skewed()": SkewedClock}

VECTORS = {base for cls in (rc.Vec2, rc.Vec3, rc.Quat) for base in cls.__mro__[:-2]}

# A game is given these, and never calls their constructors.
GIVEN = re.compile(
    r"Columns|Difference|Event|Field|LanGame|Net|Node|Past|Player|Reply|RoomPath"
    r"|Simulation|World|Zone|\w*Stats|\w+Error"
)
# What a network and what runs on it ask of each other, and no game does.
SOCKETS = {"attach", "detach", "entropy", "lan", "listen", "lookup", "open", "sleep"}
SEAMS = {
    "Network": SOCKETS,
    "SkewedClock": SOCKETS,
    "LanBrowser": {"address"},
    "Worker": {"address"},
}
CALLABLE = re.compile(r"((?:\w+(?:\(\))?\.)*\w+)(\(.*\))( async)?")
EVERY_ERROR = (Exception, BaseException)
PROTOCOLS = re.compile(
    r"__(len|iter|contains|[gs]etitem|a?enter|a?exit|await|call|bool|int|float|index|round|floor"
    r"|ceil|trunc|abs|neg|pos|[lg][te]|r?(add|sub|mul|truediv|floordiv|mod|divmod|pow|matmul))__"
)


def surface():
    modules = [importlib.import_module(f"replicast{name}") for name in MODULES]
    public = {f"{m.__name__}.{name}": getattr(m, name) for m in modules for name in m.__all__}
    names = {thing: name for name, thing in public.items() if isinstance(thing, type)}
    lines = [line for name, thing in public.items() for line in describe(name, thing, names)]
    lines += [line for name, cls in UNNAMED.items() for line in members(name, cls)]
    lines += [*class_options(), *command(cli.build_parser()), *routes()]
    return sorted(set(lines))


# Python


def describe(name, thing, names):
    if isinstance(thing, enum.EnumType):
        yield from (f"{name}.{member.name} is {member.value!r}" for member in thing)
    elif typing.get_origin(thing) is typing.Literal:
        yield from (f"{name} may be {value!r}" for value in typing.get_args(thing))
    if isinstance(thing, type):
        made = not GIVEN.fullmatch(thing.__name__) and not isinstance(thing, enum.EnumType)
        yield name + (parameters(constructor_of(thing), bound=True) if made else "")
        for base in thing.__mro__[1:-1]:
            if base in names or (base.__module__ == "builtins" and base not in EVERY_ERROR):
                yield f"{name} < {names.get(base, base.__name__)}"
        yield from members(name, thing)
    else:
        yield name + (parameters(thing) if inspect.isfunction(thing) else "")


def ours(cls):
    """Of the kernel's classes, only the vectors have public members."""
    modules = re.compile(r"replicast\.(?!kernel)")
    return [base for base in cls.__mro__ if modules.match(base.__module__) or base in VECTORS]


def constructor_of(cls):
    found = (vars(base).get(name) for base in ours(cls) for name in ("__init__", "__new__"))
    return next(getattr(it, "__func__", it) for it in found if it is not None)


def members(owner, cls):
    shapes = {}
    for base in () if isinstance(cls, enum.EnumType) else reversed(ours(cls)):
        shapes |= {name: "" for name in attributes_of(base) if name not in shapes}
        shapes |= {name: shape_of(name, it) for name, it in defined_in(base) if is_public(name)}
    seams = SEAMS.get(cls.__name__, ())
    return [f"{owner}.{name}{shape}" for name, shape in shapes.items() if name not in seams]


def defined_in(cls):
    """A compiled `__truediv__` brings a `__rtruediv__` with it, which does nothing."""
    for name, member in vars(cls).items():
        if not (name.startswith("__r") and isinstance(member, types.WrapperDescriptorType)):
            yield name, member


def is_public(name):
    return not name.startswith("_") or PROTOCOLS.fullmatch(name)


def shape_of(name, member):
    function = getattr(member, "__func__", member)
    if hasattr(function, "__code__") and not name.startswith("_"):
        shape = parameters(function, bound=not isinstance(member, staticmethod))
        return shape + " async" * inspect.iscoroutinefunction(function)
    return " =" if hasattr(member, "__set__") and getattr(member, "fset", None) else ""


def attributes_of(cls):
    """Those that instances get, which only the source shows."""
    if cls in VECTORS:
        return []
    body = classes_in(cls.__module__)[cls.__name__]
    names = [node.target.id for node in body.body if isinstance(node, ast.AnnAssign)]
    for node in ast.walk(body):
        match node:
            case ast.Attribute(ast.Name("self"), name, ast.Store()):
                names.append(name)
    return [name for name in names if not name.startswith("_")]


@cache
def classes_in(module):
    tree = ast.parse(inspect.getsource(sys.modules[module]))
    return {node.name: node for node in tree.body if isinstance(node, ast.ClassDef)}


class Default:
    def __init__(self, value):
        self.value = value

    def __repr__(self):
        if isinstance(self.value, enum.Enum):
            return self.value.name
        plain = self.value is None or isinstance(self.value, int | float | str | bytes | tuple)
        return repr(self.value) if plain else "..."


def parameters(function, bound=False):
    """Without annotations, which each Python prints in its own way."""
    bare = [
        each.replace(
            annotation=each.empty,
            default=each.empty if each.default is each.empty else Default(each.default),
        )
        for each in list(inspect.signature(function).parameters.values())[bound:]
    ]
    return str(inspect.Signature(bare))


def class_options():
    for option in dataclasses.fields(ClassOptions):
        yield f"replicast.Replica has the option {option.name}={Default(option.default)}"
    for option in inspect.signature(rc.Message.__init_subclass__).parameters.values():
        if option.kind is option.KEYWORD_ONLY:
            yield f"replicast.Message has the option {option.name}"


# The command, and the inspector


def command(parser):
    name, places = f"$ {parser.prog}", iter(range(1, 100))
    yield name
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for each in action.choices.values():
                yield from command(each)
            continue
        optional = not action.required if action.option_strings else action.nargs not in (None, "+")
        facts = [{0: "a switch", None: "a value", "?": "a value"}.get(action.nargs, "values")]
        if action.nargs != 0 and action.default is not None:
            facts.append(f"by default {Default(action.default)}")
        for flag in action.option_strings or [f"<{next(places)}>"]:
            yield f"{name} {flag}: {', '.join(facts)}{'' if optional else ', required'}"
            yield from (f"{name} {flag} may be {choice!r}" for choice in action.choices or ())


def routes():
    """From the `match` that answers them, so that there is no second list to keep in step."""
    methods = classes_in(queries.__name__)["Queries"].body
    (answer,) = [each for each in methods if getattr(each, "name", "") == "answer"]
    (match,) = [each for each in answer.body if isinstance(each, ast.Match)]
    shared = arguments_in(answer.body[: answer.body.index(match)])
    yield "GET /TOKEN/"
    for case in match.cases:
        question = case.pattern.value.value
        route = f"{'POST' if question in web.ACTIONS else 'GET'} /TOKEN/api/{question}"
        yield from (route, *(f"{route}?{name}" for name in shared + arguments_in(case.body)))


def arguments_in(statements):
    return re.findall(r"(?<![\w.])(?:get\(|arguments\[)'(\w+)'", ast.unparse(statements))


# Telling a break from an addition


def compare(recorded, present):
    """The recorded lines that no longer hold, and the lines that are new."""
    added = sorted(set(present) - set(recorded))
    gone = sorted(set(recorded) - set(present))
    broken = [was for was in gone if not any(extends(now, was) for now in added)]
    for now in added:
        if required := re.fullmatch(r"(\$ .*) \S+: .*, required", now):
            broken += [f"{required[1]} ran without: {now}"] if required[1] in recorded else []
    return broken, added


def extends(now, was):
    """Whether all that could be done with `was` can be done with `now`."""
    if now in (f"{was} =", was.removesuffix(", required")):
        return True
    old, new = (CALLABLE.fullmatch(line) for line in (was, now))
    if not old or not new or old.group(1, 3) != new.group(1, 3):
        return False
    (placed, named), (now_placed, now_named) = taken_by(old[2]), taken_by(new[2])
    further = now_placed[len(placed) :] + list(now_named - named)
    kept = now_placed[: len(placed)] == placed and named <= now_named
    return kept and all(default is not None for _, _, default in further)


def taken_by(signature):
    """Parameters as (name, kind, default): those that have a place, and the others."""
    it = ast.parse(f"def f{signature}: pass").body[0].args
    placed = [(a.arg, "only") for a in it.posonlyargs] + [(a.arg, "either") for a in it.args]
    defaults = [None] * (len(placed) - len(it.defaults)) + list(map(ast.unparse, it.defaults))
    named = {
        (a.arg, "named", default and ast.unparse(default))
        for a, default in zip(it.kwonlyargs, it.kw_defaults, strict=True)
    }
    named |= {("", stars, "") for stars, a in (("*", it.vararg), ("**", it.kwarg)) if a}
    return [(*each, default) for each, default in zip(placed, defaults, strict=True)], named


def recorded():
    return RECORD.read_text(encoding="utf-8").splitlines()


def unannounced(broken, changelog):
    """The breaks whose name is not in code type under the changelog's "Unreleased" heading."""
    section = changelog.partition("\n## Unreleased\n")[2].partition("\n## ")[0]
    named = set(re.findall(r"[\w-]+", " ".join(re.findall(r"`([^`]+)`", section))))
    return [line for line in broken if name_in(line) not in named]


def name_in(line):
    """The last word of what a line is about, such as a method's name or a flag."""
    subject = re.split(r"\(|:| =| is | may be | ran without| < ", line)[0]
    return re.findall(r"[\w-]+", subject)[-1]


def complaint(broken):
    advice = (
        "Programs may rely on these, so put them back. If users gain by the break, name it in"
        " CHANGELOG.md with its upgrade step, and run `make surface`."
    )
    return "\n".join(["The public surface is BROKEN. It no longer has:", *broken, advice])


if __name__ == "__main__":
    changelog = (Path(__file__).parents[2] / "CHANGELOG.md").read_text(encoding="utf-8")
    if broken := unannounced(compare(recorded(), present := surface())[0], changelog):
        sys.exit(complaint(broken))
    RECORD.write_text("\n".join(present) + "\n", encoding="utf-8", newline="\n")
