# Each target sets up what it needs in .venv, so any of them works on a fresh clone.
PYTHON ?= python3
BIN := .venv/bin
TORCH := torch==2.13.0
# Releases from 0.122 need Node 22.
PROMPTFOO := promptfoo@0.121.20
# Without its dependencies: they need a GPU, and its reward code doesn't.
VERL := verl==0.9.1
# The real servers run it, and the TRL example's tests need its tokenizer offline.
TINY_MODEL := HuggingFaceTB/SmolLM2-135M-Instruct
OLLAMA := ollama=0.24.0=cpu*
LLAMA_CPP := llama.cpp=9222=cpu*

.PHONY: bench demo docs test test-hosts test-servers lint

demo: .venv/.local
	$(BIN)/rubricjudge grade examples/demo.jsonl --model local -o outputs/demo.jsonl

test: .venv/.dev
	$(BIN)/pytest -n 2

test-hosts: .venv-hosts/.hosts .venv-hosts/.promptfoo
	.venv-hosts/bin/pytest tests/integrations

test-servers: .servers/ollama/.installed .servers/llama.cpp/.installed .servers/model/.fetched .venv/.dev
	$(BIN)/pytest tests/servers

bench: .venv/.local .venv-peers/.peers
	$(BIN)/python benchmarks/peers.py

docs: .venv/.dev
	$(BIN)/python -m tests.api_page

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# On Linux the default torch brings gigabytes of CUDA libraries. With no GPU, take the CPU build:
# from wherever pip is set to look, else from its makers.
%/.torch:
	$(PYTHON) -m venv $*
	$*/bin/pip install --quiet "pip>=25.1"
	if [ "$$(uname)" != Linux ] || nvidia-smi >/dev/null 2>&1; then \
		$*/bin/pip install --quiet $(TORCH); \
	else \
		$*/bin/pip install --quiet $(TORCH)+cpu 2>/dev/null || \
		$*/bin/pip install --quiet $(TORCH) --index-url https://download.pytorch.org/whl/cpu; \
	fi
	touch $@

.PRECIOUS: %/.torch

.venv/.local: pyproject.toml .venv/.torch
	$(BIN)/pip install --quiet --editable ".[local,files]"
	touch $@

.venv/.dev: .venv/.local
	$(BIN)/pip install --quiet --group dev
	touch $@

.venv-hosts/.hosts: pyproject.toml .venv-hosts/.torch
	.venv-hosts/bin/pip install --quiet --editable . --group hosts
	.venv-hosts/bin/pip install --quiet --no-deps --ignore-requires-python $(VERL)
	.venv-hosts/bin/python -c "import transformers as t; t.AutoTokenizer.from_pretrained('$(TINY_MODEL)')"
	touch $@

# No install scripts: some of its dependencies' would download browsers and model runtimes.
.venv-hosts/.promptfoo:
	npm install --prefix .venv-hosts/npm --ignore-scripts --no-audit --no-fund --loglevel=error $(PROMPTFOO)
	touch $@

.venv-peers/.peers: pyproject.toml
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/pip install --quiet "pip>=25.1"
	.venv-peers/bin/pip install --quiet --group peers
	touch $@

# An environment for each: Ollama crashes if it finds llama.cpp's libraries beside its own.
.servers/ollama/.installed: PACKAGE := $(OLLAMA)
.servers/llama.cpp/.installed: PACKAGE := $(LLAMA_CPP)
.servers/%/.installed: Makefile
	@command -v micromamba >/dev/null || { \
		echo "make test-servers needs micromamba on the PATH, to install $* from conda-forge." >&2; \
		exit 1; }
	rm -rf $(@D)
	micromamba create --yes --quiet --prefix "$(CURDIR)/$(@D)" --override-channels -c conda-forge "$(PACKAGE)"
	touch $@

# One file a call: several at once need a listing of the commit, which some mirrors lack.
.servers/model/.fetched: | .venv/.dev
	for file in config.json generation_config.json model.safetensors special_tokens_map.json \
		tokenizer.json tokenizer_config.json; do \
		$(BIN)/hf download $(TINY_MODEL) $$file --local-dir $(@D) --quiet || exit; \
	done
	touch $@
