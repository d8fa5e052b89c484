"""The `sennet` command, which is a program in the package's folder."""

import os
import signal
import sys


def main() -> None:
    # Python ignores this signal, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(os.path.join(os.path.dirname(__file__), "command"), ["sennet", *sys.argv[1:]])


if __name__ == "__main__":
    main()
