"""Runs PyTorch's own operator samples through the backend, beside eager."""

import contextlib
import random
import warnings

import torch
from torch._functorch.aot_autograd import aot_function
from torch._functorch.compilers import nop
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree

from einforge.torch import _segment, _tracing, _translate, report

OPERATORS = {op.full_name: op for op in op_db}
# Their results are undefined, or random in a way that a test cannot repeat.
UNDEFINED = ("empty", "new_empty", "resize_", "as_strided", "jiterator")
TOLERANCES = {torch.float64: 1e-7, torch.float32: 2e-4, torch.float16: 8e-3, torch.bfloat16: 6e-2}

rules_run = set()


class NotTraced(Exception):
    """PyTorch cannot trace the sample, so it would never reach a backend."""


@contextlib.contextmanager
def noting_rules():
    run = _segment.Segment._run

    def noted(self, arguments):
        rules_run.update(str(node.target) for node in self._part.lowered)
        return run(self, arguments)

    _segment.Segment._run = noted
    try:
        yield
    finally:
        _segment.Segment._run = run


def names():
    return [name for name in OPERATORS if not name.startswith(UNDEFINED)]


def samples_of(op, dtype, device, count, trains):
    torch.manual_seed(0)
    if not op.supports_dtype(dtype, device) or (trains and not op.supports_autograd):
        return []
    found = list(op.sample_inputs(device, dtype, requires_grad=trains))
    return random.Random(op.full_name).sample(found, min(count, len(found)))


def outcome(function, tensors, trains):
    torch.manual_seed(0)
    own = [x.detach().clone().requires_grad_(x.requires_grad) for x in tensors]
    results = [x for x in _pytree.tree_leaves(function(*own)) if isinstance(x, torch.Tensor)]
    roots = [x for x in results if x.requires_grad and x.is_floating_point()]
    if trains and roots:
        seeds = [(torch.arange(x.numel()) % 5 - 2.5).view(x.shape).to(x) for x in roots]
        leaves = [x for x in own if x.requires_grad]
        found = torch.autograd.grad(roots, leaves, seeds, allow_unused=True, materialize_grads=True)
        results += found
    return results


def traced(function, is_dynamic, wrap):
    settings = _tracing.compilers(tune=0, freezes=False)
    for name in "inference_compiler", "fw_compiler", "bw_compiler":
        settings[name] = wrap(settings[name])
    return aot_function(function, dynamic=is_dynamic, **settings)


def compare(op, sample, is_dynamic, trains):
    """Whether a kernel ran. A difference is ours only if PyTorch's own graph does not have it."""
    leaves, layout = _pytree.tree_flatten((sample.input, sample.args, sample.kwargs))
    tensors = [x for x in leaves if isinstance(x, torch.Tensor)]

    def function(*given):
        rest = iter(given)
        filled = [next(rest) if isinstance(x, torch.Tensor) else x for x in leaves]
        first, arguments, options = _pytree.tree_unflatten(filled, layout)
        return op(first, *arguments, **options)

    reached = []

    def watched(compiler):
        def compile_graph(*arguments):
            reached.append(compiler)
            return compiler(*arguments)

        return compile_graph

    with warnings.catch_warnings(), noting_rules():
        warnings.simplefilter("ignore")
        warnings.filterwarnings("error", module="einforge")
        try:
            want = outcome(function, tensors, trains)
        except Exception as error:
            raise NotTraced from error
        try:
            got = outcome(traced(function, is_dynamic, watched), tensors, trains)
            assert_close_or_truer(got, want, function, tensors, trains)
        except Exception as error:
            if not reached:
                raise NotTraced from error
            try:
                plain = aot_function(function, nop, dynamic=is_dynamic)
                assert_close(outcome(plain, tensors, trains), want)
            except Exception:
                raise NotTraced from error
            raise
    return bool(report(clear=True).programs)


def assert_close_or_truer(got, want, function, tensors, trains):
    """Where eager's own steps round or overflow, its result in float64 decides."""
    try:
        assert_close(got, want)
    except AssertionError:
        wide = [x.double() if x.is_floating_point() else x for x in tensors]
        exact = outcome(function, wide, trains)
        assert_close(got, [x.to(like.dtype) for x, like in zip(exact, want, strict=True)])


def assert_close(got, want):
    assert len(got) == len(want)
    for mine, right in zip(got, want, strict=True):
        tolerance = max(TOLERANCES.get(x.dtype, 0) for x in want)
        tolerance = tolerance if right.is_floating_point() or right.is_complex() else 0
        is_plain = right.layout == torch.strided and right.dtype in TOLERANCES
        scale = right.nan_to_num(0, 0, 0).abs().max().item() if is_plain and right.numel() else 1
        margin = tolerance * min(max(scale / 10, 0.1), 100)
        torch.testing.assert_close(mine, right, rtol=tolerance, atol=margin, equal_nan=True)


def check(name, dtype, count, *, device="cpu", is_dynamic=False, trains=False):
    """How many samples ran a kernel. It stops at an operator that is all PyTorch's."""
    op, ran = OPERATORS[name], 0
    for i, sample in enumerate(samples_of(op, dtype, device, count, trains)):
        try:
            ran += compare(op, sample, is_dynamic, trains)
        except NotTraced:
            pass
        except Exception as error:
            error.add_note(f"{name}, {dtype}: {sample.summary()}")
            raise
        if i >= 3 and not ran:
            break
    return ran


def rules_not_run():
    return set(_translate.RULES) - rules_run
