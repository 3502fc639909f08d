# make             builds the registry into generated/, and lists it in docs/ops.md
# make test        lints, type-checks, checks that generated/ is fresh, and tests
# make test-all    adds the exhaustive tests, and installs Chromium for those of the report
# make test-triton runs the Triton tests on the oldest Triton that is supported, or on TRITON=3.7
# make test-ptx    runs them as compiled code on the PTX runner, for sm_90 or for PTX=sm_80
# make train       takes a bfloat16 training step of DistilGPT2, on a GPU or the PTX runner
# make gpu-wheels  downloads what `make gpu` needs, on a machine with a network
# make gpu         runs gpu-smoke, gpu-rows, gpu-products, gpu-large and gpu-tests, each of which also
#                  runs alone, with the system's torch and no network

PYTHON ?= python3
JOBS ?= 2
BIN := .venv/bin
# Installed ahead of the extra, whose range can pull several GB of CUDA where this is a CPU build.
TORCH ?= torch==2.13.0
# The kernels that ours are measured against. Their dependencies are ours already, but for einops.
LIGER ?= liger-kernel==0.8.7
FLA ?= fla-core==0.6.2 einops==0.8.2
OLDEST_TRITON := 3.6
TRITON ?= $(OLDEST_TRITON)
PTX ?= sm_90
# The tests start Python many times, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

GPU_JOBS ?= $(shell nproc)
# For each step, so that all five take half an hour at most.
GPU_SECONDS ?= 360
GPU_OUT ?= build/gpu
GPU_TESTS ?= -m "triton and not exhaustive"
GPU_STEPS := gpu-smoke gpu-rows gpu-products gpu-large gpu-tests
GPU_WHEELS := .gpu-wheels
GPU_SITE := .gpu-site
GPU_PLATFORM ?= --python-version 3.12 --implementation cp \
	--platform manylinux_2_35_x86_64 --platform manylinux_2_28_x86_64 --platform manylinux2014_x86_64
DOWNLOAD := $(PYTHON) -m pip download --quiet --only-binary=:all: $(GPU_PLATFORM) -d $(GPU_WHEELS)
# JAX gives only references, and would take most of the GPU's memory in every worker. Inductor
# would start a pool of compilers in each.
ON_GPU = env -u TRITON_INTERPRET JAX_PLATFORMS=cpu TORCHINDUCTOR_COMPILE_THREADS=1 \
	PYTHONUNBUFFERED=1 PYTHONPATH="$(CURDIR)/$(GPU_SITE)$${PYTHONPATH:+:$$PYTHONPATH}" \
	timeout --signal INT --kill-after 20 $(GPU_SECONDS) $(PYTHON)

.PHONY: build lint fresh test test-all test-triton test-ptx train browser gpu-wheels gpu $(GPU_STEPS)

build: .venv/has-base
	$(BIN)/nuvecgen build --runtime shared
	$(BIN)/nuvecgen list --markdown > docs/ops.md

lint: .venv/has-test .venv/link/nuvecgen
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

fresh: .venv/has-base
	$(BIN)/nuvecgen build --runtime shared --check

test: lint fresh .venv/triton-$(OLDEST_TRITON)/triton
	$(BIN)/pytest -n $(JOBS) -m "not exhaustive"

test-all: lint fresh browser .venv/triton-$(OLDEST_TRITON)/triton
	$(BIN)/pytest -n $(JOBS)

# The second Triton lies in a folder of its own, ahead of the one in .venv.
test-triton: .venv/has-test .venv/triton-$(TRITON)/triton
	PYTHONPATH="$(CURDIR)/.venv/triton-$(TRITON)" $(BIN)/pytest -n $(JOBS) \
		-m "not exhaustive" -k "triton or test_ttir or test_performance"

# With the Triton in .venv, unless TRITON is given.
test-ptx: .venv/has-test .venv/triton-$(TRITON)/triton
	$(if $(filter-out file,$(origin TRITON)),PYTHONPATH="$(CURDIR)/.venv/triton-$(TRITON)") \
		$(BIN)/pytest -n $(JOBS) --ptx $(PTX)

train: .venv/has-test
	$(BIN)/python examples/train_distilgpt2.py

.venv/triton-%/triton: | $(BIN)/pip
	$(BIN)/pip install --quiet --no-deps --target $(@D) "triton==$*.*"

browser:
	@command -v chromedriver >/dev/null || { \
		command -v apt-get >/dev/null || \
			{ echo "make test-all needs Chromium and its chromedriver on PATH." >&2; exit 1; }; \
		$$([ "$$(id -u)" = 0 ] || echo sudo) sh -c 'apt-get update -qq && \
			DEBIAN_FRONTEND=noninteractive apt-get install -qq -y chromium chromium-driver'; }

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/has-base: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/has-test: .venv/has-base
	$(BIN)/pip show --quiet torch 2>/dev/null || $(BIN)/pip install --quiet "$(TORCH)"
	$(BIN)/pip install --quiet --editable ".[test]"
	$(BIN)/pip install --quiet --no-deps "$(LIGER)" $(FLA)
	touch $@

.venv/link/nuvecgen: | $(BIN)/pip
	mkdir -p .venv/link
	ln -sfn ../.. $@

# NumPy, SymPy, mpmath and JAX are left out: the copies that came with the system's torch suit it.
gpu-wheels:
	rm -rf $(GPU_WHEELS) $(GPU_SITE)
	$(DOWNLOAD) click jinja2 pyyaml rich expecttest hypothesis jsonschema \
		pytest pytest-reportlog pytest-xdist
	$(DOWNLOAD) --no-deps ml_dtypes mlx mlx-cpu "$(LIGER)" $(FLA)

gpu:
	$(MAKE) --keep-going --jobs 1 $(GPU_STEPS)

gpu-smoke: $(GPU_SITE)/nuvecgen
	$(ON_GPU) benchmarks/smoke.py --jobs $(GPU_JOBS) --out "$(GPU_OUT)"

gpu-rows: $(GPU_SITE)/nuvecgen
	$(ON_GPU) benchmarks/gpu.py --jobs $(GPU_JOBS) --out "$(GPU_OUT)"

gpu-products: $(GPU_SITE)/nuvecgen
	$(ON_GPU) benchmarks/products.py --jobs $(GPU_JOBS) --out "$(GPU_OUT)"

gpu-large: $(GPU_SITE)/nuvecgen
	$(ON_GPU) benchmarks/gpu_large.py --jobs $(GPU_JOBS) --out "$(GPU_OUT)"

gpu-tests: $(GPU_SITE)/nuvecgen
	$(ON_GPU) -m pytest -q -n $(GPU_JOBS) -p gpu_plugin --continue-on-collection-errors \
		--report-log "$(GPU_OUT)/tests.jsonl" $(GPU_TESTS)

$(GPU_SITE)/nuvecgen:
	mkdir -p $(GPU_SITE)
ifeq ($(wildcard $(GPU_WHEELS)/*.whl),)
	@echo "No $(GPU_WHEELS) from 'make gpu-wheels' is here, so the system's packages must do." >&2
else
	$(PYTHON) -m pip install --quiet --no-index --no-deps --no-compile --target $(GPU_SITE) \
		$(GPU_WHEELS)/*.whl
endif
	ln -s .. $@
