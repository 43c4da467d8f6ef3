# The pinned tools come first; without conda, `make demo` falls back on those of PATH.
export PATH := $(CURDIR)/.tools/base/bin:$(PATH)

.PHONY: demo test lint bench tools

demo:
	@scripts/tools demo
	cargo build --locked
	SOPS_AGE_KEY_FILE=examples/demo-age-key.txt target/debug/tiphys render examples/helmfile \
		--app shop --namespace shop -p environment=production

test: tools
	cargo test --locked

lint: tools
	cargo fmt --check
	cargo clippy --locked --all-targets -- -D warnings
	.tools/test/bin/shellcheck -x .ci/run scripts/* tests/it/support/oracle/bin/helm
	.tools/test/bin/shellcheck -x --check-sourced tests/pod/main.sh
	.tools/test/bin/actionlint -shellcheck .tools/test/bin/shellcheck

# ARGS chooses workloads and rounds: make bench ARGS='helmfile --rounds 9', or ARGS=--help.
bench: tools
	cargo build --locked --release
	cargo test --locked --bench render -- --binary "$${CARGO_TARGET_DIR:-target}/release/tiphys" $(ARGS)

tools:
	@scripts/tools test

# 2,000 mixed requests, then 50,000 revisions, against a release build. SOAK_DIVISOR=10 runs a tenth.
.PHONY: soak
soak: tools
	cargo build --locked --release
	TIPHYS_TEST_BINARY=$(CURDIR)/target/release/tiphys cargo test --locked --test it sidecar::soak -- --ignored --nocapture --test-threads 1

# The shipped manifests on a real kubelet; needs root. TIPHYS_BINARY names a binary to use instead of building one.
.PHONY: pod
pod: tools
	scripts/pod-tools
	[ -n "$(TIPHYS_BINARY)" ] || cargo build --locked --release
	TIPHYS_BINARY="$(or $(TIPHYS_BINARY),target/release/tiphys)" scripts/pod

# Needs `cargo install cargo-fuzz` and a C++ compiler. Findings land in fuzz/artifacts.
FUZZ_SECONDS ?= 600
.PHONY: fuzz
fuzz:
	cp Cargo.lock fuzz/
	set -e; for target in unpack manifest sops; do \
		mkdir -p fuzz/corpus/$$target; \
		RUSTC_BOOTSTRAP=1 cargo fuzz run --sanitizer none $$target fuzz/corpus/$$target \
			$$(find fuzz/seeds -type d -name $$target) -- -max_total_time=$(FUZZ_SECONDS) -timeout=60; \
	done
