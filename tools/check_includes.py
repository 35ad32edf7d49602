"""Check that each folder of src/ includes only those before it in CMakeLists.txt."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
INCLUDE = re.compile(r'^#include ["<](\w+(?=/)|sqlite3)', re.MULTILINE)
# Libraries that are slow to compile, or that the rest must not depend on, and their only users.
CONFINED = {"llvm": "codegen/llvm", "boost": "net", "tvm": "ffi", "sqlite3": "tune", "CLI": "cli"}


def problems(root: Path) -> list[str]:
    order = [
        *re.findall(r"einforge_component\((\w+)", (root / "CMakeLists.txt").read_text()),
        "ffi",
    ]
    found = []
    for path in sorted([*root.glob("src/**/*.[hc]*"), *root.glob("include/**/*.h")]):
        name = path.relative_to(root).as_posix()
        own = name.split("/")[1]
        allowed = order[: order.index(own) + 1] if name.startswith("src/") else []
        for used in INCLUDE.findall(path.read_text()):
            if used in order and used not in allowed:
                found.append(f"{name} includes {used}/, which comes after it")
            if used in CONFINED and not name.startswith(f"src/{CONFINED[used]}/"):
                found.append(f"{name} includes {used}, which only src/{CONFINED[used]} may")
    return found


if __name__ == "__main__":
    sys.exit("\n".join(problems(ROOT)) or None)
