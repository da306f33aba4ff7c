#!/bin/sh
# Clippy for the benchmarks, whose dependencies are too large for every run.
set -eu
cd "$(dirname "$0")/.."
cargo clippy --manifest-path crates/peers/Cargo.toml --all-targets -- -D warnings
