"""`einforge diff` and `plot`, on results that are written here."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest

STEADY = [1.0, 1.01, 1.005, 1.02, 1.002, 1.012, 1.5]
ROOFS = {"unit": "float32", "peak": 1e11, "level": "L2", "bandwidth_L2": 5e10, "isa": "avx2"}


def row(name, seconds, shape=STEADY, **fields):
    return {"name": name, "samples": [seconds * factor for factor in shape], **fields}


def save(path, *rows, cpu="Quartz 9", version=1):
    machine = {"cpu": cpu, "cores": 4, "software": "einforge 0.1.0"}
    document = {"version": version, "kind": "benchmark", "machine": machine, "rows": rows}
    Path(path).write_text(json.dumps(document, indent=1))
    return path


def verdicts(report):
    lines = report.split("\n\n")[0].splitlines()[1:]
    return {cells[0]: cells[-1] for cells in (re.split(r"  +", line) for line in lines)}


def texts_in(svg):
    """matplotlib draws text as outlines, each after a comment with its words."""
    builder = ElementTree.TreeBuilder(insert_comments=True)
    root = ElementTree.parse(svg, ElementTree.XMLParser(target=builder)).getroot()
    return [node.text.strip() for node in root.iter() if node.tag is ElementTree.Comment]


def test_diff_gives_each_case_a_verdict(command):
    names = ["same", "slower", "faster", "noisy", "gone", "breaks"]
    old = save("old.json", *(row(name, 1e-3) for name in names), {"name": "was", "error": "no"})
    new = save(
        "new.json",
        row("same", 1.03e-3),
        row("slower", 1.2e-3),
        row("faster", 0.5e-3),
        row("noisy", 1.06e-3, [1, 1, 1, 1, 1, 1.5, 2]),
        row("added", 1),
        row("same", 9, contender="NumPy"),
        row("was", 1),
        {"name": "breaks", "error": "out of luck"},
        cpu="Basalt 2",
    )
    done = command("diff", old, new, status=1)
    assert verdicts(done.stdout) == {
        "same": "same",
        "slower": "SLOWER",
        "faster": "faster",
        "noisy": "unsure",
        "added": "new",
        "was": "mended",
        "breaks": "FAILS",
        "gone": "missing",
    }
    assert re.search(r"slower +1.00 ms +1.20 ms +\+20.0%", done.stdout)
    assert "the old is Quartz 9, 4 cores, and the new is Basalt 2" in done.stdout
    assert "out of luck" in done.stdout and "2 regressions" in done.stderr


def test_only_a_regression_fails_diff(command):
    old = save("old.json", row("a", 1, threads=2), row("b", 1))
    new = save("new.json", row("a", 1.2, threads=1, params={"tune": 5}))
    command("diff", old, new, status=1)
    command("diff", new, old)
    report = command("diff", old, new, "--threshold", "25").stdout
    assert "ran with 'threads=2' now ran with 'threads=1 tune=5'" in report


def test_diff_reads_csv_that_a_spreadsheet_saved(command):
    old = save("old.json", row("a;b", 1.5e-3, params={"constants": "false"}), row("a;b", 1))
    lines = [
        "samples;name;param.constants;flops;cpu;cores;software;version",
        '0,003 0,003 0,003 3,0E-03 0,003;"a;b";FALSE;1,5E+09;Quartz 9;4;einforge;1',
        ";;;;;;;",
    ]
    Path("new.csv").write_text("\n".join(lines), encoding="utf-8-sig", newline="\r\n")
    report = command("diff", old, "new.csv", status=1).stdout
    assert re.search(r"a;b constants=false +1.50 ms +3.00 ms +\+100.0%.*SLOWER", report)


CSV = "name,samples,cpu,cores,software,version\n"


@pytest.mark.parametrize(
    "contents, message",
    [
        ([row("a", 1), {"name": "b"}], "'bad', row 2: the field 'samples' is missing"),
        ([row("a", -1)], "'bad', row 1: the field 'samples' must be"),
        ([row("a", 1, flops="many")], "'bad', row 1: the field 'flops' must be a number"),
        ([row("a", 1), row("a", 2)], "'bad', row 2: an earlier row is also 'a'"),
        ([row("b", 1)], "no case in common"),
        ('{"version": 2, "kind": "benchmark"}', "'bad' has format version 2, which is newer"),
        ('{"version": 1, "kind": "tuning_curve"}', "'bad': the field 'kind' must be"),
        ('{"version": 1,\n"kind": }', "'bad' is not valid JSON: parse error at line 2"),
        pytest.param("[" * 100_000, "'bad' is nested", id="deep"),
        ("", "'bad' is empty"),
        ("x,y\n1,2\n", "'bad' is not a benchmark's result"),
        (CSV + "a,1,c,4,s,1\nb,fast,c,4,s,1\n", "'bad', line 3: the field 'samples' must be"),
        (CSV + "a,1,c,4\n", "'bad', line 2: expected 6 cells, but there are 4"),
        (CSV + 'a,"1,c,4,s,1\n', "'bad', line 2: a quote is never closed"),
        (CSV + "a,1,c,4,s,2\n", "'bad' has format version 2, which is newer"),
    ],
)
def test_a_bad_result_names_its_row_and_field(command, contents, message):
    if isinstance(contents, str):
        Path("bad").write_text(contents)
    else:
        save("bad", *contents)
    assert message in command("diff", save("good.json", row("a", 1)), "bad", status=1).stderr


def test_speedups_over_the_fastest_peer(command):
    name = "$x^{<b>&"
    rows = [row("small", 2), row("small", 1, contender="NumPy"), row(name, 1)]
    rows += [row(name, 8, contender="NumPy"), row(name, 9, contender="eager")]
    Path("json.py").write_text("raise SystemExit('a module of the user was run')")
    command("plot", "speedups", save("race.json", *rows))
    texts = texts_in("speedups.svg")
    times = "\N{MULTIPLICATION SIGN}"
    assert {"NumPy", "eager", "small", f"0.50{times}", f"8.00{times}"} <= set(texts)
    assert texts.index("$x^{&lt;b&gt;&amp;") < texts.index("small")
    assert any(text.endswith(f"fastest peer: geometric mean 2.00{times}") for text in texts)


def test_speedups_of_one_run_over_another(command):
    files = save("plain.json", row("a", 3)), save("tuned.json", row("a", 2, params={"tune": "5"}))
    command("plot", "speedups", *files, "-o", "out.svg")
    title = "Speed-up of tuned over plain: geometric mean 1.50"
    assert any(text.startswith(title) for text in texts_in("out.svg"))


def test_roofline(command):
    rows = [row(f"k{i}", 1e-3, flops=1e6 * i, bytes=1e6, threads=2, **ROOFS) for i in range(4)]
    done = command("plot", "roofline", save("run.json", *rows), "--title", "Ours")
    assert "k0 has no arithmetic" in done.stderr
    expected = {"Ours", "k1", "k3", "L2: 50 GB/s", "float32: 100 GFLOP/s"}
    assert expected <= set(texts_in("roofline.svg"))


def test_tuning_curve(command):
    points = [{"trials": 40 * i, "elapsed": i, "seconds": 1e-3 / (1 + i)} for i in range(2)]
    curve = {"version": 1, "kind": "tuning_curve", "name": "conv", "points": points}
    Path("curve.json").write_text(json.dumps(curve))
    command("plot", "curve", "curve.json")
    summary = "1,000 to 500 µs, 2.00\N{MULTIPLICATION SIGN} as fast, in 40 trials"
    assert {"Tuning conv", summary} <= set(texts_in("curve.svg"))
    command("plot", "curve", "curve.json", "curve.json", "-o", "both.PNG")
    assert Path("both.PNG").read_bytes().startswith(b"\x89PNG")

    del points[1]["elapsed"]
    Path("curve.json").write_text(json.dumps(curve))
    error = command("plot", "curve", "curve.json", status=1).stderr
    assert "'curve.json', point 2: the field 'elapsed' is missing" in error


def test_plot_says_what_is_missing(command, tmp_path):
    run = save("run.json", row("a", 1))
    assert "give a second result" in command("plot", "speedups", run, status=1).stderr
    assert "`einforge bench` measures" in command("plot", "roofline", run, status=1).stderr
    assert ".svg, .png" in command("plot", "speedups", run, "-o", "a.gif", status=2).stderr

    (tmp_path / "sitecustomize.py").write_text("import sys; sys.modules['matplotlib'] = None")
    done = command("plot", "speedups", run, run, status=1, PYTHONPATH=str(tmp_path))
    assert "pip install 'einforge[plot]'" in done.stderr and "Traceback" not in done.stderr
    assert not Path("speedups.svg").exists()
