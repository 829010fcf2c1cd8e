# Build products and tools are kept outside the checkout, so that every clone shares them.
BOATSWAIN_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/boatswain
CARGO_TARGET_DIR ?= $(BOATSWAIN_CACHE)/target
PATH := $(or $(CARGO_HOME),$(HOME)/.cargo)/bin:$(PATH):$(BOATSWAIN_CACHE)/release-tools/bin
export BOATSWAIN_CACHE CARGO_TARGET_DIR PATH

# Always the whole workspace: another selection would compile the dependencies with other features.
TEST := cargo test --locked --workspace --no-fail-fast

.PHONY: demo test test-all faults soak fuzz bench docs hot-code image lint toolchain test-tools

demo: toolchain
	@scripts/setup.sh demo
	cargo build --locked --workspace --bins --examples
	"$(CARGO_TARGET_DIR)/debug/boatswain" sandbox demo

test: test-tools
	$(TEST) -- --skip extended::

test-all: test-tools image
	@scripts/setup.sh test-all
	BOATSWAIN_IMAGE="$(CURDIR)/dist/boatswain.tar" $(TEST)
	scripts/check-install.sh

faults: test-tools
	BOATSWAIN_FAULTS=all $(TEST) --test e2e -- --nocapture faults::

NODES ?= 2000
MINUTES ?= 20
soak: test-tools
	cargo build --locked --release --package boatswain
	MALLOC_ARENA_MAX=1 BOATSWAIN_PROGRAM="$(CARGO_TARGET_DIR)/release/boatswain" BOATSWAIN_SOAK_NODES=$(NODES) BOATSWAIN_SOAK_MINUTES=$(MINUTES) \
		$(TEST) --test e2e -- --nocapture soak::extended::

FUZZ_SECONDS ?= 60
fuzz: toolchain
	scripts/fuzz.sh $(FUZZ_SECONDS) $(TARGETS)

bench: test-tools
	cargo bench --locked --package boatswain --bench figures -- $(PARTS)

docs: toolchain
	BOATSWAIN_WRITE_DOCS=1 $(TEST) -- the_page_of_reasons the_generated_files

hot-code: test-tools
	@scripts/setup.sh hot-code
	cargo rustc --locked --release --package boatswain --bin boatswain -- -C strip=none
	scripts/hot-code.sh "$(CARGO_TARGET_DIR)/release/boatswain" >"$(BOATSWAIN_CACHE)/hot-code.txt"
	mv "$(BOATSWAIN_CACHE)/hot-code.txt" crates/boatswain/hot-code.txt

image: toolchain
	cargo build --locked --release --package boatswain --no-default-features
	mkdir -p dist
	scripts/image.sh "$(CARGO_TARGET_DIR)/release/boatswain" dist/boatswain.tar

lint: toolchain
	scripts/setup.sh lint
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cargo clippy --locked --workspace --bins --no-default-features -- -D warnings
	git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck

toolchain:
	@scripts/setup.sh build

test-tools: toolchain
	@scripts/setup.sh test
