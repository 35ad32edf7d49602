"""Starts the native `einforge` command.

It stands outside the package, because importing that can take seconds where PyTorch is installed.
"""

import importlib.util
import os
import signal
import sys
from pathlib import Path


def main() -> None:
    package = importlib.util.find_spec("einforge")
    for folder in (package and package.submodule_search_locations) or []:
        command = Path(folder, "bin", "einforge")
        if command.exists():
            # Python ignores these signals, and the command would inherit that.
            for number in signal.SIGPIPE, signal.SIGXFSZ:
                signal.signal(number, signal.SIG_DFL)
            os.environ["EINFORGE_PYTHON"] = sys.executable
            os.execv(command, [str(command), *sys.argv[1:]])
    sys.exit("einforge: the native command is missing; install the package again")
