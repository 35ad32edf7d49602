"""EINFORGE_SERVER."""

import http.server
import json
import socket
import threading
import warnings
from pathlib import Path

import numpy as np
import pytest
from service import PRODUCT, TOKEN

import einforge

A, B = (np.random.default_rng(0).random(shape, "f") for shape in ((70, 96), (96, 200)))


def compiled(**options):
    kernel = einforge.compile(PRODUCT, {"a": A}, constants={"b": B}, **options)
    np.testing.assert_allclose(kernel(A), A @ B, rtol=1e-5)
    return kernel


@pytest.fixture(autouse=True)
def _own_records(monkeypatch, tmp_path):
    monkeypatch.setenv("EINFORGE_CACHE_DIR", str(tmp_path / "client"))


@pytest.fixture
def impostor(monkeypatch):
    """A server that answers with what `answer` gives for the request's body."""
    started = []

    def start(answer):
        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                body = answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
                self.send_response(200)
                self.end_headers()
                self.wfile.write(body if isinstance(body, bytes) else json.dumps(body).encode())

        started.append(http.server.HTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=started[-1].serve_forever, args=[0.02]).start()
        monkeypatch.setenv("EINFORGE_SERVER", f"127.0.0.1:{started[-1].server_port}")

    yield start
    for server in started:
        server.shutdown()
        server.server_close()


def record_with(choices):
    def answer(request):
        assert set(request) == {"machine", "groups"}
        record = {"group": request["groups"][0], "machine": request["machine"], "choices": choices}
        numbers = dict.fromkeys(["points", "seconds", "model_seconds", "trials", "time"], 1)
        return {"records": [{**record, **numbers, "family": "", "summary": ""}]}

    return answer


@pytest.mark.filterwarnings("error")
def test_tune_runs_there_and_others_get_the_plan(serve, monkeypatch, tmp_path, command):
    server = serve(EINFORGE_TOKEN=TOKEN)
    monkeypatch.setenv("EINFORGE_SERVER", server.url + "/")
    monkeypatch.setenv("EINFORGE_TOKEN", TOKEN)
    tuned = compiled(tune=4)
    job = server.get("/v1/jobs/1", Authorization=f"Bearer {TOKEN}")
    assert job["state"] == "done" and job["seconds"] == 4
    assert job["subject"]["constants"] == [{"name": "b", "type": "float32[96, 200]"}]
    assert json.loads(tuned.plan) == server.get("/v1/jobs/1/plan", Authorization=f"Bearer {TOKEN}")
    assert "1 record" in command("records", "list").stdout

    monkeypatch.setenv("EINFORGE_CACHE_DIR", str(tmp_path / "colleague"))
    assert compiled().plan == tuned.plan

    Path("p.ein").write_text(PRODUCT)
    inputs = "-i", "a=float32[9, 8]", "-i", "b=float32[8, 40]"
    assert "Measured 3 candidates" in command("tune", "p.ein", *inputs, "--trials=3").stdout
    assert server.get("/v1/jobs/2", Authorization=f"Bearer {TOKEN}")["trials"] == 3


@pytest.mark.filterwarnings("error")
def test_its_record_changes_the_plan(impostor):
    model = compiled().plan
    impostor(record_with({"0:threads": [0], "0:tile": [1, 1, 1]}))
    assert compiled().plan != model


@pytest.mark.parametrize("option", [[], [-1], [2**62] * 9])
def test_a_record_that_makes_no_sense_changes_nothing(impostor, option):
    model = compiled().plan
    impostor(record_with(dict.fromkeys(("0:tile", "0:threads", "99:tile", "", "x"), option)))
    assert compiled().plan == model


@pytest.mark.parametrize(
    "answer", [b"<html>", b"[" * 100_000, {"records": 3}, {"records": [{"group": "g"}]}], ids=type
)
def test_a_bad_answer_costs_a_warning(impostor, answer):
    impostor(lambda request: answer)
    with pytest.warns(RuntimeWarning, match="is not used"):
        compiled()


@pytest.mark.parametrize("listens, reason", [(False, "refused"), (True, "did not answer in time")])
def test_a_server_that_is_down_costs_one_warning(monkeypatch, listens, reason):
    with socket.socket() as silent, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        silent.bind(("127.0.0.1", 0))
        if listens:
            silent.listen()
        monkeypatch.setenv("EINFORGE_SERVER", f"http://localhost:{silent.getsockname()[1]}")
        for seconds in 0, 2, 0:
            compiled(tune=seconds)
    about = [str(each.message) for each in caught if "server" in str(each.message)]
    assert len(about) == 1 and reason in about[0]


def test_another_kind_of_machine_tunes_for_itself(serve, monkeypatch, command):
    server = serve(EINFORGE_NUM_THREADS="1")
    monkeypatch.setenv("EINFORGE_SERVER", server.url)
    monkeypatch.setenv("EINFORGE_NUM_THREADS", "2")
    with pytest.warns(RuntimeWarning, match="at most 1 threads.*the search runs here"):
        compiled(tune=3)
    assert (
        server.get("/v1/jobs") == {"jobs": []} and "1 record" in command("records", "list").stdout
    )


@pytest.mark.parametrize("address", ["https://localhost", "localhost:port", "http://", "[::1"])
def test_a_bad_address_is_refused(monkeypatch, address):
    monkeypatch.setenv("EINFORGE_SERVER", address)
    with pytest.raises(einforge.Error, match="EINFORGE_SERVER must be like"):
        compiled()
