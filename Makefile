PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
TOOLS := $(CURDIR)/.tools
CLUSTER_TOOLS := kubernetes-server=1.34 kubernetes-client=1.34 kubernetes-helm etcd prometheus openssl minio-server
PIP := $(BIN)/pip install --quiet --constraint constraints.txt
TORCH := $(shell grep '^torch==' constraints.txt)
export PATH := $(BIN):$(TOOLS)/cluster/bin:$(PATH)

# Spark needs Java 17 or newer. Where there is none, one is installed beside the other tools.
JAVA_FOUND := $(shell $(if $(JAVA_HOME),$(JAVA_HOME)/bin/)java -version 2>&1 | grep -Ec 'version "(1[7-9]|[2-9][0-9])')
ifeq ($(JAVA_FOUND),0)
JAVA := $(TOOLS)/java/.installed
export JAVA_HOME := $(TOOLS)/java/lib/jvm
endif

.PHONY: demo test test-fast lint format generate bench e2e

demo: .venv/.installed $(JAVA) ## Tune PageRank on local Spark
	$(BIN)/sparktune tune manifests/local/pagerank.yaml

test: .venv/.installed $(TOOLS)/cluster/.installed $(JAVA) ## Everything that needs no cluster of yours
	$(BIN)/pytest $(ARGS)

test-fast: .venv/.installed ## The tests that need no API server, Prometheus, Apache httpd, Chromium or Spark
	$(BIN)/pytest -m 'not integration' $(ARGS)

lint: .venv/.installed $(TOOLS)/cluster/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python hack/generate.py --check
	$(TOOLS)/cluster/bin/helm lint --strict charts/sparktune

format: .venv/.installed
	$(BIN)/ruff check --fix --quiet --exit-zero .
	$(BIN)/ruff format .

generate: .venv/.installed ## Rewrite crds/ and the generated docs
	$(BIN)/python hack/generate.py

bench: .venv/.installed $(JAVA) ## Install what benchmarks/ needs
	$(PIP) --editable '.[local,dev,bench]'

e2e: .venv/.installed $(TOOLS)/cluster/.installed ## Tune for real on the cluster in KUBECONFIG; see docs/development.md
	$(BIN)/pytest -m e2e -s tests/e2e $(ARGS)

# On Linux, the usual torch brings gigabytes of CUDA. The CPU build comes from pip's own sources, or else from PyTorch's.
.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	[ "$$(uname)" != Linux ] || $(PIP) --no-deps '$(TORCH)+cpu' 2>/dev/null \
	  || $(PIP) --no-deps --retries 1 --index-url https://download.pytorch.org/whl/cpu '$(TORCH)' \
	  || echo "PyTorch's CPU build cannot be had, so the far larger usual one is installed."
	$(PIP) --editable '.[local,dev]'
	touch $@

$(TOOLS)/cluster/.installed: Makefile | .venv/.installed
	$(BIN)/python hack/install_tools.py $(@D) $(CLUSTER_TOOLS)
	touch $@

$(TOOLS)/java/.installed: | .venv/.installed
	$(BIN)/python hack/install_tools.py $(@D) openjdk=17
	touch $@
