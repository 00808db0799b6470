# Each target sets up all that it needs, most of them in .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Where test-lowest and test-newest keep their environments.
ENVS ?= build
PYTEST_OPTIONS ?= --numprocesses 2 --dist loadfile

.PHONY: docs demo test test-upstream test-installs test-page test-lowest test-newest test-gpu bench

$(VENV)/ready: setup.cfg
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

demo: $(VENV)/ready
	$(BIN)/python benchmarks/defaults.py Kinships --seeds 1 --epochs 50

test: $(VENV)/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	OMP_NUM_THREADS=1 $(BIN)/pytest -q $(PYTEST_OPTIONS)

# PyKEEN's own model and interaction cases come only with its sdist.
test-upstream: $(VENV)/ready
	$(BIN)/pip install --quiet unittest-templates
	rm -rf build/pykeen && mkdir -p build/pykeen
	$(BIN)/pip download --quiet --no-deps --no-binary pykeen --dest build/pykeen "$$($(BIN)/pip freeze | grep '^pykeen==')"
	tar -xzf build/pykeen/*.tar.gz -C build/pykeen --strip-components=1
	$(BIN)/pytest -q -o pythonpath="build/pykeen tests" -o markers=slow tests/upstream/test_pykeen_cases.py

test-installs: $(VENV)/ready
	$(BIN)/pytest -q tests/installs/test_installs.py

# The page in a headless browser: chromium on the PATH, or the program that CHROMIUM names.
test-page: $(VENV)/ready
	$(BIN)/pip install --quiet playwright
	OMP_NUM_THREADS=1 $(BIN)/pytest -q tests/browser/test_browser.py

# Each lower bound in setup.cfg's requirements and optional features becomes a pin.
test-lowest:
	$(PYTHON) -m venv $(ENVS)/lowest
	sed -n '/^install_requires/,/^test =/s/>=/==/p' setup.cfg > $(ENVS)/lowest/pins.txt
	$(ENVS)/lowest/bin/pip install --quiet --requirement $(ENVS)/lowest/pins.txt --editable ".[test]"
	OMP_NUM_THREADS=1 $(ENVS)/lowest/bin/pytest -q $(PYTEST_OPTIONS)

test-newest:
	$(PYTHON) -m venv $(ENVS)/newest
	$(ENVS)/newest/bin/pip install --quiet --upgrade --upgrade-strategy eager --editable ".[test]"
	OMP_NUM_THREADS=1 $(ENVS)/newest/bin/pytest -q $(PYTEST_OPTIONS)

# The tests skip their CUDA cases where there is no GPU, so this stops first.
test-gpu: $(VENV)/ready
	$(BIN)/python -c "import sys, torch, triton; sys.exit(0 if torch.cuda.is_available() else 'torch finds no CUDA device')"
	$(BIN)/pytest -q

# DATA is a folder of benchmark sets; without it, graphs of the same shapes are generated.
# With DEVICE=cuda, the GPU's table takes the place of the CPU's.
bench: $(VENV)/ready
ifeq ($(filter-out cpu,$(DEVICE)),)
	$(BIN)/python benchmarks/speed.py $(if $(DATA),--data $(DATA)) $(ONLY)
else
	$(BIN)/python benchmarks/gpu.py --device $(DEVICE) $(if $(DATA),--data $(DATA))
endif

docs: $(VENV)/ready
	$(BIN)/sphinx-build -W -q docs build/manual
