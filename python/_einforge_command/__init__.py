"""Starts the native `einforge` command.

It stands outside the package, because importing that can take seconds where PyTorch is installed.
"""

import importlib.util
import os
import signal
import sys
from pathlib import Path


def native_command() -> Path:
    package = importlib.util.find_spec("einforge")
    for folder in (package and package.submodule_search_locations) or []:
        command = Path(folder, "bin", "einforge")
        if command.exists():
            return command
    raise FileNotFoundError("the native command is missing; install the package again")


def main() -> None:
    try:
        command = native_command()
    except FileNotFoundError as error:
        sys.exit(f"einforge: {error}")
    # Python ignores these signals, and the command would inherit that.
    for number in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(number, signal.SIG_DFL)
    os.environ["EINFORGE_PYTHON"] = sys.executable
    os.execv(command, [str(command), *sys.argv[1:]])
