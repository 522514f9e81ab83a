# Every target sets up .venv first, with the tested versions. PYTHON chooses the interpreter.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: install demo test wheel-check lint bench constraints

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(None if (3, 11) <= sys.version_info < (3, 14) else \
		"lesionlab needs Python 3.11 to 3.13. Choose one with: make PYTHON=python3.13")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(PIP) --editable '.[dev]'
	touch $@

# All five kinds of stage on generated lesions, with no download of data or weights.
demo: install
	$(BIN)/python run.py -m +experiment=tf_jigsaw,dino_aada data=synthetic budget=smoke \
		logger=csv runs_dir=runs/demo
	$(BIN)/lesionlab report runs/demo --out runs/demo/report

test: install
	$(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal --quiet --ignore tests/install

# Installs the wheel and uses it from an empty folder. LESIONLAB_ENV=DIR checks that environment.
wheel-check: install
	$(BIN)/pytest --quiet tests/install

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: install
	$(PIP) --editable '.[bench]'
	$(BIN)/python -m benchmarks $(ARGS)

# Pin the direct dependencies at the versions in .venv.
constraints:
	$(BIN)/python -c 'import importlib.metadata as m, re; \
		names = {re.match(r"[\w-]+", x)[0] for x in m.requires("lesionlab")} - {"lesionlab"}; \
		print("# The tested versions, for Python 3.11. `make constraints` writes this file."); \
		[print(x + "==" + m.version(x).partition("+")[0]) for x in sorted(names)]' > constraints.txt
