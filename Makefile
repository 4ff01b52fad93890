# Every target does its own set-up, in .venv, from the versions in constraints.txt.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python .venv --constraint constraints.txt
# Name a gitea of your own, and micromamba is not needed.
export GITEA ?= .venv-gitea-server/bin/gitea
# Tests and benchmarks start Python hundreds of times, and would compile the source each time.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo gitea inbox test integration soundness planted lint bench chaos constraints

demo: .venv/product
	$(BIN)/worlddoor demo

gitea: .venv/product $(GITEA) .venv-gitea/installed
	$(BIN)/python examples/gitea/run.py --gitea $(GITEA) --python .venv-gitea/bin/python $(OPTIONS)

inbox: .venv/product $(GITEA) tests/node_modules
	PATH="$(CURDIR)/tests/node_modules/.bin:$$PATH" $(BIN)/python examples/inbox/run.py --gitea $(GITEA)

test: .venv/tools
	$(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal

integration: .venv/tools .venv-recipes/installed tests/node_modules $(GITEA) .venv-gitea/installed
	$(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist loadfile tests/integration tests/soundness
	tests/livekit/offline $(BIN)/pytest -q tests/livekit

soundness: .venv/tools tests/node_modules
	$(BIN)/python -m tests.soundness $(OPTIONS)

planted: .venv/tools .venv-recipes/installed
	$(BIN)/python -m tests.planted $(OPTIONS)

lint: .venv/tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/tools
	$(BIN)/python -m benchmarks $(ONLY)

chaos: .venv/tools
	$(BIN)/python -m tests.chaos --rounds 200

constraints: $(BIN)/uv
	$(BIN)/uv pip compile --quiet pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --output-file constraints.txt

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check uv

.venv/product: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --compile-bytecode --editable .
	touch $@

.venv/tools: .venv/product
	$(INSTALL) --editable '.[dev]'
	touch $@

# An example's agent has its libraries apart, so that none becomes a dependency.
.venv-%/installed: examples/%/requirements.txt | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --python $(@D) --requirements $< $(ALSO)
	touch $@

# Two of the recipes import worlddoor.
.venv-recipes/installed: ALSO := --editable .
.venv-recipes/installed: pyproject.toml

.venv-gitea-server/bin/gitea:
	@command -v micromamba >/dev/null || { echo "Install micromamba, or give GITEA=path/to/gitea." >&2; exit 1; }
	micromamba create --quiet --yes --prefix "$(CURDIR)/.venv-gitea-server" --channel conda-forge gitea=1.25.5

# Express and the MCP project's servers, for tests/integration, tests/soundness and the inbox example.
tests/node_modules: tests/package-lock.json
	npm ci --prefix tests --silent --no-audit --no-fund
	touch $@
