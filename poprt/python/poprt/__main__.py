"""The `poprt` command, which is the same program as in the C++ install."""

import os
import signal
import sys


def main() -> None:
    program = os.path.join(os.path.dirname(__file__), "bin", "poprt")
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(program, ["poprt", *sys.argv[1:]])


if __name__ == "__main__":
    main()
