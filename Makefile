# Each target does all the set-up that it needs. See docs/contributing.md.

PYTHON ?= python3
BIN := .venv/bin
BUILD := build/python
CXX_FILES = $(shell find include src tests examples benchmarks tools -name '*.h' -o -name '*.cpp' 2>/dev/null)
EDITABLE := $(BIN)/pip install --disable-pip-version-check --no-build-isolation
PYTEST := $(BIN)/python -m pytest --numprocesses 2
CTEST := ctest --test-dir $(BUILD) --output-on-failure --no-tests=error

# Clones in other folders then share their objects.
export CCACHE_BASEDIR := $(CURDIR)
export CCACHE_NOHASHDIR := true
export CMAKE_BUILD_PARALLEL_LEVEL ?= $(shell nproc)

.PHONY: run test test-full sanitize tsan fuzz lint format install install-test system system-test
.NOTPARALLEL:

run: install
	$(BIN)/python examples/tour.py

test: install-test lint
	cmake --build $(BUILD)
	$(CTEST) --timeout 600 -j $(CMAKE_BUILD_PARALLEL_LEVEL)
	$(PYTEST)

test-full: test
	$(PYTEST) -m slow
	RANDOM_PROGRAMS=1000:2000 RANDOM_DEVICE_PROGRAMS=1000:1300 \
	  $(PYTEST) tests/python/test_random_programs.py tests/python/test_tir_random_lifts.py
	RANDOM_SCHEDULES=1000:4000 $(PYTEST) tests/python/test_random_schedules.py
	RANDOM_DEVICE_SCHEDULES=1000:1300 $(PYTEST) tests/python/test_tir_devices.py
	RANDOM_MODELS=40:200 $(PYTEST) tests/python/test_torch_random.py
	EINFORGE_RANDOM_PLANS=80 EINFORGE_RANDOM_NESTS=2000 $(CTEST) --timeout 3600 -R 'driver|tune|analysis'
	$(MAKE) sanitize tsan

sanitize: install-test
	tools/install-packages.sh sanitize
	cmake --workflow --preset sanitize

tsan: export TSAN_OPTIONS := halt_on_error=1 handle_segv=0
tsan: install-test
	cmake --preset tsan
	cmake --build build/tsan --target test_runtime einforge_command
	setarch -R build/tsan/bin/test_runtime --gtest_repeat=20 --gtest_brief=1
	TEST_SERVER=$(CURDIR)/build/tsan/bin/einforge setarch -R $(PYTEST) -k 'not than_its_cap' \
	  $(patsubst %,tests/python/test_service_%.py,api client jobs safety)

FUZZ_SECONDS ?= 1200
fuzz: install-test
	RANDOM_PROGRAMS=100000 $(PYTEST) -q tests/python/test_random_programs.py -k compiled_code
	FLOAT_STRIDE=1 $(PYTEST) -rP tests/python/test_every_float.py
	cmake --build $(BUILD) --target test_arith
	EINFORGE_RANDOM_INDICES=1000000 $(BUILD)/bin/test_arith
	tools/install-packages.sh sanitize
	cmake --preset sanitize
	cmake --build --preset sanitize --target fuzz
	ls tests/fuzz/seeds | xargs -P $(CMAKE_BUILD_PARALLEL_LEVEL) -I NAME sh -c \
	  'mkdir -p build/corpus/NAME && build/sanitize/bin/fuzz --NAME -max_total_time=$(FUZZ_SECONDS) \
	   -timeout=60 -verbosity=0 -print_final_stats=1 -artifact_prefix=build/corpus/NAME- \
	   build/corpus/NAME tests/fuzz/seeds/NAME'

lint: install-test
	@clang-format-19 --dry-run --Werror $(CXX_FILES)
	$(BIN)/ruff format --check .
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/python tools/check_includes.py
	$(BIN)/python tools/tidy.py $(BUILD)

format: install-test
	@clang-format-19 -i $(CXX_FILES)
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

install: system .venv/build-tools
	@echo "Building einforge. The first time takes some minutes."
	$(EDITABLE) -e .

install-test: system-test .venv/build-tools
	@echo "Building einforge. The first time takes some minutes."
	$(EDITABLE) --config-settings cmake.define.EINFORGE_BUILD_TESTS=ON -e '.[test]'

system:
	tools/install-packages.sh build

system-test:
	tools/install-packages.sh build test

# Without build isolation, pip leaves pyproject.toml's build requirements to us.
.venv/build-tools: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -c "import tomllib; \
	  print(*tomllib.load(open('$<', 'rb'))['build-system']['requires'], sep='\n')" > $@.txt
	$(BIN)/pip install --disable-pip-version-check --quiet --requirement $@.txt
	mv $@.txt $@
