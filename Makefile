PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
unexport PYTHONDONTWRITEBYTECODE  # the tools are compiled as they are first used

.PHONY: install demo test lint docs reference lab soak chaos bench bench-peers

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | .venv/pyvenv.cfg
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	touch .venv/.product $@

install: .venv/.dev

demo: .venv/.product
	PATH="$(BIN):$$PATH" sh examples/mnist/demo.sh

test: .venv/.dev
	$(BIN)/pytest --numprocesses 3 --dist loadgroup
	$(BIN)/pytest --numprocesses 2 --not-linux=quick tests/e2e

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.dev
	$(BIN)/zensical build --strict --clean

reference: .venv/.dev
	$(BIN)/python tools/reference.py

lab:
	tests/lab/install.sh $(PARTS)

chaos: .venv/.dev
	$(BIN)/python -m tests.chaos

soak: .venv/.dev
	$(BIN)/pytest -m soak --timeout 3600 --numprocesses 3 --dist loadgroup
	$(BIN)/pytest --numprocesses 3 --dist loadgroup --not-linux=all

bench: .venv/.dev
	$(BIN)/python -m benchmarks $(ONLY)

bench-peers: .venv/.dev
	benchmarks/peers/install.sh
	$(BIN)/python -m benchmarks.peers $(ONLY)
