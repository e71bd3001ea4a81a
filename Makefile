# Each target does its own set-up in .venv, and needs only Python 3.11+ and a C compiler.

PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
KERNEL := $(wildcard $(addprefix src/replicast/kernel/,*.py *.pxd */*.py */*.pxd))

.PHONY: demo test bench soak fuzz lint surface samples docs test-system test-limits test-types test-installs test-windows test-arm test-pythons test-nats setup clean

demo: setup
	$(BIN)/replicast demo swarm $(ARGS)

# Tests start many processes, which would each compile the source where no bytecode is written.
test: setup
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest -n auto --dist worksteal $(ARGS)

bench: setup
	$(BIN)/python -m benchmarks $(ARGS)

soak: setup
	PYTHONPATH=tests $(BIN)/python -m soak $(ARGS)

fuzz: setup $(VENV)/.with-fuzz
	PYTHONPATH=tests $(BIN)/python -m fuzz $(ARGS)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

# Records the public API. A break needs an entry in CHANGELOG.md first.
surface: setup
	PYTHONPATH=tests $(BIN)/python -m compatibility.surface

# One of each stored format whose version has none yet.
samples: setup
	PYTHONPATH=tests $(BIN)/python -m compatibility.make_samples

docs: setup $(VENV)/.with-docs
	$(BIN)/python docs/_site/gather.py
	$(BIN)/zensical build --strict --config-file build/manual/mkdocs.yml

# Real processes, NATS, browsers and network namespaces.
test-system: setup
	$(BIN)/python -m compileall -q src
	$(BIN)/pytest -m system -n auto --dist worksteal $(ARGS)

# Each limit in docs/limits.md, at its end and past it, under a cap on memory and CPU time.
test-limits: setup
	$(BIN)/pytest -m limits -n auto tests/limits $(ARGS)

# The tutorial and every example, under mypy --strict and pyright.
test-types: setup $(VENV)/.with-examples $(VENV)/.with-types
	$(BIN)/pytest -m types tests/test_docs.py $(ARGS)

# A wheel, an sdist, a git URL and a machine with no compiler. It compiles the kernel three times.
test-installs: setup
	$(BIN)/pytest -m installs -v tests/packaging $(ARGS)

# Each of these builds a wheel and tests it on other Pythons. They need x86-64 Linux and micromamba.
# ARGS=--short is the part that CI runs, and other ARGS go to pytest there.
test-windows: TARGETS = windows-oldest windows-newest
test-arm: TARGETS = arm
test-pythons: TARGETS = linux-oldest linux-newest
test-windows test-arm test-pythons: setup $(VENV)/.with-platforms
	PYTHONPATH=tests $(BIN)/python -m platforms $(ARGS) --on $(TARGETS)

# On another release of nats-server, and on three of it, whose elections take real time.
test-nats: setup
	@test -n "$(NATS_SERVER)" || { echo "Name one: make test-nats NATS_SERVER=path" >&2; exit 2; }
	NATS_SERVER="$(NATS_SERVER)" $(BIN)/pytest -m "" tests/cluster/test_nats*.py $(ARGS)

setup: $(VENV)/.compiled

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("replicast needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml setup.py | $(BIN)/pip
	@echo "Installing into $(VENV) and compiling the kernel. This takes a minute or two, once."
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@ $(VENV)/.compiled

# An extra that only some targets need. Asking pip for '.[docs]' would compile the kernel again.
$(VENV)/.with-%: pyproject.toml | $(VENV)/.installed
	$(BIN)/python -c 'import tomllib; print(*tomllib.load(open("$<", "rb"))["project"]["optional-dependencies"]["$*"], sep="\n")' > $@.txt
	$(BIN)/pip install --quiet --disable-pip-version-check --requirement $@.txt
	@touch $@

# Empty when an install has just compiled everything; otherwise only what changed is rebuilt.
$(VENV)/.compiled: $(KERNEL) | $(VENV)/.installed
	@test -z "$$(find $(KERNEL) -newer $@ 2>&1)" || \
		{ echo "Recompiling the kernel."; $(BIN)/python setup.py --quiet build_ext --inplace; }
	@touch $@

clean:
	rm -rf $(VENV) build dist src/*.egg-info src/replicast/kernel/*.so src/replicast/kernel/*/*.so
