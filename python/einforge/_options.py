"""Checks the options of `compile` and its kin, and gives them as the native library reads them."""

import os
from collections.abc import Callable, Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np

from einforge._arrays import to_tensor
from einforge._errors import Error

# What a Python number is as a sample or a constant: the type that it has as a literal in a program.
_LITERAL_TYPES: dict[type, type[np.generic]] = {bool: np.bool_, int: np.int32, float: np.float32}


def planning(plan: Any, tune: Any) -> tuple[str | None, float]:
    if not isinstance(tune, Real) or isinstance(tune, bool):
        raise Error(f"tune: expected a number of seconds, got {tune!r}")
    plan = os.fspath(plan) if isinstance(plan, os.PathLike) else plan
    return None if plan is None else to_text(plan, "plan"), float(tune)


def to_text(value: Any, title: str) -> str:
    if not isinstance(value, str):
        raise Error(f"{title}: expected a string, got {type(value).__name__}")
    return value.encode(errors="replace").decode()  # A lone surrogate has no UTF-8.


def flatten(values: Any, role: str, convert: Callable[[Any, str], Any]) -> list[Any]:
    if not isinstance(values, Mapping):
        raise Error(f"{role}s: expected a mapping from names, got {type(values).__name__}")
    flat: list[Any] = [len(values)]
    for name, value in values.items():
        flat += to_text(name, f"the name of {role} {name!r}"), convert(value, f"{role} '{name}'")
    return flat


def listed_names(given: Any, title: str) -> list[str]:
    if given is None:
        return []
    names = [given] if isinstance(given, str) else given
    if not isinstance(names, Sequence) or not names:
        raise Error(f"{title}: expected a list of one or more names, got {given!r}")
    return [to_text(name, title) for name in names]


def to_array(value: Any, title: str) -> Any:
    if type(value) in _LITERAL_TYPES:
        try:
            value = _LITERAL_TYPES[type(value)](value)
        except OverflowError:
            raise Error(f"{title}: a Python int is an int32, which cannot hold this one") from None
    return to_tensor(value, title)


def to_declaration(value: Any, title: str) -> Any:
    if isinstance(value, str):
        return to_text(value, title)
    if not isinstance(value, Mapping):
        return to_array(value, title)
    shape = value.get("shape")
    if set(value) != {"dtype", "shape"} or not isinstance(shape, list | tuple):
        raise Error(f"{title}: expected a 'dtype', and a 'shape' that is a list, got {value!r}")
    dtype = value["dtype"]
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch.")
    return to_text(f"{name}[{', '.join(map(str, shape))}]", title)
