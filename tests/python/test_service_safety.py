"""Whom the service listens to, and its limits."""

import socket
from pathlib import Path

import pytest
from service import TOKEN, product, until

COMPUTE = '- einstein_v2("y[P] = x[P]", {"x": "float32[32]"})'


def test_it_listens_on_loopback_by_default(serve):
    server = serve()
    rows = [row.split() for row in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    listening = [row[1] for row in rows if row[3] == "0A" and row[1].endswith(f"{server.port:04X}")]
    assert listening == [f"0100007F:{server.port:04X}"]


def test_a_token(serve, tmp_path):
    (tmp_path / "token").write_bytes(f"{TOKEN}\r\n".encode("utf-16"))
    for server in serve(EINFORGE_TOKEN=TOKEN), serve("--token-file", tmp_path / "token"):
        for given in "", TOKEN, f"Bearer {TOKEN[:-1]}", f"Bearer {TOKEN}{TOKEN}", "Bearer ":
            for path, headers in ("/v1/jobs", {}), ("/", {"COMPUTE_V1": COMPUTE, "STEP": "1"}):
                assert (
                    server.request("GET", path, None, {"Authorization": given, **headers})[0] == 401
                )
        assert server.get("/v1/jobs", Authorization=f"bearer {TOKEN}") == {"jobs": []}
        assert server.get("/v1/health")["status"] == "ok" and "<title>" in server.get("/")


def test_wrong_usage(command):
    assert "16" in command("rest-server", "--port=0", status=1, EINFORGE_TOKEN="short").stderr
    assert "HTTP_PORT" in command("rest-server", status=2, HTTP_PORT="eighty").stderr
    assert "--max-body" in command("rest-server", "--port=0", "--max-body=0", status=2).stderr
    assert "--extern" in command("rest-server", "--port=0", "--extern=libm.so.6", status=2).stderr


@pytest.mark.parametrize(
    "headers, status",
    [
        ({"Origin": "http://localhost:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Host": "rebound.invalid", "Origin": "http://rebound.invalid"}, 403),
        ({"Host": "127.0.0.1.invalid"}, 403),
        ({"Content-Type": "text/plain"}, 415),
    ],
)
def test_other_origins_cannot_submit(serve, headers, status):
    server = serve()
    assert server.request("POST", "/v1/jobs", product(), headers)[0] == status
    if status == 403:
        assert (
            server.request("GET", "/", None, {"COMPUTE_V1": COMPUTE, "STEP": "9", **headers})[0]
            == 403
        )
    assert server.get("/v1/jobs", Origin=server.url) == {"jobs": []}
    assert "Access-Control-Allow-Origin" not in server.headers


def test_no_code_comes_over_the_network(serve, tmp_path):
    server = serve(DEFINES='{"twice(x)": "(2 * (x))"}')
    mark = tmp_path / "mark"
    for text, words in [
        (f"- open('{mark}', 'w'); " + COMPUTE[2:], "open"),
        (COMPUTE[:-1] + ', defines={"twice(x)": "2 * x"})', "defines"),
        (COMPUTE.replace("x[P]", "x[P].call(`twice`)"), "twice"),
        (COMPUTE.replace("x[P]", "getpid(x[P])"), "getpid"),
    ]:
        answer = server.get("/", COMPUTE_V1=text)
        assert answer.startswith("[ERROR] ") and words in answer
    assert not mark.exists()
    for field in "defines", "source", "plan", "debug":
        assert server.request("POST", "/v1/compile", product(**{field: ""}))[0] == 400


@pytest.mark.parametrize("backend", ["cpu", "cuda", "vulkan"])
def test_text_stays_in_its_comment(serve, backend):
    server = serve("--backend", backend)
    escapes = ["*/ ESCAPED", "\\r ESCAPED", "\\n# ESCAPED", "\\u2028 ESCAPED", "??/", "\\\\"]
    for escape in escapes:
        escape = escape.replace("\\r ", "\\r# ")
        texts = [
            COMPUTE.replace('x[P]"', f'x[P] # {escape}"'),
            f"{COMPUTE} # {escape[:-1] or escape}",
        ]
        sources = [server.get("/", COMPUTE_V1=text) for text in texts]
        program = f"y[M, N] +=! a[M, K] * b[K, N] # {escape.encode().decode('unicode_escape')}"
        sources.append(server.request("POST", "/v1/compile", product(program=program))[1]["source"])
        for source in sources:
            assert source.startswith("// GLOBALS"), source
            for line in source.splitlines():
                assert "ESCAPE" not in line or line.startswith("//")
                assert not (line.startswith("//") and line.endswith(("\\", "??/")))


def test_limits(serve):
    server = serve("--max-body=2KB", "--max-queue=2", "--max-tensors=1MB")

    def refusal(*request):
        status, answer = server.request(*request)
        return status, answer["error"]["field"]

    assert refusal("POST", "/v1/compile", product(program="#" * 300_000)) == (413, "body")
    assert refusal("GET", "/", None, {"COMPUTE_V1": "#" * 70_000}) == (413, "headers")
    assert refusal("POST", "/v1/compile", product(10_000)) == (413, "program")
    first, _ = (server.submit(product(rows, seconds=500)) for rows in (8, 9))
    assert refusal("POST", "/v1/jobs", product(10, seconds=500)) == (429, "queue")
    status, text = server.request("GET", "/", None, {"COMPUTE_V1": COMPUTE, "STEP": "5"})
    assert status == 429 and text.startswith("[ERROR] queue") and server.headers["Retry-After"]
    assert server.request("POST", "/v1/jobs", product(9, seconds=500))[0] == 200
    server.request("DELETE", f"/v1/jobs/{first}")
    server.submit(product(10, seconds=500))


def test_idle_connections_are_limited_and_hold_nobody_up(serve):
    server = serve()
    idle = [socket.create_connection(("127.0.0.1", server.port)) for _ in range(255)]
    assert server.get("/v1/health")["status"] == "ok"
    idle += [socket.create_connection(("127.0.0.1", server.port)) for _ in range(5)]
    assert server.request("GET", "/v1/health")[0] == 429
    for connection in idle:
        connection.close()
    until(lambda: server.request("GET", "/v1/health")[0] == 200)


def test_slow_planning_is_stopped(serve):
    server = serve("--max-plan-seconds=0.001")
    status, answer = server.request("POST", "/v1/compile", product())
    assert status == 413 and "more than 0.001 s" in answer["error"]["message"]
