"""The backend of `torch.compile`."""

import math
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

from einforge._errors import Error

_OPTIONS = {"tune": 0, "freeze": True}


def _checked(options: Mapping[str, Any] | None, mode: str | None) -> dict[str, Any]:
    if mode not in (None, "default"):
        raise Error(f"mode: einforge has no {mode!r}; to search, pass options={{'tune': seconds}}")
    settings = _OPTIONS | dict(options or {})
    if unknown := sorted(settings.keys() - _OPTIONS.keys()):
        raise Error(f"options: expected 'tune' or 'freeze', got {unknown[0]!r}")
    tune = settings["tune"]
    if not isinstance(tune, Real) or isinstance(tune, bool) or not 0 <= float(tune) < math.inf:
        raise Error(f"tune: expected a number of seconds, 0 or more, got {tune!r}")
    if not isinstance(settings["freeze"], bool):
        raise Error(f"freeze: expected True or False, got {settings['freeze']!r}")
    return settings


def backend(
    module: Any,
    examples: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """What `torch.compile(model, backend="einforge")` calls for each graph that it captures.

    Args:
        options: `"tune"` is the seconds to search for faster plans, for each graph. `"freeze"`,
            which is on, packs the weights of a graph that needs no gradient.
    """
    # These take a second to import, which a user of op() need not spend.
    from einforge.torch._tracing import compile_captured

    settings = _checked(options, mode)
    run: Callable[..., Any] = compile_captured(
        module, examples, float(settings["tune"]), settings["freeze"]
    )
    return run
