PYTHON ?= python3

.PHONY: setup serve test lint benchmark

setup: .venv/.built

.venv/.built: pyproject.toml uv.lock
	test -x .venv/bin/uv || { $(PYTHON) -m venv .venv && .venv/bin/pip install --quiet uv; }
	.venv/bin/uv sync --locked --inexact --extra terrain --compile-bytecode --python .venv/bin/python
	.venv/bin/python -m compileall -q app
	.venv/bin/python -m runout.terrain
	touch $@

serve: setup
	.venv/bin/runout serve

test: setup
	.venv/bin/pytest --numprocesses auto --dist loadfile

lint: setup
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/lint-imports

benchmark: setup
	.venv/bin/python -m benchmarks
