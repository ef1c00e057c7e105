PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# Without bytecode, each of the many processes that the tests start would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test

demo: .venv/core
	$(BIN)/labelfield demo -o demo-output

test: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q -n 2 --dist loadfile

.venv/pyvenv.cfg: .python-version
	$(PYTHON) -m venv --clear .venv

.venv/core: .venv/pyvenv.cfg pyproject.toml
	$(BIN)/pip install -q -e .
	touch $@

# The tests need every extra but the benchmarks' peers.
.venv/dev: .venv/core
	$(BIN)/pip install -q -e ".[dev,geo,volumes,cluster,napari]"
	touch $@
