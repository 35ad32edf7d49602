"""Cases that need an NVIDIA GPU, and are skipped without one."""

from pathlib import Path

import pytest

needs_gpu = pytest.mark.skipif(not Path("/dev/nvidiactl").exists(), reason="needs an NVIDIA GPU")
CUDA = pytest.param("cuda", marks=needs_gpu)
