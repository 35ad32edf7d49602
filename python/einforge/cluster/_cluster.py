"""Hands searches and sweeps to Dask, which schedules them and retries those of lost workers."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import TracebackType
from typing import Any, Self, final

import dask
import distributed

from einforge import _native
from einforge._errors import Error
from einforge.cluster import _tasks
from einforge.cluster._hardware import Hardware
from einforge.cluster._search import search

_entered: list["Cluster"] = []


@final
class Cluster:
    """Inside its `with`, every `tune=` of this process runs on the cluster, PyTorch's included.

    Args:
        address: A running scheduler's, or a `distributed.Client`. By default, worker processes
            are started on this machine, and listen only on loopback.
        workers: How many to start. By default, as many as can measure side by side.
    """

    __module__ = "einforge.cluster"

    def __init__(self, address: Any = None, *, workers: int | None = None) -> None:
        if workers is not None and (address is not None or type(workers) is not int or workers < 1):
            raise Error(f"workers: expected a count above 0, and no address, got {workers!r}")
        self._owned: list[Any] = []
        if address is None:
            address = _start_workers(workers)
            self._owned.append(address)
        if not isinstance(address, distributed.Client):
            try:
                address = distributed.Client(address, set_as_default=False)
            except (OSError, TypeError, ValueError) as error:
                self.close()
                raise Error(f"address: cannot join the cluster at {address!r}: {error}") from None
            self._owned.append(address)
        self._client = address

    def close(self) -> None:
        """Leave the cluster, and stop the workers if they were started here."""
        while self._owned:
            self._owned.pop().close()

    def __enter__(self) -> Self:
        _entered.append(self)
        _native.call("set_cluster", self._search)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        _entered.remove(self)
        _native.call("set_cluster", _entered[-1]._search if _entered else None)
        self.close()

    def bench(
        self,
        suite: str | os.PathLike[str],
        params: Mapping[str, Any] | None = None,
        *,
        backend: str = "cpu",
    ) -> dict[str, Any]:
        """Run a suite as `einforge bench` does, with its cases spread over the workers.

        Args:
            suite: A YAML file, which the workers can read at the same path.
            params: Values that replace the suite's. A list is swept.

        Returns:
            The results, which `json.dump` turns into a file for `einforge diff` and `plot`.
        """
        words = [str(Path(suite).absolute()), *map(_assignment, (params or {}).items())]
        cases = json.loads(_tasks.run_command(["bench", *words, "--list"]))["cases"]
        hardware = Hardware.like_this_machine(self._client, backend)
        # A case may ask for more threads than the default, and must have the cores for them.
        threads = max((int(case["params"].get("threads", 1)) for case in cases), default=1)
        shards = max(min(len(cases), 4 * hardware.slots), 1)
        calls = [(words, f"{k + 1}/{shards}", hardware.target, threads) for k in range(shards)]
        parts = hardware.run(_tasks.bench, calls, seconds=None)
        rows = [parts[i % shards]["rows"][i // shards] for i in range(len(cases))]
        return {**parts[0], "rows": rows}

    def _search(self, order: str) -> Any:
        try:
            return json.dumps(search(self._client, json.loads(order)))
        except BaseException as error:
            return _native.Raised(error)


def _assignment(item: tuple[str, Any]) -> str:
    name, value = item
    values = value if isinstance(value, Sequence) and not isinstance(value, str) else [value]
    return f"{name}={','.join(str(v).lower() if isinstance(v, bool) else str(v) for v in values)}"


def _start_workers(count: int | None) -> Any:
    threads = _tasks.describe({"backend": "cpu"})["threads"]
    # Dask's defaults listen on every interface, and serve HTTP even with no dashboard.
    quiet = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    # Dask would put OMP_NUM_THREADS=1 and the like into this process's own environment.
    with dask.config.set({"distributed.nanny.pre-spawn-environ": {}}):
        return distributed.LocalCluster(
            n_workers=count or max(len(os.sched_getaffinity(0)) // threads, 1),
            threads_per_worker=1,
            processes=True,
            host="127.0.0.1",
            scheduler_port=0,
            dashboard_address=None,
            worker_dashboard_address=None,
            scheduler_kwargs=quiet,
            memory_limit=0,
        )
