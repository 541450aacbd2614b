PYTHON ?= python3
TORCH = torch==2.13.0
BIN = .venv/bin
PYTEST = $(BIN)/pytest --numprocesses 2 --dist loadfile
INSTALLED = .venv/.installed

.PHONY: run test test-postgresql lint lock

run: $(INSTALLED)
	$(BIN)/latentia serve $(ARGS)

test: $(INSTALLED)
	$(PYTEST) $(ARGS)

test-postgresql: $(INSTALLED)
	TEST_BACKEND=postgresql $(PYTEST) tests/service $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# The lock is read as constraints, so that each platform still gets the packages that only it needs.
$(INSTALLED): requirements.lock pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Latentia needs Python 3.11 or newer. Name one, as in: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint requirements.lock --editable '.[dev]'
	touch $@

# Run on the oldest supported Python. CUDA's packages are left out: torch pins those that its build needs.
lock:
	$(PYTHON) -m venv --clear build/lock
	build/lock/bin/pip install --quiet --no-compile --editable '.[dev]' '$(TORCH)'
	build/lock/bin/pip list --format=freeze --exclude-editable --exclude pip > build/lock/frozen
	sed -E -e 's/\+.*//' -e '/^(nvidia|cuda|triton)/d' build/lock/frozen > requirements.lock
	rm -r build/lock
