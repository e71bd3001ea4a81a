"""Builds the wheel for a target with setup.py, and installs it there."""

import shutil
import sys
import tomllib

from platforms.targets import ROOT, run

UV = [sys.executable, "-m", "uv"]
SETTINGS = """
[global]
verbose = 0
[build]
build_base = {target.folder}/build
[build_ext]
{target.linking}
[bdist_wheel]
plat_name = {target.wheel_platform}
"""


def build(target):
    """Return a new wheel. All targets share the C that Cython leaves in `build`."""
    for folder in "build", "dist":
        shutil.rmtree(target.folder / folder, ignore_errors=True)
    (settings := target.folder / "setup.cfg").write_text(SETTINGS.format(target=target))
    python = target.prefix / "bin/python" if target.native else sys.executable
    run(
        *[*UV, "build", "--wheel", "--python", python, "--out-dir", target.folder / "dist"],
        CC=f"ccache {target.compiler}",
        CFLAGS=f"-DNDEBUG -fwrapv {target.cflags}",
        LDSHARED=f"{target.compiler} -shared",
        SETUPTOOLS_EXT_SUFFIX=target.extension_suffix,
        DIST_EXTRA_CONFIG=settings,
    )
    tags = [f"--{kind}-tag=cp{target.digits}" for kind in ("python", "abi")]
    run(sys.executable, "-m", "wheel", "tags", "--remove", *tags, *_wheels(target))
    [wheel] = _wheels(target)
    return wheel


def install_alone(target, wheel):
    """Leave the target's Python with nothing but the wheel and its dependencies."""
    shutil.rmtree(target.site_packages, ignore_errors=True)
    # Only what is named directly gets its lowest release, so the dependencies are named too.
    _install(target, wheel, "--requirements", "pyproject.toml", "--resolution", target.resolution)


def install_test_tools(target):
    """Add the tools that the tests need, and the extras that users install."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    own, *tools = project["optional-dependencies"]["dev"]
    extras = [f"--extra={name}" for name in own.removeprefix("replicast[")[:-1].split(",")]
    _install(target, *tools, "pyinstaller", "pytest-timeout")
    # Last, and chosen afresh, because a tool may have raised one of replicast's dependencies.
    releases = ["--upgrade", "--resolution", target.resolution]
    _install(target, "--requirements", "pyproject.toml", *extras, *releases)


def _install(target, *what):
    where = ["--target", target.site_packages, "--python", sys.executable]
    platform = ["--python-platform", target.uv_platform, "--python-version", target.version]
    built = ["--only-binary", ":all:", "--no-binary", "nkeys"]  # which is pure, and has no wheel
    run(*UV, "pip", "install", "--quiet", *built, *where, *platform, *what)


def _wheels(target):
    return list(target.folder.glob("dist/*.whl"))
