#!/bin/bash
# Usage: checks/python.sh FOLDER PYTHON
# Installs the committed project's Python package from Git, from a wheel and from the source
# distribution, each into a new environment in FOLDER, where the README's example must run.
# Those environments take PyTorch from PYTHON's. FOLDER/wheel is left for the package's tests.
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/..")
into=$(realpath "$1")
python=$2
# The builds share this folder with checks/install.sh, and only the first compiles the engine.
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$into/target}
cd "$into"

git clone --quiet --no-checkout "$checkout" source
git -C source checkout --quiet "$(git -C "$checkout" rev-parse HEAD)"
awk '/^```$/ && inside { exit } inside; /^```python$/ { inside = 1 }' source/README.md >example.py
[ "$(wc -l <example.py)" -lt 20 ]

# Makes an environment with this name and this package, and runs the example and the command there.
try() {
    "$python" -m venv --system-site-packages --without-pip "$1"
    "$1/bin/python" -m pip install --quiet --no-cache-dir "$2"
    "$1/bin/python" example.py
    "$1/bin/edgetwin" run quickstart --quiet --out "$1/quickstart"
}

try git-url "edgetwin[torch,gymnasium] @ git+file://$into/source"
(cd source && "$python" -m maturin sdist --out ../dist)
try sdist dist/*.tar.gz
"$python" -m pip wheel --quiet --no-deps --wheel-dir dist ./source
try wheel dist/*-abi3-*.whl

# Without its extras, the package needs nothing that it does not ask for.
"$python" -m venv --without-pip bare
"$python" -m pip --python bare/bin/python install --quiet dist/*.whl
bare/bin/python -c '
import edgetwin
result = edgetwin.run("source/python/examples/method.toml")
assert result.status == "completed" and len(result.rounds) and result.weights()'
