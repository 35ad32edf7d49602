"""A tuning service on a free port of loopback."""

import http.client
import json
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

COMMAND = os.environ.get("TEST_SERVER") or Path(sys.executable).with_name("einforge")
TOKEN = "a-token-for-these-tests"
PRODUCT = "y[M, N] +=! a[M, K] * b[K, N]"


def product(rows=48, **fields):
    types = {"a": f"float32[{rows}, 40]", "b": "float32[40, 56]"}
    inputs = [{"name": name, "type": kind} for name, kind in types.items()]
    return {"program": PRODUCT, "inputs": inputs, **fields}


def until(test, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := test()):
        assert time.monotonic() < deadline
        time.sleep(0.03)
    return found


def children_of(pid):
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, parent = path.read_text().rpartition(")")[2].split()[:2]
        except OSError:
            continue
        if int(parent) == pid and state != "Z":
            found.append(int(path.parent.name))
    return found


class Server:
    def __init__(self, folder, *flags, **variables):
        self.folder, self._flags, self._variables = Path(folder), flags, variables
        self.port = 0
        self.start()

    def start(self):
        command = [COMMAND, "rest-server", *self._flags]
        self.process = subprocess.Popen(
            [*command, "--port", str(self.port), "--cache-dir", self.folder],
            env={**os.environ, **self._variables},
            stdout=subprocess.PIPE,
            text=True,
        )
        with self.process.stdout as output:
            self.url = re.fullmatch(r"Listening on (.*)/\n", output.readline())[1]
        self.port = int(self.url.rpartition(":")[2])

    def stop(self, number=signal.SIGKILL):
        self.process.send_signal(number)
        return self.process.wait(30)

    def request(self, method, path, body=None, headers=None):
        """The status, and the body as JSON or as text."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=90)
        sent = {} if body is None else {"Content-Type": "application/json"}
        data = body if isinstance(body, bytes | None) else json.dumps(body)
        try:
            connection.request(method, path, data, sent | (headers or {}))
            response = connection.getresponse()
            text = response.read().decode()
        finally:
            connection.close()
        self.headers = response.headers
        is_json = response.headers["Content-Type"] == "application/json" and text
        return response.status, json.loads(text) if is_json else text

    def get(self, path, **headers):
        status, body = self.request("GET", path, headers=headers)
        assert status == 200, body
        return body

    def submit(self, order):
        status, job = self.request("POST", "/v1/jobs", order)
        assert status == 201, job
        return job["id"]

    def job(self, number):
        return self.get(f"/v1/jobs/{number}")

    def finished(self, number):
        job = self.job(number)
        while job["state"] in ("queued", "running"):
            job = self.get(f"/v1/jobs/{number}?revision={job['revision']}&wait=30")
        return job

    def measuring(self, number, trials=1):
        return until(lambda: (job := self.job(number))["progress"]["trials"] >= trials and job)
