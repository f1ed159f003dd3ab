#!/bin/bash
# Runs each PyTorch example briefly on its real data, and checks that its model has learned something.
# Usage: checks/pytorch-examples.sh PYTHON, with FASHION_MNIST and EDGETWIN_DATA set.
set -euo pipefail
python=$1
examples=$(cd "$(dirname "$0")/../python/examples" && pwd)
plays=$EDGETWIN_DATA/shakespeare/plays.txt
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Runs an example, whose last test loss must be below a bound.
example() (
    cd "$(mktemp -d -p "$scratch")"
    "$python" "$examples/$1.py" "${@:3}"
    "$python" -c 'import edgetwin, glob, sys
result = edgetwin.load(*glob.glob("runs/*-1"))
assert result.status == "completed" and result.metrics["federation.loss"] < float(sys.argv[1])' "$2"
)

# Guessing costs ln 10 = 2.30 on the images, and ln 128 = 4.85 on the letters.
example resnet 2.0 --data "$FASHION_MNIST" --rounds 2
example moon 2.0 --data "$FASHION_MNIST" --rounds 2
example shakespeare 4.0 "$plays" --rounds 1
example lora 6.0 "$plays" --rounds 2 --speakers 2
