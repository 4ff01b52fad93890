# Every target does its own set-up, in .venv, from the versions in constraints.txt.
PYTHON ?= python3
NEWEST := 3.15
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python .venv --constraint constraints.txt
# Name a gitea of your own, and micromamba is not needed.
export GITEA ?= .venv-gitea-server/bin/gitea
# Tests and benchmarks start Python hundreds of times, and would compile the source each time.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo gitea inbox test integration lowest newest soundness planted lint bench chaos constraints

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

# Quick tests that between them use every dependency.
SLICE := tests/sealing tests/door/messages tests/worlddoor/openapi/test_parsing.py \
	tests/worlddoor/report/test_terminal.py tests/worlddoor/cli/test_contracts.py tests/worlddoor/functions \
	tests/proxy/inbound/test_limits.py tests/proxy/upstream tests/proxy/control/test_control.py \
	tests/proxy/pipeline/test_links.py tests/proxy/pipeline/test_rows.py tests/worlddoor/running/test_mcp_file.py \
	tests/end_to_end/test_returns.py::test_the_careless_agent_refunds_twice_and_the_checks_fail_it
SLICE_NEEDS := --compile-bytecode --editable . hypothesis jsonschema pytest pytest-xdist

lowest newest: %: .venv-%/ready
	.venv-$@/bin/pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal $(SLICE)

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
	$(BIN)/python -m tests.chaos --rounds 200 --jobs 4 $(OPTIONS)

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

.venv-lowest/ready: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(@D)
	$(BIN)/uv pip compile --quiet pyproject.toml --resolution lowest-direct --output-file $(@D)/lowest.txt
	$(BIN)/uv pip install --quiet --python $(@D) --constraint $(@D)/lowest.txt $(SLICE_NEEDS)
	touch $@

# orjson's wheel for this Python is labelled for glibc 2.39, which Debian 12 lacks, but uses nothing after 2.14.
.venv-newest/ready: pyproject.toml constraints.txt | $(BIN)/uv .venv-python$(NEWEST)/bin/python
	$(BIN)/uv venv --quiet --clear --python .venv-python$(NEWEST)/bin/python $(@D)
	$(BIN)/uv pip install --quiet --python $(@D) --python-platform $$(uname -m)-manylinux_2_39 \
		--constraint constraints.txt $(SLICE_NEEDS)
	touch $@

.venv-python$(NEWEST)/bin/python:
	micromamba create --quiet --yes --prefix "$(CURDIR)/.venv-python$(NEWEST)" --channel conda-forge python=$(NEWEST)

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
