PYTHON ?= python3
BIN := .venv/bin

.PHONY: study test install ui lint bench

study: install
	$(BIN)/python run.py -m aug=exclude_one

test: install
	$(BIN)/python -m pytest --numprocesses 2 --dist loadgroup

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

ui: install
	$(BIN)/urine-lab ui

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev,bench]"
	$(BIN)/python -m experiments.augmentation_speed
	$(BIN)/python -m experiments.hybrid_speed
	$(BIN)/python -m experiments.mrmr_speed
	$(BIN)/python -m experiments.hybrid_scale
	$(BIN)/python -m experiments.sweep_scale
	$(BIN)/python -m experiments.audit_speed
