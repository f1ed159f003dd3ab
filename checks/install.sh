#!/bin/bash
# Usage: checks/install.sh FOLDER
# Installs the committed project into FOLDER/git by `cargo install --git`, and into FOLDER/crates from
# the crates that `cargo package` builds. Each must then run, away from the checkout.
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/..")
into=$(realpath "$1")
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$into/target}

(cd "$checkout" && cargo package --workspace --exclude edgetwin-python --no-verify --locked --quiet)
cd "$into"
cargo install --git "file://$checkout" --rev "$(git -C "$checkout" rev-parse HEAD)" --locked --root git edgetwin

for crate in "$CARGO_TARGET_DIR"/package/edgetwin*.crate; do tar -xzf "$crate"; done
patches=()
for name in agents learn runtime simd world; do
    patches+=(--config "patch.crates-io.edgetwin-$name.path='$(realpath edgetwin-"$name"-*)'")
done
cargo install --path edgetwin-[0-9]* "${patches[@]}" --root crates

for root in git crates; do
    for scenario in quickstart smart-factory; do
        "$root/bin/edgetwin" run "$scenario" --out "$root/$scenario"
    done
    "$root/bin/edgetwin" verify "$root/smart-factory"
done
