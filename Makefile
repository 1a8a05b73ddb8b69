PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

TRAINERS ?= trl verifiers tinker verl slime openenv

.PHONY: demo test test-trainers lint

# exec, so that a signal to make's child reaches the demo, which stops all that it started.
demo: $(READY)
	@exec $(BIN)/python -u examples/demo.py

test: $(READY)
	$(BIN)/python -m pytest -n 2 --dist loadfile $(ARGS)

# The trainers' pins clash, so each has a venv of its own. TRAINERS=trl picks one.
test-trainers: $(TRAINERS:%=test-trainer-%)

test-trainer-%: .cache/trainers/%/.ready
	TURNHALL_TRAINER=$* .cache/trainers/$*/bin/python -m pytest tests/trainers/$* \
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
