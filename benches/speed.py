#!/usr/bin/env python3
"""Measures edgetwin beside its peers, and prints the Markdown tables of docs/performance.md."""

import argparse
import os
import re
import sys
import tempfile
from pathlib import Path

from harness import BENCHES, Bench, Failed, build
from tables import TABLES

PAGE = BENCHES.parent / "docs" / "performance.md"
NAMED = {table.__name__: table for table in TABLES}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("tables", nargs="*", metavar="TABLE", help=f"any of {', '.join(NAMED)} [default: all]")
    add("--peers", type=Path, metavar="DIR", help="the environment that peers/setup.sh made")
    fashion = os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist")
    add("--fashion", type=Path, default=fashion, metavar="DIR", help="[default: %(default)s]")
    add("--mnist", type=Path, metavar="DIR", help="[default: where `edgetwin fetch` puts it]")
    add("--only", action="append", default=[], metavar="WORD", help="only rows that hold this")
    add("--repeats", type=int, default=3, help="runs behind each median [default: %(default)s]")
    add("--write", action="store_true", help="also replace the tables in docs/performance.md")
    add("--edgetwin", type=Path, metavar="FILE", help="measure this command; do not build it")
    add("--library", type=Path, metavar="FILE", help="likewise for the `library` benchmark")
    options = parser.parse_args()
    if unknown := set(options.tables) - set(NAMED):
        parser.error(f"no table is called {', '.join(unknown)}; choose from {', '.join(NAMED)}")
    if options.write and options.only:
        parser.error("--write takes whole tables, so it cannot go with --only")
    if options.repeats < 1:
        parser.error("--repeats must be 1 or more")
    return options


def markdown(name: str, bench: Bench) -> str:
    """Prints a table row by row, and returns it."""
    lines: list[str] = []
    print(f"\n### {name}\n")
    for cells in NAMED[name](bench):
        line = f"| {' | '.join(cells)} |"
        lines.append(line if lines else f"{line}\n{'|---' * len(cells)}|")
        print(lines[-1], flush=True)
    return "\n".join(lines)


def publish(name: str, table: str) -> None:
    """Replaces the table that follows the comment of this name."""
    pattern = rf"(<!-- {name} -->\n)(\|.*\n)*"
    PAGE.write_text(re.sub(pattern, lambda found: f"{found[1]}{table}\n", PAGE.read_text()))


def main() -> int:
    options = parse()
    os.environ["FASHION_MNIST"] = str(options.fashion)
    # Each peer sets its own number of processes, of one thread each.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # Left to itself, OpenBLAS picks its best kernels.
    for override in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(override, None)
    failures = 0
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(
            library=(options.library or build("--bench", "library")).resolve(),
            edgetwin=(options.edgetwin or build("--bin", "edgetwin")).resolve(),
            python=options.peers and options.peers / "bin" / "python",
            fashion=options.fashion,
            mnist=options.mnist,
            repeats=options.repeats,
            only=options.only,
            scratch=Path(scratch),
        )
        for name in options.tables or NAMED:
            try:
                table = markdown(name, bench)
            except Failed as failure:
                print(f"error: the {name} table is unfinished: {failure}", file=sys.stderr)
                failures += 1
                continue
            if options.write:
                publish(name, table)
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main())
