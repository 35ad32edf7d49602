"""Calling a compiled kernel."""

import os
from collections.abc import Sequence
from itertools import chain
from typing import Any, final

from tvm_ffi import Function, Tensor

from einforge._arrays import to_argument, to_callers_type, to_tensor, unshielded
from einforge._errors import Error
from einforge._native import Compiled, NativeError, invoke, to_path

_Named = dict[str, Any]


_RAW = frozenset([Tensor, Function])


def _count(noun: str, names: Sequence[str]) -> str:
    if not names:
        return f"no {noun}s"
    return f"{len(names)} {noun}{'' if len(names) == 1 else 's'} ({', '.join(names)})"


@final
class Kernel:
    """A compiled program, from `einforge.compile` or `load`. Many threads may call it at once."""

    __module__ = "einforge"

    def __init__(self, compiled: Compiled) -> None:
        self._call = compiled.call
        self._call_with_keywords = compiled.call_with_keywords
        self._inputs = tuple(map(str, compiled.inputs))
        self._updated = frozenset(map(str, compiled.updated))
        self._outputs = tuple(map(str, compiled.outputs))
        self._plan = None if compiled.plan is None else str(compiled.plan)
        self._explanation = str(compiled.explanation)
        self._scratch_bytes = compiled.scratch_bytes
        self._source = compiled.source
        self._save = compiled.save
        self._grad = compiled.grad
        is_plain = len(self._outputs) == 1 and not self._updated
        self._plain_arity = len(self._inputs) if is_plain else -1

    @property
    def plan(self) -> str | None:
        """The plan as JSON, which `compile(plan=...)` takes back. The interpreter has none."""
        return self._plan

    @property
    def source(self) -> str | None:
        """The kernel as self-contained C++, or in its device's language. The interpreter has none.

        Raises:
            Error: If the program calls an extern.
        """
        try:
            source = self._source()
        except NativeError as error:
            raise error.public() from None
        return None if source is None else str(source)

    def explain(self) -> str:
        """Say in words what was fused, tiled and packed, with the FLOPs and the bytes."""
        return self._explanation

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the kernel, with its constants, for `einforge.load`.

        A path that ends in `.so` gets a shared library for `tvm_ffi.load_module` instead, and one
        in `.a` a static library with a C header beside it. Neither needs einforge, and both
        are for the CPU.

        Raises:
            Error: If it cannot be written. A file that was there is left whole.
        """
        invoke(self._save, [to_path(path)])

    def __repr__(self) -> str:
        return f"<einforge.Kernel ({', '.join(self._inputs)}) -> {', '.join(self._outputs)}>"

    def __deepcopy__(self, memo: object) -> "Kernel":
        return self  # It never changes, so copies of a model can share it.

    def __call__(self, /, *args: Any, out: Any = None, **named: Any) -> Any:
        """Run the kernel, without the GIL.

        Args:
            args: The inputs, with any strides. One of rank 0 may be a number.
            out: An array to write to, or a tuple of one for each output. It may overlap an input.
            named: Inputs by name, `alter` scalars, and named sizes that no shape gives.

        Returns:
            The result in the caller's array type, or a tuple of several. A scatter's target is
            updated in place, and is itself returned.

        Raises:
            Error: For a bad argument, before anything is written; or for an index out of range.
        """
        # The usual call goes straight to native code, which does the checking.
        if len(args) == self._plain_arity and not named:
            try:
                if out is not None:
                    self._call(*args, out)
                    return out
                result = self._call(*args)
            except NativeError as error:
                raise error.public() from None
            except Exception:
                pass  # An argument needs converting, and nothing has run.
            else:
                if type(result) not in _RAW:
                    return result
                return to_callers_type(unshielded(result), args)
        return self._call_generally(args, out, named)

    def _call_generally(self, args: tuple[Any, ...], out: Any, named: _Named) -> Any:
        inputs = self._inputs_by_name(args, named)
        outputs = self._outputs_by_name(out)
        try:
            returned = unshielded(self._invoke(inputs, outputs, named))
        except NativeError as error:
            raise error.public() from None

        if outputs:
            results = list(outputs.values())
        else:
            fresh = [returned] if len(self._outputs) == 1 else returned
            given = [*inputs.values(), *named.values()]
            results = [
                inputs[name] if result is None else to_callers_type(result, given)
                for name, result in zip(self._outputs, fresh, strict=True)
            ]
        return results[0] if len(results) == 1 else tuple(results)

    def _invoke(self, inputs: _Named, outputs: _Named, keywords: _Named) -> Any:
        try:
            flat = [*chain.from_iterable(keywords.items()), *inputs.values(), *outputs.values()]
            return self._call_with_keywords(len(keywords), *flat)
        except NativeError:
            raise
        except Exception:
            flat = []  # An argument needs converting, and nothing has run.
        for name, value in keywords.items():
            flat += name, to_argument(value, f"keyword '{name}'")
        for name, value in inputs.items():
            flat.append(to_argument(value, f"input '{name}'", written=name in self._updated))
        for name, value in outputs.items():
            flat.append(to_tensor(value, f"output '{name}'", written=True))
        return self._call_with_keywords(len(keywords), *flat)

    def _inputs_by_name(self, args: tuple[Any, ...], named: _Named) -> _Named:
        """In call order. Takes the inputs that it finds out of `named`."""
        if len(args) > len(self._inputs):
            raise Error(f"the kernel takes {_count('input', self._inputs)}, but got {len(args)}")
        inputs = dict(zip(self._inputs, args, strict=False))
        for name in self._inputs:
            if name in inputs and name in named:
                raise Error(f"input '{name}' is given twice, by position and by name")
            if name in named:
                inputs[name] = named.pop(name)
            elif name not in inputs:
                others = f"; it got {_count('keyword', list(named))}" if named else ""
                takes = _count("input", self._inputs)
                raise Error(f"input '{name}' is missing: the kernel takes {takes}{others}")
        return inputs

    def _outputs_by_name(self, out: Any) -> _Named:
        if out is None:
            return {}
        arrays = out if isinstance(out, tuple | list) else [out]
        if len(arrays) != len(self._outputs):
            has = _count("output", self._outputs)
            raise Error(f"the kernel has {has}, but out= gives {len(arrays)}")
        return dict(zip(self._outputs, arrays, strict=True))
