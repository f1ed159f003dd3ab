#!/bin/bash
# Runs each PyTorch example briefly on its real data, and checks that its test loss has fallen.
# Usage: checks/pytorch-examples.sh PYTHON, with FASHION_MNIST and EDGETWIN_DATA set.
set -euo pipefail
python=$1
examples=$(cd "$(dirname "$0")/../python/examples" && pwd)
plays=$EDGETWIN_DATA/shakespeare/plays.txt
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

example() (
    cd "$(mktemp -d -p "$scratch")"
    "$python" "$examples/$1.py" "${@:2}"
    "$python" -c 'import edgetwin, glob
result = edgetwin.load(*glob.glob("runs/*-1"))
assert result.status == "completed" and result.rounds.loss.iloc[-1] < result.rounds.loss[0]'
)

example resnet --data "$FASHION_MNIST" --rounds 2
example moon --data "$FASHION_MNIST" --rounds 2
example shakespeare "$plays" --rounds 1
example lora "$plays" --rounds 2 --speakers 2
