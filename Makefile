# Each target first installs and starts whatever it needs and the machine lacks.
export PATH := $(CURDIR)/.venv/bin:$(CURDIR)/.tools/bin:$(PATH)
SETUP := deploy/setup.sh
# By path, since make may look a command up in the PATH that it was started with.
BIN := .venv/bin
WHEEL := $(CURDIR)/.tools/wheel

.PHONY: demo test lint heavy catalog pairs real-model bench chaos cluster podman arm stack constraints

demo: ## Run a real sweep that needs no key
	@$(SETUP) python docker redis images
	$(BIN)/sweepyard run -a baseline -a mini-swe-agent -m mock/solver -m mock/idle -p starter

test: lint ## Run the linters and the tests
	@$(SETUP) all
	$(BIN)/pytest -n 3

lint: ## Check style, types and layers
	@$(SETUP) python-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

heavy: ## Run the tests that are too slow for every commit
	@$(SETUP) all
	$(BIN)/pytest -m heavy -n 4 $(TESTS)

catalog: ## Prove every harness in the catalog, and rewrite the table in docs/harnesses.md
	@$(SETUP) python docker redis images
	$(BIN)/python -m benchmarks.catalog

pairs: ## Run every catalog harness against a strict stand-in for each provider's dialect
	@$(SETUP) python-dev docker redis images
	$(BIN)/python -m benchmarks.pairs

real-model: ## Run four harnesses on llama.cpp with a small real model, and compare token counts
	@$(SETUP) uv python-dev docker redis images
	$(BIN)/python -m benchmarks.model_server

bench: export BENCHMARKED_COMMAND := $(WHEEL)/bin/sweepyard
bench: ## Measure overhead beside Harbor, LiteLLM and bare Docker, then soak a worker
	@$(SETUP) uv python-dev docker redis compose images
	uv venv --quiet --clear --python $(BIN)/python $(WHEEL)
	uv pip install --quiet --python $(WHEEL) --compile-bytecode --constraint constraints.txt \
		--refresh-package sweepyard .
	$(BIN)/python -m benchmarks.overhead
	$(BIN)/python -m benchmarks.proxy_delay
	$(BIN)/python -m benchmarks.large_calls
	$(BIN)/python -m benchmarks.token_calls
	$(BIN)/python -m benchmarks.batch_start
	$(BIN)/python -m benchmarks.commands
	$(BIN)/python -m benchmarks.features
	$(BIN)/python -m benchmarks.first_call --against 60d8263
	$(BIN)/python -m benchmarks.footprint --crowd 0 --flood 0

chaos: ## Run 1,000 trials on three workers, under every fault (needs root)
	@$(SETUP) python-dev docker redis minio images
	$(BIN)/python -m benchmarks.chaos

cluster: ## Run the backend's contract on a one-node Kubernetes, and remove it (needs root)
	@$(SETUP) python-dev docker redis minio images kubernetes
	$(BIN)/python -m tests.cluster

podman: ## Run the backend's contract on a Podman of its own (needs root)
	@$(SETUP) python-dev docker redis images podman
	$(BIN)/python -m tests.engines.podman $(TESTS)

arm: ## Run a real harness in an arm64 image, under qemu (needs root)
	@$(SETUP) python-dev docker redis images qemu
	$(BIN)/python -m tests.engines.qemu

stack: ## Bring up Redis, S3, workers and the dashboard in containers
	@$(SETUP) docker compose debian stack-settings
	docker compose --file deploy/compose.yaml up --build --detach --wait

constraints: ## Pin the versions that the targets install
	@$(SETUP) uv
	uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--group dev --output-file constraints.txt pyproject.toml
