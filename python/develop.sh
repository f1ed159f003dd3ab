#!/bin/sh
# Builds the extension module in the dev profile, into python/edgetwin. With that folder's parent on
# PYTHONPATH, `import edgetwin` and `python -m edgetwin` then use this checkout.
set -eu
cd "$(dirname "$0")/.."
# Asking for examples turns on the features that tests do, so the build shares `cargo test`'s crates.
cargo build -p edgetwin-python -p edgetwin-agents -p edgetwin-learn --lib --examples
install "${CARGO_TARGET_DIR:-target}/debug/libedgetwin_native.so" python/edgetwin/_native.abi3.so
