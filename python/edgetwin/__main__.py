"""The `edgetwin` command."""

import signal
import sys

from . import _native


def main() -> int:
    # The engine catches Ctrl-C itself, and Python's handler would raise in the user's code.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.main(sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
