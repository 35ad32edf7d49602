"""One program's search, as rounds of tasks. The native tuner divides the work among them."""

import time
import warnings
from typing import Any

from einforge.cluster import _tasks
from einforge.cluster._hardware import Hardware

_SHARE_OF_PARTS = 0.75
_SECONDS_FOR_TWO_ROUNDS = 10


def _rounds(order: dict[str, Any], slots: int) -> list[tuple[float, list[dict[str, Any]]]]:
    """Each round's share of the budget, and its tasks. A round starts from the last one's best."""
    if "trials" in order:
        slots = max(min(slots, order["trials"] // 4), 1)
    if slots == 1:
        return [(1, [{}])]
    count = 2 if order.get("seconds", 0) >= _SECONDS_FOR_TWO_ROUNDS else 1
    parts: list[dict[str, Any]] = [{"part": k, "parts": slots} for k in range(slots)]
    # The parts' winners meet on one machine, where the whole program is measured and checked.
    final = (1 - _SHARE_OF_PARTS, [{"skips_groups": True}])
    return [*[(_SHARE_OF_PARTS / count, parts)] * count, final]


def search(client: Any, order: dict[str, Any]) -> dict[str, Any]:
    """Gives a report with the records of the last round that measured each group."""
    start = time.monotonic()
    target: dict[str, Any] = {name: order[name] for name in ("backend", "threads") if name in order}
    hardware = Hardware(client, target, order["machine"])
    found: list[dict[str, Any]] = []
    report: dict[str, Any] = {"progress": {"fraction": 1}}
    trials = 0
    try:
        for share, tasks in _rounds(order, hardware.slots):
            limits = {"records": _replaced(order["records"], found)}
            patience = None
            if "seconds" in order:
                limits["seconds"] = order["seconds"] * share
                patience = 60 + 4 * order["seconds"]
            if "trials" in order:
                limits["trials"] = max(int(order["trials"] * share / len(tasks)), 1)
            calls = [(target, {**order, **limits, **task}) for task in tasks]
            for report in (reports := hardware.run(_tasks.tune, calls, patience)):
                trials += report["progress"]["trials"]
            found = _replaced(found, [record for each in reports for record in each["records"]])
    except KeyboardInterrupt:
        report["progress"]["fraction"] = 0
    for message in report.get("warnings", []):
        warnings.warn(message, RuntimeWarning, stacklevel=1)
    progress = {**report["progress"], "trials": trials, "elapsed": time.monotonic() - start}
    return {"progress": progress, "curve": report.get("curve", []), "records": found}


def _replaced(old: list[dict[str, Any]], new: list[dict[str, Any]]) -> Any:
    groups = {record["group"] for record in new}
    return [*new, *(record for record in old if record["group"] not in groups)]
