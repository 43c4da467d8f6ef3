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
	.tools/test/bin/actionlint -shellcheck .tools/test/bin/shellcheck

tools:
	@scripts/tools test
