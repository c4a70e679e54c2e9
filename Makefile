PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test install lint test-slow test-gpu bench bench-gpu

demo: install
	$(BIN)/reelcap demo

test: install
	$(BIN)/pytest -m "not slow"

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Reelcap needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".[dev,encoders,ray,service]"
	touch $@

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-slow: install
	.ci/fetch-test-weights
	$(BIN)/pytest -m slow

bench: install
	.ci/fetch-test-weights
	$(BIN)/python -m benchmarks.extraction
	$(BIN)/python -m benchmarks.dealing
	$(BIN)/python -m benchmarks.feeding
	$(BIN)/python -m benchmarks.captioning
	$(BIN)/python -m benchmarks.metrics
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.server_start

# These two install nothing and need no Prefect, so that they run on a GPU image: make test-gpu PYTHON=...
test-gpu:
	$(PYTHON) -m pytest -m gpu tests/extractors/test_network_contract.py tests/models tests/pipeline/training/test_loop.py \
		tests/pipeline/feeding

# PRESET="sbat-msvd --videos DIR --captions FILE --weights CACHE" times that, in place of `both` on generated clips.
bench-gpu:
	$(PYTHON) -m benchmarks.captioning --device cuda
	$(PYTHON) -m benchmarks.captioning --device cuda --batch-factor 8
	$(PYTHON) -m benchmarks.feeding --device cuda
	$(PYTHON) -m benchmarks.extraction --device cuda
	$(PYTHON) -m benchmarks.preset --device cuda $(PRESET)
