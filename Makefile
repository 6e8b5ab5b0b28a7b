PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: demo test lint bench constraints

demo: $(READY)
	$(BIN)/clawctl demo

# Most tests spend their time waiting for the cluster, so more of them run at once than there are cores.
test: lint
	$(BIN)/pytest -q -n 4 -m "not disruptive"
	$(BIN)/pytest -q -m disruptive

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(READY)
	$(BIN)/python -m benchmarks $(SUITES)

# Pins what is installed now.
constraints:
	$(BIN)/pip freeze --exclude-editable > constraints.txt

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[local,dev]'
	touch $@
