# In an environment that has everything already, such as conda's: make book VENV=$CONDA_PREFIX
VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
READY := $(VENV)/.simr-installed
NBVAL := "$(BIN)/pytest" -q --nbval-lax --nbval-current-env notebooks
export PATH := $(BIN):$(PATH)
# Each page is drawn from its own profile. Only `paper` can stand in for all of them.
export SIMR_PROFILE := $(filter paper,$(SIMR_PROFILE))

# An environment that exists keeps the Python that made it.
CHOSEN := $(if $(wildcard $(VENV)/bin/python),"$(BIN)/python",$(PYTHON))
SUPPORTED := import sys; sys.exit(sys.version_info < tuple(map(int, "$(VERSION)".split("."))))
UNSUPPORTED := error: simr needs Python $(VERSION); remove any older $(VENV), and install \
	python$(VERSION) or give make PYTHON=/path/to/it

.PHONY: book test install lint unit smoke notebooks site references

book: $(READY)
	rm -rf _build
	"$(BIN)/python" -m simr.book.site
	"$(BIN)/jupyter-book" build --warningiserror --keep-going --quiet .
	@echo "Open _build/html/index.html"

# Two jobs at a time, with one thread each, the longest first.
test: $(READY)
	OMP_NUM_THREADS=1 $(MAKE) --no-print-directory -j2 smoke unit notebooks site lint

install: $(READY)

$(READY): pyproject.toml constraints.txt .python-version
	@$(CHOSEN) -c '$(SUPPORTED)' || { echo '$(UNSUPPORTED)' >&2; exit 1; }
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
	$(NBVAL)

site: book
	"$(BIN)/pytest" -q tests/site

# After a change of results, figures or tables that is intended.
references: $(READY)
	OMP_NUM_THREADS=1 $(NBVAL) --write-references --numprocesses 2 --dist loadfile
