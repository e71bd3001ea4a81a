"""The platforms that can be tested from x86-64 Linux, and how to run a program on each.

Each has a folder in `build/platforms`, with its Python from conda-forge, its wheel, and a script
called `python` that starts that Python.
"""

import contextlib
import os
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
HOME = ROOT / "build" / "platforms"


def run(*command, **environment):
    """Run a command in the clone, where it cannot import the source, and raise if it fails."""
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment = inherited | {name: str(value) for name, value in environment.items()}
    # Under Wine, Python cannot start on every kind of file, but it can on pipes.
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=ROOT, env=environment, **pipes) as process:
        process.stdin.close()
        while output := process.stdout.read1():
            os.write(1, output)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, shlex.join(map(str, command)))


@dataclass(frozen=True)
class Linux:
    """This machine's own platform, with a Python of the given version."""

    name: str
    version: str
    resolution: str = "highest"  # which releases of replicast's dependencies it gets

    conda_platform = "linux-64"
    uv_platform = "x86_64-manylinux_2_34"
    wheel_platform = "linux_x86_64"
    compiler = "gcc"
    native = True  # whether its own Python can build its wheel
    suffix = ""  # of a program's file
    tools = (("gcc", "gcc"),)  # each program that it needs, and its Debian packages

    @property
    def folder(self):
        return HOME / self.name

    @property
    def prefix(self):
        """Where its Python is installed."""
        return self.folder / f"python-{self.version}"

    @property
    def python(self):
        """The script that starts its Python."""
        return self.folder / "python"

    @property
    def digits(self):
        return self.version.replace(".", "")

    @property
    def site_packages(self):
        return self.prefix / f"lib/python{self.version}/site-packages"

    @property
    def cflags(self):
        return f"-I{self.prefix}/include/python{self.version}"

    @property
    def extension_suffix(self):
        return f".cpython-{self.digits}-{self.uv_platform.partition('-')[0]}-linux-gnu.so"

    @property
    def linking(self):
        """Settings for setuptools' `build_ext`."""
        return ""

    def command(self, program):
        """Return the command that starts one of its programs."""
        return [str(program)]

    def launcher(self):
        """Return the shell command that starts its Python."""
        return shlex.join(self.command(self.prefix / "bin/python"))

    def create(self):
        """Install its Python if that is missing, and write the script that starts it."""
        if not (done := self.prefix / ".created").exists():
            shutil.rmtree(self.prefix, ignore_errors=True)
            where = ["--prefix", self.prefix, "--platform", self.conda_platform]
            what = ["--override-channels", "--channel", "conda-forge", f"python={self.version}"]
            run("micromamba", "create", "--quiet", "--yes", "--no-pyc", *where, *what)
            done.touch()
        keep_bytecode = "unset PYTHONDONTWRITEBYTECODE"  # or each process compiles all it imports
        self.python.write_text(f'#!/bin/sh\n{keep_bytecode}\nexec {self.launcher()} "$@"\n')
        self.python.chmod(0o755)

    def running(self):
        """Return a context in which its programs can be started."""
        return contextlib.nullcontext()


class Arm(Linux):
    """64-bit ARM Linux, under qemu."""

    conda_platform = "linux-aarch64"
    uv_platform = "aarch64-manylinux_2_34"
    wheel_platform = "linux_aarch64"
    compiler = "aarch64-linux-gnu-gcc"
    native = False
    tools = (
        (compiler, "gcc-aarch64-linux-gnu libc6-dev-arm64-cross"),
        ("qemu-aarch64", "qemu-user"),
    )

    def launcher(self):
        # With the script as its name, `sys.executable` is something that this machine can start.
        home, python = (
            shlex.quote(str(each)) for each in (self.prefix, self.prefix / "bin/python")
        )
        return f'env PYTHONHOME={home} qemu-aarch64 -L /usr/aarch64-linux-gnu -0 "$0" {python}'


class Windows(Linux):
    """64-bit Windows CPython, as built by Microsoft's compiler, under Wine."""

    conda_platform = "win-64"
    uv_platform = "x86_64-pc-windows-msvc"
    wheel_platform = "win_amd64"
    compiler = "x86_64-w64-mingw32-gcc"
    native = False
    suffix = ".exe"
    tools = ((compiler, "gcc-mingw-w64-x86-64-win32"), ("wine", "wine wine64"))

    @property
    def site_packages(self):
        return self.prefix / "Lib/site-packages"

    @property
    def cflags(self):
        return f"-I{self.prefix}/include -DMS_WIN64= -static-libgcc"

    @property
    def extension_suffix(self):
        return f".cp{self.digits}-win_amd64.pyd"

    @property
    def linking(self):
        return f"link_objects = {self.prefix}/python{self.digits}.dll"

    def command(self, program, *variables):
        # The overrides turn off .NET, the browser and the debugger, and take Microsoft's C runtime,
        # with its sin and cos, in place of Wine's.
        overrides = "WINEDLLOVERRIDES=mscoree=;mshtml=;winedbg.exe=;ucrtbase=n,b"
        wine = [f"WINEPREFIX={HOME / 'wine'}", "WINEDEBUG=-all", overrides]
        return ["env", *wine, *variables, "wine", str(program)]

    def launcher(self):
        folders = (
            f"Z:{each}".replace("/", "\\") for each in (self.prefix, self.prefix / "Library/bin")
        )
        return shlex.join(self.command(self.prefix / "python.exe", f"WINEPATH={';'.join(folders)}"))

    def create(self):
        super().create()
        for folder in "lib", "bin":  # pip lands there, and Wine would confuse "lib" with "Lib"
            shutil.rmtree(self.prefix / folder, ignore_errors=True)
        # From 3.12 Python uses two things that Wine 8.0 lacks. It does without what is absent.
        (self.prefix / "DLLs/_wmi.pyd").unlink(missing_ok=True)
        no_copy_file = 'import _winapi\nvars(_winapi).pop("CopyFile2", None)\n'
        (self.prefix / "Lib/sitecustomize.py").write_text(no_copy_file)

    @contextlib.contextmanager
    def running(self):
        """Start Wine's services apart from any test, whose pipes they would hold open."""
        prefix = HOME / "wine"
        prefix.mkdir(exist_ok=True)
        quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
        server = ["env", f"WINEPREFIX={prefix}", "wineserver"]
        subprocess.run([*server, "--persistent"], **quiet)
        try:
            subprocess.run([*self.command("winecfg"), "-v", "win10"], check=True, **quiet)
            library = prefix / "drive_c/windows/system32/bcryptprimitives.dll"
            if not library.exists():
                source = Path(__file__).with_name("bcryptprimitives.c")
                run(self.compiler, "-shared", "-o", library, source, "-ladvapi32")
            yield
        finally:
            subprocess.run([*server, "--kill"], **quiet)  # which ends this prefix's programs alone


TARGETS = {
    target.name: target
    for target in [
        Linux("linux-oldest", "3.11", resolution="lowest-direct"),
        Linux("linux-newest", "3.15"),
        Windows("windows-oldest", "3.11"),
        Windows("windows-newest", "3.14"),
        Arm("arm", "3.11"),
    ]
}
