"""The queue, through kills and a full disk."""

import os
import resource
import signal
from pathlib import Path

from service import children_of, product, until

WIDE = product(700, program="t[M, N] +=! a[M, K] * b[K, N]\ny[M] >=! tanh(t[M, N])")


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def test_equal_jobs_merge_and_the_cpu_takes_one_at_a_time(serve):
    server = serve()
    first, second = (server.submit({**WIDE, "seconds": seconds}) for seconds in (500, 501))
    on_device = server.submit(product(backend="opencl", trials=2))
    status, again = server.request("POST", "/v1/jobs", {"backend": "CPU", **WIDE, "seconds": 500.0})
    assert (status, again["id"]) == (200, first)

    server.measuring(first)
    assert [server.job(number)["state"] for number in (second, on_device)] == ["queued"] * 2
    (worker,) = children_of(server.process.pid)
    assert server.request("POST", "/v1/compile", product(5))[0] == 200
    for number in second, first:
        assert server.request("DELETE", f"/v1/jobs/{number}")[1]["state"] == "cancelled"
    until(lambda: not is_alive(worker))
    assert server.get("/v1/records")["records"], "a cancelled job keeps what it found"
    assert server.finished(on_device)["state"] == "done"
    assert server.request("DELETE", f"/v1/jobs/{on_device}")[1]["state"] == "done"
    assert server.submit({**WIDE, "seconds": 500}) > on_device


def test_jobs_survive_a_kill_and_resume(serve):
    server = serve()
    done = server.finished(server.submit(product(9, trials=2)))
    running, queued = server.submit({**WIDE, "trials": 60}), server.submit(product(8, trials=2))
    server.measuring(running, 3)
    workers = children_of(server.process.pid)
    server.stop(signal.SIGKILL)
    until(lambda: not any(map(is_alive, workers)))

    server.start()
    assert server.job(done["id"]) == done
    assert server.job(running)["progress"]["trials"] >= 1
    assert server.get(f"/v1/jobs/{running}/records")["records"]
    job = server.finished(running)
    assert job["state"] == "done" and 3 < job["progress"]["trials"] <= 60
    trials = [point["trials"] for point in job["curve"]]
    assert trials == sorted(trials)
    assert server.finished(queued)["state"] == "done"


def test_a_dead_worker_fails_only_its_job(serve):
    server = serve()
    first, second = server.submit({**WIDE, "seconds": 500}), server.submit(product(trials=2))
    server.measuring(first)
    os.kill(*children_of(server.process.pid), signal.SIGSEGV)
    job = server.finished(first)
    assert job["state"] == "failed" and "signal 11" in job["error"]
    assert server.finished(second)["state"] == "done"


def test_a_hung_worker_is_stopped(serve):
    server = serve("--max-plan-seconds=3")
    number = server.submit({**WIDE, "seconds": 3})
    os.kill(until(lambda: children_of(server.process.pid))[0], signal.SIGSTOP)
    assert "past its time" in server.finished(number)["error"]


def test_a_job_cannot_take_more_memory_than_its_cap(serve):
    server = serve("--max-memory=300MB")
    job = server.finished(server.submit(product(1_500_000, trials=2)))
    assert job["state"] == "failed" and "memory" in job["error"], job
    assert server.finished(server.submit(product(trials=2)))["state"] == "done"


def test_a_full_disk_fails_requests_and_loses_no_job(serve):
    server = serve()
    running, queued = server.submit({**WIDE, "trials": 12}), server.submit(product(8, trials=2))
    server.measuring(running)
    # Past this limit a write fails, as it does on a full disk.
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    for request in ("POST", "/v1/jobs", product(9)), ("DELETE", f"/v1/jobs/{queued}"):
        status, answer = server.request(*request)
        assert (status, answer["error"]["field"]) == (507, "storage")
    until(lambda: not children_of(server.process.pid))
    assert [job["state"] for job in server.get("/v1/jobs")["jobs"]] == ["queued", "running"]

    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert [server.finished(number)["state"] for number in (running, queued)] == ["done"] * 2
    server.stop()
    server.start()
    assert [job["state"] for job in server.get("/v1/jobs")["jobs"]] == ["done"] * 2


def test_the_jobs_file_is_not_shared_or_replaced(serve, command, tmp_path):
    server = serve()
    start = "rest-server", "--port=0", "--jobs-file"
    assert "another process" in command(*start, server.folder / "jobs.sqlite", status=1).stderr
    assert "in use" in command("rest-server", f"--port={server.port}", status=1).stderr
    Path("notes").write_text("a user's notes")
    assert "not an einforge jobs file" in command(*start, "notes", status=1).stderr
    assert Path("notes").read_text() == "a user's notes"
