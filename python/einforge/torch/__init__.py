"""einforge in PyTorch: a backend for `torch.compile`, and custom operators with autograd.

>>> model = torch.compile(model, backend="einforge")
>>> linear = einforge.torch.op("y[B, N] +=! x[B, K] * w[N, K]")
"""

try:
    import torch as _torch  # noqa: F401
except ImportError as _error:
    raise ImportError(
        "einforge.torch needs PyTorch: pip install 'einforge[torch]'", name="torch"
    ) from _error

from einforge.torch._backend import backend
from einforge.torch._custom_op import CustomOp
from einforge.torch._op import op
from einforge.torch._report import Fallback, Report, report
from einforge.torch._weights import refresh

__all__ = ["CustomOp", "Fallback", "Report", "backend", "op", "refresh", "report"]
