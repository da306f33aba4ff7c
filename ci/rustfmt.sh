#!/bin/sh
# The code is formatted, in the peers' own workspace too.
set -eu
cd "$(dirname "$0")/.."
cargo fmt --all --check
if [ -f crates/peers/Cargo.toml ]; then
    cargo fmt --manifest-path crates/peers/Cargo.toml --check
fi
