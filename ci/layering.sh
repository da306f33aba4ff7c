#!/bin/sh
# Each crate depends only on the layers beneath it.
set -eu
cd "$(dirname "$0")/.."
cargo xtask layering
