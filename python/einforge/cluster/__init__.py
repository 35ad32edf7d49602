"""Tuning and benchmarks on a Dask cluster.

>>> with einforge.cluster.Cluster():
...     kernel = einforge.compile(program, inputs, tune=30)
"""

import importlib.util as _util

if _util.find_spec("distributed") is None:
    raise ImportError("einforge.cluster needs Dask: pip install 'einforge[cluster]'")

from einforge.cluster._cluster import Cluster

__all__ = ["Cluster"]
