"""Code for real GPUs, as far as it can be judged without one: what it is made of, and that it assembles."""

import importlib
import pathlib
import re

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest

BENCHMARKS = pathlib.Path(__file__).parents[2] / "benchmarks"


@pytest.fixture
def benchmarks(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return importlib.import_module


def fp8_attention(q, k, v, mask, scale):
    scores = jnp.einsum("hqd,hkd->hqk", q, k, preferred_element_type=np.float32) * scale + mask.astype(np.float32)
    weights = (jax.nn.softmax(scores) * 240).astype(q.dtype)
    return jnp.einsum("hqk,hkd->hqd", weights, v, preferred_element_type=np.float32) / 240


def attention_types(heads, length, dtype):
    shapes = [(heads, length, 128)] * 3 + [(length, length)]
    return [*(jax.ShapeDtypeStruct(shape, dtype) for shape in shapes), jax.ShapeDtypeStruct((), np.float32)]


@pytest.mark.parametrize(
    ("target", "dtype", "instruction"),
    [
        ("sm_90", ml_dtypes.float8_e4m3fn, r"mma\.sync\S*m16n8k32\S*e4m3\.e4m3"),
        ("sm_80", ml_dtypes.float8_e4m3fn, r"mma\.sync\S*m16n8k16"),
        ("gfx942", ml_dtypes.float8_e4m3fnuz, r"v_mfma_f32_16x16x32_fp8_fp8"),
        ("gfx950", ml_dtypes.float8_e4m3fn, r"v_mfma_f32_16x16x32_fp8_fp8"),
        ("gfx942", ml_dtypes.float8_e4m3fn, r"v_mfma_f32_16x16x16_f16"),
    ],
)
def test_fp8_attention_is_on_the_matrix_cores_and_does_not_spill(cli, benchmarks, target, dtype, instruction):
    program = cli.save("attention.mlir", jax.jit(fp8_attention).lower(*attention_types(32, 2048, dtype)).as_text())
    resources = benchmarks("gpu_resources").resources(cli.folder / program, target)
    assert re.search(instruction, resources.assembly)
    assert resources.registers > 0
    assert resources.spilled_bytes == 0
    assert not re.search(r"\[32,2048,2048\] in memory", cli("explain", program, "--target", target))


@pytest.mark.parametrize("length", [1, 7, 33, 130])
@pytest.mark.parametrize(
    ("target", "dtype"), [("sim-gfx942", ml_dtypes.float8_e4m3fnuz), ("sim-sm_90", ml_dtypes.float8_e4m3fn)]
)
def test_fp8_attention_at_any_length(cli, target, dtype, length):
    program = cli.save("attention.mlir", jax.jit(fp8_attention).lower(*attention_types(2, length, dtype)).as_text())
    cli("run", program, "--target", target, "--random-inputs", "--compare")


@pytest.mark.parametrize("target", ["sm_90", "gfx942"])
@pytest.mark.parametrize("case", ["ocean_step", "sort_and_rank", "graph_messages", "transformer_block"])
def test_benchmarks_assemble_and_do_not_spill(cli, benchmarks, case, target):
    function, arguments = getattr(benchmarks("programs"), case)()
    program = cli.save("program.mlir", jax.jit(function).lower(*arguments).as_text())
    resources = benchmarks("gpu_resources").resources(cli.folder / program, target)
    assert resources.kernels > 1
    # ptxas trades a few words of any kernel for more blocks at once.
    assert resources.spilled_bytes <= (32 if target == "sm_90" else 0)


def test_an_hsaco_is_a_shared_object_for_its_gpu(cli):
    program = cli.save("program.mlir", jax.jit(jnp.tanh).lower(np.ones(8)).as_text())
    cli("compile", program, "--target", "gfx942", "--emit", "object", "-o", "tanh.hsaco")
    image = (cli.folder / "tanh.hsaco").read_bytes()
    shared_object, amdgpu, gfx942 = 3, 224, 0x4C
    assert (image[:4], image[16], image[18], image[48]) == (b"\x7fELF", shared_object, amdgpu, gfx942)
    assert "asm, which is PTX" in cli("compile", program, "--target", "sm_90", "--emit", "object", status=2)


def test_cpu_features_are_refused_for_a_gpu(cli):
    program = cli.save("program.mlir", jax.jit(jnp.tanh).lower(np.ones(8)).as_text())
    assert "sm_90 takes none" in cli("explain", program, "--target", "sm_90", "--target-features", "+sse2", status=2)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.T[::-1] + 1,
        lambda x: (x.sum(0), x.max(1), x.cumsum(1)),
        lambda x: jnp.sort(x),
        lambda x: x.at[x[0].astype(np.int64)].add(x),
        lambda x: x @ x,
    ],
)
def test_arrays_with_more_than_32_bits_of_elements(cli, benchmarks, function):
    program = cli.save("program.mlir", jax.jit(function).lower(jax.ShapeDtypeStruct((70_000,) * 2, "f")).as_text())
    assert benchmarks("gpu_resources").resources(cli.folder / program, "sm_90").kernels > 0
    assert re.search(r"mul i64 \S+, 70000", cli("compile", program, "--target", "sm_90", "--emit", "llvm"))
