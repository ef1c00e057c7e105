PYTHON ?= python3
BIN := .venv/bin
LOWEST := .venv/lowest
# The tests need every extra but the benchmarks' peers.
EXTRAS := geo,volumes,cluster,napari

.PHONY: demo test test-lowest

demo: .venv/core
	$(BIN)/labelfield demo -o demo-output

test: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest -q -n 2 --dist loadfile

# The tests again, with each direct dependency at the lowest version that pyproject.toml allows.
test-lowest: .venv/dev
	$(BIN)/uv venv -q --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install -q --python $(LOWEST) --resolution lowest-direct -e ".[$(EXTRAS)]"
	$(BIN)/uv pip freeze -q --python $(LOWEST) --exclude-editable > $(LOWEST)/versions.txt
	$(BIN)/uv pip install -q --python $(LOWEST) --constraints $(LOWEST)/versions.txt -e ".[dev]"
	NUMBA_CACHE_DIR=$(abspath $(LOWEST))/kernels $(LOWEST)/bin/pytest -q -n 2 --dist loadfile

.venv/core: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/dev: .venv/core
	$(BIN)/pip install -q -e ".[dev,$(EXTRAS)]"
	touch $@
