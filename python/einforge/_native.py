"""Loads the native library. src/ffi/ describes the arguments of its functions."""

import functools
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import tvm_ffi

from einforge._errors import Error, ProgramError, ScheduleError


@tvm_ffi.register_error("einforge.Error")
class NativeError(Exception):
    """A refusal as it crosses TVM-FFI. Users get `public()`, which holds no native objects."""

    def public(self) -> Error:
        return Error(self.args[0])


@tvm_ffi.register_error("einforge.ProgramError")
class NativeProgramError(NativeError):
    def public(self) -> Error:
        line, column, message, rendered = self.args[0].split("\0", 3)
        return ProgramError(message, int(line), int(column), rendered)


@tvm_ffi.register_error("einforge.ScheduleError")
class NativeScheduleError(NativeError):
    def public(self) -> Error:
        return ScheduleError(self.args[0])


class Raised:
    """What a Python extern returns in place of raising, so that the exception crosses whole."""

    def __init__(self, error: BaseException) -> None:
        self.error = error


@tvm_ffi.register_error("einforge.ExternFailure")
class NativeExternFailure(NativeError):
    def public(self) -> NoReturn:
        """Raises it here, since the caller's `raise ... from None` would hide its causes."""
        context = vars(self)["__tvm_ffi_error__"].extra_context
        raised = tvm_ffi.Array([context])[0]  # The round trip unwraps a Python object.
        error = raised.error if isinstance(raised, Raised) else raised.py_error()
        if isinstance(error, NativeError):
            error = error.public()
        context = error.__context__
        try:
            raise error
        finally:
            error.__context__ = context


class Compiled(NamedTuple):
    call: Callable[..., Any]
    call_with_keywords: Callable[..., Any]
    inputs: Sequence[str]
    updated: Sequence[str]
    outputs: Sequence[str]
    plan: str | None
    explanation: str
    scratch_bytes: int
    source: Callable[[], str | None]
    save: Callable[[bytes], Any]
    grad: Callable[..., Any]


def invoke(function: Callable[..., Any], arguments: list[Any]) -> Any:
    """Calls a function that returns a value and warnings, for the caller's caller."""
    try:
        value, messages = function(*arguments)
    except NativeError as error:
        raise error.public() from None
    for message in messages:
        warnings.warn(str(message), RuntimeWarning, stacklevel=3)
    return value


def call(name: str, *arguments: Any) -> Any:
    """Calls a function that gives no warnings."""
    try:
        return function(name)(*arguments)
    except NativeError as error:
        raise error.public() from None


def to_path(path: Any) -> bytes:
    try:
        encoded = os.fsencode(path)
    except (TypeError, UnicodeError):
        raise Error(f"path: expected the name of a file, got {path!r:.80}") from None
    if b"\0" in encoded:
        raise Error(f"path: expected the name of a file, got {path!r:.80}, which has a null byte")
    return encoded


def _load() -> tvm_ffi.Module:
    # An editable install has two folders: the sources, and what was built from them.
    folders = sys.modules["einforge"].__path__
    for folder in folders:
        library = Path(folder, "lib", "libeinforge_ffi.so")
        if library.exists():
            return tvm_ffi.load_module(library)
    raise ImportError(f"einforge's native library is not under {list(folders)}; install it by pip")


_library = _load()
function: Callable[[str], Callable[..., Any]] = functools.cache(_library.get_function)
compile: Callable[..., Any] = _library.get_function("compile")
einsum: Callable[..., Any] = _library.get_function("einsum")
load: Callable[..., Any] = _library.get_function("load")
relabel: Callable[[tvm_ffi.Tensor, int], tvm_ffi.Tensor] = _library.get_function("relabel")
version: Callable[[], str] = _library.get_function("version")
