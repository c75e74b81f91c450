# In an environment that has everything already, such as conda's: make book VENV=$CONDA_PREFIX
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
READY := $(VENV)/.simr-installed
export PATH := $(BIN):$(PATH)

.PHONY: book test install lint unit smoke notebooks

book: $(READY)
	rm -rf _build
	"$(BIN)/jupyter-book" build --warningiserror --keep-going --quiet .
	@echo "Open _build/html/index.html"

test: lint unit smoke notebooks book

install: $(READY)

$(READY): pyproject.toml constraints.txt
ifeq ($(VENV),$(CONDA_PREFIX))
	"$(BIN)/python" -m pip install --quiet --editable '.[book,test]'
else
	test -x "$(BIN)/python" || $(PYTHON) -m venv "$(VENV)"
	"$(BIN)/python" -m pip install --quiet --constraint constraints.txt torch
	"$(BIN)/python" -m pip install --quiet --constraint constraints.txt --editable '.[book,test]'
endif
	touch $@

lint: $(READY)
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

unit: $(READY)
	"$(BIN)/pytest" -q

smoke: $(READY)
	rm -rf runs/smoke
	"$(BIN)/simr" reproduce --profile smoke

notebooks: $(READY)
	"$(BIN)/pytest" -q --nbval-lax --nbval-current-env notebooks/checks.ipynb
