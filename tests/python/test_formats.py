"""What users stored with the first release still opens. The files in data/formats never change."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import placed
import pytest
from service import PRODUCT, Server

import einforge
from einforge import tir

STORED = Path(__file__).with_name("data") / "formats"
TYPES = {"a": "float32[rows:48, 40]", "b": "float32[40, 56]"}
(RECORD,) = json.loads((STORED / "records.json").read_text())["records"]


def exported(command, **variables):
    return json.loads(command("records", "export", "/dev/stdout", **variables).stdout)["records"]


@pytest.mark.parametrize("name", ["records.sqlite", "records.json"])
def test_records(command, name):
    command("records", "import", STORED / name, EINFORGE_CACHE_DIR="cache")
    assert exported(command, EINFORGE_CACHE_DIR="cache") == [RECORD]


def test_a_program_still_has_the_key_of_its_record(command):
    Path("p.ein").write_text(PRODUCT)
    inputs = [f"--input={name}={kind}" for name, kind in TYPES.items()]
    command("tune", "p.ein", *inputs, "--trials=1", EINFORGE_CACHE_DIR="cache")
    (record,) = exported(command, EINFORGE_CACHE_DIR="cache")
    assert (record["group"], record["family"]) == (RECORD["group"], RECORD["family"])


@pytest.mark.filterwarnings("error" if os.uname().machine == "x86_64" else "ignore")
@pytest.mark.parametrize("name", ["plan.json", "table.json"])
def test_plans_and_tables(name, monkeypatch):
    monkeypatch.setenv("EINFORGE_ARCH_LIST", "avx2,neon")
    kernel = einforge.compile(PRODUCT, TYPES, plan=STORED / name)
    for rows in 1, 50:
        assert (kernel(np.ones((rows, 40), "f"), np.ones((40, 56), "f")) == 40).all()


def test_jobs(tmp_path):
    shutil.copy(STORED / "jobs.sqlite", tmp_path)
    server = Server(tmp_path)
    try:
        assert server.job(1)["state"] == "done" and server.job(1)["progress"]["trials"] == 3
        assert len(server.get("/v1/jobs/2/records")["records"]) == 1
        assert server.job(2)["seconds"] == 100 and server.job(2)["curve"]
        assert server.job(3)["subject"]["inputs"][0] == {"name": "a", "type": "float32[9, 40]"}
    finally:
        server.stop()


def test_a_saved_gradient():
    kernel = einforge.load(STORED / "gradient.einforge")
    assert kernel(np.array([1, 2, 3], "f"), np.ones(3, "f")).tolist() == [2, 8, 18]


def test_a_trace():
    case = placed.matmul()
    tir.Trace.apply_json_to_schedule((STORED / "trace.json").read_text(), case.sch)
    assert case.extents("C") == [2, 5, 2, 6, 7]
    case.check()


def test_saved_source(command):
    assert "Checked: True" in command("eval", STORED / "kernel.txt", "--check").stdout


def test_results_and_curves(command):
    assert (
        "scale"
        in command(
            "diff", STORED / "results.json", STORED / "results.csv", "--threshold=1000"
        ).stdout
    )
    command("plot", "curve", STORED / "curve.json", "-o", "curve.svg")
    assert "<svg" in Path("curve.svg").read_text()
