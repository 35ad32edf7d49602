"""What runs on a worker. Measuring is done by a child process, on cores reserved for it."""

import contextlib
import fcntl
import functools
import json
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from _einforge_command import native_command
from einforge._errors import Error


def run_command(
    words: list[str], given: str = "", made: Path | None = None, *, on_worker: bool = False
) -> str:
    """A failure counts only if it has not `made` that file."""
    variables = dict(os.environ)
    if on_worker:
        # Dask sets this to 1 for its workers, but a measurement has cores reserved for it.
        variables.pop("OMP_NUM_THREADS", None)
    done = subprocess.run(
        [native_command(), *words],
        input=given,
        env=variables,
        capture_output=True,
        text=True,
        errors="replace",
    )
    if done.returncode != 0 and not (made and made.exists()):
        reason = done.stderr.strip().removeprefix("einforge: ") or f"status {done.returncode}"
        raise Error(f"on {socket.gethostname()}: {reason}")
    return done.stdout


def _ask(request: dict[str, Any]) -> dict[str, Any]:
    given = json.dumps({**request, "parent": os.getpid()})
    reply = json.loads(run_command(["worker"], given, on_worker="threads" in request))
    if "error" in reply:
        raise Error(f"on {socket.gethostname()}: {reply['error']['message']}")
    return dict(reply)


def describe(target: dict[str, Any]) -> dict[str, Any]:
    """This machine's key for a backend and its threads, or an obstacle to measuring them."""
    return _ask({**target, "action": "machine"})


@functools.cache
def _host() -> str:
    """Containers on one machine have names of their own, but share its cores."""
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


def _device_name(device: str) -> str:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", os.environ.get("HIP_VISIBLE_DEVICES", ""))
    return f"{device}-{visible.partition(',')[0]}".replace("/", "-")


def places(found: dict[str, Any]) -> list[str]:
    """The cores or the device that this worker could reserve, each after its host."""
    is_cpu = found["device"] == "cpu"
    names = sorted(os.sched_getaffinity(0)) if is_cpu else [_device_name(found["device"])]
    return [f"{_host()} {name}" for name in names]


def _lock(name: str, held: contextlib.ExitStack) -> bool:
    """The system frees a lock when its process dies."""
    folder = Path(tempfile.gettempdir(), f"einforge-reserved-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    descriptor = os.open(folder / name, os.O_CREAT | os.O_RDONLY | os.O_NOFOLLOW, 0o600)
    held.callback(os.close, descriptor)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextlib.contextmanager
def reserved(target: dict[str, Any], threads: int = 1) -> Iterator[None]:
    """Waits for cores, and the device, that no other worker of this host is measuring on."""
    allowed = os.sched_getaffinity(0)
    count = min(max(target.get("threads", 1), threads), len(allowed))
    device = "cpu" if "threads" in target else describe(target)["device"]
    while True:
        with contextlib.ExitStack() as held:
            cores: list[int] = []
            if device == "cpu" or _lock(_device_name(device), held):
                for core in sorted(allowed):
                    if len(cores) < count and _lock(str(core), held):
                        cores.append(core)
            if len(cores) == count:
                # This binds only the calling thread, and the processes that it starts.
                held.callback(os.sched_setaffinity, 0, allowed)
                os.sched_setaffinity(0, cores)
                yield
                return
        time.sleep(0.02 + os.getpid() % 17 / 500)


def tune(target: dict[str, Any], order: dict[str, Any]) -> dict[str, Any]:
    with reserved(target):
        return _ask({**order, "action": "tune"})


def bench(words: list[str], shard: str, target: dict[str, Any], threads: int) -> Any:
    with tempfile.TemporaryDirectory() as folder, reserved(target, threads):
        results = Path(folder, "results.json")
        flags = ["--shard", shard, "--backend", target["backend"], "--output", str(results)]
        flags += ["--cpu-threads", str(target["threads"])] if "threads" in target else []
        run_command(["bench", *words, *flags], made=results, on_worker=True)
        return json.loads(results.read_text())
