"""`replicast schema` is given a .json file: to print it, and to compare it either way round."""

import contextlib
import io
import json

from tools.space import schema

from fuzz.lies import Plot, mutate, plots  # noqa: F401
from fuzz.scratch import scratch
from replicast.cli import main

TOPICS = ["whole", "class"]
TRUTH = {"version": 1, **json.loads(schema._description)}


def seeds():
    return plots(TOPICS)


def feed(data):
    plot = Plot(data, TOPICS, untyped=True)
    classes = {name: plot.tell("class", TRUTH["classes"][name]) for name in ("Ship", "Chat")}
    saved = plot.tell("whole", TRUTH | {"classes": classes}, json.dumps)
    out = io.TextIOWrapper(io.BytesIO(), "utf-8")
    with (
        scratch("told.json", saved.encode()) as told,
        scratch("true.json", json.dumps(TRUTH).encode()) as true,
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(io.StringIO()),
    ):
        for files in [told], [told, true], [true, told]:
            assert main(["schema", *map(str, files)]) in (0, 1)
