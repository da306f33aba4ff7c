#!/bin/sh
# Each crate depends only on the layers beneath it, and its modules form no import circle.
set -eu
cd "$(dirname "$0")/.."
cargo xtask layering
cd crates/peers
cargo run --quiet --manifest-path ../../Cargo.toml --package xtask -- layering
