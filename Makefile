# Every target creates .venv and installs what it needs.
VENV ?= .venv
BIN := $(VENV)/bin
SUPPORTED := import sys; sys.exit(not (3, 11) <= sys.version_info[:2] <= (3, 13))
PYTHON ?= $(shell for p in python3 python3.13 python3.12 python3.11; do $$p -c '$(SUPPORTED)' 2>/dev/null && echo $$p && break; done)

# The committed baseline covers every row that needs no system package. A skipped row would fail the gate.
GATED := --model=jev,rule,random,first --s1a-http=replay \
	-m "not (context or find_control or desktop or flights or allrecipes or miniwob)" \
	-k "not (rule-seed and (millionaire or decisions)) and (rule-seed or not support_agent)"
BASELINE := benchmarks/baseline.json
# With a key, `jev` and `llm` would be the real models and not their stand-ins, and would cost money.
NO_KEY := env -u TYPESAFE_API_KEY -u TYPESAFE_BASE_URL -u OPENROUTER_API_KEY \
	-u OPENAI_API_KEY -u OPENAI_BASE_URL -u S1A_CHAT_MODEL \
	-u ANTHROPIC_API_KEY -u ANTHROPIC_AUTH_TOKEN -u ANTHROPIC_BASE_URL -u AZURE_OPENAI_ENDPOINT

.PHONY: bench test lint gate baseline cassettes overhead browser-speed browser-use-agent learning-peers soak drift fuzz limits

bench: $(VENV)/has-core
	$(NO_KEY) $(BIN)/pytest benchmarks -q -m "blackjack or ticket_router" --model=llm,jev,rule --s1a-frames --s1a-html=results/report.html

test: $(VENV)/has-test
	$(BIN)/pytest -n auto --maxprocesses=4 -rs $(ARGS)

lint: $(VENV)/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

gate: $(VENV)/has-alfworld
	$(NO_KEY) $(BIN)/pytest benchmarks -q $(GATED) --benchmark-compare=$(BASELINE) --s1a-strict \
		--s1a-compare-fail=score:0 --s1a-compare-fail=steps:5% --s1a-compare-fail=errors:0 $(ARGS)

baseline: $(VENV)/has-alfworld
	$(NO_KEY) $(BIN)/pytest benchmarks -q $(GATED) --benchmark-json=$(BASELINE)

# ARGS="-m blackjack" records one scenario.
cassettes: $(VENV)/has-local $(VENV)/has-alfworld $(VENV)/has-browser $(VENV)/has-desktop
	$(BIN)/python tools/record_cassettes.py $(ARGS)

# It also runs version 0.1.0, which needs vcrpy.
overhead: $(VENV)/has-core
	$(BIN)/python -m pip install -q "vcrpy>=9.4,<10"
	$(BIN)/python -m tools.overhead $(ARGS)

# These two give each other driver a .venv-NAME of its own. ARGS="--against browser-use" compares with one.
browser-speed: $(VENV)/has-browser $(VENV)/has-context $(BIN)/uv
	$(BIN)/python -m tools.browser_speed $(ARGS)

browser-use-agent: $(VENV)/has-core $(BIN)/uv
	$(NO_KEY) $(BIN)/python -m tools.browser_use_agent $(ARGS)

# ARGS="TABLE --unfamiliar OTHER_TABLE". The peers get .venv-learning-peers.
learning-peers: $(VENV)/has-core $(BIN)/uv
	$(NO_KEY) $(BIN)/python -m tools.learning.contest $(ARGS)

# ARGS="--seconds 30" is a short one.
soak: $(VENV)/has-core
	$(BIN)/python -m tools.soak $(ARGS)

drift: $(VENV)/has-core
	$(BIN)/python tools/simulate_drift.py $(ARGS)

# ARGS="--seconds 60 data" fuzzes one reader for a minute.
fuzz: $(VENV)/has-core
	$(BIN)/python -m pip install -q "atheris>=3,<4"
	$(BIN)/python -m tools.fuzz $(ARGS)

limits: $(VENV)/has-test
	$(BIN)/python -m tools.limits $(ARGS)

$(BIN)/python:
	@test -n "$(PYTHON)" || { echo "Python 3.11, 3.12 or 3.13 is needed. Name yours with: make PYTHON=/path/to/python"; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(BIN)/uv: | $(BIN)/python
	$(BIN)/python -m pip install -q uv

$(VENV)/has-core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	@touch $@

$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	@touch $@
