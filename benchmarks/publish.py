"""Writes a run's figures, the machine they came from and their chart into the docs.

Each table stands between two comments that bear its name. The figures of workloads that were not
run stay as they are, so each workload has a caption that says how it was measured.
"""

import inspect
import json
import os
import platform
import re
import subprocess
from collections import defaultdict
from importlib.metadata import version
from pathlib import Path

from .cases import NAMES, family
from .chart import draw_chart
from .contenders import COLYSEUS, MSGSPEC, REPLICAST
from .features import FEATURES
from .processes import COLYSEUS_FOLDER, ROOT
from .readings import Reading
from .report import SHARED, by_table, markdown_table, pace_note
from .runner import Results

PAGE = ROOT / "docs" / "benchmarks.md"
AFTER_THE_TABLES = "## Running them"


def publish(readings: list[Reading], results: Results, *, page: Path = PAGE) -> None:
    text = page.read_text("utf-8")
    for name, table in by_table(readings).items():
        opening, closing = f"<!-- {name} -->", f"<!-- /{name} -->"
        if opening not in text:
            section = f"### {name}\n\n{opening}\n{closing}\n\n"
            text = text.replace(AFTER_THE_TABLES, section + AFTER_THE_TABLES)
        before, _, rest = text.partition(opening)
        old, found, after = rest.partition(closing)
        if not found:
            raise SystemExit(f"{page} has no {opening} and {closing} to put the figures between")
        captions = {r.workload: _caption(r.workload, results) for r in table}
        if name == SHARED:
            parts = [_merged_table(old, table), _merged_captions(old, captions)]
        else:
            method = inspect.getdoc(FEATURES[name]) or ""
            parts = [method, "\n".join(markdown_table(table)), captions[name]]
        text = before + "\n\n".join([opening, *parts, closing]) + after
    page.write_text(text, "utf-8")
    if chart := draw_chart(readings):
        page.with_suffix(".svg").write_text(chart, "utf-8")


def _merged_table(old: str, readings: list[Reading]) -> str:
    headings, rule, *new = markdown_table(readings)
    rows = [headings, rule]
    for name in NAMES:
        start = f"| {name} |"
        fresh = [row for row in new if row.startswith(start)]
        rows += fresh or [row for row in old.splitlines() if row.startswith(start)]
    return "\n".join(rows)


def _merged_captions(old: str, new: dict[str, str]) -> str:
    listed = re.findall(r"^- \*(.+?)\*: (.+)$", old, re.MULTILINE)
    captions = {name: caption for names, caption in listed for name in names.split(", ")} | new
    alike = defaultdict(list)
    for name in NAMES:
        if name in captions:
            alike[captions[name]].append(name)
    return "\n".join(f"- *{', '.join(names)}*: {caption}" for caption, names in alike.items())


def _caption(workload: str, results: Results) -> str:
    counts = {len(runs) for (case, _), runs in results.samples.items() if family(case) == workload}
    runs = " or ".join(map(str, sorted(counts)))
    versions = {"Python": platform.python_version()}
    if (workload, MSGSPEC) in results.samples:
        versions["msgspec"] = version("msgspec")
    metrics = (name for run in results.samples.get((workload, REPLICAST), []) for name in run)
    if (workload, COLYSEUS) in results.samples or any(COLYSEUS in name for name in metrics):
        versions["Node"] = subprocess.check_output(["node", "--version"], text=True).strip("v\n")
        versions |= json.loads((COLYSEUS_FOLDER / "package.json").read_text())["dependencies"]
    method = "One run" if counts == {1} else f"Median of {runs} runs"
    machine = f"{_cpu_model()}, {os.cpu_count()} cores, {platform.system()}"
    software = ", ".join(f"{name} {number}" for name, number in versions.items())
    return f"{method}. {machine}; {software}. {pace_note(results, workload)}".rstrip()


def _cpu_model() -> str:
    info = Path("/proc/cpuinfo")
    found = info.exists() and re.search(r"^model name\s*: (.+)$", info.read_text(), re.MULTILINE)
    return found[1] if found else platform.processor() or platform.machine()
