"""The two kernels that a target runs on: its source, and a build with sanitizers."""

import os
import shutil
import subprocess
import sys
from importlib import machinery
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).parents[2]
KERNEL = Path(find_spec("replicast").origin).parent / "kernel"
SANITIZED = ROOT / "build/fuzz/sanitized"

# CPython's own -fwrapv is undone: MSVC has no such flag, and the source would not wrap either.
SANITIZERS = "-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all -fno-wrapv"
BUILD = f"""
import setup
setup.GCC_FLAGS += "-O0 -g1 {SANITIZERS}".split()
setup.setup(
    ext_modules=setup.kernel_extensions(),
    cmdclass=dict(build_ext=setup.BuildKernel),
    package_dir={{"": "src"}},
    packages=[],
    script_args=["--quiet", "build_ext", "--inplace"],
)
"""


def use(kernel):
    """Call this before replicast is imported."""
    source = machinery.SourceFileLoader, [".py"]
    if kernel == "source":
        for folder in (package.parent for package in KERNEL.rglob("__init__.py")):
            sys.path_importer_cache[str(folder)] = machinery.FileFinder(str(folder), source)
    else:
        compiled = machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES
        finder = machinery.FileFinder(str(SANITIZED / "src/replicast/kernel"), compiled, source)
        sys.path_importer_cache[str(KERNEL)] = finder


def build_sanitized():
    """Compiles what has changed, and returns the environment in which that can be loaded."""
    package = SANITIZED / "src/replicast"
    (package / "kernel").mkdir(parents=True, exist_ok=True)
    (package / "__init__.py").touch()
    shutil.copy2(ROOT / "setup.py", SANITIZED)
    for source in (*KERNEL.rglob("*.py"), *KERNEL.rglob("*.pxd")):
        copy = package / "kernel" / source.relative_to(KERNEL)
        copy.parent.mkdir(exist_ok=True)
        if not copy.exists() or copy.read_bytes() != source.read_bytes():
            shutil.copyfile(source, copy)
    flags = {"CC": "gcc", "LDFLAGS": SANITIZERS}
    subprocess.run([sys.executable, "-c", BUILD], cwd=SANITIZED, env=os.environ | flags, check=True)
    runtime = subprocess.check_output(["gcc", "-print-file-name=libasan.so"], text=True)
    return {
        "LD_PRELOAD": runtime.strip(),
        "PYTHONMALLOC": "malloc",  # or small objects share one block, and hide each other's edges
        "ASAN_OPTIONS": "detect_leaks=0:hard_rss_limit_mb=3072",  # CPython leaks at exit
        "UBSAN_OPTIONS": "print_stacktrace=1",
    }
