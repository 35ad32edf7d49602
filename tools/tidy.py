"""Run clang-tidy on the C++ files of a build folder that have not passed as they now are.

A pass is remembered outside the clone, by the contents of the file, of the project's headers that
it includes and of the configuration. So a new clone checks only what is new.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TIDY = "clang-tidy-19"
ROOT = Path(__file__).resolve().parents[1]
STAMPS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "einforge-tidy")
INCLUDE = re.compile(rb'^#include "(.+)"', re.MULTILINE)


@functools.cache
def direct_includes(file: Path) -> list[Path]:
    names = [name.decode() for name in INCLUDE.findall(file.read_bytes())]
    folders = [file.parent, ROOT / "src", ROOT / "include"]
    return [(folder / n).resolve() for n in names for folder in folders if (folder / n).exists()]


def with_includes(file: Path) -> list[Path]:
    found = [file]
    for current in found:
        found += [header for header in direct_includes(current) if header not in found]
    return found


def stamp_for(file: Path, version: bytes) -> Path:
    digest = hashlib.sha256(version)
    for part in [ROOT / ".clang-tidy", *with_includes(file)]:
        digest.update(hashlib.sha256(part.read_bytes()).digest())
    return STAMPS / digest.hexdigest()


def passes(build: Path, file: Path, stamp: Path) -> bool:
    done = subprocess.run([TIDY, "--quiet", "-p", build, file], capture_output=True, text=True)
    if done.returncode == 0:
        stamp.touch()
    else:
        print(done.stdout or done.stderr, end="", flush=True)
    return done.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="a folder with compile_commands.json")
    parser.add_argument("paths", type=Path, nargs="*", help="check only the files under these")
    options = parser.parse_args()

    commands = json.loads((options.build / "compile_commands.json").read_text())
    roots = [path.resolve() for path in options.paths] or [ROOT / "src", ROOT / "tests"]
    files = {Path(command["file"]).resolve() for command in commands}
    files = {file for file in files if any(map(file.is_relative_to, roots))}
    if not files:
        parser.error("the build has no such files")

    version = subprocess.run([TIDY, "--version"], capture_output=True, check=True).stdout
    stamps = {file: stamp_for(file, version) for file in sorted(files)}
    pending = [file for file, stamp in stamps.items() if not stamp.exists()]
    print(f"clang-tidy: checking {len(pending)} of {len(files)} files", flush=True)
    STAMPS.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda file: passes(options.build, file, stamps[file]), pending))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
