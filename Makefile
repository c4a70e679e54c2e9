PYTHON ?= python3
BIN := .venv/bin
# Two processes of one thread each, since torch's threads crawl when they share a core.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2

.PHONY: demo test install lint pins test-slow test-newest test-oldest test-gpu bench bench-gpu

demo: .venv/.demo
	$(BIN)/reelcap demo

test: install
	$(PYTEST) -m "not slow"

install: .venv/.installed

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Reelcap needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.demo: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python .ci/install.py --constraint constraints.txt --editable .
	touch $@

.venv/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python .ci/install.py --constraint constraints.txt --editable ".[dev,encoders,mlflow,parquet,ray,s3,service]"
	touch $@ .venv/.demo

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# After raising a version: pin the new output.
pins: install
	RENEW_PINS=1 OMP_NUM_THREADS=1 $(BIN)/pytest tests/pins

test-slow: install
	.ci/fetch-test-weights
	$(PYTEST) -m slow

# The wheel with no pins, as users install it. These two need micromamba.
test-newest test-oldest:
	.ci/unpinned $(@:test-%=%)

bench: install
	.ci/fetch-test-weights
	$(BIN)/python -m benchmarks.extraction
	$(BIN)/python -m benchmarks.ceiling
	$(BIN)/python -m benchmarks.seeking
	$(BIN)/python -m benchmarks.feeding
	$(BIN)/python -m benchmarks.captioning
	$(BIN)/python -m benchmarks.operators
	$(BIN)/python -m benchmarks.untrained
	$(BIN)/python -m benchmarks.pretrained
	$(BIN)/python -m benchmarks.caption_seconds
	$(BIN)/python -m benchmarks.library
	$(BIN)/python -m benchmarks.metrics
	$(BIN)/python -m benchmarks.scoring
	$(BIN)/python -m benchmarks.scale
	$(BIN)/python -m benchmarks.bucket --clips 800
	$(BIN)/python -m benchmarks.server_start
	$(BIN)/python -m benchmarks.tiny

# These two install and download nothing, and need no Prefect, so that they run on a GPU image: make test-gpu PYTHON=...
test-gpu:
	$(PYTHON) -m pytest -m gpu tests/extractors/test_network_contract.py tests/models tests/pipeline/training/feeding \
		tests/pipeline/training/test_loop.py tests/pipeline/training/test_graphs.py \
		tests/pipeline/training/test_checkpoint.py tests/pipeline/test_on_each_device.py \
		tests/pipeline/test_pretrained_on_each_device.py

# PRESET="sbat-msvd --videos DIR --captions FILE --weights CACHE" times that, in place of `both` on generated clips.
bench-gpu:
	$(PYTHON) -m benchmarks.captioning --device cuda
	$(PYTHON) -m benchmarks.feeding --device cuda
	$(PYTHON) -m benchmarks.extraction --device cuda
	$(PYTHON) -m benchmarks.ceiling --device cuda
	$(PYTHON) -m benchmarks.preset --device cuda $(PRESET)
	$(PYTHON) -m benchmarks.untrained --device cuda --clips 64
	$(PYTHON) -m benchmarks.pretrained --device cuda --clips 16
