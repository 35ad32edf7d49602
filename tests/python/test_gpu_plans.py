"""What the planner makes for GPUs, run in the emulator, which finds races and stale reads."""

import json
import random

import pytest
from device_programs import CASES, GROUPED, GROUPINGS, check_groupings, product
from real_gpu import needs_gpu


@pytest.mark.parametrize("hardware", ["A100", "MI300", "generic"])
@pytest.mark.parametrize("name", CASES)
def test_each_form_is_chosen_and_right(name, hardware, monkeypatch):
    monkeypatch.setenv("HARDWARE_CONFIG", hardware)
    kernel = CASES[name].compile("emulator")
    assert CASES[name].plan in kernel.explain()
    CASES[name].check(kernel)


@pytest.mark.parametrize(
    "name, hardware, instruction",
    [
        ("float16", "A100", "mma.m16n8k16.f16"),
        ("bfloat16", "H100", "mma.m16n8k16.bf16"),
        ("int8", "A10", "mma.m16n8k32.i8"),
        ("float16_attention", "A100", "mma.m16n8k16.f16"),
        ("float16", "MI250", "mfma.16x16x16.f16"),
        ("int8", "MI250", "mfma.16x16x16.i8"),
        ("int8", "MI300", "mfma.16x16x32.i8"),
    ],
)
def test_narrow_products_use_tensor_cores(name, hardware, instruction, monkeypatch):
    monkeypatch.setenv("HARDWARE_CONFIG", hardware)
    kernel = CASES[name].compile("emulator")
    assert instruction in kernel.explain()
    CASES[name].check(kernel)


@pytest.mark.parametrize("pair", list(zip(GROUPED, GROUPINGS, strict=True)), ids=list(GROUPED))
def test_groups_of_warps_multiply_from_shared_memory(pair, monkeypatch):
    monkeypatch.setenv("HARDWARE_CONFIG", "H100")
    check_groupings("emulator", [pair])


@needs_gpu
@pytest.mark.parametrize("name", GROUPED)
def test_groups_on_cuda(name):
    if "sm_90a" not in GROUPED[name].compile("cuda").explain():
        pytest.skip("needs a Hopper GPU")
    check_groupings("cuda", [(name, tiles) for tiles in GROUPINGS])


@pytest.mark.parametrize("hardware, instruction", [("H100", "wgmma.f16"), ("A100", "mma.m16n8k16")])
def test_large_products_use_the_best_instruction(hardware, instruction, monkeypatch):
    monkeypatch.setenv("HARDWARE_CONFIG", hardware)
    assert instruction in product("float16", "2048, 512", "512, 2048").compile("emulator").explain()


@pytest.mark.parametrize(
    "made_for, reason",
    [("cpu", "it is for a CPU"), ("MI300", "warps of 64"), ("A100", "lacks the instruction")],
)
def test_a_plan_for_other_hardware_is_replaced(made_for, reason, monkeypatch):
    case = CASES["float16"]
    monkeypatch.setenv("HARDWARE_CONFIG", made_for.replace("cpu", "A100"))
    plan = case.compile("cpu" if made_for == "cpu" else "emulator").plan
    monkeypatch.setenv("HARDWARE_CONFIG", "generic")
    with pytest.warns(RuntimeWarning, match=reason):
        case.check(case.compile("emulator", plan=plan))


def numbers_in(node):
    """Each as its container and key."""
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        if isinstance(value, dict | list):
            yield from numbers_in(value)
        elif isinstance(value, int) and key not in (
            "unrolled_inner",
            "prefetch_bytes",
            "streams",
            "steps",
        ):
            yield node, key


@pytest.mark.filterwarnings("ignore:the given plan does not fit")
@pytest.mark.parametrize("rounds", [3, pytest.param(60, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", CASES)
def test_a_changed_plan_is_right_or_refused(name, rounds, monkeypatch):
    dice = random.Random(name)
    case = CASES[name]
    for _ in range(rounds):
        monkeypatch.setenv("HARDWARE_CONFIG", dice.choice(["A100", "MI250", "generic"]))
        plan = json.loads(case.compile("emulator").plan)
        for node, key in dice.choices(list(numbers_in(plan["run"])), k=dice.randint(1, 2)):
            old = node[key]
            node[key] = (
                not old
                if isinstance(old, bool)
                else dice.choice([old * 2, old // 2, old + 1, old - 1])
            )
        case.check(case.compile("emulator", plan=json.dumps(plan)))
