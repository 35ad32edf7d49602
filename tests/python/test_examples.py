"""The Python in the README and the manual runs as it is written."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

PAGES = [
    "getting-started",
    "tensorir",
    "tvmscript",
    "schedules",
    "interpreter",
    "passes",
    "externs",
    "devices",
    "pytorch",
    "gradients",
    "operators",
    "collectives",
]


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in PAGES)])
def test_page(page, tmp_path):
    """It runs from a file, where a decorator finds its source."""
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    (tmp_path / "page.py").write_text("\n".join(blocks))
    runpy.run_path(str(tmp_path / "page.py"))


def test_the_cluster_page(tmp_path):
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/cluster.md").read_text(), re.DOTALL)
    (tmp_path / "page.py").write_text(code + "        print(kernel)")
    assert "Kernel (a) -> y" in subprocess.check_output(
        [sys.executable, tmp_path / "page.py"], text=True
    )


def test_tour(script):
    output = script(f"import runpy; runpy.run_path('{ROOT}/examples/tour.py', run_name='__main__')")
    assert re.search(r"^attention .*x", output, re.MULTILINE)
