PYTHON ?= python3
VENV ?= .venv
# Tests mostly wait on other processes, so more workers than cores pay off.
JOBS ?= 6

.PHONY: test test-all test-servers test-galera test-versions chaos chaos-cluster lint demo serve bench bench-growth

# On another Python: make test PYTHON=python3.13 VENV=.venv-3.13
# The tests start hundreds of processes, and without bytecode each would compile what it imports.
test: $(VENV)/.$(if $(filter 0,$(JOBS)),installed,compiled)
	PYTHONDONTWRITEBYTECODE= $(VENV)/bin/python -m pytest -n $(JOBS) --dist worksteal $(ARGS)

test-all: override ARGS += --every-database --slow
test-all: test

test-servers: .venv/.installed
	@.venv/bin/python -m tests.support.keep_servers

# ARGS picks parts: make test-versions ARGS="lowest postgres-13", or ARGS=--help
test-versions: .venv/.installed
	.venv/bin/python -m tests.versions $(ARGS)

# Needs Debian's galera-4, which comes with mariadb-server.
test-galera: override ARGS += tests/database/galera.py
test-galera: JOBS := 0
test-galera: test

chaos: .venv/.installed
	.venv/bin/python -m tests.chaos $(ARGS)

# Needs Debian's patroni, python3-etcd and etcd-server.
chaos-cluster: .venv/.installed
	.venv/bin/python -m tests.chaos cluster --faults 300 $(ARGS)

lint: .venv/.installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy --strict src
	.venv/bin/lint-imports

# FILE reaches the shell through the environment, unexpanded, so any file name is safe.
unexport FILE
demo: export DEMO_FILE := $(value FILE)
demo: export TENURE_DATABASE_URL := sqlite:///.demo/shop.db
demo: .venv-demo/.installed
	@mkdir -p .demo
ifeq ($(value FILE),)
	.venv-demo/bin/python examples/shop/generate.py .demo/catalogue.csv 20000
endif
	.venv-demo/bin/tenure -A examples/shop/app.py run import_products \
		"path=$${DEMO_FILE:-.demo/catalogue.csv}" $(if $(ENCODING),"encoding=$(ENCODING)")

PORT ?= 8000
serve: export TENURE_DATABASE_URL := sqlite:///.demo/shop.db
serve: export SHOP_UPLOADS := .demo/uploads
serve: .venv-serve/.installed
	@mkdir -p .demo
	.venv-serve/bin/tenure -A examples/shop/app.py worker & worker=$$!; \
	.venv-serve/bin/uvicorn --app-dir examples/shop --port $(PORT) \
		--timeout-graceful-shutdown 3 storefront:site & site=$$!; \
	trap 'kill $$worker $$site 2>/dev/null; wait' EXIT; trap exit INT TERM; wait $$site

# ARGS picks rows, parts and sizes: make bench ARGS="drain --rounds 5", or ARGS=--help
bench: .venv-bench/.installed
	@.venv-bench/bin/python -m compileall -q src
	.venv-bench/bin/python -m benchmarks.compare $(ARGS)

bench-growth: .venv-bench/.installed
	.venv-bench/bin/python -m benchmarks.growth $(ARGS)

.venv/.installed $(VENV)/.installed: EXTRAS := [dev]
.venv-serve/.installed: EXTRAS := [web]
.venv-bench/.installed: EXTRAS := [postgres,mysql,web,crypto,async]
.venv-bench/.installed: PEERS := -r benchmarks/requirements.txt
.venv-bench/.installed: benchmarks/requirements.txt
EXTRAS :=
PEERS :=

# Or each of pytest's workers (JOBS=0 has none) would compile the same libraries, all at once.
# A module that fails to import is left for the tests to report.
$(VENV)/.compiled: $(VENV)/.installed
	-@PYTHONDONTWRITEBYTECODE= $(VENV)/bin/python -m pytest --collect-only --quiet >/dev/null
	@touch $@

# uv does the installing: pip takes minutes to find versions of s3fs and moto that agree.
%/.installed: pyproject.toml
	@"$(PYTHON)" -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "This needs Python 3.11 or later. Name one with PYTHON=..." >&2; exit 1; }
	"$(PYTHON)" -m venv $*
	$*/bin/python -m pip install --quiet --disable-pip-version-check uv
	$*/bin/uv pip install --quiet --python $* -e ".$(EXTRAS)" $(PEERS)
	@touch $@
