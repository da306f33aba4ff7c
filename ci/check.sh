#!/bin/sh
# Everything compiles with default features; clippy turns them all on.
set -eu
cd "$(dirname "$0")/.."
cargo check --workspace
