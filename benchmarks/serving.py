"""The tuning service on loopback: cached requests from 32 clients, and jobs through 20 kills."""

import asyncio
import json
import random
import re
import sys
import tempfile
import threading
import time
from http.client import HTTPException
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests/python"))
from service import Server, product

CLIENTS, PROGRAMS, SECONDS, KILLS = 32, 50, 10, 20


def antares_request(rows: int) -> bytes:
    types = {"a": f"float32[{rows}, 256]", "b": "float32[256, 256]"}
    text = f'- einstein_v2("y[M, N] +=! a[M, K] * b[K, N]", {json.dumps(types)})'
    return f"GET / HTTP/1.1\r\nCOMPUTE_V1: {text}\r\n\r\n".encode()


def api_request(rows: int) -> bytes:
    body = json.dumps(product(rows))
    headers = f"Content-Type: application/json\r\nContent-Length: {len(body)}"
    return f"POST /v1/compile HTTP/1.1\r\n{headers}\r\n\r\n{body}".encode()


async def load(port: int, requests: list[bytes], reconnects: bool) -> tuple[float, int]:
    """Requests a second, and how many answers differed from the first to the same request."""
    answers: dict[bytes, bytes] = {}
    outcomes: list[bool] = []

    async def client(plan: list[bytes], until: float) -> None:
        writer = None
        for request in plan:
            if time.monotonic() > until:
                break
            if writer is None or reconnects:
                reader, writer = await asyncio.open_connection("127.0.0.1", port)
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.findall(rb"Content-Length: (\d+)", head)[0]))
            is_source = head.startswith(b"HTTP/1.1 200") and b"// GLOBALS" in body
            outcomes.append(is_source and answers.setdefault(request, body) == body)
            if reconnects:
                writer.close()
        if writer is not None:
            writer.close()

    await client(requests, float("inf"))
    plans = [random.choices(requests, k=50_000) for _ in range(CLIENTS)]
    start = time.monotonic()
    await asyncio.gather(*(client(plan, start + SECONDS) for plan in plans))
    return (len(outcomes) - len(requests)) / (time.monotonic() - start), outcomes.count(False)


def measure_load(server: Server) -> None:
    print("| Route | Connections | Requests a second | Errors | Peak, MB |\n|---|---|--:|--:|--:|")
    for name, make in ("Antares's", antares_request), ("`/v1/compile`", api_request):
        for reconnects in False, True:
            requests = [make(8 + rows) for rows in range(PROGRAMS)]
            rate, errors = asyncio.run(load(server.port, requests, reconnects))
            status = Path(f"/proc/{server.process.pid}/status").read_text()
            peak = int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) / 1000
            kind = "one a request" if reconnects else "kept alive"
            print(f"| {name} | {kind} | {rate:,.0f} | {errors} | {peak:.0f} |", flush=True)


def measure_kills(server: Server) -> None:
    accepted: dict[int, str] = {}
    is_over = threading.Event()

    def submit() -> None:
        for rows in range(8, 10**6):
            if is_over.wait(0.05):
                return
            order = product(rows, trials=2)
            try:
                status, job = server.request("POST", "/v1/jobs", order)
            except (OSError, HTTPException):
                continue
            if status == 201:
                assert job["id"] not in accepted
                accepted[job["id"]] = order["inputs"]

    submitter = threading.Thread(target=submit)
    submitter.start()
    for _ in range(KILLS):
        time.sleep(random.uniform(0.01, 1.5))
        server.stop()
        server.start()
    is_over.set()
    submitter.join()
    jobs = {number: server.finished(number) for number in accepted}
    done = sum(
        job["state"] == "done" and job["subject"]["inputs"] == accepted[number]
        for number, job in jobs.items()
    )
    print(f"\nOver {KILLS} kills it accepted {len(accepted)} jobs, and finished {done} of them.")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        server = Server(folder)
        try:
            measure_load(server)
            measure_kills(server)
        finally:
            server.stop()


if __name__ == "__main__":
    main()
