TARGET := $(or $(CARGO_TARGET_DIR),target)
TOOLYARD := $(TARGET)/release/toolyard
GUESTS := $(notdir $(wildcard plugins/examples/* tests/fixtures/*))
NATIVE_GUESTS := toolyard-sdk $(notdir $(patsubst %/Cargo.toml,%,$(wildcard plugins/*/Cargo.toml))) notes
DEMO_HOME ?= $(TARGET)/demo-home
PORT ?= 8080
FUZZ_SECONDS ?= 60
QUICK ?= calls/test_arguments.py calls/test_read_only.py access/test_scopes.py transports/test_stdio.py journal/test_entries.py
OTHER_SYSTEMS := x86_64-pc-windows-gnu aarch64-apple-darwin
# Empty means this machine's own binary, which is all that macOS can pack.
DIST_TARGETS ?= $(if $(filter Linux,$(shell uname)),x86_64-unknown-linux-gnu aarch64-unknown-linux-gnu x86_64-pc-windows-gnu)
export PATH := $(CURDIR)/.venv/bin:$(CURDIR)/node_modules/.bin:$(PATH)

.PHONY: run quick test test-wide lint type-check bench soak fuzz dist release-check emulated-check build guests wit wasm-target

run: build guests
	@mkdir -p $(DEMO_HOME)/plugins
	@cp $(TARGET)/wasm32-wasip2/release/echo.wasm $(DEMO_HOME)/plugins/
	@$(TOOLYARD) --home $(DEMO_HOME) key revoke demo 2>/dev/null || true
	@token=$$($(TOOLYARD) --home $(DEMO_HOME) key create demo 2>/dev/null) && printf '%s\n' \
		'' 'Serving the home $(DEMO_HOME), with a new key. In another terminal, try:' '' \
		"  curl http://127.0.0.1:$(PORT)/mcp -H 'Authorization: Bearer $$token' \\" \
		"    -d '"'{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"echo-echo","arguments":{"text":"hello"}}}'"'" ''
	@exec $(TOOLYARD) --home $(DEMO_HOME) serve --http 127.0.0.1:$(PORT)

# For the edit loop: the host's unit tests, and a sample of the end-to-end tests on an unoptimised binary.
quick: guests .venv/.installed
	python tests/lint/layers.py host
	cargo test --locked --lib --bins
	cargo build --locked
	TOOLYARD_BIN=$(TARGET)/debug/toolyard pytest -n 2 --exitfirst $(addprefix tests/e2e/,$(QUICK))

test: build guests .venv/.installed node_modules/.installed
	cargo test --release --locked
	cargo test --locked $(addprefix -p ,$(NATIVE_GUESTS))
	pytest -n 2

# What is too slow for every change. `test` runs a sample of each.
test-wide: build guests .venv/.installed node_modules/.installed
	pytest -n 2 -m wide
	python tests/soak/run.py --minutes 10 --memory 1GiB

lint: type-check wasm-target .venv/.installed node_modules/.installed
	cargo fmt --all --check
	cargo clippy --release --locked --workspace --all-targets -- -D warnings
	cargo clippy --release --locked -p toolyard --no-default-features -- -D warnings
	python tests/lint/crate_count.py
	python tests/lint/layers.py host
	ruff check
	ruff format --check
	eslint
	mypy --config-file sdk/python/pyproject.toml
	mypy --strict release
	tsc -p sdk/js
	tsc -p plugins/receipt-log
	tsc -p host/toolyard/assets

# Nothing is linked, so `true` stands in for the C compilers of those systems.
type-check: wasm-target
	rustup target add $(OTHER_SYSTEMS)
	TARGET_CC=true TARGET_AR=true cargo clippy --release --locked -p toolyard-cli $(addprefix --target ,$(OTHER_SYSTEMS)) -- -D warnings

bench: build guests .venv/.installed node_modules/.installed
	cargo build --release --locked --examples
	cargo build --release --locked -p toolyard-bench
	python tests/bench/run.py $(BENCH)

soak: build guests .venv/.installed
	python tests/soak/run.py

fuzz:
	tests/fuzz/run $(FUZZ_SECONDS)

dist: build .venv/.installed
	python release/dist.py $(TOOLYARD) $(TARGET)/dist $(DIST_TARGETS)

release-check: dist guests
	python release/check.py $(TARGET)/dist $(TARGET)/wasm32-wasip2/release/echo.wasm

emulated-check: dist guests
	python release/emulated.py $(TARGET)/dist $(TARGET)/wasm32-wasip2/release/echo.wasm

build: wasm-target
	cargo build --release --locked

guests: wasm-target
	cargo build --release --locked --target wasm32-wasip2 $(addprefix -p ,$(GUESTS))

# A crate can be packaged only with files of its own, so these two have a copy.
wit:
	cp wit/*.wit host/sandbox/wit/
	cp wit/*.wit sdk/rust/wit/

wasm-target:
	@test -d "$$(rustc --print target-libdir --target wasm32-wasip2)" || rustup target add wasm32-wasip2

.venv/.installed: tests/requirements.txt
	python3 -m venv .venv
	.venv/bin/pip install --quiet -r $<
	touch $@

node_modules/.installed: package-lock.json
	npm ci --no-audit --no-fund
	touch $@
