PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready
FLOORS := .cache/floors
CORE_TESTS := tests/core tests/proxy tests/library tests/cli tests/test_stored_formats.py \
	$(addprefix tests/rollout_server/test_,contract.py refusals.py durability.py) \
	$(addprefix tests/run/test_,pinned_tokens.py evaluate.py older_evaluations.py)

TRAINERS ?= trl verifiers tinker verl slime openenv harnesses

.PHONY: demo test test-floors test-trainers check-pins lint

# exec, so that a signal to make's child reaches the demo, which stops all that it started.
demo: $(READY)
	@exec $(BIN)/python -m turnhall demo

test: $(READY)
	$(BIN)/python -m pytest -n 2 --dist loadfile --no-loadscope-reorder $(ARGS)

# The core's tests, on the oldest version of each dependency that pyproject.toml allows. Two games' engines and
# Atropos's server need newer ones, so those games are left out, and that server runs from .venv.
test-floors: $(READY) $(FLOORS)/.ready
	TURNHALL_ATROPOS_PYTHON=$(abspath $(BIN))/python $(FLOORS)/bin/python -m pytest -n 2 --dist loadfile $(CORE_TESTS) \
		-k 'not hearts and not papersseum and not library_page' $(ARGS)

$(FLOORS)/.ready: pyproject.toml tests/floors.txt
	$(PYTHON) -m venv $(FLOORS)
	sed -n '/^dependencies = /,/^]/s/ *"\(.*\)>=\(.*\)",/\1==\2/p' pyproject.toml > $(FLOORS)/floors.txt
	$(FLOORS)/bin/python -m pip install --quiet --no-compile -r $(FLOORS)/floors.txt -r tests/floors.txt
	$(FLOORS)/bin/python -m pip install --quiet --no-compile --no-deps -c constraints.txt atroposlib pydantic_cli
	@touch $@

# That our requirements can be met beside each of these. Nothing is installed.
check-pins: $(READY)
	for other in 'vllm==0.33.*' 'verl==0.9.*' 'verifiers==0.4.*'; do \
		printf '%s\n' '.[hearts,local,papersseum,pokemon,ray]' "$$other" | $(BIN)/uv pip compile --quiet - | \
			grep -E '^(transformers|vllm|verl|verifiers)==' || exit; \
	done

# The trainers' pins clash, so each has a venv of its own. TRAINERS=trl picks one.
test-trainers: $(TRAINERS:%=test-trainer-%)

test-trainer-%: .cache/trainers/%/.ready
	PYTHONDONTWRITEBYTECODE= TURNHALL_TRAINER=$* .cache/trainers/$*/bin/python -m pytest tests/trainers/$* \
		$(if $(wildcard tests/trainers/$*/driver.py),tests/trainers/test_conformance.py) $(ARGS)

.PRECIOUS: .cache/trainers/%/.ready
.cache/trainers/%/.ready: pyproject.toml tests/trainers/%/requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --no-compile --requirement tests/trainers/$*/requirements.txt
	@touch $@

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || \
		{ echo "This needs Python 3.11 or later, and $(PYTHON) is not. Name one: make $(MAKECMDGOALS) PYTHON=python3.12"; exit 1; }
	@echo "Building .venv. This downloads torch, transformers, atroposlib and the test tools:"
	@echo "about 0.5 GB with a CPU build of torch, and 3 GB where pip takes the CUDA one."
	@$(PYTHON) -m venv .venv || { echo "Python cannot make a venv. On Debian or Ubuntu: apt install python3-venv"; exit 1; }
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@
