#!/bin/sh
# The libraries' documentation builds without a warning.
set -eu
cd "$(dirname "$0")/.."
RUSTDOCFLAGS="-D warnings" cargo doc --workspace --lib --all-features --no-deps
