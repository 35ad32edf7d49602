"""The public surface. Lines are added to data/surface.txt, and never change."""

import importlib
import inspect
import json
import re
import subprocess
from pathlib import Path

from _einforge_command import native_command

ROOT = Path(__file__).parents[2]
PINNED = Path(__file__).with_name("data") / "surface.txt"
MODULES = [
    "",
    ".cluster",
    ".comm",
    ".ops",
    ".script",
    ".script.ir",
    ".script.tir",
    ".tir",
    ".tir.analysis",
    ".torch",
]
# The other classes' objects come only from einforge.
CONSTRUCTED = {"Cluster", "ContiguousKVCache", "CustomOp", "IRModule", "Layout", "PagedKVCache"}
CONSTRUCTED |= {"QuantizedLinear", "Schedule"}


def described(name, thing):
    """With the names, kinds and defaults of its parameters."""
    if not inspect.isfunction(thing):
        return name
    signature = inspect.signature(thing)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return f"{name}{signature.replace(parameters=bare, return_annotation=signature.empty)}"


def python_lines():
    for module in (importlib.import_module("einforge" + suffix) for suffix in MODULES):
        for name in module.__all__:
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            yield described(path, thing)
            kinds = thing.__mro__ if inspect.isclass(thing) else []
            own = [kind for kind in kinds if kind.__module__.startswith("einforge")]
            for member in {member for kind in own for member in vars(kind)}:
                is_made_by_users = member == "__init__" and name in CONSTRUCTED
                if is_made_by_users or member == "__call__" or not member.startswith("_"):
                    yield described(f"{path}.{member}", getattr(thing, member))


def completions(*words):
    command = [native_command(), "completion", "--for", *words]
    return subprocess.check_output(command, text=True).split()


def command_lines(*path):
    inherited = completions(*path[:-1], "--") if path else []
    for word in [*completions(*path, "--"), *completions(*path, "")]:
        if word not in inherited:
            yield " ".join(["$ einforge", *path, word])
        if not word.startswith("--"):
            yield from command_lines(*path, word)


def route_lines():
    for path, methods in json.loads((ROOT / "src/server/web/openapi.json").read_text())[
        "paths"
    ].items():
        yield from (f"{method.upper()} {path}" for method in methods if method != "parameters")


def cpp_lines():
    """What the library exports, if a public header has its name."""
    library = native_command().parents[1] / "lib/libeinforge.so"
    symbols = subprocess.check_output(["nm", "-DC", "--defined-only", library], text=True)
    headers = "".join(path.read_text() for path in ROOT.glob("include/einforge/*.h"))
    for name in re.findall(r"^\w+ T (einforge::[\w:~]+)", symbols, re.MULTILINE):
        if re.search(r"Access::|::with_modes", name):  # Friends and private members.
            continue
        if all(re.search(rf"\b{part.lstrip('~')}\b", headers) for part in name.split("::") if part):
            yield name


def lines():
    return sorted({*python_lines(), *command_lines(), *route_lines(), *cpp_lines()})


def test_nothing_is_lost_or_added_by_chance():
    assert lines() == PINNED.read_text().splitlines()


def test_bash_completes(command, command_path):
    def complete(*words):
        script = f"""{command("completion", "bash").stdout}
        COMP_WORDS=("$0" "$@"); COMP_CWORD=$#; _einforge "$0"; echo "${{COMPREPLY[@]}}" """
        return subprocess.check_output(
            ["bash", "-c", script, command_path, *words], text=True
        ).split()

    assert complete("re") == ["records", "rest-server"]
    assert complete("records", "") == ["export", "import", "list"]
    assert complete("tune", "p.ein", "--tr") == ["--trials"]
    assert complete("--backend", "vu") == ["vulkan"]
    assert complete("--cache-dir", "") == complete("run", "") == []


if __name__ == "__main__":
    print(*lines(), sep="\n")
