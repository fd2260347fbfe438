# Builds and tests modelc on Debian. Each goal first installs what it lacks.

PACKAGES := llvm-22-dev clang-22 lld-22 libpolly-22-dev libzstd-dev zlib1g-dev
PACKAGES += $(shell python3 -c 'import ensurepip, pip' 2>/dev/null || echo python3-pip python3-venv)
EMULATION_PACKAGES := qemu-system-arm gcc-arm-none-eabi qemu-user libc6-dev-arm64-cross libgcc-12-dev-arm64-cross
BROWSER_PACKAGES := chromium firefox-esr
TEST_PACKAGES := cmake
SYSTEM_PACKAGES := wine wine64 gcc-mingw-w64-x86-64-win32 musl-tools
LANGUAGE_PACKAGES := mono-mcs default-jdk-headless libjna-java
OPENCV_PACKAGES := libgl1 libglib2.0-0
CLANG_RUNTIMES := libclang-rt-22-dev
STATIC_PACKAGES := liblld-22-dev
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
VENV := target/venv
# Debian's Node has no relaxed SIMD.
NODE := target/node/bin/node
export PATH := $(abspath $(dir $(NODE))):$(PATH)
WEB_TOOLS := tools/web/node_modules/.package-lock.json
PORT := 8000
COUNT := 2000
SEED := 0
MINUTES := 20
RELEASE_LINKER := -Clinker=$(abspath tools/release/gcc)
RELEASE := modelc-$(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)-$(shell uname -m)-linux
STAGE := target/dist/$(RELEASE)
COVERAGE := target/coverage
COVERED := $(COVERAGE)/debug/modelc-fuzz --instr-profile $(COVERAGE)/profile --sources frontends enco backends coco
DAMAGED := selfie_seg_f16 face_detect_f16 wake_word_int8 ppocr_cls
FETCH := cargo run --locked --release --quiet --package modelc-models -- fetch
# What `cargo test` builds, with the same features, and Python's extension beside it.
BUILD_FOR_TESTS := cargo build --locked --workspace --all-targets

# The suites that take seconds. The others compile hundreds of models each.
QUICK_TESTS := passes toy importers lowering cpu library emulator cli

