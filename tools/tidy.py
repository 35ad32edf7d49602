"""Run clang-tidy on the C++ files of a build folder that have not passed as they now are.

A pass is remembered outside the clone, by the contents of the file, of the project's headers that
it includes and of the configuration. So a new clone checks only what is new.

Libraries' headers would take five sixths of the time. So they are precompiled, and a plugin keeps
the checks out of them.
"""

import argparse
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TIDY = "clang-tidy-19"
CLANG = "clang++-19"
LANGUAGE = ["-std=c++20", "-Wall", "-Wextra", "-Wno-missing-field-initializers"]
ROOT = Path(__file__).resolve().parents[1]
STAMPS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "einforge-tidy")
INCLUDE = re.compile(rb'^#include "(.+)"', re.MULTILINE)
LIBRARY_INCLUDE = re.compile(r"^#include <(?!llvm/|dlpack/|tvm/).+>", re.MULTILINE)
PLUGIN = ROOT / "tools/tidy_scope.cpp"
# A finding that has to survive the plugin, or a pass would mean nothing.
CANARY = "#include <string>\nauto twice(std::string s) { return std::string(std::move(s)) + s; }\n"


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


def prepare(folder: Path, files: set[Path]) -> list[str]:
    """Build the plugin and the header. Returns the command, up to the compiler's arguments."""
    uses = Counter(line for file in files for line in LIBRARY_INCLUDE.findall(file.read_text()))
    header, plugin, canary = folder / "common.h", folder / "scope.so", folder / "canary.cpp"
    header.write_text("\n".join(line for line, count in uses.items() if count > 2))
    llvm = subprocess.check_output(["llvm-config-19", "--includedir"], text=True).strip()
    builds = [
        ["-shared", "-fPIC", "-isystem", llvm, PLUGIN, "-o", plugin],
        ["-xc++-header", "-fpch-instantiate-templates", header, "-o", f"{header}.pch"],
    ]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda words: subprocess.check_call([CLANG, *LANGUAGE, *words]), builds))
    command = [TIDY, "--quiet", f"--config-file={ROOT / '.clang-tidy'}", f"--load={plugin}"]
    command += ["--checks=einforge-own-code-only", "--extra-arg=-include-pch"]
    command += [f"--extra-arg={header}.pch"]
    canary.write_text(CANARY)
    found = subprocess.run([*command, canary, "--", *LANGUAGE], capture_output=True, text=True)
    if "bugprone-use-after-move" not in found.stdout:
        sys.exit(f"clang-tidy missed a planted fault:\n{found.stdout}{found.stderr}")
    return command


def include_options(command: str) -> list[str]:
    """Any other option might not match the precompiled header's."""
    words = shlex.split(command)
    return [
        word
        for before, word in zip(["", *words], words, strict=False)
        if word.startswith(("-I", "-isystem")) or before == "-isystem"
    ]


def passes(command: list[str], file: Path, options: list[str], stamp: Path) -> bool:
    done = subprocess.run(
        [*command, file, "--", *LANGUAGE, *options], capture_output=True, text=True
    )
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
    flags = {Path(each["file"]).resolve(): include_options(each["command"]) for each in commands}
    files = {file for file in flags if any(map(file.is_relative_to, roots))}
    if not files:
        parser.error("the build has no such files")

    version = subprocess.run([TIDY, "--version"], capture_output=True, check=True).stdout
    stamps = {file: stamp_for(file, version) for file in sorted(files)}
    pending = [file for file, stamp in stamps.items() if not stamp.exists()]
    print(f"clang-tidy: checking {len(pending)} of {len(files)} files", flush=True)
    if not pending:
        return 0
    STAMPS.mkdir(parents=True, exist_ok=True)
    cores = len(os.sched_getaffinity(0))
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(cores) as pool:
        tidy = prepare(Path(folder), files)
        results = list(
            pool.map(lambda file: passes(tidy, file, flags[file], stamps[file]), pending)
        )
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
