#!/bin/sh
# Each library's README compiles with that crate as its only dependency.
set -eu
cd "$(dirname "$0")/.."
cargo xtask readmes