# $(call install,PACKAGES) installs those that are missing.
missing = $(foreach p,$1,$(if $(filter installed,$(shell dpkg-query -Wf '$${db:Status-Status} ' $p 2>/dev/null)),,$p))
install = $(if $(strip $(call missing,$1)),$(SUDO) apt-get update && \
	$(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends $(call missing,$1),@true)
# $(call generate,FOLDER) checks generated graphs with the programs there.
generate = PYTHONPATH=models $(VENV)/bin/python -m generator $1/modelc-fuzz --driver $1/libmodelc_gpu_emulator.so \
	--count $(COUNT) --seed $(SEED) --targets '$(TARGETS)' --models target/fuzz
# $(call completions,SHELL,PATH) stages a shell's completions.
completions = $(STAGE)/bin/modelc completions $1 | install -Dm644 /dev/stdin $(STAGE)/share/$2

.PHONY: build static dist gpu-bundle gpu-emulator demo demo-web bench fuzz fuzz-coverage fuzz-parsers strain check
.PHONY: test test-full lint packages test-build test-packages
# Cargo finds its own number of jobs.
unexport MAKEFLAGS MFLAGS

build: packages
	cargo build --locked --release --package modelc

# Incremental compilation touches only this workspace's crates, so the others are shared with `build`.
static: packages
	$(call install,$(STATIC_PACKAGES))
	CARGO_PROFILE_RELEASE_INCREMENTAL=true \
		cargo build --locked --release --package modelc --no-default-features --features static
	mkdir -p target/static
	llvm-strip-22 target/release/modelc -o target/static/modelc

dist: packages target/glibc-2.28/sysroot
	$(call install,$(STATIC_PACKAGES))
	cargo rustc --locked --release --package modelc --bin modelc --features static -- '$(RELEASE_LINKER)'
	rm -rf dist target/dist
	install -Ds --strip-program llvm-strip-22 target/release/modelc $(STAGE)/bin/modelc
	$(STAGE)/bin/modelc manual $(STAGE)/share/man/man1
	$(call completions,bash,bash-completion/completions/modelc)
	$(call completions,zsh,zsh/site-functions/_modelc)
	$(call completions,fish,fish/vendor_completions.d/modelc.fish)
	install -Dm644 -t $(STAGE)/share/cmake/modelc tools/cmake/*
	install -Dm644 -t $(STAGE)/share/doc/modelc LICENSE README.md CHANGELOG.md
	install -Dm644 -t $(STAGE)/share/doc/modelc/docs docs/*.md
	MODELC_BINARY=$(abspath $(STAGE))/bin/modelc $(VENV)/bin/python -m pip wheel --quiet --no-deps --wheel-dir dist . \
		--config-settings 'maturin.build-args=--compatibility manylinux_2_28 -- "$(RELEASE_LINKER)"'
	tar --create --gzip --owner 0 --group 0 --file dist/$(RELEASE).tar.gz --directory target/dist $(RELEASE)

gpu-bundle: static $(VENV)/installed
	PYTHONPATH=models $(VENV)/bin/python tools/testing/gpu-check/pack.py target/static/modelc target/gpu-bundle.tar.xz \
		--cache target/gpu-bundle-parts --fetch '$(FETCH)' $(if $(LIST),--list $(LIST))

demo: build
	mkdir -p target/demo
	cp "$$($(FETCH) selfie_seg_f16)" target/demo/selfie.tflite
	cp "$$($(FETCH) astronaut)" target/demo/photo.png
	target/release/modelc target/demo/selfie.tflite -o target/demo/selfie.so
	target/release/modelc run target/demo/selfie.so --input target/demo/photo.png --output target/demo/mask.png

demo-web: build
	install -Dm644 -t target/demo-web docs/examples/web/index.html docs/examples/web/demo.js
	cp "$$($(FETCH) astronaut)" target/demo-web/photo.png
	target/release/modelc "$$($(FETCH) selfie_seg_f16)" -o target/demo-web/model.wasm
	python3 docs/examples/web/serve.py target/demo-web $(PORT)

bench: build $(VENV)/peers-installed
	MODELC_PYTHON=$(VENV)/bin/python cargo run --locked --release --quiet --package modelc-models -- \
		bench target/release/modelc docs/performance.md $(if $(LIST),--list $(LIST),$(MODELS))

fuzz: packages $(NODE)
	cargo build --locked --release --package modelc-fuzz --package modelc-gpu-emulator
	$(call generate,target/release)

fuzz-coverage: packages $(NODE)
	RUSTFLAGS=-Cinstrument-coverage LLVM_PROFILE_FILE=/dev/null \
		cargo build --locked --target-dir $(COVERAGE) --package modelc-fuzz
	cargo build --locked --package modelc-gpu-emulator
	cp target/debug/libmodelc_gpu_emulator.so $(COVERAGE)/debug
	rm -f $(COVERAGE)/*.profraw
	LLVM_PROFILE_FILE=$(abspath $(COVERAGE))/%m.profraw $(call generate,$(COVERAGE)/debug)
	llvm-profdata-22 merge $(COVERAGE)/*.profraw -o $(COVERAGE)/profile
	llvm-cov-22 report $(COVERED) --show-region-summary=false --show-branch-summary=false
	llvm-cov-22 show $(COVERED) --format html --output-dir $(COVERAGE)/html

fuzz-parsers: packages $(VENV)/installed
	$(call install,$(CLANG_RUNTIMES))
	sh tools/testing/fuzz-parsers/run.sh $(MINUTES) $(PARSERS)

strain: build $(VENV)/installed
	PYTHONPATH=models $(VENV)/bin/python -m strain.damage target/release/modelc --count $(COUNT) --seed $(SEED) \
		--keep target/damaged $$(for name in $(DAMAGED); do $(FETCH) $$name; done)
	PYTHONPATH=models $(VENV)/bin/python -m strain.depth target/release/modelc

gpu-emulator:
	cargo build --locked --package modelc-gpu-emulator
	install -D target/debug/libmodelc_gpu_emulator.so target/gpu-emulator/libcuda.so.1

check: lint
	$(call install,$(TEST_PACKAGES) $(SYSTEM_PACKAGES))
	cargo test --locked --quiet --workspace --lib --bins $(addprefix --test ,$(QUICK_TESTS)) -- --skip slow:: --skip nests::

test-build: packages
	$(BUILD_FOR_TESTS)

test-packages: packages
	$(call install,$(TEST_PACKAGES) $(EMULATION_PACKAGES) $(SYSTEM_PACKAGES))

test: test-build test-packages $(WEB_TOOLS)
	cargo test --locked --workspace
	$(VENV)/bin/pytest --quiet -m 'not slow'

test-full: dist test-packages $(VENV)/example-installed $(VENV)/zig-installed target/applications/installed
test-full: target/glibc-2.17/sysroot $(WEB_TOOLS)
	$(call install,$(LANGUAGE_PACKAGES) $(BROWSER_PACKAGES) $(CLANG_RUNTIMES) $(OPENCV_PACKAGES))
	$(BUILD_FOR_TESTS)
	cargo test --locked --workspace -- --include-ignored
	$(VENV)/bin/pytest --quiet

lint: packages $(WEB_TOOLS)
	cargo fmt --all --check
	rustfmt --check --edition 2024 docs/examples/rust/build.rs docs/examples/rust/src/main.rs
	cargo clippy --locked --workspace --all-targets -- -D warnings
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check models tools docs/examples
	cd models && ../$(VENV)/bin/mypy .
	$(VENV)/bin/mypy --config-file models/pyproject.toml tools/diff/src/reference/packages.py tools/bench/src/peers.py
	MYPYPATH=models $(VENV)/bin/mypy --config-file models/pyproject.toml tools/testing/gpu-check tools/testing/planner
	$(VENV)/bin/mypy --config-file models/pyproject.toml tools/release docs/examples/web
	$(VENV)/bin/mypy --config-file models/pyproject.toml $(addprefix tools/python/,modelc backend bench)
	tools/web/node_modules/.bin/eslint --config tools/web/eslint.config.js
	tools/web/node_modules/.bin/tsc --project tools/web

packages:
	$(call install,$(PACKAGES))

$(VENV)/installed: models/requirements.txt .ci/requirements.txt tools/release/requirements.txt | packages
	python3 -m venv $(VENV)
	$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check $(addprefix -r ,$^)
	touch $@

$(VENV)/example-installed: docs/examples/ray/requirements.txt $(VENV)/installed
	$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check -r $<
	touch $@

$(VENV)/zig-installed: tools/testing/zig-requirements.txt $(VENV)/installed
	$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check -r $<
	touch $@

target/glibc-%/sysroot: | $(VENV)/installed
	$(VENV)/bin/python tools/release/conda.py $(@D) 'sysroot_{subdir}=$*' libgcc
	ln -sfn $$(uname -m)-conda-linux-gnu/sysroot $@

$(NODE): | $(VENV)/installed
	$(VENV)/bin/python tools/release/conda.py target/node nodejs=26

$(WEB_TOOLS): tools/web/package-lock.json | $(NODE)
	npm ci --prefix tools/web --ignore-scripts --no-audit --no-fund

target/applications/installed: tools/python/tests/applications/requirements.txt | packages
	python3 -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check -r $<
	touch $@

$(VENV)/peers-installed: models/bench-requirements.txt $(VENV)/installed
	$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check -r $<
	touch $@
