PYTHON ?= python3
RUN ?= runs/demo-$(shell date +%Y%m%d-%H%M%S)
MINUTES ?= 1
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

.PHONY: install demo test export lab docs check-site dist

install: .venv/installed

.venv/installed: settings.ini setup.py pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/scae train shapes --minutes $(MINUTES) --out $(RUN)
	$(BIN)/scae train brick-wall --minutes $(MINUTES) --out $(RUN)-wall

test: install
	$(BIN)/python .ci/check_export.py
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/python .ci/test_notebooks.py
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2

export: install
	$(BIN)/ruff format
	$(BIN)/nbdev_export

lab: install
	$(BIN)/jupyter lab nbs

docs: install
	@command -v quarto >/dev/null || { echo "The site needs Quarto: see https://quarto.org/docs/get-started/" >&2; exit 1; }
	$(BIN)/nbdev-docs
	$(BIN)/nbdev-readme

check-site: docs
	$(BIN)/pytest tests/site_checks.py

dist: install
	rm -rf dist
	$(BIN)/python -m build
	$(BIN)/twine check --strict dist/*
