#!/usr/bin/env python3
"""Times a Flower app under edgetwin and in a plain loop, and prints the table of docs/flower.md.

Usage: flower.py [REPEATS], with the Python that has edgetwin, Flower and PyTorch.
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path

from harness import BENCHES, measure

APP = BENCHES.parent / "examples" / "flower" / "fashion"
SMALL = {"hidden": "", "batch-size": 6, "learning-rate": 0.1}
CASES: dict[str, tuple[int, dict[str, object]]] = {
    "784-200-200-10, 10 of 100 nodes, 100 rounds": (100, {"num-server-rounds": 100}),
    "784-10, 1,000 of 10,000 nodes, 20 rounds": (10_000, SMALL),
}


def once(nodes: int, config: dict[str, object]) -> list[float]:
    """The seconds of edgetwin's rounds and whole process, and then the loop's."""
    with tempfile.TemporaryDirectory() as out:
        settings = [
            f"--set=flower.config.{key}={json.dumps(value)}" for key, value in config.items()
        ]
        settings += [f"--set=devices.count={nodes}", "--threads=2", "--quiet", f"--out={out}"]
        ours = measure([sys.executable, "-m", "edgetwin", "run", APP, *settings])
        ours.lines = [json.loads(Path(out, "summary.json").read_text())]
    script = BENCHES / "peers" / "flower_loop.py"
    loop = measure([sys.executable, script, APP, str(nodes), json.dumps(config)])
    return [ours.work_s, ours.wall_s, loop.work_s, loop.wall_s]


def main(repeats: int) -> None:
    print("| App | edgetwin (s) | A plain loop (s) | edgetwin's lead |\n|---|---|---|---|")
    for name, (nodes, config) in CASES.items():
        runs = [once(nodes, config | {"evaluate": False}) for _ in range(repeats)]
        rounds, whole, loop_rounds, loop_whole = map(statistics.median, zip(*runs))
        times = f"{rounds:.2f}, {whole:.2f} | {loop_rounds:.2f}, {loop_whole:.2f}"
        print(f"| {name} | {times} | {loop_rounds / rounds:.2f}×, {loop_whole / whole:.2f}× |")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3)
