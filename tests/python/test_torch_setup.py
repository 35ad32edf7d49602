"""The examples, the set-up commands, and life without PyTorch."""

import runpy

import pytest

from einforge.torch import report


@pytest.mark.parametrize(
    "name", ["hello_world", "fusion", "multi_outputs", "mlp", "transformer", "alexnet"]
)
def test_example(name, capsys):
    report(clear=True)
    runpy.run_module(f"einforge.torch.examples.{name}", run_name="__main__")
    printed = capsys.readouterr().out
    assert printed.endswith("matches PyTorch.\n")
    assert name != "mlp" or "step 200: loss 0.0" in printed
    assert name != "transformer" or "nothing left to PyTorch" in printed


def test_torch_setup_makes_real_calls(command):
    assert "cpu: a custom operator and torch.compile work" in command("torch-setup").stdout


def test_without_pytorch(script, command, tmp_path):
    (tmp_path / "torch.py").write_text("raise ModuleNotFoundError('no torch', name='torch')")
    code = """
    import einforge
    try:
        einforge.torch
    except ImportError as error:
        print(error)
    """
    advice = "einforge.torch needs PyTorch: pip install 'einforge[torch]'"
    assert script(code, PYTHONPATH=str(tmp_path)).strip() == advice
    assert advice in command("torch-setup", status=1, PYTHONPATH=str(tmp_path)).stderr


def test_jax_arrays_pass_with_no_copy(script):
    code = """
    import sys; sys.modules["torch"] = None  # It takes long to import.
    import ctypes, jax, jax.numpy as jnp, numpy as np, einforge
    x = jnp.arange(64, dtype="float32").reshape(8, 8)
    kernel = einforge.compile("y[I, J] +=! x[I, K] * x[K, J]", {"x": x})
    y = kernel(x)
    assert isinstance(y, jax.Array) and (y == x @ x).all()
    assert (einforge.grad(kernel)(x, y) == jax.vjp(lambda x: x @ x, x)[1](y)[0]).all()
    half = x.astype("bfloat16")
    assert (einforge.einsum("ij->ji", half) == half.T).all()

    seen = []
    def note(source, target):
        seen.extend(np.from_dlpack(each).ctypes.data for each in (source, target))
    einforge.register_extern("note", note)
    y = einforge.compile("y[I, J] = extern(`note`, x[I, J])", {"x": x})(x)
    assert seen == [x.unsafe_buffer_pointer(), y.unsafe_buffer_pointer()]
    """
    script(code, JAX_PLATFORMS="cpu")


def test_tf_setup_prints_the_route(command):
    assert "to_dlpack(x)" in command("tf-setup").stdout
