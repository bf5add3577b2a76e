VENV ?= .venv
BIN := $(VENV)/bin
PYTHON ?= $(if $(wildcard $(BIN)/python),$(BIN)/python,python3)
# With RECORD=1, the results are kept for compat_matrix.md.
record = $(if $(RECORD),.ci/record.py $(1))
pytest = TORCHINC=0 OMP_NUM_THREADS=1 $(BIN)/python $(call record,$(1)) -m pytest -q -n auto --dist loadfile

.PHONY: demo test test-slow test-transformers test-gpu test-plugins test-export test-servers test-hosts test-spark test-versions lint upstream installs matrix bench

demo: $(BIN)/torchinc
	TORCHINC=1 $(BIN)/python examples/spacy_demo.py

test: $(BIN)/torchinc
	$(call pytest,tests) -m 'not slow'

test-slow: $(BIN)/torchinc
	$(call pytest,slow-tests) -m slow

test-transformers: $(BIN)/torchinc
	BASE=$(BIN)/python .ci/environments transformers

# It needs only torchinc, pytest and hypothesis. Name another Python with PYTHON=...
test-gpu:
	$(PYTHON) .ci/gpu.py $(if $(DEVICE),--device $(DEVICE)) $(if $(CORPUS),--corpus $(CORPUS)) $(OPTIONS)

lint: $(BIN)/torchinc
	$(BIN)/ruff check . .ci
	$(BIN)/ruff format --check . .ci
	$(BIN)/mypy
	$(BIN)/lint-imports

upstream: upstream-spacy-torch upstream-spacy upstream-thinc

upstream-thinc upstream-spacy: upstream-%: $(BIN)/torchinc
	$(BIN)/python $(call record,$*) .ci/upstream.py $*

upstream-spacy-torch: $(BIN)/torchinc
	TORCHINC_DEVICE=cpu $(BIN)/python $(call record,spacy-torch) .ci/upstream.py spacy

installs: $(BIN)/torchinc
	bash .ci/installs

test-plugins:
	.ci/environments plugins
	.ci/environments downstream
	.ci/environments jax
	.ci/environments keras
	.ci/environments mxnet
	.ci/environments nsight

test-export:
	.ci/environments export

test-servers:
	.ci/environments servers

test-hosts:
	.ci/environments hosts

test-spark:
	.ci/environments spark

test-versions:
	.ci/environments spacy-3.7
	.ci/environments oldest
	.ci/environments middle
	.ci/environments newest

matrix: $(BIN)/torchinc
	TORCHINC=0 $(BIN)/python .ci/matrix.py

bench: $(BIN)/torchinc
	$(BIN)/python benchmarks/speed.py $(CORPUS)

# The README's two set-up commands, for whoever skips them.
$(BIN)/torchinc:
	python3 -m venv $(VENV)
	$(BIN)/pip install -e ".[dev]"
