VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
BIN := .venv/bin

.PHONY: install fetch demo test cluster-test bench lint constraints

install: .venv/installed

# uv installs these several gigabytes in a fraction of pip's time. Where Python may not write bytecode, each of Ray's
# processes would otherwise compile torch afresh.
.venv/installed: pyproject.toml constraints.txt .python-version
	@$(PYTHON) --version | grep -qF ' $(VERSION).' || { echo "hatesift needs Python $(VERSION). Name it with: make PYTHON=PATH"; exit 1; }
	@echo "Installing into .venv. The first time, this compiles two libraries and takes some minutes."
	@$(BIN)/python --version 2> /dev/null | grep -qF ' $(VERSION).' || $(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet --disable-pip-version-check uv
	@ls .venv/wheels/gensim-*.whl > /dev/null 2>&1 || tools/build-gensim $(BIN)/python .venv/wheels
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints.txt \
	  --find-links .venv/wheels --editable '.[dev,vectors]'
	touch $@

fetch: install
	$(BIN)/hatesift fetch

demo: install
	$(BIN)/hatesift demo

test: install
	$(BIN)/pytest -q --numprocesses 2 --dist loadgroup

# Three Ray nodes, each a host of its own on a network that leads nowhere else. That takes root.
cluster-test: install build/programs/bin/weed
	@for program in bwrap ip; do command -v $$program > /dev/null || { echo "Install these first: bubblewrap iproute2 postgresql"; exit 1; }; done
	PATH="$(CURDIR)/build/programs/bin:$$PATH" unshare --net $(BIN)/pytest -q tests/cluster

# SeaweedFS, as the S3 server.
build/programs/bin/weed:
	micromamba create --quiet --yes --prefix build/programs --channel conda-forge seaweedfs

# 35 to 90 minutes of a quiet machine. DATA is the folder of the public sets, if `hatesift data get` did not store them.
bench: install
	for each in text_speed media_speed training_speed 'http_load --only speed'; do \
	  set -- $$each; script=$$1; shift; $(BIN)/python benchmarks/$$script.py "$$@" $(if $(DATA),--data "$(DATA)") || exit; \
	done

# mypy and import-linter cannot follow the mapping in pyproject.toml, so they get the tree as it is installed.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build/tree && mkdir -p build/tree && cp -R hatesift build/tree/
	cp -R core encoders fusion pipelines recipes serve build/tree/hatesift/
	cd build/tree && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p hatesift
	cd build/tree && ../../$(BIN)/lint-imports --no-cache ../../pyproject.toml

# Pins what is installed now, except the GPU libraries that torch pins itself.
constraints:
	$(BIN)/uv pip freeze --quiet --python $(BIN)/python --exclude-editable | grep -vE '^(nvidia-|cuda-|triton|pip=|uv=|py-spy)' > constraints.txt
