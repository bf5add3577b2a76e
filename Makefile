VENV ?= .venv
BIN := $(VENV)/bin
PYTHON ?= $(if $(wildcard $(BIN)/python),$(BIN)/python,python3)

.PHONY: demo test test-gpu lint upstream bench

demo: $(BIN)/torchinc
	TORCHINC=1 $(BIN)/python examples/spacy_demo.py

test: $(BIN)/torchinc
	TORCHINC=0 $(BIN)/python -m pytest -q

# It needs only torchinc, pytest and hypothesis. Name another Python with PYTHON=...
test-gpu:
	@$(PYTHON) -c "from torchinc.api import require_gpu; require_gpu()"
	device=$$($(PYTHON) -c "from torchinc.api import TorchOps; print(TorchOps().device.type)") && \
	test $$device != cpu && \
	TEST_DEVICES=$$device $(PYTHON) -m pytest -q -rs tests/devices tests/test_ops.py && \
	$(PYTHON) benchmarks/device.py $$device

lint: $(BIN)/torchinc
	$(BIN)/ruff check . .ci
	$(BIN)/ruff format --check . .ci
	$(BIN)/mypy
	$(BIN)/lint-imports

upstream: $(BIN)/torchinc
	$(BIN)/python .ci/upstream.py thinc
	$(BIN)/python .ci/upstream.py spacy
	TORCHINC_DEVICE=cpu $(BIN)/python .ci/upstream.py spacy

bench: $(BIN)/torchinc
	$(BIN)/python benchmarks/speed.py $(CORPUS)

# The README's two set-up commands, for whoever skips them.
$(BIN)/torchinc:
	python3 -m venv $(VENV)
	$(BIN)/pip install -e ".[dev]"
