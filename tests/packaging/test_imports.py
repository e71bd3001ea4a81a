"""What a program loads by importing the package, and by naming a kind of node."""

import ast
import importlib
import json
import subprocess
import sys
from pathlib import Path

import pytest

import replicast as rc

PROGRAM = """
import json, sys
import replicast
stages = [list(sys.modules)]
for name in ("Client", "Server"):
    getattr(replicast, name)
    stages.append(list(sys.modules))
print(json.dumps(stages))
"""
NEVER = """
    aioice asyncio ifaddr numpy rich sqlite3 ssl statistics tempfile
    replicast.cli replicast.cluster replicast.lockstep replicast.mesh replicast.testing
    replicast.tools replicast.rendezvous.service replicast.rendezvous.stun
"""


def test_a_program_loads_only_what_it_names():
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], timeout=60)
    plain, client, server = map(set, json.loads(output))
    layers = {name.split(".")[1] for name in plain if name.startswith("replicast.")}
    assert layers == {"kernel", "nodes", "objects", "schema", "system", "transport"}
    assert not plain & {"cryptography", "noise", "replicast.nodes.shared.base"}
    assert "replicast.nodes.server" in server - client
    assert not server & set(NEVER.split())


def test_each_public_name_is_what_type_checkers_see():
    source = ast.parse(Path(rc.__file__).read_text("utf-8"))
    (checked,) = [node for node in source.body if isinstance(node, ast.If)]
    imports = [node for node in source.body + checked.body if isinstance(node, ast.ImportFrom)]
    homes = {alias.name: node.module for node in imports for alias in node.names}
    for name in rc.__all__:
        assert getattr(rc, name) is getattr(importlib.import_module(homes[name]), name)
    assert set(rc.__all__) <= set(dir(rc))
    with pytest.raises(AttributeError, match="no attribute 'Sever'"):
        _ = rc.Sever
