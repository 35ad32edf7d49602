"""What the service answers."""

import json
import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from service import PRODUCT, Server, product, until

import einforge

COMPUTE = '- einstein_v2("y[P] = x[P%32] * 2 where P in 4096", {"x": "float32[32]"})'


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    started = Server(tmp_path_factory.mktemp("server"))
    yield started
    assert started.stop(signal.SIGTERM) == 0


def test_source_and_plan_are_those_of_compile(server):
    status, answer = server.request("POST", "/v1/compile", product())
    kernel = einforge.compile(PRODUCT, {"a": "float32[48, 40]", "b": "float32[40, 56]"})
    assert status == 200
    assert (answer["source"], answer["plan"]) == (kernel.source, kernel.plan)
    assert answer["explanation"].strip() in kernel.explain()


def test_every_backend_that_is_offered_has_source(server):
    names = server.get("/v1/backends")["backends"]
    assert {"cpu", "cuda", "hip", "opencl", "metal"} <= set(names)
    for name in names:
        status, answer = server.request("POST", "/v1/compile", product(backend=name))
        assert status == 200 and "GLOBALS" in answer["source"], (name, answer)


def test_a_job_gives_a_plan_source_and_records(server, command):
    number = server.submit(product(50, trials=6))
    job = server.finished(number)
    assert (job["state"], job["progress"]["trials"], job["progress"]["fraction"]) == ("done", 6, 1)
    assert job["curve"][-1]["seconds"] == job["progress"]["seconds"] > 0
    assert number in [each["id"] for each in server.get("/v1/jobs?state=done")["jobs"]]
    assert number not in [each["id"] for each in server.get(f"/v1/jobs?before={number}")["jobs"]]

    a, b = np.random.default_rng(0).random((50, 40), "f"), np.ones((40, 56), "f")
    plan = json.dumps(server.get(f"/v1/jobs/{number}/plan"))
    kernel = einforge.compile(PRODUCT, {"a": a, "b": b}, plan=plan)
    np.testing.assert_allclose(kernel(a, b), a @ b, rtol=1e-5)
    assert server.get(f"/v1/jobs/{number}/source") == kernel.source
    assert server.request("POST", "/v1/compile", product(50))[1]["plan"] == kernel.plan

    records = server.get(f"/v1/jobs/{number}/records")
    (record,) = records["records"]
    assert record in server.get("/v1/records")["records"]
    for machine, found in (job["machine"], [record]), ("another", []):
        lookup = {"machine": machine, "groups": [record["group"], "unknown"]}
        assert server.request("POST", "/v1/records/lookup", lookup)[1]["records"] == found
    Path("records.json").write_text(json.dumps(records))
    assert "Stored 1 of 1" in command("records", "import", "records.json", "--cache-dir=.").stdout


def test_antares_clients(server):
    untuned = server.get("/", COMPUTE_V1=COMPUTE)
    assert untuned.startswith("// GLOBALS: x:float32[32] -> y:float32[4096]")
    assert "x[P%32]" in untuned and "Saved Perf" not in untuned

    blocker = server.submit(product(seconds=500))
    for _ in range(2):
        assert server.get("/", COMPUTE_V1=COMPUTE, STEP="3").startswith("[Async Task Has Been")
    assert server.get("/", STEP="@").splitlines()[1:] == [f"Steps: 3; Exprs: {COMPUTE}"]
    waiting = server.get("/", COMPUTE_V1=COMPUTE, STEP="0")
    assert "Saved Perf = -1.000000e+00 sec / run; Step Produced = 0; Planned Steps = 3;" in waiting

    server.request("DELETE", f"/v1/jobs/{blocker}")
    until(lambda: not server.get("/", STEP="@"))
    tuned = server.get("/", COMPUTE_V1=COMPUTE)
    assert tuned.endswith("// Antares Tuning Completed in 3 steps.\n")
    assert float(re.search(r"Saved Perf = (\S+)", tuned)[1]) > 0


@pytest.mark.parametrize(
    "headers, words",
    [
        ({"COMPUTE_V1": COMPUTE.replace("x[P%32]", "z[P]")}, "COMPUTE_V1: .*'z'"),
        ({"COMPUTE_V1": "- print(1)"}, "COMPUTE_V1"),
        ({"COMPUTE_V1": COMPUTE, "STEP": "many"}, "STEP: .*'many'"),
        ({"COMPUTE_V1": COMPUTE, "STEP": "-1"}, "STEP"),
        ({"STEP": "5"}, "COMPUTE_V1: it is missing"),
    ],
)
def test_antares_errors_keep_their_form(server, headers, words):
    assert re.match(r"\[ERROR\] " + words, server.get("/", **headers))


