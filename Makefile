VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint upstream bench

demo: $(BIN)/torchinc
	TORCHINC=1 $(BIN)/python examples/spacy_demo.py

test: $(BIN)/torchinc
	TORCHINC=0 $(BIN)/python -m pytest -q

lint: $(BIN)/torchinc
	$(BIN)/ruff check . .ci
	$(BIN)/ruff format --check . .ci
	$(BIN)/mypy
	$(BIN)/lint-imports

upstream: $(BIN)/torchinc
	$(BIN)/python .ci/upstream.py thinc
	$(BIN)/python .ci/upstream.py spacy

bench: $(BIN)/torchinc
	$(BIN)/python benchmarks/speed.py $(CORPUS)

# The README's two set-up commands, for whoever skips them.
$(BIN)/torchinc:
	python3 -m venv $(VENV)
	$(BIN)/pip install -e ".[dev]"
