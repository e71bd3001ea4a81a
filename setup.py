"""Compiles the kernel: every module under it that has a .pxd file beside it.

Without a working C compiler the build carries on, and the same modules run as plain Python.
With one, a failure is an error.
"""

import os
import tempfile
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import BaseError, CCompilerError

KERNEL = Path("src/replicast/kernel")
# One copy of Cython's support code, which would otherwise be most of every module.
RUNTIME = "replicast.kernel._cython"
DIRECTIVES = {
    "language_level": 3,
    "annotation_typing": False,  # annotations are for mypy; the .pxd files give the C types
    "infer_types": True,
    "boundscheck": True,  # the kernel reads bytes from the network
    "wraparound": False,
    "initializedcheck": False,
    "auto_pickle": False,
}
# Fused multiply-adds would round differently from Python, and so change the bytes sent.
GCC_FLAGS = ["-O2", "-g0", "-ffp-contract=off"]


class BuildKernel(build_ext):
    """Runs Cython only when it is time to compile, so that an sdist or a fallback is quick."""

    def finalize_options(self) -> None:
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()
        self.into_source_tree = self.inplace  # which setuptools clears while it builds

    def build_extensions(self) -> None:
        try:
            self.try_compiler()
        except (CCompilerError, BaseError, OSError) as error:
            self.warn(f"no working C compiler, or no Python.h; the kernel will be slow: {error}")
            self.leave_uncompiled()
        else:
            self.translate_to_c()
            super().build_extensions()

    def try_compiler(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "probe.c")
            source.write_text("#include <Python.h>\nint probe(void) { return 0; }\n")
            self.compiler.compile([str(source)], output_dir=folder)

    def leave_uncompiled(self) -> None:
        """What an earlier build left would be installed, and shadow the newer source."""
        for extension in self.extensions:
            built = Path(self.get_ext_fullpath(extension.name))
            built.unlink(missing_ok=True)
            if self.into_source_tree:
                folder = Path("src", *extension.name.split(".")[:-1])
                (folder / built.name).unlink(missing_ok=True)
        self.extensions = self.distribution.ext_modules = []

    def translate_to_c(self) -> None:
        translated = cythonize(
            [Extension(each.name, each.sources or ["_cython.c"]) for each in self.extensions],
            build_dir="build",
            include_path=["src"],
            compiler_directives=DIRECTIVES,
            shared_utility_qualified_name=RUNTIME,
            nthreads=self.parallel,
        )
        sources = {each.name: each.sources for each in translated}
        for extension in self.extensions:
            extension.sources = sources[extension.name]
            if self.compiler.compiler_type != "msvc":
                extension.extra_compile_args = GCC_FLAGS


def kernel_extensions() -> list[Extension]:
    sources = [path.with_suffix(".py") for path in sorted(KERNEL.rglob("*.pxd"))]
    modules = [
        Extension(".".join(source.with_suffix("").parts[1:]), [source.as_posix()])
        for source in sources
        if source.exists()
    ]
    return [Extension(RUNTIME, []), *modules]


if __name__ == "__main__":  # Cython's worker processes may import this file
    setup(ext_modules=kernel_extensions(), cmdclass={"build_ext": BuildKernel})