@pytest.mark.parametrize(
    "body, status, field",
    [
        (b"{", 400, "body"),
        (b"\xff", 400, "body"),
        (b"[" * 100_000, 400, "body"),
        ([], 400, "body"),
        ({}, 400, "program"),
        ({"program": 3}, 400, "program"),
        (product(programme=""), 400, "programme"),
        (product(inputs={}), 400, "inputs"),
        (product(inputs=[{"name": "a"}]), 400, "inputs[0].type"),
        (product(inputs=[{"name": "a", "type": "float33[4]"}]), 422, "inputs[0].type"),
        (product(constants=[{"name": "c", "type": "float32[4"}]), 422, "constants[0].type"),
        (product(outputs=["y", 1]), 400, "outputs[1]"),
        (product(outputs=["z"]), 422, "program"),
        (product(gradients=[[-1]]), 400, "gradients"),
        (product(gradients=[[7]]), 422, "program"),
        (product(seconds=0), 400, "seconds"),
        (product(seconds=1e9), 413, "seconds"),
        (product(trials=1.5), 400, "trials"),
        (product(threads=0), 400, "threads"),
        (product(threads=1024), 409, "backend"),
        (product(backend="cdua"), 422, "backend"),
        (product(backend="interpreter"), 422, "backend"),
        (product(backend="metal"), 409, "backend"),
        (product(machine="another"), 409, "machine"),
        (product(10**9), 413, "program"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_order_is_refused_by_its_field(server, body, status, field):
    got, answer = server.request("POST", "/v1/jobs", body)
    assert (got, answer["error"]["field"]) == (status, field), answer
    assert answer["error"]["message"].startswith(field)


def test_a_mistake_has_its_place(server):
    order = product(program="t[M, K] = a[M, K]\ny[M, K] = t[M, K] + c[K]")
    status, answer = server.request("POST", "/v1/compile", order)
    assert (status, answer["error"]["line"], answer["error"]["column"]) == (422, 2, 21)


@pytest.mark.parametrize(
    "method, path, status, field",
    [
        ("GET", "/v1/jobs/999999", 404, "id"),
        ("GET", "/v1/jobs/first/plan", 400, "id"),
        ("GET", "/v1/jobs?limit=0", 400, "limit"),
        ("GET", "/v1/jobs?state=%ff%", 400, "state"),
        ("GET", "/v1/jobs?stat=done", 400, "stat"),
        ("GET", "/v1/nothing", 404, "path"),
        ("GET", "/nothing", 404, "path"),
        ("PUT", "/v1/jobs", 405, "method"),
        ("POST", "/", 405, "method"),
    ],
)
def test_a_bad_target_is_refused(server, method, path, status, field):
    got, answer = server.request(method, path)
    assert (got, answer["error"]["field"]) == (status, field)


def test_the_forms_of_http(server):
    def exchange(data):
        with socket.create_connection(("127.0.0.1", server.port), 30) as connection:
            connection.sendall(data)
            connection.shutdown(socket.SHUT_WR)
            return connection.makefile("rb").read().decode()

    health = b"GET /v1/health HTTP/1.1\r\n\r\n"
    assert exchange(health * 3).count('"status":"ok"') == 3
    assert exchange(b"HEAD /v1/health HTTP/1.1\r\n\r\n").endswith("\r\n\r\n")
    assert exchange(b"hello\r\n\r\n").startswith("HTTP/1.1 400")
    start = b"POST /v1/records/lookup HTTP/1.1\r\nContent-Type: application/json\r\n"
    chunks = b'Transfer-Encoding: chunked\r\n\r\n5\r\n{"mac\r\n9\r\nhine":""}\r\n0\r\n\r\n'
    answer = exchange(start + b"Expect: 100-continue\r\n" + chunks)
    assert re.match(r"HTTP/1.1 100 Continue\s+HTTP/1.1 200", answer)
    assert exchange(start + b"Content-Length: 9\r\n\r\n{").startswith("HTTP/1.1 400")


def test_equal_requests_share_one_worker(server):
    def planned():
        return int(re.search(r'plans_total\{from="worker"\} (\d+)', server.get("/v1/metrics"))[1])

    before = planned()
    with ThreadPoolExecutor(16) as pool:
        answers = list(
            pool.map(lambda _: server.request("POST", "/v1/compile", product(7)), range(64))
        )
    assert all(answer == (200, answers[0][1]) for answer in answers)
    assert planned() == before + 1
    samples = [line for line in server.get("/v1/metrics").splitlines() if line[0] != "#"]
    assert all(re.fullmatch(r'\w+(\{\w+="\w+"\})? \d+', line) for line in samples)


@pytest.mark.parametrize("examples", [10, pytest.param(300, marks=pytest.mark.slow)])
def test_schemathesis_finds_nothing(serve, tmp_path, examples):
    server = serve("--max-seconds", "1")
    checks = (
        "not_a_server_error,status_code_conformance,content_type_conformance,"
        "response_schema_conformance,negative_data_rejection,unsupported_method"
    )
    command = [Path(sys.executable).with_name("schemathesis"), "run", "--checks", checks]
    command += ["--max-examples", str(examples), "--seed", "1", "--request-timeout", "60"]
    command += [] if examples > 10 else ["--phases", "examples,fuzzing"]
    done = subprocess.run(
        [*command, f"{server.url}/v1/openapi.json"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    metrics = server.get("/v1/metrics")
    assert 'status="201"' in metrics and 'status="5' not in metrics
