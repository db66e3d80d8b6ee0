# Every target first installs the tools that are missing, and prints what it will install.

export PATH := $(CURDIR)/target/tools/bin:$(PATH):$(HOME)/.cargo/bin
TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo)

DIST := inquest-$(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)-$(shell uname -m)-linux

.PHONY: build demo dist quick test test-cluster test-release lint format

## Builds inquest and inquest-cc into target/release.
build:
	@scripts/install-tools build
	cargo build --locked --release -p inquest -p inquest-cc

## Investigates a crash of a small C program.
demo:
	@scripts/install-tools run
	@$(MAKE) --no-print-directory build
	$(TARGET)/release/inquest demo

## Creates an archive of the programs and the manual in target/dist.
dist: build
	mkdir -p $(TARGET)/dist
	tar --create --gzip --file $(TARGET)/dist/$(DIST).tar.gz --owner 0 --group 0 --transform 's,^,$(DIST)/,' \
		CHANGELOG.md LICENSE-APACHE LICENSE-MIT deploy docs examples proto/inquest/v1 \
		$$(git ls-files '*README.md' ':!deploy' ':!docs' ':!examples') \
		--directory $(TARGET)/release inquest inquest-cc

# These crates' tests need only git and the Rust toolchain, apart from the tests that `quick` skips.
QUICK_CRATES := bucket-engine commitsearch-engine ingest-engine localize-engine manifest proto runtimes source \
	stacktrace symex-calls symex-search symex-seeds symex-syntax text

## The checks for everyday work. They need no servers or browsers.
quick:
	@scripts/install-tools build
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	cargo test --locked $(addprefix -p inquest-,$(QUICK_CRATES)) -- --skip real_ --skip dumps::

## All lints and all tests.
test: lint
	cargo build --locked --workspace --all-targets
	INQUEST_BIN_DIR=$(TARGET)/debug cargo test --locked --workspace --no-fail-fast
	scripts/test-other-llvm $(TARGET)/debug/inquest-cc
	$(TARGET)/debug/inquest-benchmarks faults embedded --reports 2000 --rounds 1
	$(TARGET)/debug/inquest-benchmarks faults nats --reports 2000 --rounds 1 --replicas 1
	$(TARGET)/debug/inquest-benchmarks durability bit-flips --count 20
	$(AS_ROOT) $(TARGET)/debug/inquest-benchmarks durability power-cuts --count 10
	tests/cluster/check-deploy
	tests/cluster/check-jobs $(TARGET)/debug

## Builds the images, and tests the chart on a real kubelet. It needs root.
test-cluster: build
	@scripts/install-tools cluster
	tests/cluster/build-images $(TARGET)/release $(TARGET)/images
	tests/cluster/on-node $(TARGET)/release $(TARGET)/images tests/cluster/chart.sh

## Runs the demo from the archive, and from `cargo install` of the last commit.
test-release: dist
	@scripts/install-tools run
	tests/check-release $(TARGET)/dist/$(DIST).tar.gz

lint:
	@scripts/install-tools test
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	scripts/lint-c
	scripts/lint-clients
	scripts/lint-console
	scripts/lint-hooks
	scripts/lint-imports
	cargo deny --locked check --hide-inclusion-graph licenses sources
	shellcheck --external-sources $$(grep -rlE '^\#(!/usr/bin/env bash| shellcheck shell)' .ci examples scripts tests)
	shellcheck --shell=sh local/src/export/*.sh svc-symex/src/*.sh svc-symex/runtimes/src/languages/native/*.sh
	buf lint proto
	buf breaking proto --against proto/released.binpb
	buf format --diff --exit-code proto

format:
	cargo fmt --all
	buf format --write proto
