"""Finds the workers that are like the machine that a kernel is for, and runs tasks on them."""

import asyncio
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, Self

import distributed

import einforge
from einforge._errors import Error
from einforge.cluster import _tasks


def _resource(machine: str) -> str:
    return f"einforge {einforge.__version__} on {machine}"


class _Label(distributed.WorkerPlugin):  # type: ignore[misc]
    """Gives each worker a resource that names its hardware, also one that joins or restarts."""

    idempotent = True

    def __init__(self, target: dict[str, Any]) -> None:
        self.target = target
        self.name = f"einforge {target['backend']} {target.get('threads')}"

    async def setup(self, worker: Any) -> None:
        try:
            found = await asyncio.to_thread(_tasks.describe, self.target)
        except Error as error:
            found = {"obstacle": str(error)}
        vars(worker)[self.name] = found
        if "obstacle" not in found:
            await worker.set_resources(**{_resource(found["machine"]): 1})


def _survey(name: str, dask_worker: Any) -> dict[str, Any]:
    found = vars(dask_worker).get(name, {"obstacle": "it has only just started"})
    resource = found.get("obstacle") or _resource(found["machine"])
    return {"resource": resource, "places": [] if "obstacle" in found else _tasks.places(found)}


class Hardware:
    def __init__(self, client: Any, target: dict[str, Any], machine: str) -> None:
        self.target = target
        self._client, self._resource = client, _resource(machine)
        label = _Label(target)
        client.register_plugin(label)
        workers = client.run(_survey, label.name, on_error="ignore").values()
        hosts: dict[str, list[list[str]]] = defaultdict(list)
        for worker in workers:
            if worker["resource"] == self._resource:
                hosts[worker["places"][0].partition(" ")[0]].append(worker["places"])
        if not hosts:
            others = "; ".join(sorted({worker["resource"] for worker in workers})) or "no workers"
            raise Error(f"no worker has {self._resource}. The cluster has: {others}")
        each = target.get("threads", 1)
        #: How many measurements can run side by side.
        self.slots: int = sum(
            min(len(lists), len({place for places in lists for place in places}) // each)
            for lists in hosts.values()
        )

    @classmethod
    def like_this_machine(cls, client: Any, backend: str) -> Self:
        found = _tasks.describe({"backend": backend})
        threads = {"threads": found["threads"]} if found["device"] == "cpu" else {}
        return cls(client, {"backend": backend, **threads}, found["machine"])

    def run(
        self, task: Callable[..., Any], calls: Sequence[tuple[Any, ...]], seconds: float | None
    ) -> list[Any]:
        """The results, in order. With `seconds`, those that are not in by then are left out."""
        options = {"resources": {self._resource: 1}, "pure": False, "retries": 1}
        futures = [self._client.submit(task, *call, **options) for call in calls]
        try:
            self._wait(futures, seconds)
            return [future.result() for future in futures if future.done()]
        except distributed.KilledWorker as error:
            raise Error(f"a task has lost every worker that took it: {error}") from None
        finally:
            self._client.cancel(futures)

    def _wait(self, futures: list[Any], seconds: float | None) -> None:
        patience = 60  # For a lost worker to come back.
        start = last_seen = time.monotonic()
        while seconds is None or time.monotonic() < start + seconds:
            try:
                with self._client.as_current():
                    distributed.wait(futures, timeout=2)
                return
            except TimeoutError:
                workers = self._client.scheduler_info(n_workers=-1)["workers"].values()
            if any(self._resource in worker["resources"] for worker in workers):
                last_seen = time.monotonic()
            elif time.monotonic() > last_seen + patience:
                raise Error(f"the cluster has lost every worker with {self._resource}")
        late = sum(not future.done() for future in futures)
        warnings.warn(f"{late} of the cluster's searches did not end in time", RuntimeWarning, 1)
