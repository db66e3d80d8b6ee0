# Every target first installs what it lacks, and says so before it does.

export PATH := $(CURDIR)/target/tools/bin:$(PATH):$(HOME)/.cargo/bin
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))

.PHONY: build demo test lint format

## Leaves inquest and inquest-cc in target/release.
build:
	@scripts/install-tools build
	cargo build --locked --release -p inquest -p inquest-cc

## Investigates a crash of a small C program.
demo:
	@scripts/install-tools run
	@$(MAKE) --no-print-directory build
	$(TARGET)/release/inquest demo

## All lints and all tests.
test: lint
	cargo build --locked --workspace --all-targets
	INQUEST_BIN_DIR=$(TARGET)/debug cargo test --locked --workspace --no-fail-fast
	scripts/test-other-llvm $(TARGET)/debug/inquest-cc

lint:
	@scripts/install-tools test
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	scripts/lint-c
	scripts/lint-clients
	scripts/lint-hooks
	shellcheck .ci/run scripts/*
	shellcheck --shell=sh cli/src/commands/export/*.sh
	buf lint proto
	buf format --diff --exit-code proto

format:
	cargo fmt --all
	buf format --write proto
