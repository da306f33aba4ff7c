#!/bin/sh
# No warnings, in any target, with every feature.
set -eu
cd "$(dirname "$0")/.."
cargo clippy --workspace --all-targets --all-features -- -D warnings
