"""Draws a figure for `einforge plot`, which works out its contents and passes them as JSON."""

import json
import os
import sys
from pathlib import Path


def main() -> None:
    path, title = Path(sys.argv[1]), sys.argv[2]
    try:
        from _einforge_command import figures
    except ModuleNotFoundError as error:
        sys.exit(f"einforge: `plot` needs matplotlib ({error}); run: pip install 'einforge[plot]'")
    contents = json.load(sys.stdin.buffer)
    image = figures.render(contents, title or contents["title"], path.suffix[1:].lower())
    target = Path(os.path.realpath(path))
    partial = target.with_name(f".einforge-{os.urandom(8).hex()}.partial")
    try:
        with partial.open("xb") as file:
            file.write(image)
        partial.replace(target)
    except OSError as error:
        if partial.exists():
            partial.unlink()
        sys.exit(f"einforge: cannot write '{path}': {error.strerror}")
    print(f"Wrote {path}")


if __name__ == "__main__":
    main()
