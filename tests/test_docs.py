"""A page's `python` blocks are one program, read from top to bottom."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from itertools import islice
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.M)


def program(page):
    return "\n".join(blocks(page, "python"))


def save_the_readmes_programs(folder):
    for block in blocks(ROOT / "README.md", "py"):
        (folder / re.match(r"# (\w+\.py)", block)[1]).write_text(block, encoding="utf-8")


PAGES = [page for page in sorted(ROOT.glob("docs/*.md")) if program(page)]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_on_a_page_run(page, tmp_path):
    script = tmp_path / "example.py"
    script.write_text(program(page), encoding="utf-8")
    run = subprocess.run(
        [sys.executable, script], cwd=tmp_path, capture_output=True, text=True, timeout=60
    )
    assert run.returncode == 0, run.stderr
    assert "Traceback" not in run.stderr


def test_the_readmes_client_sees_its_servers_ship_fly(tmp_path):
    save_the_readmes_programs(tmp_path)
    with ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, "-u", *arguments]
            process = subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True)
            stack.callback(stack.enter_context(process).kill)
            return process.stdout

        _python, *command = shlex.split(start("server.py").readline())
        lines = (line for line in islice(start(*command), 1000) if "Vec2" in line)
        first = next(lines)
        assert any(line != first for line in lines)


@pytest.mark.types
@pytest.mark.parametrize("checker", ["mypy --strict", "pyright --pythonpath PYTHON"])
def test_the_tutorial_and_every_example_pass_a_type_checker(checker, tmp_path):
    save_the_readmes_programs(tmp_path)
    programs = {page.stem: program(page) for page in PAGES}
    programs["tutorial"] = "\n".join(blocks(ROOT / "docs/tutorial.md", "py"))
    for name, text in programs.items():
        (tmp_path / f"page_{name.replace('-', '_')}.py").write_text(text, encoding="utf-8")
    for example in ROOT.glob("examples/*.py"):
        shutil.copy(example, tmp_path)
    command = [sys.executable if word == "PYTHON" else word for word in checker.split()]
    run = subprocess.run(
        [sys.executable, "-m", *command, "."],
        cwd=tmp_path,
        env=os.environ | {"PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"},  # it would ask PyPI for updates
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout + run.stderr
