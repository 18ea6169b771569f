# Each goal first installs the packages that it lacks; scripts/install lists them.
#
#   make          builds build/release/bin/tare and the libraries
#   make demo     runs a UNet, and prints its ledger beside the measurement
#   make test     runs the C++ and Python tests
#   make sanitize runs the quick tests under sanitizers; see docs/testing.md, also for `make fuzz`
#   make wheel    builds the Python package into build/dist, and `make deb` the Debian packages
#   make test-ultralytics compares detectors and the tracker with Ultralytics' own
#   make test-ray runs tare.ray on a local cluster of two nodes
#   make test-triton serves models with NVIDIA's Triton, on loopback alone
#   make bench    reproduces the published figures; BENCH='speed --only unet' narrows it
#   make lint     checks layout, naming, types and likely mistakes (needs Debian's clang-tidy-22)
#   make format   lays the code out

PRESET ?= release
BENCH ?= all

BUILD := build/$(PRESET)
TOOLS := build/venv/bin
CORES := $(shell nproc)
# A compiler takes up to 1 GiB, and a small board has more cores than it has of those.
JOBS ?= $(shell awk '/^MemTotal/ { n = int($$2 / 2^20); print (n < 1 ? 1 : n < $(CORES) ? n : $(CORES)) }' /proc/meminfo)
COMPILE := cmake --build --preset $(PRESET) --parallel $(JOBS)

# Tracked or new, and not deleted.
files = $(wildcard $(shell git ls-files --cached --others --exclude-standard $(1)))
CXX_FILES = $(call files,'*.h' '*.c' '*.cpp' '*.cu' '*.cuh')

# Programs outside the build folder look here for NVRTC, when pip had to supply it.
export VIRTUAL_ENV := $(CURDIR)/build/venv

.PHONY: tare demo test wheel installed-wheel deb test-ray test-triton test-ultralytics bench lint format everything configure
.PHONY: sanitize sanitize-threads fuzz
.NOTPARALLEL:

tare: configure
	$(COMPILE) --target src/all

demo: configure
	$(COMPILE) --target demo
	$(BUILD)/bin/demo

test: everything installed-wheel
	@scripts/install test
	ctest --preset $(PRESET) --parallel $(JOBS) --no-tests=error --progress
	TARE_BINARY=$(BUILD)/bin/tare $(TOOLS)/pytest

sanitize sanitize-threads:
	@scripts/install build sanitize
	cmake --preset $@
	cmake --build --preset $@ --parallel $(JOBS)
	ctest --preset $@ --parallel $(JOBS) --no-tests=error --progress

fuzz: tare
	@scripts/install test sanitize
	cmake --preset sanitize
	cmake --build build/sanitize --parallel $(JOBS) --target fuzz
	TARE_BINARY=$(BUILD)/bin/tare $(TOOLS)/python -m tests.fuzz $(FUZZ)

wheel:
	@scripts/install build wheel
	rm -f build/dist/*.whl
	CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) $(TOOLS)/pip wheel --no-build-isolation --no-deps -w build/dist .

installed-wheel: wheel
	$(TOOLS)/pip install --quiet --force-reinstall --no-deps build/dist/*.whl

deb:
	@scripts/install build deb
	cmake --preset debian
	cmake --build build/debian --parallel $(JOBS) --target package

test-ray: installed-wheel
	@scripts/install test ray
	scripts/offline $(TOOLS)/pytest tests/python/check_ray.py

test-ultralytics: tare installed-wheel
	@scripts/install test ultralytics
	YOLO_OFFLINE=true YOLO_AUTOINSTALL=false ORT_DISABLE_TELEMETRY=1 TARE_BINARY=$(BUILD)/bin/tare \
	  scripts/offline $(TOOLS)/pytest -s tests/video/check_ultralytics.py tests/python/check_tracker.py

test-triton: everything
	@scripts/install test triton
	ORT_DISABLE_TELEMETRY=1 TARE_BINARY=$(BUILD)/bin/tare scripts/offline $(TOOLS)/pytest -s tests/triton/check_triton.py

bench: tare
	@scripts/install bench
	$(TOOLS)/python -m bench $(BENCH) --tare $(BUILD)/bin/tare

# clang-tidy reads headers that the build generates.
lint: tare
	@scripts/install format lint
	@clang-format-14 --dry-run -Werror $(CXX_FILES)
	$(TOOLS)/ruff format --check
	$(TOOLS)/ruff check
	$(TOOLS)/mypy
	shellcheck .ci/run scripts/* integrations/completion/tare.bash
	JOBS=$(JOBS) scripts/tidy $(BUILD)

format:
	@scripts/install format
	@clang-format-14 -i $(CXX_FILES)
	$(TOOLS)/ruff check --select I --fix
	$(TOOLS)/ruff format

everything: configure
	$(COMPILE)

configure:
	@scripts/install build
	cmake --preset $(PRESET)
