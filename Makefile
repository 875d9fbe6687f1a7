BIN := .venv/bin
UV := $(or $(shell command -v uv),.tools/bin/uv)
OUT ?= runs/demo$(if $(DATA),-$(shell basename "$(DATA)"))

.PHONY: install demo test

install: .venv/.all

demo: install
	$(BIN)/cckd demo --out "$(OUT)" $(if $(DATA),--data "$(DATA)") $(ARGS)

test: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	scripts/typecheck.sh
	$(BIN)/lint-imports
	$(BIN)/pytest

.tools/bin/uv:
	python3 -m venv .tools
	.tools/bin/pip install --quiet uv

# uv finds or fetches the interpreter that .python-version names. The stamp's name is the extra to install.
.venv/.all .venv/.dev: pyproject.toml .python-version | $(UV)
	$(UV) venv --quiet --allow-existing .venv
	$(UV) pip install --quiet --compile-bytecode --python $(BIN)/python --editable ".[$(subst .venv/.,,$@)]"
	touch $@
