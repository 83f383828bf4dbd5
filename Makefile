PYTHON ?= python3
BIN := .venv/bin
# The tests start the command hundreds of times, and each start would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-oldest lint manual benchmark experiments

demo: .venv/product
	$(BIN)/hemalum demo -o build/demo

test: .venv/tools
	$(BIN)/pytest -n 2 --dist worksteal -rsfE

# Every dependency at the lower bound that pyproject.toml gives it. TESTS may name only some.
test-oldest:
	$(PYTHON) -m venv --clear build/oldest
	grep -oE '"[a-z0-9-]+>=[0-9.]+' pyproject.toml | tr -d '"' | tr '>' '=' > build/oldest/pins.txt
	build/oldest/bin/python -m pip install --quiet --no-compile -c build/oldest/pins.txt -e ".[dev]"
	build/oldest/bin/pytest -rsfE $(or $(TESTS),-n 2 --dist worksteal)

lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	npm install --silent --no-package-lock && npm run --silent lint

manual: .venv/tools
	$(BIN)/mkdocs build

benchmark: .venv/tools
	$(BIN)/python -m benchmarks

experiments: .venv/tools
	$(BIN)/python -m experiments.color
	$(BIN)/python -m experiments.separation

.venv/product: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -e .
	touch $@

.venv/tools: .venv/product
	$(BIN)/python -m pip install --quiet -e ".[dev]"
	touch $@
